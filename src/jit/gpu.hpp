#pragma once

#include <map>
#include <mutex>
#include <string>

#include "jit/device_state.hpp"
#include "jit/hand_over.hpp"
#include "jit/launch.hpp"

namespace tilewise::jit {

/// One CUDA context, with its description and the kernels loaded in it. Those stay loaded until
/// the process ends, since a graph may hold any of them. Any thread may call it.
class Gpu {
 public:
  static Gpu& of(cuda::ContextHandle context);
  static Gpu& current() { return of(cuda::current_context()); }

  cuda::ContextHandle context() const { return context_; }
  const DeviceDescription& device() const { return device_.state().description; }
  const Device& handle() const { return device_; }
  HandOver& hand_over() { return hand_over_; }

  /// Compiles if it has to. Throws InputError if the configuration is not legal.
  Launcher prepare(const gemm::Workload& workload, const Config& config);

  /// As `prepare`, but gives up instead of compiling.
  std::optional<Launcher> prepare_if_compiled(const gemm::Workload& workload, const Config& config);

 private:
  explicit Gpu(cuda::ContextHandle context);
  std::optional<Launcher> prepare(const gemm::Workload& workload, const Config& config,
                                  bool may_compile);

  cuda::ContextHandle context_;
  Device device_;
  HandOver hand_over_;
  std::mutex mutex_;
  std::map<std::string, cuda::Kernel> kernels_;
};

}  // namespace tilewise::jit
