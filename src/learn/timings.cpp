#include "learn/timings.hpp"

#include <algorithm>
#include <array>

#include "base/error.hpp"
#include "base/files.hpp"
#include "base/hash.hpp"
#include "base/text.hpp"
#include "learn/stored_timings.hpp"
#include "ops/gemm/cutlass/funnel.hpp"
#include "ops/gemm/sm90/rules.hpp"
#include "ops/gemm/sm90/scoring.hpp"
#include "ops/gemm/tables.hpp"
#include "ops/gemm/triton/model.hpp"

namespace tilewise::learn {
namespace {

/// Stable between releases, since digests are made of it.
std::array<std::int32_t, 14> kernel_key(const Timing& timing) {
  const Config& config = timing.config;
  const auto code = [](auto value) { return static_cast<std::int32_t>(value); };
  return {code(config.swap_ab),
          config.tile_m,
          config.tile_n,
          config.tile_k,
          config.stages,
          code(config.schedule),
          config.cluster_m,
          config.cluster_n,
          config.split_k,
          code(config.store),
          code(config.persistent),
          code(config.raster),
          code(timing.stream_k) + 2 * timing.warps,
          config.swizzle};
}

void merge_repeats(std::vector<Timing>& timings) {
  std::ranges::sort(timings, {},
                    [](const Timing& one) { return std::pair(kernel_key(one), one.microseconds); });
  std::vector<Timing> merged;
  for (auto first = timings.begin(); first != timings.end();) {
    const auto last = std::find_if(first, timings.end(), [&](const Timing& one) {
      return kernel_key(one) != kernel_key(*first);
    });
    const auto count = last - first;
    merged.push_back(*first);
    merged.back().microseconds =
        (first[(count - 1) / 2].microseconds + first[count / 2].microseconds) / 2;
    first = last;
  }
  std::ranges::stable_sort(merged, {}, &Timing::microseconds);
  timings = std::move(merged);
}

Table timing_table(const std::filesystem::path& path) {
  return Table::parse(read_text(path, {.limit = 1024 * mebibyte}), path.string(), {"m", "n", "k"});
}

}  // namespace

std::string_view family_name(Family family) {
  constexpr std::string_view names[] = {"native", "cutlass", "triton"};
  return names[static_cast<std::size_t>(family)];
}

Family parse_family(std::string_view name) {
  for (const Family family : {Family::native, Family::cutlass, Family::triton}) {
    if (name == family_name(family)) return family;
  }
  reject("expected the family native, cutlass or triton, got {}", in_quotes(name));
}

const char* TimedProblem::objection(const Timing& timing) const {
  if (gemm::is_empty(workload.problem) || workload.problem.k == 0) return "the problem is empty";
  if (family == Family::native) return gemm::native::objection(workload, timing.config, device);
  if (family == Family::triton)
    return gemm::triton::objection(workload, timing.as_triton(), device);
  return gemm::cutlass::objection(workload, {timing.config, timing.stream_k}, device);
}

double TimedProblem::predicted_microseconds(const Timing& timing) const {
  if (family == Family::triton) {
    return selection::triton::rate(workload, timing.as_triton(), device).microseconds();
  }
  if (family == Family::cutlass) {
    return selection::cutlass::rate(workload, {timing.config, timing.stream_k}, device)
        .microseconds();
  }
  return selection::score(workload, timing.config, device).microseconds();
}

std::vector<selection::RankerInput> TimedProblem::inputs() const {
  std::vector<selection::RankerInput> all;
  all.reserve(timings.size());
  for (const Timing& timing : timings) {
    if (family == Family::native) {
      const gemm::KernelTraits kernel = gemm::native::traits_of(workload, timing.config, device);
      all.emplace_back(kernel, selection::estimate(workload, kernel, device));
    } else if (family == Family::triton) {
      const gemm::triton::Candidate candidate = timing.as_triton();
      all.emplace_back(candidate, selection::triton::estimate(workload, candidate, device));
    } else {
      const gemm::cutlass::Candidate candidate{timing.config, timing.stream_k};
      all.emplace_back(candidate, selection::cutlass::estimate(workload, candidate, device));
    }
  }
  return all;
}

std::size_t Timings::count() const {
  std::size_t total = 0;
  for (const TimedProblem& timed : problems) total += timed.timings.size();
  return total;
}

std::string Timings::digest() const {
  Hasher hasher;
  for (const TimedProblem& timed : problems) {
    std::string bytes = gemm::csv_cells(timed.workload.problem);
    for (const Timing& timing : timed.timings) {
      // A time that has been through the store's milliseconds is the same as a float.
      const std::pair row(kernel_key(timing), static_cast<float>(timing.microseconds));
      bytes.append(reinterpret_cast<const char*>(&row), sizeof(row));
    }
    hasher.add(bytes);
  }
  return hasher.hex();
}

Timings read_timings(std::span<const std::string> files, const ReadingOptions& options) {
  Timings timings;
  TimingSorter sorter;
  for (const std::filesystem::path path : files) {
    timings.origins.push_back(path.filename());
    if (Store::is_store(path)) {
      sort_store(path, options, sorter);
    } else {
      sort_table(timing_table(path), options, sorter);
    }
  }
  timings.problems = sorter.finish();
  for (TimedProblem& timed : timings.problems) merge_repeats(timed.timings);
  std::erase_if(timings.problems, [&](const TimedProblem& timed) {
    return timed.timings.size() < 2 || options.family.value_or(timed.family) != timed.family;
  });
  if (timings.problems.empty()) {
    reject("{}: no problem has times for two {} kernels, so there is nothing to rank",
           join(files, ", "), options.family ? family_name(*options.family) : "GEMM");
  }
  for (const TimedProblem& timed : timings.problems) {
    if (timed.family != timings.problems.front().family) {
      reject("{}: there are {} and {} timings; choose one with --family", join(files, ", "),
             family_name(timings.problems.front().family), family_name(timed.family));
    }
  }
  return timings;
}

ImportTally import_file(Store& store, const std::filesystem::path& path,
                        const ReadingOptions& options) {
  const std::string name = lower(path.filename().string());
  const auto is_named = [&](std::string_view suffix) {
    return name.ends_with(suffix) || name.ends_with(std::string(suffix) + ".gz");
  };
  if (!is_named(".csv") && !is_named(".tsv")) return import_results(store, path);
  TimingSorter sorter;
  const Table table = timing_table(path);
  sort_table(table, options, sorter);
  return {.offered = table.rows(), .added = store_timings(store, sorter.finish())};
}

}  // namespace tilewise::learn
