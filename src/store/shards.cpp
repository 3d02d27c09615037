#include "store/shards.hpp"

#include <map>
#include <set>

#include "base/error.hpp"
#include "base/text.hpp"

namespace tilewise {
namespace {

constexpr int most_shards = 100'000;

/// "1-3,7", as Slurm's --array takes it.
std::string ranges_text(const std::set<int>& numbers) {
  std::vector<std::string> ranges;
  for (const int first : numbers) {
    if (numbers.contains(first - 1)) continue;
    int last = first;
    while (numbers.contains(last + 1)) ++last;
    ranges.push_back(last > first ? fmt::format("{}-{}", first, last) : std::to_string(first));
  }
  return join(ranges, ",");
}

void add_gaps(const std::vector<ShardProgress>& job, std::vector<std::string>& gaps) {
  const std::string& title = job.front().title;
  const int count = job.front().shard.count;
  std::set<int> absent;
  for (int index = 1; index <= std::min(count, most_shards); ++index) absent.insert(index);
  std::set<std::string> devices;
  // A shard has a row for each device that it ran on.
  std::map<int, const ShardProgress*> furthest;
  for (const ShardProgress& one : job) {
    absent.erase(one.shard.index);
    if (!one.device.empty()) devices.insert(one.device);
    const ShardProgress*& known = furthest[one.shard.index];
    if (known == nullptr || one.done > known->done) known = &one;
  }
  for (const auto& [index, one] : furthest) {
    if (one->done >= one->planned) continue;
    gaps.push_back(fmt::format("{}: shard {}/{} lacks {} of its {}; its command resumes it", title,
                               index, count, one->planned - one->done, one->planned));
  }
  if (!absent.empty()) {
    gaps.push_back(
        fmt::format("{}: of {} shards, these are missing: {}", title, count, ranges_text(absent)));
  }
  if (devices.size() > 1) {
    gaps.push_back(fmt::format("{}: the shards ran on {}, whose times don't compare", title,
                               join(std::vector(devices.begin(), devices.end()), " and ")));
  }
}

}  // namespace

Shard Shard::parse(std::string_view text) {
  const std::vector<std::string_view> parts = split(text, '/');
  const std::int64_t index = to_integer(parts.front()).value_or(0);
  const std::int64_t count = to_integer(parts.back()).value_or(0);
  if (parts.size() != 2 || index < 1 || index > count || count > most_shards) {
    reject("--shard: expected I/N with I from 1 to N and N up to {}, such as 1/8, got {}",
           most_shards, in_quotes(text));
  }
  return {static_cast<int>(index), static_cast<int>(count)};
}

std::filesystem::path Shard::file_for(const std::filesystem::path& store) const {
  return store.parent_path() / fmt::format("{}.shard-{}-of-{}{}", store.stem().string(), index,
                                           count, store.extension().string());
}

std::vector<std::string> gaps_in(std::span<const ShardProgress> shards) {
  std::map<std::pair<std::string, int>, std::vector<ShardProgress>> jobs;
  for (const ShardProgress& one : shards) jobs[{one.job, one.shard.count}].push_back(one);
  std::vector<std::string> gaps;
  for (const auto& [key, job] : jobs) add_gaps(job, gaps);
  return gaps;
}

}  // namespace tilewise
