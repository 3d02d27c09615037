#pragma once

// What `collect` needs to know of each family of kernels.

#include <functional>

#include "cuda/driver.hpp"
#include "jit/call.hpp"
#include "learn/timings.hpp"
#include "space/random.hpp"

namespace tilewise::learn {

/// A family's kernels, as `tilewise worker` compiles and loads them.
class KernelLoader {
 public:
  struct Job {
    Task task;
    Kernel kernel;
  };
  using Launcher = std::function<void(const jit::Call&, cuda::StreamHandle)>;

  virtual ~KernelLoader() = default;

  /// Of the compiler, and a hash of the code.
  virtual std::string versions() const = 0;
  virtual std::string source() const = 0;
  /// Into the cache, without a GPU. Returns why the first didn't compile, or "".
  virtual std::string compile(std::span<const Job> jobs, int compute_capability,
                              const std::atomic<bool>* cancel) const = 0;
  /// A legal kernel, in the current context.
  virtual Launcher load(const Job& job) const = 0;
};

struct CollectedFamily {
  /// How many such compiles fit in memory. Null if a core is all that one needs.
  int (*most_compilers)(int per_compile) = nullptr;

  /// One of these two: what `tilewise worker` needs, or another program that speaks its protocol.
  std::unique_ptr<KernelLoader> (*loader)() = nullptr;
  std::vector<std::string> (*worker_command)() = nullptr;
};

const CollectedFamily& collected(const Family& family);

}  // namespace tilewise::learn
