// Selection from the whole space is a funnel. The analytical model rates each undominated tiling,
// then varies the leaders' settings one at a time.

#include <cmath>
#include <utility>

#include "ops/gemm/cutlass/space.hpp"

namespace tilewise::gemm::cutlass {
namespace {

constexpr std::size_t leading_tilings = 16;
constexpr std::size_t kept_per_tiling = 8;

struct Timed {
  double microseconds = 0;
  Candidate candidate;

  bool operator<(const Timed& other) const { return microseconds < other.microseconds; }
};

/// Its tiles are cut into narrow instructions, or its sums spill. No such kernel was ever fastest.
bool is_hobbled(const Problem& problem, const Config& config) {
  const Resources resources = resources_of(problem, config);
  return resources.spilled_registers > 0 || (resources.wgmma_n == 16 && config.tile_n > 48);
}

/// Searches near one tiling, and remembers what it has rated.
class Neighbourhood {
 public:
  Neighbourhood(const Workload& workload, const DeviceDescription& device, const Filter& admits)
      : workload_(workload), device_(device), admits_(admits) {}

  /// The best of a few usual ways to run a tiling, admitted or not.
  Timed sample(Candidate tiling) const {
    Config& config = tiling.config;
    const Problem& problem = workload_.problem;
    config.stages = most_stages(problem, config, device_);
    // Tiles that run along the shorter side keep its operand in L2.
    if (config.persistent && (problem.m <= problem.n) == config.swap_ab) config.raster = Raster::n;
    const Work plain = work_of(workload_, tiling, device_);
    Timed best{predict(problem, plain, device_).total(), tiling};
    const auto compare = [&](const auto& change) {
      Candidate other = tiling;
      change(other.config);
      if (objection(workload_, other, device_) != nullptr) return;
      best = std::min(
          best, {predict(problem, work_of(workload_, other, device_), device_).total(), other});
    };
    const Estimate& common = plain.estimate;
    if (common.rows.teams > 1) compare([](Config& other) { other.cluster_m = 2; });
    if (common.columns.teams > 1) compare([](Config& other) { other.cluster_n = 2; });
    if (!config.persistent && common.waves > 1) {
      compare([&](Config& other) { other.stages = stages_for(other, 2); });
    }
    if (tiling.stream_k && common.waves == 1) {
      for (const int split_k : {2, 4}) compare([&](Config& other) { other.split_k = split_k; });
    }
    return best;
  }

  /// Appends the best that are admitted, and says whether there were any.
  bool explore(const Candidate& start, std::vector<Rated>& kept) {
    tried_.clear();
    found_.clear();
    best_ = {HUGE_VAL, start};
    consider(start);
    vary_ring();
    vary_order();
    vary_cluster();
    vary_split();
    vary([](Config& config) { config.store = StoreMethod::direct; });
    vary_ring();
    vary_order();
    ops::keep_fastest(found_, kept_per_tiling);
    kept.insert(kept.end(), found_.begin(), found_.end());
    return !found_.empty();
  }

 private:
  /// The most stages with which so many blocks share an SM.
  int stages_for(Config config, int blocks) const {
    config.stages = most_stages(workload_.problem, config, device_);
    const int room = device_.shared_bytes_for(blocks);
    while (config.stages > 2 && resources_of(workload_.problem, config).shared_bytes > room) {
      --config.stages;
    }
    return config.stages;
  }

  void consider(const Candidate& candidate) {
    if (std::ranges::find(tried_, candidate) != tried_.end()) return;
    tried_.push_back(candidate);
    if (objection(workload_, candidate, device_) != nullptr) return;
    const Work work = work_of(workload_, candidate, device_);
    // CUTLASS would run it with narrower bands, or fewer splits: as another candidate.
    if (work.band < candidate.config.swizzle || work.peers < candidate.config.split_k) return;
    if (!admits_(candidate, work)) return;
    if (found_.empty()) one_wave_ = work.estimate.waves == 1;
    found_.push_back({kernel_of(candidate), predict(workload_.problem, work, device_)});
    best_ = std::min(best_, {found_.back().microseconds, candidate});
  }

