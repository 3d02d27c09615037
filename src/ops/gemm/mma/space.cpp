#include "ops/gemm/mma/space.hpp"

#include "ops/gemm/native/parts.hpp"

namespace tilewise::gemm::mma {
namespace {

constexpr Offer essential = Offer::essential;

struct Tile {
  int m;
  int n;
  int depth_bytes;
  Offer offer = Offer::usual;
};

/// Those that took most off the times of random problems, out of forty.
// clang-format off
constexpr Tile tiles[] = {
    // A warp's worth, for batches of small matrices.
    {16, 16, 64}, {16, 64, 64}, {64, 16, 64, essential},
    // Shallow, for a short k.
    {32, 128, 32}, {128, 32, 32}, {64, 128, 32, essential}, {16, 128, 64},
    // Deep, for a small or thin result.
    {16, 16, 512}, {32, 32, 256, essential}, {16, 64, 256}, {64, 16, 256}, {32, 128, 128}, {128, 32, 128},
    // For the rest.
    {64, 64, 128, essential}, {64, 128, 128}, {128, 128, 128},
    // For a large result, where L2 limits the last.
    {128, 256, 128, Offer::all}};
// clang-format on

/// Tiles go along n in bands of so many, which makes a wave's patch of D roughly square.
constexpr int band = 8;

/// The deepest ring that leaves room for the blocks that an SM will get, but three stages if those
/// must cost it some.
int stages_for(const Workload& workload, const DeviceDescription& device, Config config,
               std::int64_t blocks) {
  constexpr int enough_bytes = 128 * 1024;
  const std::int64_t steps = ceil_div(ceil_div(workload.problem.k, config.tile_k), config.split_k);
  const Block block(workload, config);
  const std::int64_t wanted = std::min<std::int64_t>(ceil_div(blocks * config.split_k, device.sms),
                                                     block.shape.register_occupancy());
  const int bytes = block.shape.crews * block.stage_bytes;
  const int fitting =
      std::min(device.shared_bytes_for(static_cast<int>(wanted)), enough_bytes) / bytes;
  const int least = 3 * bytes <= device.shared_bytes_for(1) ? 3 : 2;
  // A ring that takes all of k has a stage to spare, which costs no memory.
  const std::int64_t stages = steps <= fitting ? steps + 1 : std::max(fitting, least);
  return static_cast<int>(
      std::clamp<std::int64_t>(stages, block.shape.least_stages, block.shape.most_stages));
}

void append_splits(const Workload& workload, const DeviceDescription& device, Config config,
                   std::vector<Config>& configs) {
  const std::int64_t blocks = block_count(workload, config);
  int resident = scalar_occupancy;
  bool is_small = true;
  if (!is_scalar(config)) {
    const kernel::MmaShape shape(spec_of(workload, config));
    resident = shape.register_occupancy();
    is_small = shape.crews > 1;
  }
  // Starting a block takes longer than small ones work. Masked tiles may have no work at all.
  config.persistent = is_small || workload.problem.grouping == Grouping::masked ||
                      workload.problem.grouping == Grouping::unpadded ||
                      sm_limit(workload.constraints, device) != 0;
  std::vector<int> splits = native::part_counts(workload, device, config, blocks, resident);
  splits.push_back(1);
  for (const int split : splits) {
    config.split_k = split;
    if (!is_scalar(config)) config.stages = stages_for(workload, device, config, blocks);
    if (objection(workload, config, device) == nullptr) configs.push_back(config);
  }
}

/// With each count of slices that leaves a thread a load, and the GPU not too many threads.
void append_scalars(const Workload& workload, const DeviceDescription& device, Config config,
                    std::vector<Config>& configs) {
  const Problem& problem = workload.problem;
  // Past these, loading each operand once for every element can't win.
  constexpr double most_products = 3e7;
  constexpr std::int64_t widest = 4;
  if (std::min(problem.m, problem.n) > widest && operations(problem) > 2 * most_products) return;
  const std::int64_t elements = problem.batch * problem.m * problem.n;
  for (std::int64_t slices = 1; slices <= kernel::element_threads; slices *= 2) {
    if (slices > 1 && slices >= 2 * problem.k) break;
    const bool is_too_few =
        2 * elements * slices <= kernel::element_threads && 8 * slices < problem.k;
    if (is_too_few && slices < kernel::element_threads) continue;
    config.tile_n = static_cast<int>(kernel::element_threads / slices);
    append_splits(workload, device, config, configs);
  }
}

}  // namespace

Config compiled_part(const Config& config) {
  return {.tile_m = config.tile_m,
          .tile_n = is_scalar(config) ? 1 : config.tile_n,
          .tile_k = config.tile_k,
          .stages = is_scalar(config)                           ? 1
                    : config.tile_m * config.tile_n > 128 * 128 ? 3
                                                                : 2,
          .schedule = config.schedule,
          .store = StoreMethod::direct,
          .raster = Raster::n,
          .swizzle = band};
}

std::vector<Config> binaries(const Problem& problem, Offer offer) {
  std::vector<Config> all;
  if (multiplied_bytes(problem) == 2 && problem.grouping == Grouping::none && !is_packed(problem)) {
    all.push_back(
        compiled_part({.tile_m = 1, .tile_k = scalar_tile_k, .schedule = Schedule::scalar}));
  }
  for (const Tile& tile : tiles) {
    if (tile.offer > offer || (is_fp8(problem.dtype) && tile.m * tile.n > most_sums(problem)))
      continue;
    if (is_packed(problem) && tile.depth_bytes < kernel::line_bytes) continue;
    all.push_back(compiled_part({.tile_m = tile.m,
                                 .tile_n = tile.n,
                                 .tile_k = tile.depth_bytes / multiplied_bytes(problem),
                                 .schedule = Schedule::portable}));
  }
  return all;
}

void append_launches(const Workload& workload, const DeviceDescription& device, Config compiled,
                     std::vector<Config>& configs) {
  compiled = compiled_part(compiled);
  Config limited = compiled;
  limited.persistent = true;
  if (objection(workload, limited, device) != nullptr) return;
  (is_scalar(compiled) ? append_scalars : append_splits)(workload, device, compiled, configs);
}

std::vector<Config> configs(const Workload& workload, const DeviceDescription& device) {
  std::vector<Config> all;
  for (const Config& binary : binaries(workload.problem, Offer::all))
    append_launches(workload, device, binary, all);
  return all;
}

}  // namespace tilewise::gemm::mma
