#pragma once

#include <set>

#include "jit/device_state.hpp"
#include "ops/backend.hpp"
#include "ops/gemm/sm90/cover.hpp"

namespace tilewise::jit {

/// The family's backend. Our own kernels' is the runtime itself, so that what is timed is what
/// `matmul` runs. Throws InputError if there is none.
std::unique_ptr<ops::Backend> backend_for(const ops::Family& family);

/// Kernels of the device's selector's family to compile together, each once.
class CompileBatch {
 public:
  explicit CompileBatch(const Device& device) : device_(device) {}

  void add(const ops::Job& job);
  void add_unless_embedded(const ops::Job& job);

  /// Adds what the task needs, however `matmul` may compile.
  void add(const ops::Task& task);
  /// The same at every m from `low` to `high`, except for `Compile::wait`. Returns the kernels that
  /// are chosen for the range.
  gemm::sm90::Cover add_range(const Problem& problem, const Constraints& constraints,
                              std::int64_t low, std::int64_t high);

  std::size_t size() const { return jobs_.size(); }

  /// Throws Error if any fails, unless it was cancelled.
  void compile(const ops::CompileOptions& options = {}) const;

 private:
  Device device_;
  const ops::Family& family_ = *device_.state().selector.family;
  std::set<std::string> names_;
  std::vector<ops::Job> jobs_;
};

}  // namespace tilewise::jit
