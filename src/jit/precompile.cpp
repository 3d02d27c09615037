#include "jit/precompile.hpp"

#include <optional>

#include "base/parallel.hpp"
#include "base/progress.hpp"
#include "jit/catalog.hpp"
#include "ops/gemm/sm90/source.hpp"

namespace tilewise::jit {

void CompileBatch::add(const gemm::Workload& workload, const Config& config) {
  if (gemm::is_empty(workload.problem)) return;
  if (names_.insert(gemm::native::kernel_name(gemm::native::binary_of(workload, config))).second) {
    jobs_.emplace_back(workload, config);
  }
}

void CompileBatch::add_unless_embedded(const gemm::Workload& workload, const Config& config) {
  if (!is_embedded(workload, config)) add(workload, config);
}

void CompileBatch::add(const Problem& problem, const Constraints& constraints) {
  const gemm::Workload workload = gemm::Workload::packed(problem, constraints);
  const ops::Selection free = device_.state().select(workload);
  add(workload, first_config(free));
  add_unless_embedded(workload, first_config(device_.state().within_kit(free)));
}

gemm::sm90::Cover CompileBatch::add_range(const Problem& problem, const Constraints& constraints,
                                          std::int64_t low, std::int64_t high) {
  gemm::sm90::Cover cover =
      gemm::sm90::cover_range(problem, constraints, device_.state().description, low, high);
  for (const auto& [workload, config] : cover.kernels) {
    add(workload, config);
    for (const Config& other : device_.state().kit(workload)) add_unless_embedded(workload, other);
  }
  return cover;
}

void CompileBatch::compile(int threads, bool show_progress, const std::atomic<bool>* cancel) const {
  std::optional<Progress> progress;
  if (show_progress) progress.emplace("compiling", std::ssize(jobs_));
  const auto compile_one = [&](std::size_t i) {
    if (cancel != nullptr && *cancel) return;
    keep_config(jobs_[i].first, jobs_[i].second, device_.state().description);
    if (progress) progress->advance();
  };
  parallel_for(jobs_.size(), compile_one, threads);
}

}  // namespace tilewise::jit
