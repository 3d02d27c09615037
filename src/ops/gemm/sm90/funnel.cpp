#include "ops/gemm/sm90/funnel.hpp"

#include "base/error.hpp"
#include "ops/gemm/mma/space.hpp"
#include "ops/gemm/names.hpp"
#include "ops/gemm/sm90/chain.hpp"
#include "ops/gemm/sm90/companions.hpp"
#include "ops/gemm/sm90/space.hpp"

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

/// Appends each in its best order of tiles, and returns the least time among them.
double rate_each(const Workload& workload, const DeviceDescription& device,
                 std::span<const Config> configs, std::vector<Rated>& all) {
  double least = 1e300;
  for (Config config : configs) {
    // The best order depends only on the partition, whose configurations come together.
    const Config last = all.empty() ? Config{} : config_of(all.back().kernel);
    const bool known = shares_order(config, last);
    if (known) std::tie(config.raster, config.swizzle) = std::tie(last.raster, last.swizzle);
    all.push_back(rate(workload, config, device, !known));
    least = std::min(least, all.back().microseconds);
  }
  return least;
}

std::vector<Rated> funnel(const Workload& workload, const DeviceDescription& device,
                          std::size_t count) {
  struct Tried {
    double microseconds;
    Partition partition;
    std::size_t first;
    std::size_t end;
  };
  std::vector<Rated> all;
  all.reserve(8 * shortlisted);
  std::vector<Config> usual;
  usual.reserve(4 * shortlisted);
  std::vector<Tried> tried;
  tried.reserve(shortlisted);
  for (const Partition& partition : outwits_shortlist(workload.problem)
                                        ? likely_partitions(workload, device)
                                        : shortlist(workload, device, shortlisted)) {
    const std::size_t first = usual.size();
    append_configs(workload, device, partition, Breadth::usual, usual);
    tried.push_back({rate_each(workload, device, std::span(usual).subspan(first), all), partition,
                     first, usual.size()});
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
    rate_each(workload, device, others, all);
  }
  keep_fastest(all, count);
  return all;
}

/// The analytical model knows nothing of a chain, so it leaves them all to the ranker.
std::vector<Rated> rate_chained(const Workload& workload, const DeviceDescription& device,
                                std::span<const Config> configs) {
  std::vector<Rated> all;
  for (const Config& config : configs)
    all.push_back(rate(workload, config, device, /*reorders=*/false));
  keep_fastest(all, all.size());
  return all;
}

/// Finds the cause by lifting one constraint at a time.
[[noreturn]] void blame(const Workload& workload, const DeviceDescription& device) {
  const Problem& problem = workload.problem;
  const Constraints& given = workload.constraints;
  const auto helps = [&](Constraints lifted) {
    Workload freer = workload;
    freer.constraints = lifted;
    return !all_configs(freer, device, Breadth::everything).empty() ||
           !mma::configs(freer, device).empty();
  };
  const auto helps_without = [&](int Constraints::* member) {
    Constraints lifted = given;
    lifted.*member = Constraints{}.*member;
    return helps(lifted);
  };
  const std::string start =
      fmt::format("no kernel for {} on {}", gemm::describe(problem), device.name);
  for (const auto& [axis, member] : {std::pair('m', &Constraints::block_multiple_m),
                                     std::pair('n', &Constraints::block_multiple_n)}) {
    if (helps_without(member)) {
      reject(
          "{} has a tile whose extent along {} is a multiple of the block multiple {}; extents are "
          "multiples of 8 up to 256, so try a smaller one",
          start, axis, given.*member);
    }
  }
  if (helps_without(&Constraints::group_alignment)) {
    reject("{} has a tile that divides the group alignment {}; try 128", start,
           given.group_alignment);
  }
  if (helps({})) {
    reject("{} meets the block multiples {},{} together; try smaller ones", start,
           given.block_multiple_m, given.block_multiple_n);
  }
  if (const char* reason = mma::refusal(workload, device)) reject("{}: {}", start, reason);
  reject("{}: it has too many tiles", start);
}

}  // namespace

std::vector<Rated> rank(const Workload& workload, const DeviceDescription& device,
                        std::size_t count) {
  if (const std::vector<Config> configs = chain_configs(workload, device); !configs.empty())
    return rate_chained(workload, device, configs);
  std::vector<Rated> best;
  if (count <= funnel_ranks && suits_hopper(workload, device))
    best = funnel(workload, device, count);
  if (best.empty())
    rate_each(workload, device, all_configs(workload, device, Breadth::everything), best);
  const mma::Offer offer = best.empty() ? mma::Offer::all : mma::Offer::usual;
  rate_companions(workload, device, companions(workload, offer), best);
  if (best.empty()) blame(workload, device);
  keep_finalists(best, count);
  return best;
}

std::vector<Rated> rank_compiled(const Workload& workload, const DeviceDescription& device,
                                 std::span<const Config> compiled, std::size_t count) {
  std::vector<Config> configs = chain_configs(workload, device);
  if (!configs.empty()) {
    std::erase_if(configs, [&](const Config& config) {
      return std::ranges::find(compiled, compiled_part(config)) == compiled.end();
    });
    return rate_chained(workload, device, configs);
  }
  std::vector<Rated> best;
  for (const Config& config : compiled) {
    if (!is_companion(config)) append_launches(workload, device, config, configs);
  }
  rate_each(workload, device, configs, best);
  rate_companions(workload, device, compiled, best);
  keep_finalists(best, count);
  return best;
}

}  // namespace tilewise::gemm::sm90
