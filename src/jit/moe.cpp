#include "jit/moe.hpp"

#include <shared_mutex>

#include "base/error.hpp"
#include "jit/fixed.hpp"

namespace tilewise::jit {
namespace {

template <typename Set>
const Set& kept_kernels(Gpu& gpu, const ops::FixedKernel& module, Compile compile) {
  // Never destroyed, like the Gpus that it points to.
  static auto& sets = *new std::map<std::pair<Gpu*, const ops::FixedKernel*>, Set>;
  static std::shared_mutex mutex;
  {
    const std::shared_lock lock(mutex);
    if (const auto found = sets.find({&gpu, &module}); found != sets.end()) return found->second;
  }
  if (gpu.device().compute_capability < 80)
    reject("experts need a GPU from sm_80 on, not {}", gpu.device().product);
  const cuda::ScopedContext scope(gpu.context());
  const cuda::SharedModule loaded = load_fixed(gpu, module, compile);
  const std::scoped_lock lock(mutex);
  return sets.try_emplace({&gpu, &module}, loaded, gpu.device()).first->second;
}

}  // namespace

const experts::LayerKernels& layer_kernels(Gpu& gpu, DType dtype, Compile compile) {
  return kept_kernels<experts::LayerKernels>(gpu, experts::layer_module(dtype), compile);
}

const experts::RouterKernels& router_kernels(Gpu& gpu, Compile compile) {
  return kept_kernels<experts::RouterKernels>(gpu, experts::router_module(), compile);
}

}  // namespace tilewise::jit
