#pragma once

#include "ops/gemm/native/family.hpp"

namespace tilewise::gemm::native {

/// The entry points of a binary.
struct Kernels {
  Kernels(const cuda::SharedModule& module, const Binary& binary, const DeviceDescription& device);

  cuda::Kernel multiply;
  /// For contiguous groups.
  std::optional<cuda::Kernel> clear_padding;
  /// For k in parts.
  std::optional<cuda::Kernel> add_parts;
};

/// A configuration, loaded and laid out for one workload. Launching allocates nothing.
class Launcher {
 public:
  /// `config` must be legal, and `kernels` its binary's, which must outlive this.
  Launcher(const Workload& workload, const Config& config, const DeviceDescription& device,
           const Kernels& kernels);

  /// The call must be of that workload and have the workspace, and the kernel's context be current.
  void operator()(const Call& call, cuda::StreamHandle stream) const;

  const Config& config() const { return plan_.config; }
  std::size_t workspace_bytes() const { return workspace_bytes_; }

 private:
  const Kernels* kernels_;
  bool overlaps_launches_;
  LaunchPlan plan_;
  std::size_t workspace_bytes_;
  kernel::ElementOrder adding_order_{};
  unsigned adding_blocks_ = 0;
};

}  // namespace tilewise::gemm::native
