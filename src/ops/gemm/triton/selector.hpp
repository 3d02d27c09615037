#pragma once

// What `select --family triton` and tilewise.triton ask: a list of candidates, best first.

#include <span>
#include <string>

#include "ops/gemm/judge.hpp"
#include "ops/gemm/triton/listing.hpp"
#include "ops/gemm/triton/model.hpp"

namespace tilewise::selection::triton {

struct Choice {
  Rated rated;
  /// Its place in the list, and its name there.
  std::size_t index = 0;
  std::string name;
};

/// Its picks are all the legal candidates.
using Selection = SelectionOf<Choice>;

/// Without a `ranker`, the analytical model ranks. With `falls_back`, it also does outside what the
/// ranker was trained on. Throws InputError if no candidate can run the workload, saying why.
Selection select(const gemm::Workload& workload, const DeviceDescription& device,
                 std::span<const gemm::triton::Listed> listed, const Ranker* ranker,
                 bool falls_back = true);

/// What bounds the first pick, how it was chosen, and why the picks with other tiles lose. Lines
/// for people.
std::string explain(const gemm::Workload& workload, const DeviceDescription& device,
                    const Selection& selection);

}  // namespace tilewise::selection::triton
