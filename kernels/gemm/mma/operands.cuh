// Both operands' ways through the ring.
#pragma once

#include "gemm/mma/operand.cuh"
#include "gemm/mma/packed_operand.cuh"

namespace tilewise::kernel {

/// B takes one of two ways, and the compiler drops the other.
class Operands {
 public:
  TILEWISE_INLINE Operands(const MmaParams& params, const Tile& tile, u32 k)
      : a_(params, tile, k), b_(params, tile, k), packed_b_(params, tile, k) {}

  template <int share = 0, int shares = 1>
  TILEWISE_INLINE void copy_share(bool wanted, u32 stage) const {
    a_.copy_share<share, shares>(wanted, stage);
    b_.copy_share<share, shares>(wanted, stage);
  }

  TILEWISE_INLINE void realign_if_ragged(u32 stage, int lead) const {
    a_.realign_if_ragged(stage, lead);
    if constexpr (!spec.packed()) b_.realign_if_ragged(stage, lead);
  }

  TILEWISE_INLINE void advance() {
    a_.advance();
    b_.advance();
    packed_b_.advance();
  }

  TILEWISE_INLINE void copy(u32 stage) const {
    if constexpr (spec.packed()) packed_b_.copy(stage);
    const u32 last_of_a = a_.copy(stage);
    const u32 last_of_b = spec.packed() ? nowhere : b_.copy(stage);
    if (last_of_a == nowhere && last_of_b == nowhere) return;
    const uint4 units[2] = {a_.load_last_unit(last_of_a), b_.load_last_unit(last_of_b)};
    if (last_of_a != nowhere) store_unit(last_of_a, units[0]);
    if (last_of_b != nowhere) store_unit(last_of_b, units[1]);
  }

  template <int depth>
  static TILEWISE_INLINE void read_b(u32 (&cells)[4], u32 stage, int sixteen) {
    if constexpr (spec.packed()) {
      PackedOperand::read<depth>(cells, stage, sixteen);
    } else {
      Operand<true>::read(cells, stage, sixteen, depth);
    }
  }

 private:
  Operand<false> a_;
  Operand<true> b_;
  PackedOperand packed_b_;
};

}  // namespace tilewise::kernel
