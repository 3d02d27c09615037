#pragma once

// cuBLASLt as a stand-in and as a peer.

#include <map>
#include <mutex>

#include "cuda/cublaslt.hpp"
#include "ops/gemm/call.hpp"

namespace tilewise::gemm {

/// The call in cuBLASLt's terms, unless it has no equivalent there.
std::optional<cuda::lt::Problem> cublaslt_problem(const Call& call);
cuda::lt::Operands cublaslt_operands(const Call& call);

/// Runs calls through cuBLASLt's first pick, in one context.
class HandOver {
 public:
  /// Whether cuBLASLt is installed, and may be able to keep the workload's promises.
  static bool is_possible(const Workload& workload);

  /// False, with nothing done, unless cuBLASLt has a kernel that is known to get the call right.
  bool run(const Call& call, cuda::StreamHandle stream);

 private:
  std::shared_ptr<const cuda::lt::Matmul> find(const cuda::lt::Problem& problem);

  std::mutex mutex_;
  /// Null where cuBLASLt refused.
  std::map<cuda::lt::Problem, std::shared_ptr<const cuda::lt::Matmul>> matmuls_;
};

}  // namespace tilewise::gemm
