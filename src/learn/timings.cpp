#include "learn/timings.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/files.hpp"
#include "base/hash.hpp"
#include "base/text.hpp"
#include "learn/stored_timings.hpp"

namespace tilewise::learn {
namespace {

void merge_repeats(std::vector<Timing>& timings) {
  std::ranges::sort(timings, {},
                    [](const Timing& one) { return std::pair(one.kernel, one.microseconds); });
  std::vector<Timing> merged;
  for (auto first = timings.begin(); first != timings.end();) {
    const auto last = std::find_if(first, timings.end(),
                                   [&](const Timing& one) { return one.kernel != first->kernel; });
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
  std::vector<std::vector<std::string>> headers;
  for (const Family* family : ops::families()) {
    const std::vector<std::string>& sizes = family->facts.operation.size_columns;
    if (headers.empty() || headers.back() != sizes) headers.push_back(sizes);
  }
  return ops::parse_table_with_any(read_text(path, {.limit = 1024 * mebibyte}), path, headers);
}

}  // namespace

std::size_t Timings::count() const {
  std::size_t total = 0;
  for (const TimedProblem& timed : problems) total += timed.timings.size();
  return total;
}

std::string Timings::digest() const {
  Hasher hasher;
  for (const TimedProblem& timed : problems) {
    std::string bytes = timed.task.cells();
    for (const Timing& timing : timed.timings) {
      // A time that has been through the store's milliseconds is the same as a float.
      const std::pair row(timing.kernel, static_cast<float>(timing.microseconds));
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
    return timed.timings.size() < 2 || !options.admits(*timed.family);
  });
  if (timings.problems.empty()) {
    reject("{}: no problem has times for two {} kernels, so there is nothing to rank",
           join(files, ", "),
           options.family != nullptr ? options.family->facts.name : "comparable");
  }
  for (const TimedProblem& timed : timings.problems) {
    if (timed.family != &timings.family()) {
      reject("{}: there are {} and {} timings; choose one with --family", join(files, ", "),
             timings.family().facts.name, timed.family->facts.name);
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
