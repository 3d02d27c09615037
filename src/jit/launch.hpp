#pragma once

#include "cuda/kernel.hpp"
#include "jit/call.hpp"
#include "ops/gemm/sm90/rules.hpp"

namespace tilewise::jit {

/// The entry points of a binary.
struct Kernels {
  Kernels(const cuda::SharedModule& module, const gemm::native::Binary& binary,
          const DeviceDescription& device);

  cuda::Kernel multiply;
  /// For contiguous groups.
  std::optional<cuda::Kernel> clear_padding;
};

/// A configuration, loaded and laid out for one workload. Launching allocates nothing.
class Launcher {
 public:
  /// `config` must be legal, and `kernels` its binary's, which must outlive this.
  Launcher(const gemm::Workload& workload, const Config& config, const DeviceDescription& device,
           const Kernels& kernels);

  /// The call must be of that workload, and the kernel's context current.
  void operator()(const Call& call, cuda::StreamHandle stream) const;

  const Config& config() const { return config_; }

 private:
  kernel::HopperParams hopper_params(const Call& call) const;

  const Kernels* kernels_;
  bool overlaps_launches_;
  Config config_;
  gemm::native::Binary binary_;
  gemm::native::SharedLayout layout_;
  kernel::TileOrder order_;
  cuda::Launch launch_;
};

/// The order of so many rows and columns of clusters' tiles, in each of `batches` matrices.
kernel::TileOrder tile_order(std::int64_t rows, std::int64_t columns, std::int64_t batches,
                             Raster raster, int swizzle);

}  // namespace tilewise::jit
