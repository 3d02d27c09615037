#include "ops/gemm/native/launch.hpp"

#include "base/error.hpp"
#include "ops/gemm/native/parts.hpp"
#include "ops/gemm/native/source.hpp"

namespace tilewise::gemm::native {
namespace {

using kernel::u32;

kernel::TileOrder tile_order(const Problem& problem, const Config& config) {
  const auto [rows, columns] = TileGrid(problem, config);
  const std::int64_t batches = row_batches(problem);
  if (rows * columns * batches > most_tiles) {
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

/// The bytes of k in one chain of the tensor cores' sums, each 32 of which may lose 2⁻²³ of it. It
/// depends on no kernel, so all round alike.
std::int64_t chain_bytes(const Workload& workload, const DeviceDescription& device) {
  const Problem& problem = workload.problem;
  // These lose a quarter of the result's own rounding.
  constexpr std::int64_t for_bf16 = 128 * 1024;
  constexpr std::int64_t for_f16 = 32 * 1024;
  if (output_type(problem) == DType::bf16) return for_bf16;
  if (output_type(problem) == DType::f16 || workload.constraints.batch_invariant) return for_f16;
  // FP32 hides nothing, so a small result is as exact as a split over the whole GPU would make it.
  constexpr int deepest_step = 512;
  const std::int64_t tiles =
      ceil_div(problem.m, 128) * ceil_div(problem.n, 128) * row_batches(problem);
  const std::int64_t share =
      problem.k * multiplied_bytes(problem) / std::max<std::int64_t>(device.sms / tiles, 1);
  return std::clamp<std::int64_t>(round_up(share, deepest_step), 4 * deepest_step, for_f16);
}

kernel::Splits splits_of(const Workload& workload, const Config& config,
                         const DeviceDescription& device) {
  const Problem& problem = workload.problem;
  const auto steps = static_cast<u32>(ceil_div(problem.k, config.tile_k));
  const auto count = static_cast<u32>(config.split_k);
  return {
      steps / count, steps % count,
      static_cast<u32>(chain_bytes(workload, device) / multiplied_bytes(problem) / config.tile_k)};
}

}  // namespace

Kernels::Kernels(const cuda::SharedModule& module, const Binary& binary,
                 const DeviceDescription& device)
    : multiply(module, kernel_name(binary),
               {.shared_bytes = binary.family->code_of(binary.spec).has_dynamic_shared_memory
                                    ? static_cast<u32>(device.shared_bytes_for(1))
                                    : 0}) {
  if (binary.spec.grouping == Grouping::contiguous) {
    clear_padding.emplace(module, kernel_name(binary) + "_clear_padding");
  }
  if (binary.family->code_of(binary.spec).adds_parts)
    add_parts.emplace(module, kernel_name(binary) + "_add_parts");
}

Launcher::Launcher(const Workload& workload, const Config& config, const DeviceDescription& device,
                   const Kernels& kernels)
    : kernels_(&kernels),
      overlaps_launches_(device.compute_capability >= 90),
      plan_{config, binary_of(workload, config), tile_order(workload.problem, config),
            splits_of(workload, config, device), lay_out_parts(workload.problem, parts_of(config))},
      workspace_bytes_(native::workspace_bytes(workload.problem, config)) {
  plan_.launch.dependent = overlaps_launches_ && !starts_on_idle_gpu(workload.problem, config);
  plan_.binary.family->complete(plan_, workload, device);
  if (workspace_bytes_ == 0) return;
  const int slots = adding_slots(workload.problem, config.split_k, device);
  const int limit = sm_limit(workload.constraints, device);
  adding_order_ = element_order(workload.problem, slots, /*along_m=*/false);
  adding_blocks_ = std::min<u32>(ceil_div(adding_order_.total, static_cast<u32>(slots)),
                                 limit != 0 ? limit : 8 * device.sms);
}

void Launcher::operator()(const Call& call, cuda::StreamHandle stream) const {
  if (call.workspace_bytes < workspace_bytes_) {
    reject("the workspace has {} bytes; this kernel needs {}", call.workspace_bytes,
           workspace_bytes_);
  }
  cuda::Launch launch = plan_.launch;
  launch.stream = stream;
  plan_.binary.family->launch(kernels_->multiply, launch, plan_, call);
  if (workspace_bytes_ != 0 && kernels_->add_parts) {
    kernels_->add_parts->launch({.grid = {adding_blocks_},
                                 .block = {kernel::element_threads},
                                 .stream = stream,
                                 .dependent = overlaps_launches_},
                                kernel::ElementParams{plan_.params_for(call), adding_order_});
  }
  if (!kernels_->clear_padding) return;
  constexpr u32 rows = 8;
  kernels_->clear_padding->launch({.grid = {ceil_div(call.params.m, rows)},
                                   .block = {rows * kernel::warp_size},
                                   .stream = stream,
                                   .dependent = overlaps_launches_},
                                  static_cast<const kernel::Params&>(call.params));
}

}  // namespace tilewise::gemm::native
