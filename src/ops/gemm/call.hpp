#pragma once

#include "gemm/params.cuh"
#include "ops/gemm/workload.hpp"
#include "tilewise/operands.hpp"

namespace tilewise::gemm {

/// A problem with its operands checked, and every stride spelled out.
struct Call {
  /// Its `residual` follows beta, and its alignments follow the operands.
  Workload workload;
  /// Lacks only what depends on the kernel.
  kernel::PortableParams params;
  bool constant_b = false;
  void* workspace = nullptr;
  std::size_t workspace_bytes = 0;
  bool constant_groups = false;
  /// What is worth prefetching of `Operands::read_next`.
  std::span<const char> read_next;
};

/// Throws InputError, naming the operand at fault.
Call make_call(const Problem& problem, const Operands& operands,
               const Constraints& constraints = {});

/// The rows and columns that a problem's scales of A or of B have.
std::pair<std::int64_t, std::int64_t> scale_shape(const Problem& problem, bool of_b);

}  // namespace tilewise::gemm
