// Chooses each token's experts. A warp has a token, and each lane `share` of its logits.
#pragma once

#include "common/eight.cuh"
#include "gemm/spec.cuh"
#include "moe/floats.cuh"

namespace tilewise::kernel::moe {

/// Ordered as the numbers are, with NaN on top. None is 0, which stands for "out of the running".
TILEWISE_INLINE u32 key_of(float value) {
  // The sum turns −0 into 0, and every NaN into the positive one.
  const int bits = __float_as_int(__fadd_rn(value, 0));
  return bits ^ (bits >> 31 | 0x80000000);
}

TILEWISE_INLINE float number_of(u32 key) {
  return __uint_as_float(key ^ (~static_cast<int>(key) >> 31 | 0x80000000));
}

/// A bit for each of the best groups, at the first lane of its team.
TILEWISE_INLINE u32 best_groups(const RouterParams& params, const u32* keys) {
  const u32 team = 1 << params.team_bits;
  const u32 group = lane_index() >> params.team_bits;
  const u32 size = group < params.groups ? params.group_size.value : 0;
  u32 best = 0;
  u32 second = 0;
  const auto meet = [&](u32 key) {
    second = max(second, min(best, key));
    best = max(best, key);
  };
#pragma unroll 4
  for (u32 i = lane_index() & (team - 1); i < size; i += team) meet(keys[group * size + i]);
#pragma unroll 1
  for (u32 distance = 1; distance < team; distance *= 2) {
    const u32 others_second = __shfl_xor_sync(all_lanes, second, distance);
    meet(__shfl_xor_sync(all_lanes, best, distance));
    second = max(second, others_second);
  }
  const u32 worth = params.has_two_leaders ? key_of(number_of(best) + number_of(second)) : best;
  u32 better = 0;
#pragma unroll 4
  for (u32 other = 0; other < params.groups; ++other) {
    const u32 its = __shfl_sync(all_lanes, worth, other << params.team_bits);
    better += its > worth || (its == worth && other < group);
  }
  return __ballot_sync(all_lanes, better < params.top_groups);
}

template <int share>
class Router {
 public:
  TILEWISE_INLINE explicit Router(const RouterParams& params) : params_(params) {}

  TILEWISE_INLINE void run() {
    __shared__ float all_scores[router_warps][share * warp_size];
    __shared__ u32 all_keys[router_warps][share * warp_size];
    const u32 warp = threadIdx.x / warp_size;
    const i64 token = blockIdx.x * router_warps + warp;
    wait_for_previous_kernel();
    if (token >= params_.tokens) return;

    score(token, all_scores[warp]);
    if (params_.top_groups < params_.groups) keep_best_groups(all_keys[warp]);
    const u32 expert = choose();
    __syncwarp();
    store(token, expert, all_scores[warp][expert]);
  }

 private:
  /// Calls `visit(i, expert)` for each of this lane's, real or not.
  template <typename Visit>
  static TILEWISE_INLINE void for_share(Visit visit) {
#pragma unroll
    for (int i = 0; i < share; ++i) visit(i, i * warp_size + lane_index());
  }

  TILEWISE_INLINE void score(i64 token, float* scores) {
    // Lanes past the last expert repeat it.
    const auto load = [&](Halves(&to)[share], const Floats& from, i64 first) {
      for_share([&](int i, u32 expert) {
        to[i] = Halves::at(from, first + min(expert, params_.experts - 1));
      });
    };
    Halves logits[share];
    Halves biases[share];
    load(logits, params_.logits, token * params_.logits_stride);
    if (params_.bias.data) load(biases, params_.bias, 0);

    float values[share];
    u32 top = 0;
    for_share([&](int i, u32) {
      values[i] = logits[i].as(params_.logits.type);
      keys_[i] = key_of(values[i]);
      top = max(top, keys_[i]);
    });
    if (params_.is_softmax) {
      softmax(values, number_of(__reduce_max_sync(all_lanes, top)));
    } else {
      for (float& value : values) value = __fdividef(1, 1 + __expf(-value));
    }
    // Without these, the logits choose: they tell apart experts whose scores round to the same.
    if (params_.bias.data || params_.top_groups < params_.groups)
      for_share(
          [&](int i, u32) { keys_[i] = key_of(values[i] + biases[i].as(params_.bias.type)); });
    for_share([&](int i, u32 expert) {
      scores[expert] = values[i];
      keys_[i] = expert < params_.experts ? keys_[i] : 0;
    });
  }

  TILEWISE_INLINE void softmax(float (&values)[share], float largest) const {
    float sum = 0;
    for_share([&](int i, u32 expert) {
      values[i] = __expf(values[i] - largest);
      sum += expert < params_.experts ? values[i] : 0;
    });
    const float inverse = __fdividef(1, sum_over_lanes(sum, warp_size));
    for (float& value : values) value *= inverse;
  }

  TILEWISE_INLINE void keep_best_groups(u32* keys) {
    for_share([&](int i, u32 expert) { keys[expert] = keys_[i]; });
    __syncwarp();
    const u32 kept = best_groups(params_, keys);
    for_share([&](int i, u32 expert) {
      const u32 lane = params_.group_size.divide(expert) << params_.team_bits;
      if ((kept >> lane % warp_size & 1) == 0) keys_[i] = 0;
    });
  }

  /// The expert of the slot that has this lane's index.
  TILEWISE_INLINE u32 choose() {
    u32 chosen = 0;
#pragma unroll 1
    for (u32 slot = 0; slot < params_.top_k; ++slot) {
      u32 best = 0;
      u32 own = 0;
      for_share([&](int i, u32 expert) {
        if (keys_[i] > best) own = expert;
        best = max(best, keys_[i]);
      });
      const bool leads = best == __reduce_max_sync(all_lanes, best);
      const u32 winner = __reduce_min_sync(all_lanes, leads ? own : most_experts);
      for_share([&](int i, u32 expert) { keys_[i] = expert == winner ? 0 : keys_[i]; });
      if (slot == lane_index()) chosen = winner;
    }
    return chosen;
  }

  TILEWISE_INLINE void store(i64 token, u32 expert, float score) const {
    const bool is_slot = lane_index() < params_.top_k;
    const float sum = sum_over_lanes(is_slot ? score : 0, warp_size);
    if (!is_slot) return;
    const i64 pair = token * params_.top_k + lane_index();
    const float share_of_all = params_.renormalizes ? __fdividef(score, sum + 1e-20F) : score;
    put_float(params_.weights, params_.weights_type, pair, share_of_all * params_.scale);
    if (params_.ids_are_64_bit) {
      static_cast<i64*>(params_.ids)[pair] = expert;
    } else {
      static_cast<int*>(params_.ids)[pair] = expert;
    }
  }

  const RouterParams& params_;
  u32 keys_[share];
};

#define TILEWISE_ROUTER(share)                                                                  \
  extern "C" __global__ __launch_bounds__(router_warps* warp_size) void tilewise_route_##share( \
      const __grid_constant__ RouterParams params) {                                            \
    admit_next_kernel();                                                                        \
    Router<share>(params).run();                                                                \
  }
TILEWISE_ROUTER(1)
TILEWISE_ROUTER(2)
TILEWISE_ROUTER(4)
TILEWISE_ROUTER(8)
TILEWISE_ROUTER(16)
TILEWISE_ROUTER(32)
#undef TILEWISE_ROUTER

}  // namespace tilewise::kernel::moe
