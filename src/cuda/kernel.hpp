#pragma once

#include <array>
#include <memory>
#include <span>
#include <string>

#include "cuda/context.hpp"
#include "cuda/nvrtc.hpp"

namespace tilewise::cuda {

struct Launch {
  /// In blocks, so a multiple of `cluster`.
  Dim3 grid;
  Dim3 block;
  Dim3 cluster;
  unsigned shared_bytes = 0;
  StreamHandle stream = nullptr;
  /// Programmatic dependent launch, from sm_90: the kernel may start before the one ahead of it has
  /// ended, so it must run griddepcontrol.wait before it touches global memory.
  bool dependent = false;
};

struct KernelOptions {
  /// The most dynamic shared memory that a launch will ask for.
  unsigned shared_bytes = 0;
};

using SharedModule = std::shared_ptr<const Owned<ModuleHandle, &Driver::module_unload>>;

/// Loads code into the current context. That waits for the GPU, but is safe during a stream
/// capture. `name` is for messages.
SharedModule load_module(const char* cubin, std::string_view name);

/// A kernel in the current context, which must also be current when it is launched. It must outlive
/// its launches and the graphs that hold them.
class Kernel {
 public:
  /// Doesn't wait for the GPU.
  Kernel(SharedModule module, std::string name, const KernelOptions& options = {});
  Kernel(const std::string& cubin, const std::string& name, const KernelOptions& options = {})
      : Kernel(load_module(cubin.data(), name), name, options) {}
  explicit Kernel(const CompiledKernel& compiled, const KernelOptions& options = {})
      : Kernel(compiled.cubin, compiled.lowered_name, options) {}

  /// `arguments` points at each argument's value. Allocates nothing; any thread may call it.
  void launch_with(const Launch& launch, std::span<const void* const> arguments) const;

  /// Each argument must have exactly its parameter's type.
  template <typename... Arguments>
  void launch(const Launch& launch, const Arguments&... arguments) const {
    launch_with(launch, std::array<const void*, sizeof...(Arguments)>{
                            static_cast<const void*>(&arguments)...});
  }

  int attribute(FunctionAttribute which) const;
  int resident_blocks_per_sm(int threads, unsigned shared_bytes) const;
  /// How many of the launch's clusters the whole GPU holds at once. Its grid is ignored.
  int resident_clusters(const Launch& launch) const;

  FunctionHandle function() const { return function_; }
  ModuleHandle module() const { return module_->get(); }
  ContextHandle context() const { return module_->context(); }

 private:
  SharedModule module_;
  FunctionHandle function_ = nullptr;
  std::string name_;
};

}  // namespace tilewise::cuda
