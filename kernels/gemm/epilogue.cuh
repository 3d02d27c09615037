// Turns sums into results: D = activation(alpha · scales · sum + bias) + beta · C.
#pragma once

#include "gemm/tiles.cuh"
#include "ptx/cell.cuh"

namespace tilewise::kernel {

constexpr int output_size = size_of(spec.output);

/// Where in D a lane's first value of a cell goes. Its second is next along n, or along m if
/// swapped.
struct Position {
  u32 m;
  u32 n;

  TILEWISE_INLINE Position second() const {
    return spec.swap_ab ? Position{m + 1, n} : Position{m, n + 1};
  }
  TILEWISE_INLINE bool inside(const Params& params, const Tile& tile) const {
    return m < tile.end_of_m(params) && n < params.n;
  }
};

TILEWISE_INLINE char* address_in(const Matrix& matrix, u32 batch, Position at) {
  const i64 offset = batch * matrix.batch_stride + at.m * matrix.stride + at.n;
  return static_cast<char*>(matrix.data) + offset * output_size;
}

TILEWISE_INLINE float fast_gelu(float x) {
  float tanh;
  asm("tanh.approx.f32 %0, %1;" : "=f"(tanh) : "f"(x * fmaf(x * x, 0.0356774081F, 0.7978845608F)));
  return fmaf(0.5F * x, tanh, 0.5F * x);
}

TILEWISE_INLINE float fast_silu(float x) { return __fdividef(x, 1 + __expf(-x)); }

TILEWISE_INLINE float fast_clamped_silu(float x) {
  x = x > gate_limit ? gate_limit : x;
  return __fdividef(x, 1 + __expf(-gate_slope * x));
}

/// The normal distribution's tail, by Abramowitz and Stegun's 26.2.17, is within 1e-7.
TILEWISE_INLINE float fast_erf_gelu(float x) {
  const float t = __fdividef(1, fmaf(fabsf(x), 0.2316419F, 1));
  float series = fmaf(t, 1.330274429F, -1.821255978F);
  series = fmaf(t, fmaf(t, fmaf(t, series, 1.781477937F), -0.356563782F), 0.319381530F);
  const float tail = __expf(fmaf(-0.5F * x, x, -0.9189385332F)) * (t * series);
  return x * (x < 0 ? tail : 1 - tail);
}

TILEWISE_INLINE float activate(float x) {
  static_assert(facts_of(spec.activation).name != nullptr, "the activation has no row");
#define TILEWISE_APPLY(name, gated, fast, ...) \
  if constexpr (spec.activation == Activation::name) return fast;
  TILEWISE_ACTIVATIONS(TILEWISE_APPLY)
#undef TILEWISE_APPLY
}

/// The epilogue of one tile. Roundings are spelled out, so that they don't vary with the tile.
class Epilogue {
 public:
  TILEWISE_INLINE Epilogue(const Params& params, const Tile& tile)
      : Epilogue(params, tile, params.alpha) {
    if constexpr (spec.scaling == Scaling::tensor)
      alpha_ *= *a_scale(0) * (spec.packed() ? 1 : *b_scale(0));
  }

  /// A copy that the compiler knows to multiply by one, and so doesn't multiply at all.
  TILEWISE_INLINE Epilogue with_alpha_one() const {
    Epilogue copy = *this;
    copy.alpha_ = 1;
    return copy;
  }

  /// A copy that leaves C out, for a caller that adds to it where it lies.
  TILEWISE_INLINE Epilogue without_c() const {
    Epilogue copy = *this;
    copy.adds_c_ = false;
    return copy;
  }

  /// Asks for what `finish` will read, so that it comes from DRAM while the tile is multiplied.
  /// Only L2 may be asked before the previous kernel has ended.
  static TILEWISE_INLINE void prefetch(const Params& params, const Tile& tile, u32 thread,
                                       u32 threads, bool into_l1) {
    constexpr u32 fold = spec.gated() ? 2 : 1;
    constexpr u32 m_extent = spec.m_extent();
    constexpr u32 n_extent = spec.n_extent();
    const Epilogue places(params, tile, 1);
    const auto ask = [&](const void* at) { into_l1 ? prefetch_nearby(at) : prefetch_line(at); };
    const u32 m = tile.m();
    const u32 n = tile.n();
    const u32 b_column = min(column_of_b(params, n + thread * 8), params.n * fold - 1);
    if (spec.bias && thread * 8 < n_extent) ask(places.bias(b_column));
    if (spec.scales_columns() && thread * 8 < n_extent) ask(places.b_scale(b_column));
    if (spec.scaling == Scaling::row && !spec.gathers && thread * 8 < m_extent)
      ask(places.a_scale(min(m + thread * 8, params.m - 1)));
    if constexpr (spec.adds_c) {
      constexpr u32 line = line_bytes / output_size;
      constexpr u32 lines = (n_extent / fold + line - 1) / line;
      for (u32 i = thread; i < m_extent * lines; i += threads) {
        const Position at{m + i / lines, n / fold + i % lines * line};
        if (at.inside(params, tile)) prefetch_line(address_in(params.c, tile.batch, at));
      }
    }
  }

  /// The result cell at `at`. `up` counts only in a gated kernel.
  TILEWISE_INLINE float2 finish(float2 sum, float2 up, Position at) const {
    // Clamping costs less than a branch round each load, and what is outside is never stored.
    const Position first = clamp(at);
    return finish<paired>(sum, up, first, paired ? first.second() : clamp(at.second()));
  }

  /// The same for one element, which must be inside D.
  TILEWISE_INLINE float finish_one(float sum, float up, Position at) const {
    return finish<false>({sum, sum}, {up, up}, at, at).x;
  }

