#pragma once

#include "cuda/kernel.hpp"
#include "jit/call.hpp"
#include "ops/gemm/sm90/rules.hpp"

namespace tilewise::jit {

/// A configuration, loaded and laid out for one workload. Launching allocates nothing.
class Launcher {
 public:
  /// `config` must be legal, and `kernel` its binary, which must outlive this.
  Launcher(const gemm::Workload& workload, const Config& config, const DeviceDescription& device,
           const cuda::Kernel& kernel);

  /// The call must be of that workload, and the kernel's context current.
  void operator()(const Call& call, cuda::StreamHandle stream) const;

  const Config& config() const { return config_; }

 private:
  kernel::HopperParams hopper_params(const Call& call) const;

  const cuda::Kernel* kernel_;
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
