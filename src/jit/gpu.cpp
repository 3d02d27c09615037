#include "jit/gpu.hpp"

#include <memory>

#include "base/error.hpp"
#include "jit/catalog.hpp"
#include "jit/probe.hpp"
#include "ops/gemm/names.hpp"
#include "ops/gemm/sm90/source.hpp"

namespace tilewise::jit {
namespace {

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

Launcher Gpu::prepare(const gemm::Workload& workload, const Config& config) {
  return prepare(workload, config, true).value();  // NOLINT(bugprone-unchecked-optional-access)
}

std::optional<Launcher> Gpu::prepare_if_compiled(const gemm::Workload& workload,
                                                 const Config& config) {
  return prepare(workload, config, false);
}

std::optional<Launcher> Gpu::prepare(const gemm::Workload& workload, const Config& config,
                                     bool may_compile) {
  if (const char* reason = gemm::native::objection(workload, config, device())) {
    reject("{} can't run {}: {}", gemm::describe(config), gemm::describe(workload.problem), reason);
  }
  const gemm::native::Binary binary = gemm::native::binary_of(workload, config);
  const std::string name = gemm::native::kernel_name(binary);
  std::unique_lock lock(mutex_);
  auto loaded = kernels_.find(name);
  if (loaded == kernels_.end()) {
    // Other threads go on launching while this one compiles.
    lock.unlock();
    const std::optional<cuda::CompiledKernel> compiled =
        may_compile ? compile_config(workload, config, device())
                    : cuda::compile_cache().find(
                          gemm::native::compile_request(binary, device().compute_capability));
    if (!compiled) return std::nullopt;
    const cuda::ScopedContext scope(context_);
    const int shared_bytes = binary.portable ? 0 : device().shared_bytes_for(1);
    cuda::Kernel kernel(compiled->cubin, name,
                        {.shared_bytes = static_cast<unsigned>(shared_bytes)});
    lock.lock();
    loaded = kernels_.try_emplace(name, std::move(kernel)).first;
  }
  return Launcher(workload, config, device(), loaded->second);
}

}  // namespace tilewise::jit
