#include "ops/gemm/native/launch.hpp"

#include "base/error.hpp"
#include "ops/gemm/native/source.hpp"

namespace tilewise::gemm::native {
namespace {

using kernel::u32;

kernel::TileOrder tile_order(const Problem& problem, const Config& config) {
  const auto [rows, columns] = TileGrid(problem, config);
  const std::int64_t batches = row_batches(problem);
  if (rows * columns * batches > max_extent / max_cluster_size) {
    reject("the problem has {} tiles, more than one launch can take", rows * columns * batches);
  }
  const bool along_rows = config.raster == Raster::m;
  const std::int64_t across = along_rows ? columns : rows;
  const std::int64_t width = std::min<std::int64_t>(config.swizzle, across);
  const std::int64_t last_band = (across - 1) / width;
  const auto divisor = [](std::int64_t value) {
    return kernel::Divisor::of(static_cast<u32>(value));
  };
  return {.rows = static_cast<u32>(rows),
          .columns = static_cast<u32>(columns),
          .total = static_cast<u32>(rows * columns * batches),
          .along_rows = along_rows,
          .per_matrix = divisor(rows * columns),
          .per_band = divisor(width * (along_rows ? rows : columns)),
          .band_width = divisor(width),
          .last_band_width = divisor(across - last_band * width),
          .last_band = static_cast<u32>(last_band)};
}

}  // namespace

Kernels::Kernels(const cuda::SharedModule& module, const Binary& binary,
                 const DeviceDescription& device)
    : multiply(module, kernel_name(binary),
               {.shared_bytes = binary.family->code_of(binary.spec).has_dynamic_shared_memory
                                    ? static_cast<u32>(device.shared_bytes_for(1))
                                    : 0}) {
  if (binary.spec.grouping == Grouping::contiguous) {
    clear_padding.emplace(module, "tilewise_clear_padding");
  }
}

Launcher::Launcher(const Workload& workload, const Config& config, const DeviceDescription& device,
                   const Kernels& kernels)
    : kernels_(&kernels),
      overlaps_launches_(device.compute_capability >= 90),
      plan_{config, binary_of(workload, config), tile_order(workload.problem, config)} {
  const auto team = static_cast<u32>(config.cluster_m * config.cluster_n);
  plan_.launch = {.grid = {plan_.order.total},
                  .cluster = {team, 1, static_cast<u32>(config.split_k)},
                  .dependent = overlaps_launches_ && !starts_on_idle_gpu(workload.problem, config)};
  if (config.persistent) {
    const int teams = persistent_teams(config, workload.constraints, device);
    plan_.launch.grid.x = std::min<u32>(plan_.order.total, teams) * team;
  }
  plan_.binary.family->complete(plan_, workload, device);
}

void Launcher::operator()(const Call& call, cuda::StreamHandle stream) const {
  cuda::Launch launch = plan_.launch;
  launch.stream = stream;
  plan_.binary.family->launch(kernels_->multiply, launch, plan_, call);
  if (!kernels_->clear_padding) return;
  constexpr u32 rows = 8;
  kernels_->clear_padding->launch({.grid = {ceil_div(call.params.m, rows)},
                                   .block = {rows * kernel::warp_size},
                                   .stream = stream,
                                   .dependent = overlaps_launches_},
                                  static_cast<const kernel::Params&>(call.params));
}

}  // namespace tilewise::gemm::native
