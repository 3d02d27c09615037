#include "jit/precompile.hpp"

namespace tilewise {

std::size_t precompile(std::span<const Problem> problems, const Device& device,
                       const Constraints& constraints) {
  jit::CompileBatch batch(device);
  for (const ops::Task& task : gemm::tasks_of(problems, constraints)) batch.add(task);
  batch.compile();
  return batch.size();
}

std::size_t precompile_range(std::span<const Problem> problems, std::int64_t low, std::int64_t high,
                             const Device& device, const Constraints& constraints) {
  jit::CompileBatch batch(device);
  for (const Problem& problem : problems) batch.add_range(problem, constraints, low, high);
  batch.compile();
  return batch.size();
}

}  // namespace tilewise
