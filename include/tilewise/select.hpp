#pragma once

// Choosing and compiling kernels. None of this needs a GPU, and any thread may call it.

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tilewise/config.hpp"
#include "tilewise/error.hpp"
#include "tilewise/problem.hpp"

namespace tilewise {

/// A GPU to select for. Copies are cheap, and share what has been selected.
class TILEWISE_API Device {
 public:
  /// "h100", "h200", "a100" and so on, or a file from `tilewise device --calibrate`.
  static Device named(std::string_view name_or_file);

  /// This thread's current GPU. Without one it is "h100", and a note on stderr says so once. It
  /// doesn't initialise CUDA, so forked children still can.
  static Device local();

  std::string name() const;

  /// For the library's own use.
  struct State;
  explicit Device(std::shared_ptr<const State> state) : state_(std::move(state)) {}
  const State& state() const { return *state_; }

 private:
  std::shared_ptr<const State> state_;
};

struct Pick {
  /// All zeros for an empty problem, which launches nothing.
  Config config;
  double predicted_us = 0;
  /// Whether it is a winner that `tilewise tune --gemm` saved.
  bool tuned = false;
};

/// The fastest kernel for packed operands, which `Compile::wait` runs. It takes tens of
/// microseconds the first time, and is then remembered. Throws InputError for a bad problem, or if
/// nothing is legal.
TILEWISE_API Pick select(const Problem& problem, const Device& device = Device::local(),
                         const Constraints& constraints = {});

/// The first `count` picks, or as many as there are.
TILEWISE_API std::vector<Pick> rank(const Problem& problem, std::size_t count,
                                    const Device& device = Device::local(),
                                    const Constraints& constraints = {});

/// Why that kernel, in lines for people.
TILEWISE_API std::string explain(const Problem& problem, const Device& device = Device::local(),
                                 const Constraints& constraints = {});

/// Compiles all that `matmul` needs for the problems into the cache, on all cores. Returns how many
/// kernels that is.
TILEWISE_API std::size_t precompile(std::span<const Problem> problems,
                                    const Device& device = Device::local(),
                                    const Constraints& constraints = {});

/// As `precompile`, but with a few kernels a problem that serve it at every m from `low` to `high`.
TILEWISE_API std::size_t precompile_range(std::span<const Problem> problems, std::int64_t low,
                                          std::int64_t high, const Device& device = Device::local(),
                                          const Constraints& constraints = {});

}  // namespace tilewise
