#pragma once

// Running a GEMM. Any thread may call any of this, on any GPU, also while a stream is being
// captured. Nothing here allocates device memory. Only a GPU's first call, and one that has to
// compile a kernel, wait for the GPU.

#include "tilewise/operands.hpp"
#include "tilewise/select.hpp"

struct CUstream_st;

namespace tilewise {

/// A cudaStream_t or CUstream. The default streams are those of this thread's current GPU.
using Stream = CUstream_st*;

/// Which kernels may run, and what to do about one that is neither built in nor in the cache.
enum class Compile : unsigned char {
  /// Select freely, and compile the pick, which takes up to a second.
  wait,
  /// Compile the pick on another thread. Until then run as `never` does or, if nothing can, wait.
  background,
  /// Run the best kernel that is built in or cached, or else cuBLASLt, or else throw Error.
  never,
  /// Keep to a few kernels for each combination of types, layouts and epilogue. The usual ones are
  /// built in, and others take at most a handful of compiles. The cache changes no result.
  automatic,
};

struct Options {
  Constraints constraints;
  Compile compile = Compile::automatic;
};

/// Puts D = activation(alpha · A·B + bias) + beta · C on the stream.
TILEWISE_API void matmul(const Problem& problem, const Operands& operands, Stream stream = nullptr,
                         const Options& options = {});

/// A problem whose kernel is selected, compiled and loaded ahead of time, on this thread's current
/// GPU. It runs anywhere, but operands that are unaligned, a beta that doesn't match
/// `epilogue.residual`, or another GPU need another kernel, which is found as `matmul` finds it.
class TILEWISE_API Plan {
 public:
  explicit Plan(const Problem& problem, const Options& options = {});

  void run(const Operands& operands, Stream stream = nullptr) const;

  /// The kernel that it was made with; nothing if that is cuBLASLt's, or the problem is empty.
  std::optional<Config> config() const;

  /// What that kernel needs as `Operands::workspace`; usually 0. With less, a slower one runs.
  std::size_t workspace_bytes() const;

 private:
  struct State;
  std::shared_ptr<const State> state_;
};

}  // namespace tilewise
