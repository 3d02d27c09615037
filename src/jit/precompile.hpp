#pragma once

#include <atomic>
#include <set>
#include <string>
#include <vector>

#include "ops/gemm/sm90/rules.hpp"

namespace tilewise::jit {

/// Kernels to compile together, each once.
class CompileBatch {
 public:
  explicit CompileBatch(const DeviceDescription& device) : device_(device) {}

  void add(const gemm::Workload& workload, const Config& config);

  /// Adds a few kernels for every m from `low` to `high`, and says what they are and lose.
  struct Range {
    std::size_t kernels;
    double mean_loss;
    double worst_loss;
  };
  Range add_range(const Problem& problem, const Constraints& constraints, std::int64_t low,
                  std::int64_t high);

  std::size_t size() const { return jobs_.size(); }

  /// On so many threads, or all cores for 0. Once `cancel` is true, no more compiles start.
  void compile(int threads = 0, bool show_progress = false,
               const std::atomic<bool>* cancel = nullptr) const;

 private:
  const DeviceDescription& device_;
  std::set<std::string> names_;
  std::vector<std::pair<gemm::Workload, Config>> jobs_;
};

}  // namespace tilewise::jit
