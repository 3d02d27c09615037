#pragma once

// The options of `select` and `emit` that say what ranks which kernels.

#include "cli/command.hpp"
#include "ops/gemm/cutlass/selector.hpp"
#include "ops/gemm/triton/listing.hpp"
#include "tilewise/select.hpp"

namespace tilewise::cli {

class SelectorOptions {
 public:
  void declare(Command& command);

  bool lists_candidates() const { return candidates_.has_value(); }

  /// Reads the model and the list of candidates.
  selection::cutlass::Selector cutlass_selector() const;
  /// Reads the model, if a learned one is to rank that family's kernels.
  std::optional<selection::Ranker> ranker(std::string_view family) const;
  bool falls_back() const { return selector_ == "auto"; }
  /// Those in --candidates, if it is given.
  std::optional<std::vector<gemm::triton::Listed>> triton_candidates() const;
  /// The device, with its native kernels chosen as the options say.
  Device choosing_on(const Device& device) const;

 private:
  std::string selector_ = "auto";
  std::optional<std::string> model_;
  std::optional<std::string> candidates_;
  bool stock_ = false;
};

void warn_if_doubtful(const Problem& problem, const selection::cutlass::Selection& selection);

}  // namespace tilewise::cli
