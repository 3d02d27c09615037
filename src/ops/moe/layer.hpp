#pragma once

// An expert layer as its steps:
//
//     sort the pairs, and cast x if the first GEMM takes FP8
//     for many rows and a wide GEMM, copy x's rows into that order, and cast them then
//     the first GEMM, which otherwise gathers its rows from x
//     the gate and the cast, where that GEMM doesn't do them
//     the second GEMM
//     the weighted sum
//
// Nothing here needs a GPU.

#include "ops/gemm/call.hpp"
#include "ops/moe/kernels.hpp"

namespace tilewise::experts {

/// Throws InputError.
void validate(const MoeProblem& problem);

/// The layer's GEMMs. With `casts`, the first one's epilogue makes the second one's FP8 input.
Problem first_gemm(const MoeProblem& problem, bool casts);
Problem second_gemm(const MoeProblem& problem);

/// Whether it can, on a Hopper GPU.
bool first_gemm_can_cast(const MoeProblem& problem);

std::size_t workspace_bytes(const MoeProblem& problem);

/// A step that has no rows is left out.
struct Steps {
  SortParams sort{};
  RowParams cast{};
  RowParams copy{};
  gemm::Call first;
  RowParams between{};
  gemm::Call second;
  SumParams sum{};
};

/// For a valid problem with tokens. Throws InputError, naming the operand at fault.
Steps steps_of(const MoeProblem& problem, const MoeOperands& operands, bool first_gemm_casts,
               const Constraints& constraints);

}  // namespace tilewise::experts
