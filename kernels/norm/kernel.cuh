// RMSNorm and LayerNorm. A row is read once, and waits in registers for its statistics. The block's
// x runs along a row, and is a power of two or whole warps; its y runs down the rows.
//
// The includer defines `constexpr Spec spec`.
#pragma once

#include "common/eight.cuh"
#include "gemm/spec.cuh"
#include "norm/params.cuh"
#include "quantize/fp8_store.cuh"

namespace tilewise::kernel::norm {

using Values = Eight<spec.type>;

constexpr bool is_short_of_registers = spec.units == 4 && spec.register_occupancy() > 1;

/// Each `round` has memory of its own, so that one barrier is enough.
template <int round>
TILEWISE_INLINE float sum_over_row(float value) {
  __shared__ float of_warps[most_threads / warp_size];
  value = sum_over_lanes(value, blockDim.x);
  if (blockDim.x <= warp_size) return value;
  const u32 warps = blockDim.x / warp_size;
  float* const of_row = of_warps + threadIdx.y * warps;
  if (lane_index() == 0) of_row[threadIdx.x / warp_size] = value;
  __syncthreads();
  return sum_over_lanes(lane_index() < warps ? of_row[lane_index()] : 0, warp_size);
}

/// A thread's share of a row.
class Share {
 public:
  TILEWISE_INLINE explicit Share(const Params& params) : params_(params) {}

  /// Calls `visit(i, column)` for each unit that is real.
  template <typename Visit>
  TILEWISE_INLINE void for_units(Visit visit) const {
#pragma unroll
    for (int i = 0; i < spec.units; ++i) {
      const u32 column = (i * blockDim.x + threadIdx.x) * unit_elements;
      if (row_ < params_.rows && column < params_.width) visit(i, column);
    }
  }

  /// All loads go first, so that they take one trip.
  TILEWISE_INLINE void load() {
    uint4 residual[spec.units] = {};
    for_units([&](int i, u32 column) {
      x_[i] = unit_at(params_.x, row_ * params_.x_stride + column);
      if (params_.residual) {
        residual[i] = unit_at(params_.residual, row_ * params_.residual_stride + column);
      }
      if (!is_short_of_registers && params_.weight) weight_[i] = unit_at(params_.weight, column);
      if (spec.centred && params_.bias) bias_[i] = unit_at(params_.bias, column);
    });
    if (!params_.residual) return;
    for_units([&](int i, u32 column) {
      const Values x = Values::of(x_[i]);
      const Values other = Values::of(residual[i]);
      x_[i] = Values::each([&](int j) { return x[j] + other[j]; }).rounded();
      put_unit(params_.sum, row_ * params_.width + column, x_[i]);
    });
  }

  /// Into the residual's registers, while the statistics are summed.
  TILEWISE_INLINE void load_late() {
    for_units([&](int i, u32 column) {
      if (is_short_of_registers && params_.weight) weight_[i] = unit_at(params_.weight, column);
    });
  }

  template <int round, typename Term>
  TILEWISE_INLINE float mean_of(Term term) const {
    float sum = 0;
    for_units([&](int i, u32) { sum += Values::of(x_[i]).sum_of(term); });
    return sum_over_row<round>(sum) / params_.width;
  }

  /// The result takes the place of x.
  TILEWISE_INLINE void store(float mean, float scale) {
    const float offset = params_.weight ? params_.weight_offset : 1;
    for_units([&](int i, u32 column) {
      const Values x = Values::of(x_[i]);
      const Values weight = Values::of(weight_[i]);
      const Values bias = Values::of(bias_[i]);
      const Values y = Values::each([&](int j) {
        const float scaled = (x[j] - mean) * scale * (weight[j] + offset);
        return spec.centred ? scaled + bias[j] : scaled;
      });
      x_[i] = y.rounded();
      if (!spec.quantizes || params_.y) put_unit(params_.y, row_ * params_.width + column, x_[i]);
    });
    if constexpr (spec.quantizes) fp8::RowStore<spec.type, spec.units>(params_.fp8, row_).store(x_);
  }

 private:
  const Params& params_;
  const i64 row_ = blockIdx.x * blockDim.y + threadIdx.y;
  uint4 x_[spec.units] = {};
  uint4 weight_[spec.units] = {};
  uint4 bias_[spec.units] = {};
};

TILEWISE_INLINE void run(const Params& params) {
  Share share(params);
  // In a model these come from DRAM, and all else from L2.
  if (blockIdx.x == 0) {
    share.for_units([&](int, u32 column) {
      if (params.weight) prefetch_line(static_cast<const u16*>(params.weight) + column);
      if (spec.centred && params.bias) prefetch_line(static_cast<const u16*>(params.bias) + column);
    });
  }
  // In this order, the next GEMM can load its weights while the last one ends.
  admit_next_kernel();
  wait_for_previous_kernel();

  share.load();
  share.load_late();
  const float mean = spec.centred ? share.mean_of<0>([](float x) { return x; }) : 0;
  const float variance = share.mean_of<1>([&](float x) { return (x - mean) * (x - mean); });
  share.store(mean, rsqrtf(variance + params.eps));
}

}  // namespace tilewise::kernel::norm
