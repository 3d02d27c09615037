#pragma once

#include <optional>
#include <string>
#include <vector>

#include "measure/kernel_backend.hpp"

namespace tilewise {

/// Holds a kernel's arguments and the outputs that it should give, and checks configurations
/// against them.
class OutputChecker {
 public:
  /// Runs the reference kernel, if there is one. Throws InputError if that fails, or if the check
  /// would pass a kernel that does nothing. `spec` and `backend`, which has allocated, must outlive
  /// the checker.
  OutputChecker(const KernelSpec& spec, KernelBackend& backend, Build reference);

  /// Loads and launches a configuration, and leaves it loaded. Throws LaunchFailure if its answer
  /// is wrong, and InputError if it shows that the reference's is.
  void check(const Trial& trial, const Build& build);

 private:
  struct Output {
    const KernelArgument* argument;
    /// As the specification fills it.
    std::string filled;
    std::string expected;
    /// The same as `filled`, but for a wrong value in each element that must be written.
    std::string poisoned;
    Tolerance tolerance;

    bool accepts(std::string_view content, std::size_t element) const;
    std::size_t elements() const { return filled.size() / argument->type.bytes; }
  };
  using Start = std::string Output::*;

  void find_expected();
  void poison();
  void refuse_empty_check() const;
  void refuse_partial_reference(const LaunchShape& shape, std::span<const std::string> actual);

  /// Throws LaunchFailure if a size or a scalar cannot be worked out.
  std::vector<KernelStage> prepare(std::span<const KernelProgram> kernels, const Build& build,
                                   const Variables& configuration);
  std::vector<KernelStage> prepare_reference() {
    return prepare(spec_.reference, reference_, spec_.reference_configuration);
  }
  std::vector<std::string> launch(std::span<const KernelStage> stages, Start start,
                                  const Trial& trial = {});
  std::vector<std::string> run_reference(Start start);
  std::optional<std::string> first_mismatch(std::span<const std::string> actual) const;
  bool needs_its_fill(std::span<const std::string> actual) const;

  const KernelSpec& spec_;
  KernelBackend& backend_;
  Build reference_;
  std::vector<std::string> contents_;
  /// One for each of the specification's checks.
  std::vector<Output> outputs_;
};

}  // namespace tilewise
