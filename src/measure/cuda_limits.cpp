#include "measure/cuda_limits.hpp"

#include <algorithm>
#include <limits>
#include <numeric>

#include "base/math.hpp"
#include "measure/runner.hpp"

namespace tilewise {
namespace {

constexpr std::int64_t threads_in_a_warp = 32;
constexpr std::int64_t most_block_threads = 1024;
constexpr std::array<std::int64_t, 3> largest_block{1024, 1024, 64};
constexpr std::array<std::int64_t, 3> largest_grid{std::numeric_limits<int>::max(), 65535, 65535};

struct SmCapacity {
  std::int64_t warps;
  std::int64_t blocks;
};

SmCapacity sm_capacity(int capability) {
  if (capability == 75) return {32, 16};
  if (capability == 86 || capability == 87) return {48, 16};
  if (capability == 89 || capability >= 110) return {48, 24};
  return {64, 32};
}

/// From Ampere on, CUDA keeps this much of each block's shared memory.
std::int64_t reserved_shared_bytes(int capability) { return capability >= 80 ? 1024 : 0; }

/// Each quarter of an SM has its own registers, and gives them to whole warps, 256 at a time.
std::int64_t warps_with(int registers) {
  constexpr std::int64_t registers_in_a_quarter = 16384;
  const std::int64_t each = round_up(std::max(registers, 1) * threads_in_a_warp, std::int64_t{256});
  return 4 * (registers_in_a_quarter / each);
}

std::int64_t block_threads(const LaunchShape& shape) {
  return shape.threads[0] * shape.threads[1] * shape.threads[2];
}

}  // namespace

std::int64_t dynamic_shared_bytes(const LaunchShape& shape) {
  return std::reduce(shape.local_bytes.begin(), shape.local_bytes.end(), shape.shared_bytes);
}

std::string CudaLimits::architecture() const {
  return fmt::format("sm_{}{}", compute_capability, compute_capability >= 90 ? "a" : "");
}

std::optional<std::string> CudaLimits::obstacle(const LaunchShape& shape,
                                                const cuda::KernelResources& kernel) const {
  std::optional<std::string> found;
  const auto require = [&](std::int64_t needed, std::int64_t limit, std::string_view what) {
    if (found || needed <= limit) return;
    found = fmt::format("it needs {} {}, and can have {}", needed, what, limit);
  };
  for (std::size_t i = 0; i < shape.blocks.size(); ++i) {
    require(shape.blocks.at(i), largest_grid.at(i), fmt::format("blocks along {}", "xyz"[i]));
    require(shape.threads.at(i), largest_block.at(i), fmt::format("threads along {}", "xyz"[i]));
  }
  if (found) return found;
  require(block_threads(shape), most_block_threads, "threads in a block");
  require(block_threads(shape), warps_with(kernel.registers) * threads_in_a_warp,
          fmt::format("threads of {} registers in a block", kernel.registers));
  require(kernel.static_shared_bytes + dynamic_shared_bytes(shape),
          shared_bytes_per_sm - reserved_shared_bytes(compute_capability),
          "bytes of shared memory");
  return found;
}

Metrics CudaLimits::resources(const LaunchShape& shape, const cuda::KernelResources& kernel) const {
  constexpr std::int64_t shared_unit = 128;
  const SmCapacity sm = sm_capacity(compute_capability);
  const std::int64_t warps = ceil_div(block_threads(shape), threads_in_a_warp);
  const std::int64_t shared = kernel.static_shared_bytes + dynamic_shared_bytes(shape);
  const std::int64_t taken =
      round_up(shared + reserved_shared_bytes(compute_capability), shared_unit);
  const std::int64_t blocks =
      std::min({sm.blocks, std::min(sm.warps, warps_with(kernel.registers)) / warps,
                shared_bytes_per_sm / std::max(taken, shared_unit)});
  return {{registers_metric, kernel.registers},
          {shared_bytes_metric, static_cast<double>(shared)},
          {spill_bytes_metric, kernel.spill_bytes},
          {occupancy_metric,
           100 * static_cast<double>(blocks * warps) / static_cast<double>(sm.warps)}};
}

}  // namespace tilewise
