#include "launch.hpp"

#include <atomic>
#include <map>

#include "base/error.hpp"
#include "ops/gemm/mma/space.hpp"
#include "ops/gemm/names.hpp"
#include "ops/gemm/native/source.hpp"

namespace tilewise::python {
namespace {

/// No kernel wants more, and cuBLASLt's best want as much.
constexpr std::size_t most_workspace_bytes = std::size_t{32} << 20;

std::atomic<std::shared_ptr<const Settings>>& shared_settings() {
  // Never destroyed, since PyTorch's threads may outlast main().
  static auto& settings = *new std::atomic(std::make_shared<const Settings>());
  return settings;
}

/// To spare compiles, each form keeps to one tile, and now and then the scalar kernel.
std::vector<Config> portable_configs(const gemm::Workload& workload,
                                     const DeviceDescription& device) {
  const std::vector<Config> binaries = gemm::mma::binaries(workload.problem);
  const std::size_t first = gemm::mma::is_scalar(binaries.front()) && workload.problem.k % 3 == 0
                                ? 0
                                : std::hash<std::string>{}(gemm::native::kernel_name(
                                      gemm::native::binary_of(workload, {})));
  std::vector<Config> configs;
  for (std::size_t i = 0; i < binaries.size() && configs.empty(); ++i) {
    gemm::mma::append_launches(workload, device, binaries[(first + i) % binaries.size()], configs);
  }
  if (configs.empty()) fail("the portable kernel can't run {}", gemm::describe(workload.problem));
  return configs;
}

void run_fallback(Fallback fallback, const gemm::Call& call, Stream stream) {
  jit::Gpu& gpu = jit::Gpu::current();
  if (fallback == Fallback::vendor) {
    if (gemm::HandOver::is_possible(call.workload) && gpu.hand_over().run(call, stream)) return;
    fail("cuBLASLt can't run {}", gemm::describe(call.workload.problem));
  }
  const std::vector<Config> configs = portable_configs(call.workload, gpu.device());
  gpu.prepare(call.workload, configs[call.params.n % configs.size()])(call, stream);
}

}  // namespace

Settings current_settings() { return *shared_settings().load(); }

void change_settings(const Settings& settings) {
  shared_settings() = std::make_shared<const Settings>(settings);
}

cuda::ContextHandle context_for(int gpu) {
  if (const cuda::ContextHandle current = cuda::current_context_on(gpu)) return current;
  thread_local std::map<int, cuda::ContextHandle> primaries;
  cuda::ContextHandle& primary = primaries[gpu];
  if (primary == nullptr) primary = cuda::primary_context(gpu);
  return primary;
}

Launch::Launch(const Job& job, const Settings& settings, Stream stream)
    : job_(job),
      fallback_(settings.fallback),
      stream_(stream),
      call_(gemm::make_call(job.problem, job.operands, settings.options.constraints)) {
  if (emulate != nullptr || fallback_ != Fallback::none || gemm::is_empty(job.problem)) return;
  const cuda::ScopedContext scope(context_for(job.gpu));
  request_ = {&jit::Gpu::of(cuda::context_of(stream)), call_.workload, settings.options.compile};
  route_ = route_for(request_);
}

bool Launch::is_handed_over() const { return request_.gpu != nullptr && !route_.launcher; }

std::size_t Launch::missing_workspace_bytes() const {
  if (call_.workspace != nullptr || gemm::is_empty(job_.problem)) return 0;
  return route_.launcher ? route_.workspace_bytes() : most_workspace_bytes;
}

void Launch::run(void* missing_workspace) {
  if (gemm::is_empty(job_.problem)) return;
  if (missing_workspace != nullptr) {
    call_.workspace_bytes = missing_workspace_bytes();
    call_.workspace = missing_workspace;
  }
  if (emulate != nullptr) {
    Job whole = job_;
    whole.operands.workspace = call_.workspace;
    whole.operands.workspace_bytes = call_.workspace_bytes;
    emulate(whole);
  } else if (fallback_ != Fallback::none) {
    const cuda::ScopedContext scope(context_for(job_.gpu));
    run_fallback(fallback_, call_, stream_);
  } else {
    follow(route_, request_, call_, stream_);
  }
}

}  // namespace tilewise::python
