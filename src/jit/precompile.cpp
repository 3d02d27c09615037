#include "jit/precompile.hpp"

#include "base/error.hpp"
#include "jit/catalog.hpp"
#include "jit/embedded.hpp"
#include "jit/gpu.hpp"
#include "ops/gemm/fixture.hpp"
#include "ops/gemm/native/source.hpp"

namespace tilewise::jit {
namespace {

class RuntimeBackend final : public ops::Backend {
 public:
  using Backend::Backend;

  std::string versions() const override { return "NVRTC " + cuda::nvrtc_version().text(); }
  std::string source() const override { return gemm::native::source_key(); }

  std::string compile(std::span<const ops::Job> jobs, int compute_capability,
                      const std::atomic<bool>* /*cancel*/) const override try {
    keep_config(gemm::workload_of(jobs.front().task), gemm::config_of(jobs.front().kernel),
                {.compute_capability = compute_capability});
    return "";
  } catch (const cuda::CompileError& error) {
    return error.what();
  }

  ops::Launch load(const ops::Kernel& kernel, const ops::Fixture& any) const override {
    const gemm::Fixture& fixture = gemm::Fixture::from(any);
    return fixture.launch_with(Gpu::current().prepare(fixture.workload(), gemm::config_of(kernel)));
  }
};

class SmallBackend final : public ops::Backend {
 public:
  explicit SmallBackend(const ops::SmallFamily& small) : Backend(small), small_(small) {}

  std::string versions() const override { return "NVRTC " + cuda::nvrtc_version().text(); }
  std::string source() const override {
    return cuda::cache_key(small_.request(small_.binaries().front()));
  }

  bool has(const ops::Job& job) const override {
    return embedded_kernels().contains(small_.binary(job.task, job.kernel));
  }

  std::string compile(std::span<const ops::Job> jobs, int /*compute_capability*/,
                      const std::atomic<bool>* /*cancel*/) const override try {
    cuda::compile_cache().keep(small_.request(jobs.front()));
    return "";
  } catch (const cuda::CompileError& error) {
    return error.what();
  }

  ops::Launch load(const ops::Kernel& kernel, const ops::Fixture& fixture) const override {
    const auto& laid_out = dynamic_cast<const ops::SmallFixture&>(fixture);
    Gpu& gpu = Gpu::current();
    return laid_out.launch(kernel, gpu.load(small_, {laid_out.task(), kernel}, Reach::compiler),
                           gpu.device());
  }

 private:
  const ops::SmallFamily& small_;
};

}  // namespace

std::unique_ptr<ops::Backend> backend_for(const ops::Family& family) {
  if (const auto* small = dynamic_cast<const ops::SmallFamily*>(&family))
    return std::make_unique<SmallBackend>(*small);
  if (dynamic_cast<const gemm::native::Family*>(&family) != nullptr)
    return std::make_unique<RuntimeBackend>(family);
  if (auto backend = family.backend()) return backend;
  reject("the {} family's kernels launch only from Python", family.facts.name);
}

void CompileBatch::add(const ops::Job& job) {
  if (names_.insert(family_.binary(job.task, job.kernel)).second) jobs_.push_back(job);
}

void CompileBatch::add_unless_embedded(const ops::Job& job) {
  if (!embedded_kernels().contains(family_.binary(job.task, job.kernel))) add(job);
}

void CompileBatch::add(const ops::Task& task) {
  const ops::Selection free = device_.state().select(task);
  // An empty problem launches nothing.
  if (free.picks.front().microseconds == 0) return;
  add({task, free.picks.front().kernel});
  const ops::Kernel held = device_.state().within_kit(free).picks.front().kernel;
  add_unless_embedded({task, held});
  const auto is_parted = [](const ops::Kernel& kernel) {
    return gemm::native::parts_of(gemm::config_of(kernel)) > 1;
  };
  if (device_.state().is_native() && (is_parted(held) || is_parted(free.picks.front().kernel))) {
    gemm::Workload frugal = gemm::workload_of(task);
    frugal.has_workspace = false;
    add(gemm::task_of(frugal));
  }
}

gemm::sm90::Cover CompileBatch::add_range(const Problem& problem, const Constraints& constraints,
                                          std::int64_t low, std::int64_t high) {
  gemm::sm90::Cover cover =
      gemm::sm90::cover_range(problem, constraints, device_.state().description, low, high);
  for (const auto& [workload, config] : cover.kernels) {
    const ops::Task task = gemm::task_of(workload);
    add({task, gemm::kernel_of(config)});
    for (const Config& other : device_.state().kit(workload))
      add_unless_embedded({task, gemm::kernel_of(other)});
  }
  return cover;
}

void CompileBatch::compile(const ops::CompileOptions& options) const {
  const auto faults = compile_all(*backend_for(family_), jobs_,
                                  device_.state().description.compute_capability, options);
  const bool is_cancelled = options.cancel != nullptr && *options.cancel;
  if (!faults.empty() && !is_cancelled) fail("{}", faults.begin()->second);
}

}  // namespace tilewise::jit
