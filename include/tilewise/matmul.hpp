#pragma once

// Running a GEMM. Any thread may call any of this, on any GPU, also while a stream is being
// captured. Nothing here allocates device memory or waits for the GPU.

#include "tilewise/operands.hpp"
#include "tilewise/select.hpp"

struct CUstream_st;

namespace tilewise {

/// A cudaStream_t or CUstream. The default streams are those of this thread's current GPU.
using Stream = CUstream_st*;

/// What to do when the selected kernel is not in the cache.
enum class Compile : unsigned char {
  /// Compile it, which takes up to a second.
  wait,
  /// Compile it on another thread. Until then run as `never` does or, if nothing can, wait.
  background,
  /// Run the best kernel that is cached, or else cuBLASLt, or else throw Error.
  never,
};

struct Options {
  Constraints constraints;
  Compile compile = Compile::wait;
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

 private:
  struct State;
  std::shared_ptr<const State> state_;
};

}  // namespace tilewise
