// A warp's running softmax. Both products are transposed, Sᵀ = K·Qᵀ and Oᵀ = Vᵀ·Pᵀ, so that the few
// rows lie along the tensor cores' 8 and not their 16. A lane has the same two rows of each strip
// of eight in both.
#pragma once

#include "attention/block.cuh"
#include "ptx/mma.cuh"

namespace tilewise::kernel::attention {

/// The top of no scores. It is finite, so that differences are never NaN.
constexpr float lowest_score = -3e38F;

/// Without `exp2f`'s care for results under 2⁻¹²⁶.
TILEWISE_INLINE float power_of_two(float exponent) {
  float power;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(exponent));
  return power;
}

class Softmax {
 public:
  /// The queries must be in shared memory.
  TILEWISE_INLINE explicit Softmax(const Block& block) {
#pragma unroll
    for (int strip = 0; strip < strips; ++strip) {
#pragma unroll
      for (int pair = 0; pair < depths / 2; ++pair) {
        const u32 place = swizzled(strip * 8 + lane_index() % 8, pair * 4 + lane_index() / 8);
        load_cells<false>(queries_[strip][pair], shared_address(spec.queries_offset() + place));
      }
#pragma unroll
      for (int i = 0; i < 2; ++i) {
        token_bit_[strip][i] = 1U << min(block.query(row(strip, i)).token, most_tokens);
        top_[strip][i] = lowest_score;
      }
    }
  }

  /// `watchers` are the tokens that see key `lane % 16`.
  TILEWISE_INLINE void add_step(u32 stage, u32 watchers, float scale) {
    // Two chains of sums halve the wait for the tensor cores.
    float scores[strips][2][4] = {};
#pragma unroll
    for (int depth = 0; depth < depths; ++depth) {
      u32 keys[4];
      load_cells<false>(keys, stage + swizzled(lane_index() % 16, 2 * depth + lane_index() / 16));
#pragma unroll
      for (int strip = 0; strip < strips; ++strip) {
        const u32* const cells = queries_[strip][depth / 2] + depth % 2 * 2;
        mma<spec.type>(scores[strip][depth % 2], keys, cells[0], cells[1]);
      }
    }

    const u32 of_keys[2] = {__shfl_sync(all_lanes, watchers, lane_index() / 4),
                            __shfl_sync(all_lanes, watchers, lane_index() / 4 + 8)};
    float cells[strips][4];
    bool is_too_high = false;
#pragma unroll
    for (int strip = 0; strip < strips; ++strip) {
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const bool is_seen = (of_keys[i / 2] & token_bit_[strip][i % 2]) != 0;
        cells[strip][i] = is_seen ? scale * (scores[strip][0][i] + scores[strip][1][i])
                                  : -__uint_as_float(0x7f800000);
        is_too_high |= cells[strip][i] > top_[strip][i % 2] + headroom;
      }
    }
    if (__any_sync(all_lanes, is_too_high)) raise_tops(cells);

    u32 weights[strips][2];
#pragma unroll
    for (int strip = 0; strip < strips; ++strip) {
#pragma unroll
      for (int lower = 0; lower < 2; ++lower) {
        const float2 pair{power_of_two(cells[strip][2 * lower] - top_[strip][0]),
                          power_of_two(cells[strip][2 * lower + 1] - top_[strip][1])};
        total_[strip][0] += pair.x;
        total_[strip][1] += pair.y;
        weights[strip][lower] = transpose(pack<spec.type>(pair));
      }
    }

#pragma unroll
    for (int depth = 0; depth < depths; ++depth) {
      u32 values[4];
      const u32 key = lane_index() / 16 * 8 + lane_index() % 8;
      load_cells<true>(values,
                       stage + values_offset + swizzled(key, 2 * depth + lane_index() / 8 % 2));
#pragma unroll
      for (int strip = 0; strip < strips; ++strip) {
        mma<spec.type>(sums_[strip][depth], values, weights[strip][0], weights[strip][1]);
      }
    }
  }

  /// Each row's sums, and then its top and its total.
  TILEWISE_INLINE void write(float* rows) const {
#pragma unroll
    for (int strip = 0; strip < strips; ++strip) {
#pragma unroll
      for (int i = 0; i < 2; ++i) {
        float* const own = rows + row(strip, i) * spec.sums_pitch();
#pragma unroll
        for (int cell = 0; cell < 2 * depths; ++cell) {
          own[cell * 8 + lane_index() / 4] = sums_[strip][cell / 2][cell % 2 * 2 + i];
        }
        const float total = over_keys(total_[strip][i], [](float a, float b) { return a + b; });
        if (lane_index() >= 4) continue;
        own[spec.head_size] = top_[strip][i];
        own[spec.head_size + 1] = total;
      }
    }
  }

 private:
  static constexpr int strips = spec.tile_rows / 8;
  static constexpr int depths = spec.head_size / 16;
  /// A top may trail the highest score by this much, so that most steps fade nothing.
  static constexpr float headroom = 6;

  static TILEWISE_INLINE u32 row(int strip, int i) { return strip * 8 + lane_index() % 4 * 2 + i; }

  template <typename Combine>
  static TILEWISE_INLINE float over_keys(float value, Combine combine) {
#pragma unroll
    for (int distance = 4; distance < warp_size; distance *= 2) {
      value = combine(value, __shfl_xor_sync(all_lanes, value, distance));
    }
    return value;
  }

  /// Fades what each row has so far.
  TILEWISE_INLINE void raise_tops(const float (&cells)[strips][4]) {
    const auto larger = [](float a, float b) { return fmaxf(a, b); };
#pragma unroll
    for (int strip = 0; strip < strips; ++strip) {
#pragma unroll
      for (int i = 0; i < 2; ++i) {
        const float highest = over_keys(larger(cells[strip][i], cells[strip][i + 2]), larger);
        const float fade = power_of_two(fminf(top_[strip][i] - highest, 0));
        top_[strip][i] = larger(top_[strip][i], highest);
        total_[strip][i] *= fade;
#pragma unroll
        for (auto& sums : sums_[strip]) {
          sums[i] *= fade;
          sums[i + 2] *= fade;
        }
      }
    }
  }

  u32 queries_[strips][depths / 2][4];
  u32 token_bit_[strips][2];
  float top_[strips][2];
  float total_[strips][2] = {};  // over the lane's own keys
  float sums_[strips][depths][4] = {};
};

}  // namespace tilewise::kernel::attention
