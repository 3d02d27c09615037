#include "jit/gpu.hpp"

#include <memory>

#include "base/error.hpp"
#include "base/log.hpp"
#include "jit/catalog.hpp"
#include "jit/embedded.hpp"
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

bool Gpu::preload(const std::string& name, const char* cubin) {
  const cuda::ScopedContext scope(context_);
  try {
    const cuda::SharedModule module = cuda::load_module(cubin, name);
    const std::scoped_lock lock(mutex_);
    modules_.try_emplace(name, module);
    return true;
  } catch (const cuda::DriverError& error) {
    debug("{}", error.what());
    return false;
  }
}

void Gpu::load_shelf(int shelf) {
  const std::scoped_lock lock(shelving_);
  if (!gemm::sm90::runs_on(device()) || !shelves_.insert(shelf).second) return;
  for (const auto& [name, kernel] : embedded_kernels()) {
    // A driver that refuses one is too old for them all, and they are then compiled as others are.
    if (kernel->shelf == shelf && !preload(std::string(name), kernel->cubin())) return;
  }
}

void Gpu::start_up() {
  std::call_once(started_, [&] {
    load_shelf(usual_shelf);
    for (const auto& [name, cubin] : latest_kernels(device(), most_preloaded)) {
      if (!modules_.contains(name)) preload(name, cubin.data());
    }
  });
}

const Kernels* Gpu::find_loaded(const gemm::native::Binary& binary, const std::string& name) {
  const std::scoped_lock lock(mutex_);
  if (const auto found = kernels_.find(name); found != kernels_.end()) return &found->second;
  const auto module = modules_.find(name);
  if (module == modules_.end()) return nullptr;
  return &kernels_.try_emplace(name, module->second, binary, device()).first->second;
}

const Kernels* Gpu::load(const gemm::Workload& workload, const Config& config, Reach reach) {
  start_up();
  const cuda::ScopedContext scope(context_);
  const gemm::native::Binary binary = gemm::native::binary_of(workload, config);
  const std::string name = gemm::native::kernel_name(binary);
  const Kernels* loaded = find_loaded(binary, name);
  if (loaded != nullptr || reach == Reach::loaded) return loaded;
  if (const auto built_in = embedded_kernels().find(name); built_in != embedded_kernels().end()) {
    load_shelf(built_in->second->shelf);
    if (const Kernels* shelved = find_loaded(binary, name)) return shelved;
  }

  // Other threads go on launching while this one compiles.
  const std::optional<cuda::CompiledKernel> compiled =
      reach == Reach::compiler ? compile_config(workload, config, device())
                               : cuda::compile_cache().find(gemm::native::compile_request(
                                     binary, device().compute_capability));
  if (!compiled) return nullptr;
  const cuda::SharedModule module = cuda::load_module(compiled->cubin.data(), name);
  {
    const std::scoped_lock lock(mutex_);
    modules_.try_emplace(name, module);
  }
  return find_loaded(binary, name);
}

cuda::SharedModule Gpu::load(const ops::SmallFamily& family, const ops::Job& job, Reach reach) {
  start_up();
  const std::string name = family.binary(job.task, job.kernel);
  {
    const std::scoped_lock lock(mutex_);
    if (const auto found = modules_.find(name); found != modules_.end()) return found->second;
  }
  if (reach == Reach::loaded) return nullptr;
  const cuda::CompileCache& cache = cuda::compile_cache();
  const std::optional<cuda::CompiledKernel> compiled =
      reach == Reach::compiler ? cache.get(family.request(job)) : cache.find(family.request(job));
  if (!compiled) return nullptr;
  const cuda::ScopedContext scope(context_);
  const cuda::SharedModule module = cuda::load_module(compiled->cubin.data(), name);
  const std::scoped_lock lock(mutex_);
  return modules_.try_emplace(name, module).first->second;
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
