#include "jit/fixed.hpp"

#include <shared_mutex>

#include "base/error.hpp"
#include "base/log.hpp"
#include "cuda/compile_cache.hpp"
#include "jit/embedded.hpp"

namespace tilewise::jit {

cuda::SharedModule load_fixed(Gpu& gpu, const ops::FixedKernel& fixed, Compile compile) {
  const int capability = gpu.device().compute_capability;
  if (capability == 90 && embedded_kernels().contains(fixed.name)) {
    try {
      return cuda::load_module(embedded_kernels().at(fixed.name)->cubin(), fixed.name);
    } catch (const cuda::DriverError& error) {
      debug("{}", error.what());  // The driver is too old for it.
    }
  }
  const cuda::CompileRequest request = ops::small_request(fixed.name, fixed.source, capability);
  const cuda::CompileCache& cache = cuda::compile_cache();
  const auto compiled = compile == Compile::never ? cache.find(request) : cache.get(request);
  if (!compiled) {
    fail("{} is not in the cache {}, and none may be compiled; warm the layer up where one may",
         fixed.name, cache.folder().string());
  }
  return cuda::load_module(compiled->cubin.data(), fixed.name);
}

const cuda::Kernel& kernel_of(Gpu& gpu, const ops::FixedKernel& fixed, Compile compile) {
  // Never destroyed, like the Gpus that it points to.
  static auto& loaded = *new std::map<std::pair<Gpu*, const ops::FixedKernel*>, cuda::Kernel>;
  static std::shared_mutex mutex;
  {
    const std::shared_lock lock(mutex);
    if (const auto found = loaded.find({&gpu, &fixed}); found != loaded.end()) return found->second;
  }
  const cuda::SharedModule module = load_fixed(gpu, fixed, compile);
  const std::scoped_lock lock(mutex);
  return loaded.try_emplace({&gpu, &fixed}, module, fixed.name).first->second;
}

}  // namespace tilewise::jit
