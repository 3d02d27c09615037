// Stores results straight from registers: the shortest way out for a small tile, and the only one
// for a D that TMA can't address.
#pragma once

#include "gemm/norm_start.cuh"

namespace tilewise::kernel {

// The stores are predicated by hand. Left to itself the compiler branches round each one with its
// address, and then can't overlap one store's arithmetic with the next.
#define TILEWISE_STORE_IF_INSIDE(instruction, ...)                     \
  asm volatile("{ .reg .pred p; setp.ne.u32 p, %0, 0; @p " instruction \
               "; }" ::"r"(static_cast<u32>(at.inside(params, tile))), \
               "l"(address_in(params.d, tile.batch, at)), __VA_ARGS__)

TILEWISE_INLINE void store_pair(const Params& params, const Tile& tile, Position at, u32 first,
                                u32 second) {
  TILEWISE_STORE_IF_INSIDE("st.global.v2.b32 [%1], {%2, %3}", "r"(first), "r"(second));
}

TILEWISE_INLINE void store_word(const Params& params, const Tile& tile, Position at, u32 word) {
  TILEWISE_STORE_IF_INSIDE("st.global.b32 [%1], %2", "r"(word));
}

TILEWISE_INLINE void store_bits(const Params& params, const Tile& tile, Position at, u16 bits) {
  TILEWISE_STORE_IF_INSIDE("st.global.b16 [%1], %2", "h"(bits));
}

TILEWISE_INLINE void store_value(const Params& params, const Tile& tile, Position at, float value) {
  if constexpr (spec.output == DType::f32) {
    TILEWISE_STORE_IF_INSIDE("st.global.f32 [%1], %2", "f"(value));
  } else {
    store_bits(params, tile, at, pack<spec.output>({value, 0}));
  }
}

constexpr bool can_add_in_place = __CUDA_ARCH__ >= 900 && spec.output == DType::f32 &&
                                  spec.adds_c && spec.aligned_output && !spec.swap_ab &&
                                  spec.activation == Activation::none;

/// It takes subnormal values for zeros.
TILEWISE_INLINE void add_pair(const Params& params, const Tile& tile, Position at, float2 pair) {
  TILEWISE_STORE_IF_INSIDE("red.global.add.v2.f32 [%1], {%2, %3}", "f"(pair.x), "f"(pair.y));
}

#undef TILEWISE_STORE_IF_INSIDE

TILEWISE_INLINE void store_cell(const Params& params, const Tile& tile, Position at, float2 cell) {
  if constexpr (spec.output == DType::f32 && spec.aligned_output && !spec.swap_ab) {
    store_pair(params, tile, at, __float_as_uint(cell.x), __float_as_uint(cell.y));
  } else {
    store_value(params, tile, at, cell.x);
    store_value(params, tile, at.second(), cell.y);
  }
}

/// Stores two 16-bit cells that lie side by side in D from (m, n). Neighbouring lanes trade halves
/// first, so that each row leaves as one whole 32-byte sector.
TILEWISE_INLINE void store_sectors(const Params& params, const Tile& tile, u32 m, u32 n, u32 left,
                                   u32 right) {
  const u32 lane = lane_index();
  const bool odd = lane % 2 == 1;
  const u32 traded = __shfl_xor_sync(all_lanes, odd ? left : right, 1);
  const Position at{m + lane / 4, n + lane % 2 * 8 + (lane & 2) * 2};
  store_pair(params, tile, at, odd ? traded : left, odd ? right : traded);
}

/// The same where rows may start at any element. Each row that a store touches is a request to L2,
/// so the lanes regroup from eight rows of four elements to two of sixteen.
TILEWISE_INLINE void store_runs(const Params& params, const Tile& tile, u32 m, u32 n, u32 left,
                                u32 right) {
  const u32 lane = lane_index();
  // Seeing that pieces share addresses, the compiler would keep them all and spill.
  const Position at{hidden(m + lane / 16), hidden(n + lane % 16)};
#pragma unroll
  for (u32 first = 0; first < 8; first += 2) {
    const u32 holder = (first + lane / 16) * 4 + lane % 8 / 2;
    const u32 bits =
        __byte_perm(__shfl_sync(all_lanes, left, holder), __shfl_sync(all_lanes, right, holder),
                    0x10 + 0x22 * (lane % 2 + lane / 8 % 2 * 2));
    store_bits(params, tile, {at.m + first, at.n}, bits);
  }
}

/// Calls `store(position, cell)` for the results of so many columns of a strip. All are computed
/// first, or each store would hold up the next load of C.
template <int columns, typename Store>
TILEWISE_INLINE void store_each_cell(const Strip& strip, int first, Store store) {
  constexpr int step = spec.gated() && !spec.swap_ab ? 16 : 8;
  constexpr int halves = spec.gated() && spec.swap_ab ? 1 : 2;
  constexpr int count = columns / step * halves;
  float2 cells[count];
#pragma unroll
  for (int i = 0; spec.adds_c && i < count; ++i)
    cells[i] = strip.result(first + i / halves * step, i % halves);
#pragma unroll
  for (int i = 0; i < count; ++i) {
    const int column = first + i / halves * step;
    store(strip.position(column, i % halves),
          spec.adds_c ? cells[i] : strip.result(column, i % halves));
  }
}

/// Finishes and stores the piece that starts `first` columns into a strip.
TILEWISE_INLINE void store_piece(const Params& params, const Tile& tile, const Strip& strip,
                                 int first) {
  if constexpr (size_of(spec.output) == 2 && !spec.gated()) {
    constexpr auto store = spec.stores_sectors() ? store_sectors : store_runs;
    // All is computed before anything is stored, or each store would hold up the next load of C.
    const u32 n = spec.swap_ab ? strip.row() : strip.column() + first;
    const NormStart norm(params, n);
    u32 cells[2][2];
#pragma unroll
    for (int i = 0; i < spec.piece_columns() / 4; ++i) {
      cells[i / 2][i % 2] = strip.rounded(first + i / 2 * 8, i % 2);
    }
#pragma unroll
    for (int i = 0; i < spec.piece_columns() / 8; ++i) {
      const u32 m = (spec.swap_ab ? strip.column() + first : strip.row()) + i * 8;
      const u32 pair[2] = {spec.swap_ab ? transpose(cells[i][0]) : cells[0][i],
                           spec.swap_ab ? transpose(cells[i][1]) : cells[1][i]};
      store(params, tile, m, n, pair[0], pair[1]);
      if constexpr (spec.starts_norm()) norm.leave(m, pair);
    }
  } else if constexpr (size_of(spec.output) == 2 && spec.aligned_output && spec.swap_ab) {
    // Gated, a warp has only one cell along n.
#pragma unroll
    for (int column = first; column < first + spec.piece_columns(); column += 8) {
      const Position at{strip.column() + column + lane_index() / 4,
                        strip.row() / 2 + lane_index() % 4 * 2};
      store_word(params, tile, at, transpose(strip.rounded(column, 0)));
    }
  } else {
    store_each_cell<spec.piece_columns()>(
        strip, first, [&](Position at, float2 cell) { store_cell(params, tile, at, cell); });
  }
}

/// Finishes and stores a warp's 16 rows of sums, which start at (row, column).
template <int columns>
TILEWISE_INLINE void store_rows(const Params& params, const Epilogue& epilogue, const Tile& tile,
                                const float* sums, u32 row, u32 column) {
  constexpr int width = 32;
  // To accumulate in FP32, as gradients do, L2 adds to C where it lies, and nothing waits for it.
  if constexpr (can_add_in_place) {
    const auto store_all = [&](const Epilogue& finishing, auto store) {
      static_for<(columns + width - 1) / width>([&](auto i) {
        constexpr int first = i.value * width;
        store_each_cell<lesser(width, columns - first)>(
            Strip(finishing, sums + first / 2, row, column + first), 0,
            [&](Position at, float2 cell) { store(params, tile, at, cell); });
      });
    };
    const bool is_in_place = params.c.data == params.d.data && params.beta == 1;
    return is_in_place ? store_all(epilogue.without_c(), add_pair)
                       : store_all(epilogue, store_cell);
  }
#pragma unroll
  for (int first = 0; first < columns; first += width) {
    const Strip strip(epilogue, sums + first / 2, row, column + first);
#pragma unroll
    for (int piece = 0; piece < width && first + piece < columns; piece += spec.piece_columns()) {
      store_piece(params, tile, strip, piece);
    }
  }
}

}  // namespace tilewise::kernel