 private:
  TILEWISE_INLINE Epilogue(const Params& params, const Tile& tile, float alpha)
      : params_(params), tile_(tile), alpha_(alpha) {}

  template <bool together>
  TILEWISE_INLINE float2 finish(float2 sum, float2 up, Position first, Position second) const {
    float2 value = affine<together>(sum, first, second, 0);
    value = {activate(value.x), activate(value.y)};
    if constexpr (spec.gated()) {
      up = affine<together>(up, first, second, params_.n);
      value = {__fmul_rn(value.x, up_factor(spec.activation, up.x)),
               __fmul_rn(value.y, up_factor(spec.activation, up.y))};
    }
    if (spec.adds_c && adds_c_) {
      const float2 c = load_pair<together>(address_in(params_.c, tile_.batch, first),
                                           address_in(params_.c, tile_.batch, second));
      value = {fmaf(params_.beta, c.x, value.x), fmaf(params_.beta, c.y, value.y)};
    }
    return value;
  }

  /// A lane's two values are neighbours in memory, and both inside D or both outside.
  static constexpr bool paired = spec.aligned_output && !spec.swap_ab;

  TILEWISE_INLINE Position clamp(Position at) const {
    return {min(at.m, params_.m - 1), min(at.n, params_.n - (paired ? 2 : 1))};
  }

  TILEWISE_INLINE const float* a_scale(u32 m) const {
    const Scales& scales = params_.a_scales;
    return scales.data + tile_.batch * scales.batch_stride + m * scales.stride;
  }
  TILEWISE_INLINE const float* b_scale(u32 n) const {
    const Scales& scales = params_.b_scales;
    return scales.data + tile_.weights * scales.batch_stride + n * scales.stride;
  }
  TILEWISE_INLINE const char* bias(u32 n) const {
    return address_in(params_.bias, tile_.weights, {0, n});
  }

  template <bool together>
  static TILEWISE_INLINE float2 load_pair(const char* first, const char* second) {
    if constexpr (spec.output == DType::f32 && together) {
      return *reinterpret_cast<const float2*>(first);
    } else if constexpr (spec.output == DType::f32) {
      return {*reinterpret_cast<const float*>(first), *reinterpret_cast<const float*>(second)};
    } else if constexpr (together) {
      const u32 bits = *reinterpret_cast<const u32*>(first);
      return {widen<spec.output>(bits), widen<spec.output>(bits >> 16)};
    }
    return {widen<spec.output>(*reinterpret_cast<const u16*>(first)),
            widen<spec.output>(*reinterpret_cast<const u16*>(second))};
  }

  TILEWISE_INLINE float scale(Position at, u32 half) const {
    const float of_row = spec.scaling == Scaling::row
                             ? __fmul_rn(alpha_, *a_scale(row_of_a(params_, at.m)))
                             : alpha_;
    return spec.scales_columns() ? __fmul_rn(of_row, *b_scale(half + at.n)) : of_row;
  }

  /// `half` is where the gate or up columns start in B.
  template <bool together>
  TILEWISE_INLINE float2 affine(float2 sum, Position first, Position second, u32 half) const {
    if constexpr (spec.bias) {
      const float2 shift = load_pair<together>(bias(half + first.n), bias(half + second.n));
      return {fmaf(sum.x, scale(first, half), shift.x), fmaf(sum.y, scale(second, half), shift.y)};
    }
    return {sum.x * scale(first, half), sum.y * scale(second, half)};
  }

  const Params& params_;
  const Tile tile_;
  float alpha_;
  bool adds_c_ = true;
};

/// A warp's 16 rows of sums, from some column on. Tensor cores keep them as an upper and a lower
/// cell for each 8 columns.
class Strip {
 public:
  /// `sums` start at (row, column) of the kernel's axes.
  TILEWISE_INLINE Strip(const Epilogue& epilogue, const float* sums, u32 row, u32 column)
      : epilogue_(epilogue), sums_(sums), row_(row), column_(column) {
    const u32 lane_row = lane_index() / 4;
    const u32 lane_column = lane_index() % 4 * 2;
    origin_ = spec.swap_ab ? Position{column + lane_column, row / fold + lane_row}
                           : Position{row + lane_row, column / fold + lane_column};
    // Seeing that strips share addresses and loads, the compiler would keep them all and spill.
    if constexpr (spec.crowds_epilogue()) origin_ = {hidden(origin_.m), hidden(origin_.n)};
  }

  TILEWISE_INLINE u32 row() const { return row_; }
  TILEWISE_INLINE u32 column() const { return column_; }

  TILEWISE_INLINE Position position(int column, int lower) const {
    return spec.swap_ab ? Position{origin_.m + column, origin_.n + lower * 8}
                        : Position{origin_.m + lower * 8, origin_.n + column / fold};
  }

  /// The result cell made from the sums at `column`. A gated kernel takes the next cell along n
  /// too.
  TILEWISE_INLINE float2 result(int column, int lower) const {
    const float2 sum = cell(column, lower);
    const float2 up = !spec.gated()  ? sum
                      : spec.swap_ab ? cell(column, 1)
                                     : cell(column + 8, lower);
    return epilogue_.finish(sum, up, position(column, lower));
  }

  TILEWISE_INLINE u32 rounded(int column, int lower) const {
    return pack<spec.output>(result(column, lower));
  }

 private:
  static constexpr u32 fold = spec.gated() ? 2 : 1;

  TILEWISE_INLINE float2 cell(int column, int lower) const {
    return {sums_[column / 2 + lower * 2], sums_[column / 2 + lower * 2 + 1]};
  }

  const Epilogue& epilogue_;
  const float* sums_;
  u32 row_;
  u32 column_;
  Position origin_;
};

}  // namespace tilewise::kernel
