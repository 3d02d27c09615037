#pragma once

#include <atomic>
#include <set>
#include <string>
#include <vector>

#include "jit/device_state.hpp"
#include "ops/gemm/sm90/cover.hpp"

namespace tilewise::jit {

/// Kernels to compile together, each once.
class CompileBatch {
 public:
  explicit CompileBatch(const Device& device) : device_(device) {}

  void add(const gemm::Workload& workload, const Config& config);
  void add_unless_embedded(const gemm::Workload& workload, const Config& config);

  /// Adds what the problem needs, however `matmul` may compile.
  void add(const Problem& problem, const Constraints& constraints);
  /// The same at every m from `low` to `high`, except for `Compile::wait`. Returns the kernels that
  /// are chosen for the range.
  gemm::sm90::Cover add_range(const Problem& problem, const Constraints& constraints,
                              std::int64_t low, std::int64_t high);

  std::size_t size() const { return jobs_.size(); }

  /// On so many threads, or all cores for 0. Once `cancel` is true, no more compiles start.
  void compile(int threads = 0, bool show_progress = false,
               const std::atomic<bool>* cancel = nullptr) const;

 private:
  Device device_;
  std::set<std::string> names_;
  std::vector<std::pair<gemm::Workload, Config>> jobs_;
};

}  // namespace tilewise::jit
