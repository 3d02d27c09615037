#pragma once

// What `collect` needs to know of each family of kernels.

#include <functional>

#include "blas/call.hpp"
#include "cuda/driver.hpp"
#include "learn/timings.hpp"
#include "space/random.hpp"

namespace tilewise::learn {

/// A family's kernels, as `tilewise worker` compiles and loads them.
class KernelLoader {
 public:
  struct Kernel {
    gemm::Workload workload;
    Timing timing;
  };
  using Launcher = std::function<void(const blas::Call&, cuda::StreamHandle)>;

  virtual ~KernelLoader() = default;

  /// Of the compiler, and a hash of the code.
  virtual std::string versions() const = 0;
  virtual std::string source() const = 0;
  /// Into the cache, without a GPU. Returns why the first didn't compile, or "".
  virtual std::string compile(std::span<const Kernel> kernels, int compute_capability,
                              const std::atomic<bool>* cancel) const = 0;
  /// A legal kernel, in the current context.
  virtual Launcher load(const Kernel& kernel) const = 0;
};

struct CollectedFamily {
  /// Legal kernels to choose among, each with its predicted time.
  std::vector<Timing> (*prospects)(const gemm::Workload&, const DeviceDescription&, Random&);
  /// The same for exactly those kernels that one compile serves.
  std::string (*binary)(const gemm::Workload&, const Timing&);
  /// May change what the selector sets by rule and no compile depends on, so that a model sees
  /// those rules' effects. The result need not be legal. Null if `prospects` varies all.
  void (*vary)(Config&, Random&) = nullptr;
  /// Above 1, a compile is so slow that several share it, and kernels are carried from one problem
  /// to the next.
  int most_per_compile = 1;
  /// How many such compiles fit in memory. Null if a core is all that one needs.
  int (*most_compilers)(int per_compile) = nullptr;

  /// One of these two: what `tilewise worker` needs, or another program that speaks its protocol.
  std::unique_ptr<KernelLoader> (*loader)() = nullptr;
  std::vector<std::string> (*worker_command)() = nullptr;
};

const CollectedFamily& collected(Family family);

}  // namespace tilewise::learn
