// The portable GEMM, for sm_80 and later. It loads element by element, so it takes any sizes,
// strides and pointers, and multiplies by mma.sync.
//
// The includer defines `constexpr Spec spec`.
#pragma once

#include "gemm/direct_store.cuh"
#include "ptx/copy.cuh"

namespace tilewise::kernel {

constexpr int input_size = size_of(spec.input);
constexpr int threads = spec.consumers * warpgroup_size;
constexpr int warp_rows = 32;
constexpr int warp_columns = spec.tile_columns / 2;
static_assert(threads / warp_size == spec.tile_rows / warp_rows * 2);

template <int size>
struct Bits {
  using Type = u16;
};
template <>
struct Bits<4> {
  using Type = u32;
};
using Element = Bits<input_size>::Type;

/// One operand's tile, on its way from global memory through registers to shared memory. It keeps
/// the layout that it has in memory: `lines` lines of `length` adjacent elements.
template <bool is_b, int extent, bool k_major>
class OperandTile {
  static constexpr int length = k_major ? spec.tile_k : extent;
  static constexpr int lines = k_major ? extent : spec.tile_k;
  static constexpr int lines_per_pass = threads / length;
  static constexpr int passes = lines / lines_per_pass;
  static constexpr int pitch = length + 16 / input_size;  // the padding avoids bank conflicts

 public:
  using Buffer = Element[lines][pitch];

  TILEWISE_INLINE void fetch(const PortableParams& params, const Tile& tile, u32 first_k) {
    const Matrix& matrix = is_b ? params.b : params.a;
    const Element* data = static_cast<const Element*>(matrix.data) +
                          (is_b ? tile.weights : tile.batch) * matrix.batch_stride;
#pragma unroll
    for (int pass = 0; pass < passes; ++pass) {
      const u32 line = pass * lines_per_pass + threadIdx.x / length;
      const u32 k = first_k + (k_major ? threadIdx.x % length : line);
      const u32 position =
          (is_b ? tile.column : tile.row) + (k_major ? line : threadIdx.x % length);
      const u32 index = is_b ? column_of_b(params, position) : position;
      const bool inside =
          k < params.k && index < (is_b ? params.n * (spec.gated() ? 2 : 1) : params.m);
      const i64 offset = k_major ? index * matrix.stride + k : k * matrix.stride + index;
      fetched_[pass] = inside ? data[offset] : 0;
    }
  }

  TILEWISE_INLINE void stash(Buffer& buffer) const {
#pragma unroll
    for (int pass = 0; pass < passes; ++pass) {
      Element value = fetched_[pass];
      if constexpr (spec.input == DType::tf32) value = rounded_to_tf32(value);
      buffer[pass * lines_per_pass + threadIdx.x / length][threadIdx.x % length] = value;
    }
  }

  /// Reads 16 rows or columns from `first`, over 32 bytes of k, as mma.sync orders their cells.
  static TILEWISE_INLINE void read(u32 (&cells)[4], const Buffer& buffer, int first, int k) {
    const int cell = lane_index() / 8;
    const int index = first + (is_b ? cell / 2 : cell % 2) * 8;
    k += (is_b ? cell % 2 : cell / 2) * 16 / input_size;
    const Element& start =
        k_major ? buffer[index + lane_index() % 8][k] : buffer[k + lane_index() % 8][index];
    load_cells<!k_major>(cells, static_cast<u32>(__cvta_generic_to_shared(&start)));
  }

 private:
  Element fetched_[passes];
};

TILEWISE_INLINE void mma(float* sums, const u32 (&a)[4], u32 b0, u32 b1) {
#define TILEWISE_MMA(shape, type)                                                \
  asm volatile("mma.sync.aligned." shape ".row.col.f32." type "." type           \
               ".f32 "                                                           \
               "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
               : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])      \
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1))
  if constexpr (spec.input == DType::bf16) {
    TILEWISE_MMA("m16n8k16", "bf16");
  } else if constexpr (spec.input == DType::f16) {
    TILEWISE_MMA("m16n8k16", "f16");
  } else {
    TILEWISE_MMA("m16n8k8", "tf32");
  }
#undef TILEWISE_MMA
}

using ATile = OperandTile<false, spec.tile_rows, spec.left_k_major>;
using BTile = OperandTile<true, spec.tile_columns, spec.right_k_major>;
using Sums = float[warp_rows / 16][warp_columns / 2];

TILEWISE_INLINE void multiply(Sums& sums, const ATile::Buffer& a, const BTile::Buffer& b, int row,
                              int column) {
#pragma unroll
  for (int k = 0; k < spec.tile_k; k += 32 / input_size) {
    u32 a_cells[warp_rows / 16][4];
#pragma unroll
    for (int i = 0; i < warp_rows / 16; ++i) ATile::read(a_cells[i], a, row + i * 16, k);
#pragma unroll
    for (int j = 0; j < warp_columns / 16; ++j) {
      u32 b_cells[4];
      BTile::read(b_cells, b, column + j * 16, k);
#pragma unroll
      for (int i = 0; i < warp_rows / 16; ++i) {
        mma(sums[i] + j * 8, a_cells[i], b_cells[0], b_cells[1]);
        mma(sums[i] + j * 8 + 4, a_cells[i], b_cells[2], b_cells[3]);
      }
    }
  }
}

TILEWISE_INLINE void gemm(const PortableParams& params) {
  __shared__ __align__(16) ATile::Buffer a_buffers[2];
  __shared__ __align__(16) BTile::Buffer b_buffers[2];
  const int row = threadIdx.x / warp_size / 2 * warp_rows;
  const int column = threadIdx.x / warp_size % 2 * warp_columns;
  wait_for_previous_kernel();
  admit_next_kernel();

  TileWalk walk(params, {blockIdx.x, gridDim.x, 0, 1, 0, 1});
  int buffer = 0;
  for (Tile tile; walk.next(tile);) {
    Sums sums = {};
    ATile a;
    BTile b;
    a.fetch(params, tile, 0);
    b.fetch(params, tile, 0);
#pragma unroll 1
    for (u32 k = 0; k < params.k; k += spec.tile_k, buffer ^= 1) {
      a.stash(a_buffers[buffer]);
      b.stash(b_buffers[buffer]);
      __syncthreads();
      a.fetch(params, tile, k + spec.tile_k);
      b.fetch(params, tile, k + spec.tile_k);
      multiply(sums, a_buffers[buffer], b_buffers[buffer], row, column);
    }

    const Epilogue epilogue(params, tile);
#pragma unroll
    for (int i = 0; i < warp_rows / 16; ++i) {
      store_rows<warp_columns>(params, epilogue, tile.batch, sums[i], tile.row + row + i * 16,
                               tile.column + column);
    }
  }
}

}  // namespace tilewise::kernel
