#include "learn/timing_tables.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/log.hpp"
#include "base/text.hpp"

namespace tilewise::learn {
namespace {

/// No launch is shorter, and FP8 at a boosted clock stays under four times the BF16 rate.
double least_microseconds(const TimedProblem& timed) {
  return std::max(0.1, timed.task.operation().operations(timed.task) /
                           (4e6 * timed.device.rates.tensor_tflops));
}

std::size_t time_column(const Table& table) {
  if (const auto column = table.find("time_us")) return *column;
  if (const auto column = table.find("us")) return *column;
  reject("{} has no column of times; expected 'us' or 'time_us', in microseconds, among {}",
         table.origin(), in_quotes(join(table.names(), ", ")));
}

/// Adds a timing for each row, whose kernel and kind of task `listed_in(row)` gives.
template <typename ListedIn>
void sort_rows(const Table& table, const Family& family, const DeviceDescription& device,
               TimingSorter& sorter, const ListedIn& listed_in) {
  const ops::Operation& operation = family.facts.operation;
  const std::size_t times = time_column(table);
  for (const std::string& name : operation.size_columns) table.column(name);
  const std::vector<Task> tasks = operation.tasks_in(table);
  std::optional<Task> open;
  for (std::size_t row = 0; row < table.rows(); ++row) {
    const auto place = [&] { return table.place(row); };
    const ops::Listed& listed = listed_in(row);
    if (!open || !tasks[row].is_copy_of(tasks[row - 1]) || !listed.serves(*open)) {
      open = listed.kind ? operation.as_kind(tasks[row], *listed.kind) : tasks[row];
      sorter.open({&family, *open, device, "imported table"});
    }
    if (table.is_missing(row, times)) {
      sorter.skip("it has no time", place);
    } else {
      sorter.add({listed.kernel, table.real(row, times)}, place);
    }
  }
}

/// Each row names a candidate, which another table describes.
void sort_named_rows(const Table& table, const ReadingOptions& options, TimingSorter& sorter) {
  const std::filesystem::path path = options.candidates.value_or(
      std::filesystem::path(table.origin()).replace_filename("candidates.csv"));
  if (!options.candidates && !std::filesystem::exists(path)) {
    reject("{} names candidates, but there is no {}; give their table with --candidates",
           table.origin(), path.string());
  }
  const ops::Listing listing = ops::read_candidates(path);
  std::unordered_map<std::string_view, const ops::Listed*> by_name;
  for (const ops::Listed& one : listing.rows) by_name[one.name] = &one;
  const std::size_t names = table.column("candidate");
  sort_rows(table, *listing.family, options.device, sorter,
            [&](std::size_t row) -> const ops::Listed& {
              const auto found = by_name.find(ops::candidate_name(table.text(row, names)));
              if (found == by_name.end())
                table.expected(row, names, "a candidate of " + path.string());
              return *found->second;
            });
}

/// Says whether the table is from the family's profiler.
bool sort_profiled(const Table& table, const Family& family, const DeviceDescription& device,
                   TimingSorter& sorter) {
  const std::vector<ops::Profiled> rows = family.profiled_in(table);
  for (std::size_t row = 0; row < rows.size(); ++row) {
    const auto place = [&] { return table.place(row); };
    const auto& [fault, task, kernel, microseconds] = rows[row];
    if (task) {
      sorter.open({&family, *task, device, fmt::format("{}_profiler", family.facts.name)});
      sorter.add({kernel, microseconds}, place);
    } else {
      sorter.skip(fault, place);
    }
  }
  return !rows.empty();
}

}  // namespace

void TimingSorter::open(const TimedProblem& like) {
  const std::string key = fmt::format("{}|{}|{}|{}", like.family->facts.name, like.task.cells(),
                                      like.device.product, like.method);
  const auto [entry, is_new] = known_.try_emplace(key, problems_.size());
  if (is_new) problems_.push_back({like.family, like.task, like.device, like.method});
  current_ = entry->second;
}

void TimingSorter::add(const Timing& timing, const Place& place) {
  TimedProblem& timed = problems_[current_];
  if (const double least = least_microseconds(timed); timing.microseconds < least) {
    reject("{}: {:g} µs is impossible, since {} takes at least {:.3g} µs on {}; check the unit",
           place(), timing.microseconds, timed.task.describe(), least, timed.device.name);
  }
  if (timed.task.operation().operations(timed.task) == 0)
    return skip("the problem is empty", place);
  if (const char* reason = timed.family->objection(timed.task, timing.kernel, timed.device)) {
    return skip(reason, place);
  }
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
  for (const Family* family : ops::families()) {
    if (sort_profiled(table, *family, options.device, sorter)) return;
  }
  const Family& family = ops::family_of(table);
  if (table.find("candidate") && !table.find(family.facts.telltale_column)) {
    return sort_named_rows(table, options, sorter);
  }
  const std::vector<Kernel> kernels = family.kernels_in(table);
  sort_rows(table, family, options.device, sorter,
            [&](std::size_t row) { return ops::Listed{.kernel = kernels[row]}; });
}

}  // namespace tilewise::learn
