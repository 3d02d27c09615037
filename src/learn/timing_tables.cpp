#include "learn/timing_tables.hpp"

#include <algorithm>
#include <utility>

#include "base/error.hpp"
#include "base/log.hpp"
#include "base/text.hpp"
#include "ops/columns.hpp"
#include "ops/gemm/cutlass/listing.hpp"
#include "ops/gemm/names.hpp"
#include "ops/gemm/tables.hpp"
#include "ops/gemm/triton/listing.hpp"

namespace tilewise::learn {
namespace {

constexpr const char* table_method = "imported table";

/// No launch is shorter, and FP8 at a boosted clock stays under four times the BF16 rate.
double least_microseconds(const TimedProblem& timed) {
  return std::max(
      0.1, gemm::operations(timed.workload.problem) / (4e6 * timed.device.rates.tensor_tflops));
}

std::size_t time_column(const Table& table) {
  if (const auto column = table.find("time_us")) return *column;
  if (const auto column = table.find("us")) return *column;
  reject("{} has no column of times; expected 'us' or 'time_us', in microseconds, among {}",
         table.origin(), in_quotes(join(table.names(), ", ")));
}

/// One column may be missing, which is then reported as the profiler's.
bool is_from_profiler(const Table& table) {
  constexpr std::string_view signs[] = {"Operation", "Disposition", "Runtime"};
  return std::ranges::count_if(signs, [&](auto name) { return table.find(name).has_value(); }) >= 2;
}

/// Adds a timing for each row. `describe` gives its kernel, and may complete its problem.
template <typename Describe>
void sort_rows(const Table& table, TimedProblem like, TimingSorter& sorter,
               const Describe& describe) {
  const std::size_t times = time_column(table);
  table.column("m");
  std::vector<Problem> problems = gemm::problems_in(table);
  for (std::size_t row = 0; row < table.rows(); ++row) {
    const auto place = [&] { return table.place(row); };
    Timing timing = describe(row, problems[row]);
    if (table.is_missing(row, times)) {
      sorter.skip("it has no time", place);
      continue;
    }
    timing.microseconds = table.real(row, times);
    if (like.timings.empty() || problems[row] != like.workload.problem) {
      like.workload = gemm::Workload::packed(problems[row]);
      like.timings = {timing};
      sorter.open(like);
    }
    sorter.add(timing, place);
  }
}

/// What each row's `candidate` is in the list that was read from `path`.
template <typename Listed>
auto candidate_finder(const Table& table, const std::vector<Listed>& listed,
                      const std::filesystem::path& path) {
  std::unordered_map<std::string_view, const Listed*> by_name;
  for (const Listed& one : listed) by_name[one.name] = &one;
  return [&table, &path, by_name, names = table.column("candidate")](std::size_t row) {
    const auto found = by_name.find(gemm::candidate_name(table.text(row, names)));
    if (found == by_name.end()) table.expected(row, names, "a candidate of " + path.string());
    return found->second;
  };
}

/// Each row names a candidate, which another table describes.
void sort_named_rows(const Table& table, const ReadingOptions& options, TimingSorter& sorter) {
  const std::filesystem::path path = options.candidates.value_or(
      std::filesystem::path(table.origin()).replace_filename("candidates.csv"));
  if (!options.candidates && !std::filesystem::exists(path)) {
    reject("{} names candidates, but there is no {}; give their table with --candidates",
           table.origin(), path.string());
  }
  const Table candidates = gemm::read_candidate_table(path);
  if (gemm::triton::lists_candidates(candidates)) {
    const std::vector<gemm::triton::Listed> listed = gemm::triton::candidates_in(candidates);
    const auto find = candidate_finder(table, listed, path);
    sort_rows(table, {Family::triton, {}, options.device, table_method}, sorter,
              [&](std::size_t row, Problem&) { return Timing::of(find(row)->candidate); });
    return;
  }
  const std::vector<gemm::cutlass::Listed> listed = gemm::cutlass::candidates_in(candidates);
  const auto find = candidate_finder(table, listed, path);
  const auto describe = [&](std::size_t row, Problem& problem) {
    const gemm::cutlass::Listed* found = find(row);
    const Problem sizes = std::exchange(problem, found->kind);
    problem.m = sizes.m;
    problem.n = sizes.n;
    problem.k = sizes.k;
    problem.batch = sizes.batch;
    return Timing{found->candidate.config, found->candidate.stream_k};
  };
  sort_rows(table, {Family::cutlass, {}, options.device, table_method}, sorter, describe);
}

/// Each row has its configuration. Only CUTLASS's have a `scheduler`, and Triton's `warps`.
void sort_full_rows(const Table& table, const ReadingOptions& options, TimingSorter& sorter) {
  const std::vector<Timing> kernels = kernels_in(table);
  Family family = table.find("scheduler") ? Family::cutlass : Family::native;
  if (gemm::triton::lists_candidates(table)) family = Family::triton;
  sort_rows(table, {family, {}, options.device, table_method}, sorter,
            [&](std::size_t row, Problem&) { return kernels[row]; });
}

}  // namespace

std::vector<Timing> kernels_in(const Table& table) {
  constexpr std::string_view schedulers[] = {"none", "persistent", "stream_k"};
  const std::optional<std::size_t> scheduler_column = table.find("scheduler");
  std::vector<Timing> kernels;
  kernels.reserve(table.rows());
  if (gemm::triton::lists_candidates(table)) {
    for (const auto& one : gemm::triton::configs_in(table)) kernels.push_back(Timing::of(one));
    return kernels;
  }
  for (const Config& config : gemm::configs_in(table)) {
    Timing timing{config};
    if (scheduler_column) {
      const std::size_t scheduler = table.keyword(kernels.size(), *scheduler_column, schedulers);
      timing.config.persistent = scheduler != 0;
      timing.stream_k = scheduler == 2;
    }
    kernels.push_back(timing);
  }
  return kernels;
}

void TimingSorter::open(const TimedProblem& like) {
  const std::string key = fmt::format(
      "{}|{}|{}|{}|{}", family_name(like.family), gemm::csv_cells(like.workload.problem),
      like.workload.constraints.sms, like.device.product, like.method);
  const auto [entry, is_new] = known_.try_emplace(key, problems_.size());
  if (is_new) problems_.push_back({like.family, like.workload, like.device, like.method});
  current_ = entry->second;
}

void TimingSorter::add(const Timing& timing, const Place& place) {
  TimedProblem& timed = problems_[current_];
  if (const double least = least_microseconds(timed); timing.microseconds < least) {
    reject("{}: {:g} µs is impossible, since {} takes at least {:.3g} µs on {}; check the unit",
           place(), timing.microseconds, gemm::size_text(timed.workload.problem), least,
           timed.device.name);
  }
  if (const char* reason = timed.objection(timing)) return skip(reason, place);
  timed.timings.push_back(timing);
}

void TimingSorter::skip(std::string_view reason, const Place& place) {
  Skipped& skipped = skipped_[std::string(reason)];
  if (skipped.count++ == 0) skipped.first = place();
}

std::vector<TimedProblem> TimingSorter::finish() {
  for (const auto& [reason, skipped] : skipped_) {
    warn("{}: skipped{}: {}", skipped.first,
         skipped.count > 1 ? fmt::format(", with {} more", skipped.count - 1) : "", reason);
  }
  std::erase_if(problems_, [](const TimedProblem& timed) { return timed.timings.empty(); });
  return std::move(problems_);
}

void sort_table(const Table& table, const ReadingOptions& options, TimingSorter& sorter) {
  if (is_from_profiler(table)) {
    sort_profiler_table(table, options.device, sorter);
  } else if (table.find("candidate") && !table.find("tile_m")) {
    sort_named_rows(table, options, sorter);
  } else {
    sort_full_rows(table, options, sorter);
  }
}

}  // namespace tilewise::learn
