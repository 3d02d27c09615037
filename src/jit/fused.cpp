#include "jit/fused.hpp"

#include <shared_mutex>

#include "base/error.hpp"
#include "base/log.hpp"
#include "cuda/compile_cache.hpp"

namespace tilewise::jit {
namespace {

/// Workloads have coarse sizes, so they are few enough to keep for good.
template <typename Launcher, typename Workload>
const Launcher& remembered(const ops::SmallFamily& family, Gpu& gpu, const Workload& workload,
                           Compile compile) {
  // Never destroyed, like the Gpus that it points to.
  static auto& all = *new std::map<std::pair<Gpu*, Workload>, Launcher>;
  static std::shared_mutex mutex;
  {
    const std::shared_lock lock(mutex);
    if (const auto found = all.find({&gpu, workload}); found != all.end()) return found->second;
  }
  const ops::Task task = task_of(workload);
  const ops::Job job{task, ops::Selector{&family}.select(task, gpu.device(), 1).picks[0].kernel};
  debug("kernel for {}: {}", task.describe(), family.describe(job.kernel));
  const cuda::SharedModule module =
      gpu.load(family, job, compile == Compile::never ? Reach::cached : Reach::compiler);
  if (!module) {
    fail(
        "no kernel for {} is in the cache {}, and none may be compiled; run 'tilewise precompile "
        "--family {}' for it",
        task.describe(), cuda::compile_cache().folder().string(), family.facts.name);
  }
  const cuda::ScopedContext scope(gpu.context());
  const std::scoped_lock lock(mutex);
  return all.try_emplace({&gpu, workload}, job, module, gpu.device()).first->second;
}

}  // namespace

const norm::Launcher& launcher_for(Gpu& gpu, const norm::Workload& workload, Compile compile) {
  return remembered<norm::Launcher>(norm::family(), gpu, workload, compile);
}

const attention::Launcher& launcher_for(Gpu& gpu, const attention::Workload& workload,
                                        Compile compile) {
  return remembered<attention::Launcher>(attention::family(), gpu, workload, compile);
}

}  // namespace tilewise::jit
