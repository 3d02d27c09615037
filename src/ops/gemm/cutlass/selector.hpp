#pragma once

// What `select --family cutlass` and `emit` ask: which ranker, over which candidates.

#include <optional>
#include <string>

#include "ops/gemm/cutlass/funnel.hpp"
#include "ops/gemm/cutlass/listing.hpp"
#include "ops/gemm/judge.hpp"

namespace tilewise::selection::cutlass {

/// The most picks that one problem may be asked for.
constexpr std::size_t most_picks = 10'000;

struct Choice {
  Rated rated;
  /// Of its row, if it is from a list.
  std::string name;
};

using Selection = SelectionOf<Choice>;

struct Selector {
  /// Without one, the analytical model ranks.
  std::optional<Ranker> ranker;
  /// Whether the analytical model takes over outside what the ranker was trained on.
  bool falls_back = true;
  /// In the whole space: whether only kernels like those that the ranker was trained on are
  /// considered, and the analytical model has a say in their order.
  bool guarded = true;
  /// The only kernels to consider, and the file that lists them. Empty for the whole space.
  std::vector<gemm::cutlass::Listed> listed;
  std::string list_origin;
  /// Considers only the kernels that CUTLASS's library generator can build.
  bool stock_only = false;

  /// Throws InputError if nothing can run the workload, saying why.
  Selection select(const gemm::Workload& workload, const DeviceDescription& device,
                   std::size_t count) const;
};

/// What bounds the first pick, how it was chosen, and why the picks with other tiles lose. Lines
/// for people.
std::string explain(const gemm::Workload& workload, const DeviceDescription& device,
                    const Selection& selection);

}  // namespace tilewise::selection::cutlass
