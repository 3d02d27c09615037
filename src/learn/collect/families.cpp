#include "learn/collect/families.hpp"

#include "base/hash.hpp"
#include "jit/catalog.hpp"
#include "jit/cutlass_kernels.hpp"
#include "jit/gpu.hpp"
#include "measure/worker.hpp"
#include "ops/gemm/cutlass/model.hpp"
#include "ops/gemm/sm90/source.hpp"

namespace tilewise::learn {
namespace {

class NativeLoader final : public KernelLoader {
 public:
  std::string versions() const override { return "NVRTC " + cuda::nvrtc_version().text(); }

  std::string source() const override {
    const gemm::sm90::Binary any = gemm::sm90::binary_of({}, {});
    return cuda::cache_key(gemm::native::compile_request(any, 90));
  }

  std::string compile(std::span<const Job> jobs, int compute_capability,
                      const std::atomic<bool>* /*cancel*/) const override try {
    jit::keep_config(gemm::workload_of(jobs.front().task), gemm::config_of(jobs.front().kernel),
                     {.compute_capability = compute_capability});
    return "";
  } catch (const cuda::CompileError& error) {
    return error.what();
  }

  Launcher load(const Job& job) const override {
    return jit::Gpu::current().prepare(gemm::workload_of(job.task), gemm::config_of(job.kernel));
  }
};

class CutlassLoader final : public KernelLoader {
 public:
  std::string versions() const override { return compiler_.toolchain().versions; }
  std::string source() const override { return digest(gemm::cutlass::source_includes()); }

  std::string compile(std::span<const Job> jobs, int /*compute_capability*/,
                      const std::atomic<bool>* cancel) const override {
    std::vector<jit::CutlassKernel> all;
    for (const Job& job : jobs)
      all.push_back({gemm::problem_of(job.task), gemm::cutlass::candidate_of(job.kernel)});
    return compiler_.compile(all, {.threads = 1, .cancel = cancel}).front();
  }

  Launcher load(const Job& job) const override {
    return compiler_.prepare(gemm::workload_of(job.task), gemm::cutlass::candidate_of(job.kernel));
  }

 private:
  jit::CutlassCompiler compiler_;
};

std::vector<std::string> triton_worker() {
  return python_invocation("tilewise.triton._worker").arguments;
}

template <typename Loader>
std::unique_ptr<KernelLoader> make_loader() {
  return std::make_unique<Loader>();
}

}  // namespace

const CollectedFamily& collected(const Family& family) {
  static constexpr CollectedFamily native{.loader = make_loader<NativeLoader>};
  static constexpr CollectedFamily cutlass{.most_compilers = jit::affordable_compilers,
                                           .loader = make_loader<CutlassLoader>};
  static constexpr CollectedFamily triton{.worker_command = triton_worker};
  if (family.facts.name == "triton") return triton;
  return family.facts.name == "native" ? native : cutlass;
}

}  // namespace tilewise::learn
