#pragma once

// CUTLASS's kernels, compiled by nvcc into shared libraries in the cache, and launched on a Call.

#include <atomic>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "cuda/buffer.hpp"
#include "cuda/compile_cache.hpp"
#include "jit/call.hpp"
#include "jit/cutlass_toolchain.hpp"
#include "ops/gemm/cutlass/emit.hpp"

namespace tilewise::jit {

/// What gets compiled. The problem's sizes, and the candidate's raster, swizzle and split, are
/// given at launch, so kernels that differ only in those share a binary.
struct CutlassKernel {
  Problem problem;
  gemm::cutlass::Candidate candidate;

  /// A C identifier that is the same for exactly those that share a binary.
  std::string binary_name() const;
};

/// A loaded kernel with its workspace, for one problem. Copies share the workspace, so their
/// launches must not overlap.
class CutlassLauncher {
 public:
  /// Neither waits nor allocates. Throws InputError unless the call is of the prepared problem,
  /// with packed operands.
  void operator()(const Call& call, cuda::StreamHandle stream) const;

 private:
  friend class CutlassCompiler;
  CutlassLauncher() = default;

  Problem problem_;
  gemm::cutlass::Launch settings_;
  gemm::cutlass::LaunchFunction* launch_ = nullptr;
  std::shared_ptr<const cuda::DeviceBuffer> workspace_;
};

struct CutlassCompileOptions {
  /// 0 for all cores, or as many as the memory allows.
  int threads = 0;
  /// Kernels that share a file share the time for CUTLASS's headers, and more if their tiles match.
  int most_per_file = 4;
  bool show_progress = false;
  /// Once this is true, nvcc is stopped. The files that it had finished are kept.
  const std::atomic<bool>* cancel = nullptr;
};

/// How many nvcc runs, of so many kernels each, this machine's cores and memory allow at once.
int affordable_compilers(int per_file);

/// Any number of threads and processes may share the cache.
class CutlassCompiler {
 public:
  explicit CutlassCompiler(CutlassToolchain toolchain = CutlassToolchain::find(),
                           const std::filesystem::path& cache = cuda::default_cache_folder());

  const CutlassToolchain& toolchain() const { return toolchain_; }

  bool has(const CutlassKernel& kernel) const { return library_of(kernel).has_value(); }

  /// Compiles those that the cache lacks, in about their order, without a GPU. Returns for each
  /// kernel "", or why it didn't compile: a bad one costs only itself.
  std::vector<std::string> compile(std::span<const CutlassKernel> kernels,
                                   const CutlassCompileOptions& options = {}) const;

  /// For the current context. Compiles if it has to, and throws Error if that fails. Throws
  /// InputError if the candidate is not legal.
  CutlassLauncher prepare(const gemm::Workload& workload,
                          const gemm::cutlass::Candidate& candidate) const;

 private:
  std::optional<std::filesystem::path> library_of(const CutlassKernel& kernel) const;
  std::string compile_file(std::span<const CutlassKernel> kernels,
                           const std::atomic<bool>* cancel) const;

  CutlassToolchain toolchain_;
  std::filesystem::path folder_;
};

}  // namespace tilewise::jit
