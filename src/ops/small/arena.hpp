#pragma once

// What the small families' fixtures share: 16-bit operands on the GPU, to check on the host.

#include <functional>
#include <span>
#include <string>

#include "cuda/buffer.hpp"
#include "cuda/kernel.hpp"
#include "tilewise/enums.hpp"

namespace tilewise::ops {

class Arena {
 public:
  Arena();

  /// Calls `carve`, which `take`s operands, until the memory is enough. Those taken before end.
  void lay_out(DType type, const std::function<void()>& carve);
  /// Normal random numbers.
  void* take(std::int64_t elements);
  void* take_result(std::int64_t elements);

  /// So many elements, from the `first` of an operand or a result on.
  std::vector<double> read(const void* data, std::int64_t first, std::int64_t count) const;
  /// Makes all results NaNs.
  void poison() const { results_.buffer.fill(0xff); }

  /// To the precision of the operands' type.
  double rounded(double value) const;
  /// How `got` differs from `exact` by more than the rounding of a number `slack` larger, or "".
  std::string fault(std::string_view what, std::span<const double> got,
                    std::span<const double> exact, double slack) const;

 private:
  struct Pool {
    cuda::DeviceBuffer buffer;
    std::size_t used = 0;

    void* take(std::int64_t elements);
    /// Returns whether it had to.
    bool grow();
  };

  int digits() const { return type_ == DType::bf16 ? 8 : 11; }

  cuda::Kernel fill_;
  DType type_ = DType::bf16;
  Pool operands_;
  Pool results_;
};

/// Fills the cache with what an arena needs, without a GPU.
void compile_arena(const std::string& architecture);

/// From 0 to `count`: the first, the last, and others evenly between, `most` in all.
std::vector<std::int64_t> spread_over(std::int64_t count, double most);

}  // namespace tilewise::ops
