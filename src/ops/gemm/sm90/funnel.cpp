#include "ops/gemm/sm90/funnel.hpp"

#include <algorithm>
#include <tuple>

#include "base/error.hpp"
#include "ops/gemm/names.hpp"
#include "ops/gemm/sm90/shortlist.hpp"

namespace tilewise::gemm::sm90 {
namespace {

constexpr std::size_t shortlisted = 12;
constexpr std::size_t refined = 3;

bool shares_order(const Config& a, const Config& b) {
  const auto key = [](const Config& c) {
    return std::tie(c.swap_ab, c.tile_m, c.tile_n, c.cluster_m, c.cluster_n, c.split_k,
                    c.persistent);
  };
  return key(a) == key(b);
}

/// The best few of the configurations that it is shown.
class Leaders {
 public:
  Leaders(const Workload& workload, const DeviceDescription& device, std::size_t count)
      : workload_(workload), device_(device), count_(count) {
    kept_.reserve(64);
  }

  /// Returns the least time among them.
  double consider(std::span<const Config> configs) {
    double least = 1e300;
    for (Config config : configs) {
      // The best order depends only on the partition, whose configurations come together.
      const bool known = shares_order(config, ordered_);
      if (known)
        std::tie(config.raster, config.swizzle) = std::tie(ordered_.raster, ordered_.swizzle);
      const Scored scored = (known ? score : score_in_best_order)(workload_, config, device_);
      ordered_ = scored.config();
      least = std::min(least, scored.microseconds());
      if (scored.microseconds() >= cutoff_) continue;
      times_.emplace_back(scored.microseconds(), kept_.size());
      kept_.push_back(scored);
      if (times_.size() >= 2 * count_) trim();
    }
    return least;
  }

  std::vector<Scored> take() {
    trim();
    std::vector<Scored> best;
    best.reserve(times_.size());
    for (const auto& [microseconds, index] : times_) best.push_back(kept_[index]);
    return best;
  }

 private:
  void trim() {
    std::ranges::sort(times_);
    if (times_.size() < count_) return;
    times_.resize(count_);
    cutoff_ = times_.back().first;
  }

  const Workload& workload_;
  const DeviceDescription& device_;
  std::size_t count_;
  double cutoff_ = 1e300;
  Config ordered_;
  std::vector<Scored> kept_;
  /// Of those that are still among the best, with their places in `kept_`, which break ties.
  std::vector<std::pair<double, std::size_t>> times_;
};

std::vector<Scored> funnel(const Workload& workload, const DeviceDescription& device,
                           std::size_t count) {
  struct Tried {
    double microseconds;
    Partition partition;
    std::size_t first;
    std::size_t end;
  };
  Leaders leaders(workload, device, count);
  std::vector<Config> usual;
  usual.reserve(4 * shortlisted);
  std::vector<Tried> tried;
  tried.reserve(shortlisted);
  for (const Partition& partition : shortlist(workload, device, shortlisted)) {
    const std::size_t first = usual.size();
    append_configs(workload, device, partition, Breadth::usual, usual);
    tried.push_back(
        {leaders.consider(std::span(usual).subspan(first)), partition, first, usual.size()});
  }
  std::ranges::stable_sort(tried, {}, &Tried::microseconds);
  tried.resize(std::min(tried.size(), refined));

  std::vector<Config> others;
  for (const Tried& leader : tried) {
    others.clear();
    append_configs(workload, device, leader.partition, Breadth::nearby, others);
    const auto seen = std::span(usual).subspan(leader.first, leader.end - leader.first);
    std::erase_if(others, [&](const Config& config) {
      return std::ranges::find(seen, config) != seen.end();
    });
    leaders.consider(others);
  }
  return leaders.take();
}

/// Finds the cause by lifting one constraint at a time.
[[noreturn]] void blame(const Workload& workload, const DeviceDescription& device) {
  const Problem& problem = workload.problem;
  const Constraints& given = workload.constraints;
  const auto helps = [&](Constraints lifted) {
    Workload freer = workload;
    freer.constraints = lifted;
    return !all_configs(freer, device, Breadth::everything).empty();
  };
  const auto without = [&](int Constraints::* member) {
    Constraints lifted = given;
    lifted.*member = Constraints{}.*member;
    return lifted;
  };
  const std::string start =
      fmt::format("no kernel for {} on {}", gemm::describe(problem), device.name);
  for (const auto& [axis, member] : {std::pair('m', &Constraints::block_multiple_m),
                                     std::pair('n', &Constraints::block_multiple_n)}) {
    if (helps(without(member))) {
      reject(
          "{} has a tile whose extent along {} is a multiple of the block multiple {}; extents are "
          "multiples of 8 up to 256, so try a smaller one",
          start, axis, given.*member);
    }
  }
  if (helps(without(&Constraints::group_alignment))) {
    reject("{} has a tile that divides the group alignment {}; try 128", start,
           given.group_alignment);
  }
  if (helps({})) {
    reject("{} meets the block multiples {},{} together; try smaller ones", start,
           given.block_multiple_m, given.block_multiple_n);
  }
  if (device.compute_capability < 80)
    reject("{}: Tilewise's kernels need compute capability 8.0 or later", start);
  if (device.compute_capability != 90) reject("{}: the FP8 kernels need Hopper", start);
  const char* reason = hopper_objection(workload, device);
  reject("{}: {}", start, reason != nullptr ? reason : "it has too many tiles");
}

}  // namespace

std::vector<Scored> rank(const Workload& workload, const DeviceDescription& device,
                         std::size_t count) {
  if (count <= funnel_ranks && suits_hopper(workload, device)) {
    std::vector<Scored> best = funnel(workload, device, count);
    if (best.size() == count) return best;
  }
  Leaders leaders(workload, device, count);
  leaders.consider(all_configs(workload, device, Breadth::everything));
  std::vector<Scored> best = leaders.take();
  if (best.empty()) blame(workload, device);
  return best;
}

std::vector<Scored> finalists(const Workload& workload, const DeviceDescription& device) {
  constexpr std::size_t count = 12;
  if (!suits_hopper(workload, device)) return rank(workload, device, count);
  std::vector<Scored> best = funnel(workload, device, count);
  return best.empty() ? rank(workload, device, count) : best;
}

std::vector<Scored> rank_compiled(const Workload& workload, const DeviceDescription& device,
                                  std::span<const Config> compiled, std::size_t count) {
  std::vector<Config> configs;
  for (const Config& config : compiled) append_launches(workload, device, config, configs);
  Leaders leaders(workload, device, count);
  leaders.consider(configs);
  return leaders.take();
}

}  // namespace tilewise::gemm::sm90