  template <typename Change>
  void vary(const Change& change) {
    Candidate candidate = best_.candidate;
    change(candidate.config);
    consider(candidate);
  }

  void vary_ring() {
    Candidate candidate = best_.candidate;
    Config& config = candidate.config;
    for (const int bytes : step_bytes) {
      config.tile_k = bytes / multiplied_bytes(workload_.problem);
      const int most = stages_for(config, 1);
      const int needed = static_cast<int>(std::clamp<std::int64_t>(
          ceil_div(workload_.problem.k, config.tile_k), 2, std::max(2, most)));
      const int paired = config.persistent ? most : stages_for(config, 2);
      const int tripled = config.persistent ? most : stages_for(config, 3);
      for (const int stages : {most, needed, (2 * most + 2) / 3, paired, tripled}) {
        config.stages = stages;
        consider(candidate);
      }
    }
  }

  void vary_order() {
    if (!best_.candidate.config.persistent) return;
    // The order of a single wave's tiles matters little.
    const bool one_wave = !found_.empty() && one_wave_;
    for (const Raster raster : {Raster::m, Raster::n}) {
      for (const int swizzle : swizzles) {
        if (one_wave && swizzle > 1) break;
        vary([&](Config& config) {
          config.raster = raster;
          config.swizzle = swizzle;
        });
      }
    }
  }

  void vary_cluster() {
    for (const auto& shape : cluster_shapes) {
      if (!shares_evenly(best_.candidate.config.tile_n, shape.first)) continue;
      vary([&](Config& config) { std::tie(config.cluster_m, config.cluster_n) = shape; });
    }
  }

  void vary_split() {
    if (!best_.candidate.stream_k) return;
    for (const int split_k : splits) vary([&](Config& config) { config.split_k = split_k; });
  }

  const Workload& workload_;
  const DeviceDescription& device_;
  const Filter& admits_;
  std::vector<Candidate> tried_;
  std::vector<Rated> found_;
  bool one_wave_ = false;
  Timed best_;
};

/// Fastest first. With `prune`, a tiling is left out if it is hobbled, or if a narrower one with
/// whole instructions covers the matrix with as few tiles.
std::vector<Timed> sample_tilings(const Workload& workload, const DeviceDescription& device,
                                  const Neighbourhood& neighbourhood, bool prune) {
  const Problem& problem = workload.problem;
  std::vector<Timed> samples;
  std::int64_t fewest_tiles = 0;
  int last_width = 256;
  each_tiling(workload, device, [&](const Candidate& tiling) {
    const Config& config = tiling.config;
    if (config.tile_n <= std::exchange(last_width, config.tile_n)) fewest_tiles = 0;
    const std::int64_t tiles = ceil_div(config.swap_ab ? problem.m : problem.n, config.tile_n);
    if (prune && (tiles == fewest_tiles || is_hobbled(problem, config))) return;
    if (resources_of(problem, config).wgmma_n == config.tile_n) fewest_tiles = tiles;
    samples.push_back(neighbourhood.sample(tiling));
  });
  std::stable_sort(samples.begin(), samples.end());
  return samples;
}

}  // namespace

std::vector<Rated> shortlist(const Workload& workload, const DeviceDescription& device,
                             const Filter& admits) {
  Neighbourhood neighbourhood(workload, device, admits);
  std::vector<Rated> kept;
  kept.reserve(leading_tilings * kept_per_tiling);
  for (const bool prune : {true, false}) {
    std::size_t explored = 0;
    for (const Timed& sample : sample_tilings(workload, device, neighbourhood, prune)) {
      if (neighbourhood.explore(sample.candidate, kept) && ++explored == leading_tilings) break;
    }
    if (!kept.empty()) break;
  }
  return kept;
}

}  // namespace tilewise::gemm::cutlass
