#pragma once

#include "ops/gemm/native/family.hpp"

namespace tilewise::gemm::native {

/// The entry points of a binary.
struct Kernels {
  Kernels(const cuda::SharedModule& module, const Binary& binary, const DeviceDescription& device);

  cuda::Kernel multiply;
  /// For contiguous groups.
  std::optional<cuda::Kernel> clear_padding;
};

/// A configuration, loaded and laid out for one workload. Launching allocates nothing.
class Launcher {
 public:
  /// `config` must be legal, and `kernels` its binary's, which must outlive this.
  Launcher(const Workload& workload, const Config& config, const DeviceDescription& device,
           const Kernels& kernels);

  /// The call must be of that workload, and the kernel's context current.
  void operator()(const Call& call, cuda::StreamHandle stream) const;

  const Config& config() const { return plan_.config; }
  std::size_t workspace_bytes() const { return plan_.workspace_bytes; }

 private:
  const Kernels* kernels_;
  bool overlaps_launches_;
  LaunchPlan plan_;
};

}  // namespace tilewise::gemm::native
