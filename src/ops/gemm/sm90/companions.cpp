#include "ops/gemm/sm90/companions.hpp"

#include <cmath>

#include "ops/gemm/mma/model.hpp"
#include "ops/gemm/native/parts.hpp"
#include "ops/gemm/sm90/model.hpp"
#include "ops/gemm/sm90/space.hpp"

namespace tilewise::gemm::sm90 {
namespace {

/// On odd shapes, the two models may be so far out against each other.
constexpr double doubt_factor = 1.5;

/// Within this of the hardware's floor, the best companion gains under 1% on average.
constexpr double near_floor = 1.2;

/// The first serves best alone.
constexpr std::pair<int, int> parted_tiles[] = {{128, 128}, {64, 64}, {192, 192}, {128, 256}};

void append_parted(const Workload& workload, const DeviceDescription& device, Config config,
                   std::vector<Config>& configs) {
  const Problem& problem = workload.problem;
  const TileGrid tiles(problem, config);
  if (tiles.clusters() * problem.batch > device.sms) return;
  const int most = most_stages(native::spec_of(workload, config), 1, device);
  for (const auto& [rows, columns] : team_shapes_for(workload)) {
    if (tiles.rows % rows != 0 || tiles.columns % columns != 0) continue;
    std::tie(config.cluster_m, config.cluster_n) = std::pair(rows, columns);
    const std::int64_t clusters = tiles.clusters() / (rows * columns) * problem.batch;
    for (const int parts : native::part_counts(workload, device, config, clusters, 1)) {
      // A cluster adds up fewer.
      if (parts <= max_cluster_size) continue;
      config.split_k = parts;
      const std::int64_t steps = ceil_div(problem.k, config.tile_k * parts);
      config.stages =
          static_cast<int>(std::min<std::int64_t>(std::max<std::int64_t>(steps, 2), most));
      if (objection(workload, config, device) == nullptr) configs.push_back(config);
    }
  }
}

/// A quick bound for an mma.sync tile: its multiplications, and the lines that the SMs take in.
double least_microseconds(const Problem& problem, const Config& tile,
                          const DeviceDescription& device) {
  constexpr double share_of_wgmma = 0.6;
  constexpr double bytes_per_cycle = 64;
  if (mma::is_scalar(tile) || problem.expected_m != 0) return 0;
  const double depths =
      static_cast<double>(TileGrid(problem, tile).clusters() * row_batches(problem)) *
      static_cast<double>(problem.k * multiplied_bytes(problem));
  const auto lines = static_cast<double>(std::min<std::int64_t>(tile.tile_m, problem.m) +
                                         std::min<std::int64_t>(tile.tile_n, problem.n));
  return depths *
         std::max(1e-6 * tile.tile_m * tile.tile_n / (share_of_wgmma * device.rates.tensor_tflops),
                  1e-3 * lines / (bytes_per_cycle * device.sms * device.rates.clock_ghz));
}

}  // namespace

std::vector<Config> companions(const Workload& form, mma::Offer offer) {
  std::vector<Config> all = mma::binaries(form.problem, offer);
  if (form.problem.grouping != Grouping::none || is_packed(form.problem)) return all;
  // A long k with a small result is mostly a weight's gradient.
  const bool just_one = offer == mma::Offer::essential || !form.aligned_inputs() ||
                        !form.aligned_output || is_fp8(form.problem.dtype) ||
                        form.problem.epilogue != Epilogue{};
  for (const auto& [m, n] : std::span(parted_tiles).first(just_one ? 1 : std::size(parted_tiles))) {
    const int slabs = m + n <= 128 ? 2 : 1;
    all.push_back(
        compiled_part({.tile_m = m,
                       .tile_n = n,
                       .tile_k = slabs * kernel::line_bytes / multiplied_bytes(form.problem),
                       .schedule = m == 64 ? Schedule::warp_specialized : Schedule::cooperative,
                       .split_k = max_cluster_size + 1,
                       .store = StoreMethod::direct}));
  }
  return all;
}

void rate_companions(const Workload& workload, const DeviceDescription& device,
                     std::span<const Config> binaries, std::vector<Rated>& all) {
  const bool is_hopper = suits_hopper(workload, device);
  // The families need not round alike.
  if (is_hopper && workload.constraints.batch_invariant) return;
  if (is_hopper && !has_companions(workload.problem)) return;
  const double best_us =
      all.empty() ? HUGE_VAL : std::ranges::min(all, {}, &Rated::microseconds).microseconds;
  const double floor_us =
      operation().least_microseconds(task_of(workload), device.rates) + 2 * device.rates.launch_us;
  if (best_us < near_floor * floor_us) return;
  const double hopeless_us = doubt_factor * best_us;
  std::vector<Config> configs;
  for (const Config& binary : binaries) {
    if (native::is_portable(binary)) {
      if (least_microseconds(workload.problem, binary, device) > hopeless_us) continue;
      mma::append_launches(workload, device, binary, configs);
    } else if (is_hopper && is_companion(binary)) {
      append_parted(workload, device, binary, configs);
    }
  }
  for (const Config& config : configs) {
    all.push_back({kernel_of(config), predict_companion(workload, config, device)});
  }
}

void keep_finalists(std::vector<Rated>& all, std::size_t count) {
  keep_fastest(all, all.size());
  if (all.empty()) return;
  const double hopeless_us = doubt_factor * all.front().microseconds;
  std::size_t own = 0;
  std::size_t others = 0;
  std::erase_if(all, [&](const Rated& one) {
    const bool is_other = is_companion(config_of(one.kernel));
    return ++(is_other ? others : own) > count || (is_other && one.microseconds > hopeless_us);
  });
}

Prediction predict_companion(const Workload& workload, const Config& config,
                             const DeviceDescription& device, CostValues costs) {
  if (native::is_portable(config)) return mma::predict(workload, config, device, costs);
  const auto [batch, whole] = native::as_batch(workload, config);
  return mma::with_parts(rate(batch, whole, device, /*reorders=*/false).prediction, workload,
                         config, device, costs);
}

}  // namespace tilewise::gemm::sm90
