#pragma once

// Running kernels, in any family of any operation. Selection needs nothing of this.

#include <atomic>
#include <functional>
#include <map>

#include "cuda/driver.hpp"
#include "ops/family.hpp"

namespace tilewise::ops {

/// Puts one launch on the stream, without waiting or allocating. Launches with different numbers
/// get different operands, as far as there are any.
using Launch = std::function<void(cuda::StreamHandle, int number)>;

/// Random operands in the current context, and the operation's plain reference.
class Fixture {
 public:
  struct Options {
    int sets = 1;
    /// Whether `peers` will be asked for.
    bool has_peers = false;
    bool constant_weights = false;
  };

  virtual ~Fixture() = default;

  /// Ends the launches that were made for an earlier task.
  virtual void lay_out(const Task& task, const Options& options) = 0;
  /// How launch 0 differs from the reference, or "". It is compared at a sample of the results if
  /// all would take more than `budget` operations.
  virtual std::string check(const Launch& launch, cuda::StreamHandle stream,
                            double budget) const = 0;
  /// The kernels that the vendor's library offers, its favourite first.
  virtual std::vector<Launch> peers() const { return {}; }
};

struct Job {
  Task task;
  Kernel kernel;
};

/// Compiles and loads a family's kernels. Any number of threads and processes may compile at once.
class Backend {
 public:
  const Family& family;

  explicit Backend(const Family& family) : family(family) {}
  virtual ~Backend() = default;

  /// Of the compiler, and a hash of the code. Stored timings are kept apart by both.
  virtual std::string versions() const = 0;
  virtual std::string source() const = 0;

  /// True only if `compile` would have nothing to do.
  virtual bool has(const Job& /*job*/) const { return false; }
  /// Up to `most_per_compile` binaries, into the cache, without a GPU. Returns why not, or "".
  virtual std::string compile(std::span<const Job> jobs, int compute_capability,
                              const std::atomic<bool>* cancel) const = 0;
  /// A legal kernel, on the fixture's operands. Compiles if it has to, and throws Error if that
  /// fails.
  virtual Launch load(const Kernel& kernel, const Fixture& fixture) const = 0;
};

struct CompileOptions {
  /// 0 for all cores, or as many as the memory allows.
  int threads = 0;
  bool show_progress = false;
  /// Once this is true, no more compiles start.
  const std::atomic<bool>* cancel = nullptr;
};

/// Compiles each binary once, in about their order. Returns why each of those that failed did, by
/// its name: a bad one costs only itself.
std::map<std::string, std::string> compile_all(const Backend& backend, std::span<const Job> jobs,
                                               int compute_capability,
                                               const CompileOptions& options = {});

/// How many of the family's compiles, up to `cores`, fit in this machine's memory at once.
int affordable_compiles(const Family& family, int cores);

}  // namespace tilewise::ops
