#include "jit/gpu.hpp"

#include <memory>

#include "base/error.hpp"
#include "base/log.hpp"
#include "jit/catalog.hpp"
#include "jit/probe.hpp"
#include "ops/gemm/names.hpp"
#include "ops/gemm/native/source.hpp"

namespace tilewise::jit {
namespace {

/// Bounds the time of start-up where `collect` has left thousands.
constexpr std::size_t most_preloaded = 512;

Device probe_context(cuda::ContextHandle context) {
  const cuda::ScopedContext scope(context);
  const cuda::ScopedRelaxedCapture relaxed;
  return Device(std::make_shared<Device::State>(probe_device()));
}

}  // namespace

Gpu::Gpu(cuda::ContextHandle context) : context_(context), device_(probe_context(context)) {}

Gpu& Gpu::of(cuda::ContextHandle context) {
  const std::uint64_t id = cuda::context_id(context);
  thread_local std::pair<std::uint64_t, Gpu*> latest;
  if (latest.second != nullptr && latest.first == id) return *latest.second;

  // Never destroyed: other threads, and the destructors of a program's statics, may still multiply.
  static auto& all = *new std::map<std::uint64_t, std::unique_ptr<Gpu>>;
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  std::unique_ptr<Gpu>& gpu = all[id];
  if (!gpu) gpu.reset(new Gpu(context));
  latest = {id, gpu.get()};
  return *gpu;
}

void Gpu::load_built_in() try {
  if (!gemm::sm90::runs_on(device())) return;
  for (const auto& [name, packed] : embedded_kernels()) {
    if (!built_in_.contains(packed))
      built_in_.emplace(packed, cuda::load_module(packed->cubin(), name));
  }
} catch (const cuda::DriverError& error) {
  // A driver that refuses one is too old for them all, and they are then compiled as others are.
  debug("{}", error.what());
}

void Gpu::start_up() {
  std::call_once(started_, [&] {
    const cuda::ScopedContext scope(context_);
    load_built_in();
    for (const auto& [name, cubin] : latest_kernels(device(), most_preloaded)) {
      try {
        if (!loaded_module(name)) add_module(name, cubin);
      } catch (const cuda::DriverError& error) {
        debug("{}", error.what());
      }
    }
  });
}

cuda::SharedModule Gpu::loaded_module(const std::string& name) {
  if (const auto packed = embedded_kernels().find(name); packed != embedded_kernels().end()) {
    if (const auto found = built_in_.find(packed->second); found != built_in_.end())
      return found->second;
  }
  const std::scoped_lock lock(mutex_);
  const auto found = modules_.find(name);
  return found == modules_.end() ? nullptr : found->second;
}

cuda::SharedModule Gpu::add_module(const std::string& name, const std::string& cubin) {
  const cuda::ScopedContext scope(context_);
  const cuda::SharedModule module = cuda::load_module(cubin.data(), name);
  const std::scoped_lock lock(mutex_);
  return modules_.try_emplace(name, module).first->second;
}

cuda::SharedModule Gpu::load(const std::string& name, Reach reach,
                             const std::function<cuda::CompileRequest()>& request) {
  start_up();
  if (cuda::SharedModule module = loaded_module(name); module || reach == Reach::loaded)
    return module;
  // Other threads go on launching while this one compiles.
  const cuda::CompileCache& cache = cuda::compile_cache();
  const std::optional<cuda::CompiledKernel> compiled =
      reach == Reach::compiler ? cache.get(request()) : cache.find(request());
  return compiled ? add_module(name, compiled->cubin) : nullptr;
}

const Kernels* Gpu::load(const gemm::Workload& workload, const Config& config, Reach reach) {
  const gemm::native::Binary binary = gemm::native::binary_of(workload, config);
  const std::string name = gemm::native::kernel_name(binary);
  cuda::SharedModule module = load(name, reach == Reach::compiler ? Reach::loaded : reach, [&] {
    return gemm::native::compile_request(binary, device().compute_capability);
  });
  // A GEMM that is compiled also joins the catalog.
  if (!module && reach == Reach::compiler)
    module = add_module(name, compile_config(workload, config, device()).cubin);
  if (!module) return nullptr;
  const cuda::ScopedContext scope(context_);
  const std::scoped_lock lock(mutex_);
  return &kernels_.try_emplace(name, module, binary, device()).first->second;
}

cuda::SharedModule Gpu::load(const ops::SmallFamily& family, const ops::Job& job, Reach reach) {
  return load(family.binary(job.task, job.kernel), reach, [&] { return family.request(job); });
}

std::optional<Launcher> Gpu::try_prepare(const gemm::Workload& workload, const Config& config,
                                         Reach reach) {
  if (const char* reason = gemm::native::objection(workload, config, device())) {
    reject("{} can't run {}: {}", gemm::describe(config), gemm::describe(workload.problem), reason);
  }
  const Kernels* kernels = load(workload, config, reach);
  if (kernels == nullptr) return std::nullopt;
  return Launcher(workload, config, device(), *kernels);
}

Launcher Gpu::prepare(const gemm::Workload& workload, const Config& config) {
  // NOLINTNEXTLINE(bugprone-unchecked-optional-access)
  return try_prepare(workload, config, Reach::compiler).value();
}

}  // namespace tilewise::jit
