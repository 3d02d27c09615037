#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <string>

#include "jit/device_state.hpp"
#include "jit/embedded.hpp"
#include "ops/gemm/hand_over.hpp"
#include "ops/gemm/native/launch.hpp"
#include "ops/small/family.hpp"

namespace tilewise::jit {

using gemm::Call;
using gemm::HandOver;
using gemm::native::Kernels;
using gemm::native::Launcher;

/// How far to go for a kernel. Loading one waits for the GPU, and compiling takes longer still.
enum class Reach : std::uint8_t { loaded, cached, compiler };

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

  /// Loads the built-in kernels and the latest cached ones, once. All below do it first.
  void start_up();

  /// The module that has the named binary, or null if it is out of reach.
  cuda::SharedModule load(const std::string& name, Reach reach,
                          const std::function<cuda::CompileRequest()>& request);

  /// The kernels of the configuration's binary, or null if it is out of reach.
  const Kernels* load(const gemm::Workload& workload, const Config& config, Reach reach);

  /// The module of the job's binary, or null if it is out of reach.
  cuda::SharedModule load(const ops::SmallFamily& family, const ops::Job& job, Reach reach);

  /// Throws InputError if the configuration is not legal.
  std::optional<Launcher> try_prepare(const gemm::Workload& workload, const Config& config,
                                      Reach reach);
  /// The same, but it compiles if it has to.
  Launcher prepare(const gemm::Workload& workload, const Config& config);

 private:
  explicit Gpu(cuda::ContextHandle context);
  void load_built_in();
  cuda::SharedModule loaded_module(const std::string& name);
  cuda::SharedModule add_module(const std::string& name, const std::string& cubin);

  cuda::ContextHandle context_;
  Device device_;
  HandOver hand_over_;
  std::once_flag started_;
  std::map<const PackedModule*, cuda::SharedModule> built_in_;
  std::mutex mutex_;
  std::map<std::string, cuda::SharedModule> modules_;
  /// The driver puts a module's code on the GPU only when it is asked for its kernels.
  std::map<std::string, Kernels> kernels_;
};

}  // namespace tilewise::jit
