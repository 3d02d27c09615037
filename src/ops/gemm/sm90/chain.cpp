#include "ops/gemm/sm90/chain.hpp"

#include <bit>

#include "base/math.hpp"
#include "ops/gemm/sm90/space.hpp"

namespace tilewise::gemm::sm90 {
namespace {

/// With more blocks to an SM, their rings are too short to cover DRAM's latency.
constexpr int most_rings_per_sm = 3;
constexpr int narrowest = 8;

std::vector<Config> tiles_for(const Problem& problem) {
  const auto tile = [](bool swap_ab, int tile_m, int tile_n, int tile_k) {
    return Config{.swap_ab = swap_ab,
                  .tile_m = tile_m,
                  .tile_n = tile_n,
                  .tile_k = tile_k,
                  .stages = 2,
                  .schedule = tile_m == 64 ? Schedule::warp_specialized : Schedule::cooperative,
                  .persistent = false,
                  .store = StoreMethod::direct,
                  .raster = swap_ab ? Raster::n : Raster::m};
  };
  const int width =
      std::max(narrowest, static_cast<int>(std::bit_ceil(static_cast<unsigned>(problem.m))));
  if (is_packed(problem)) return {tile(true, 64, width, 256), tile(true, 128, width, 128)};
  // Unswapped tiles can share n among the SMs without splitting k.
  return {tile(true, 64, width, 128), tile(false, 64, 32, 128), tile(false, 64, 48, 128),
          tile(false, 64, 64, 128)};
}

/// Those that give the GPU neither far too few blocks, nor far too many.
std::vector<Config> binaries_for(const Problem& problem, int sms) {
  std::vector<Config> all;
  for (const Config& tile : tiles_for(problem)) {
    const std::int64_t tiles = ceil_div(problem.n, tile.swap_ab ? tile.tile_m : tile.tile_n);
    if (tiles > sms) {
      all.emplace_back(tile).persistent = true;
      if (!tile.swap_ab) all.back().schedule = Schedule::pingpong;
    }
    if (!tile.swap_ab) {
      if (2 * tiles > sms && tiles <= sms) all.push_back(tile);
      continue;
    }
    for (const int splits : {1, 2, 3, 4, 6, 8}) {
      const bool is_needed = splits == 1 || tiles * splits <= most_rings_per_sm * sms;
      if (is_needed && (splits - 1) * tile.tile_k < problem.k)
        all.emplace_back(tile).split_k = splits;
    }
  }
  return all;
}

}  // namespace

std::vector<Config> chain_configs(const Workload& workload, const DeviceDescription& device) {
  std::vector<Config> all;
  if (!workload.is_chained) return all;
  for (Config config : binaries_for(workload.problem, device.sms)) {
    if (objection(workload, config, device) != nullptr) continue;
    const kernel::Spec spec = native::spec_of(workload, config);
    const int useful = useful_stages(workload.problem, config);
    config.stages = 0;
    for (int rings = 1; rings <= most_rings_per_sm; ++rings) {
      const int stages = std::min(most_stages(spec, rings, device), useful);
      if (std::exchange(config.stages, stages) != stages && stages >= std::min(useful, 3))
        all.push_back(config);
    }
  }
  return all;
}

std::vector<Config> plainest_chain_binaries(Problem form) {
  std::vector<Config> all;
  for (form.m = narrowest; form.m <= most_chained_rows; form.m *= 2)
    all.push_back(compiled_part(tiles_for(form).front()));
  return all;
}

}  // namespace tilewise::gemm::sm90
