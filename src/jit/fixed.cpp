#include "jit/fixed.hpp"

#include <shared_mutex>

#include "base/error.hpp"
#include "cuda/compile_cache.hpp"

namespace tilewise::jit {

cuda::SharedModule load_fixed(Gpu& gpu, const ops::FixedKernel& fixed, Compile compile) {
  cuda::SharedModule module =
      gpu.load(fixed.name, compile == Compile::never ? Reach::cached : Reach::compiler, [&] {
        return ops::small_request(fixed.name, fixed.source, gpu.device().compute_capability);
      });
  if (!module) {
    fail("{} is not in the cache {}, and none may be compiled; warm the layer up where one may",
         fixed.name, cuda::compile_cache().folder().string());
  }
  return module;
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
