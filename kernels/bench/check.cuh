// A plain reference to check results against. None of the GEMM kernels' logic is used here, so that
// their mistakes can't cancel out.
#pragma once

#include "bench/check_params.cuh"
#include "bench/values.cuh"
#include "gemm/activations.cuh"

namespace tilewise::kernel {

/// Which B a row of D is made with, or -1 if the row isn't real.
int weights_of(const CheckParams& p, u32 batch, u32 m) {
  if (p.grouping == Grouping::contiguous) {
    return static_cast<u32>(p.group_rows[m]) < p.groups ? p.group_rows[m] : -1;
  }
  if (p.grouping == Grouping::unpadded) {
    for (u32 group = 0; group < p.groups; ++group) {
      if (static_cast<i64>(m) < p.group_rows[group]) return group;
    }
    return -1;
  }
  return p.grouping == Grouping::masked && static_cast<i64>(m) >= p.group_rows[batch] ? -1 : batch;
}

float scale_of(const CheckParams& p, const Scales& scales, u32 batch, u32 index, u32 k, bool of_b) {
  if (scales.data == nullptr) return 1;
  const bool by_row = p.scaling == Scaling::row || (of_b && p.weights.packing != Packing::none);
  if (by_row || p.scaling == Scaling::tensor) {
    return scales.data[scales.index(batch, by_row ? index : 0, 0)];
  }
  const auto [columns, depth, type] = p.scale_blocks;
  return load_scale(scales.data, scales.index(batch, of_b ? index / columns : index, k / depth),
                    type);
}

float b_at(const CheckParams& p, u32 weights, u32 n, u32 k) {
  if (p.weights.packing != Packing::none) {
    const i64 columns = (p.n * (facts_of(p.activation).gated ? 2 : 1) + 7) / 8 * 8;
    return packed_weight({p.weights, p.input}, p.b.data, p.group_scales, weights * columns + n, k,
                         p.k);
  }
  const i64 index = p.b_layout == Layout::row ? k * p.b.stride + n : n * p.b.stride + k;
  return load(p.b.data, weights * p.b.batch_stride + index, p.input);
}

struct Bounded {
  float value;
  float error;
};

/// One element before the activation. The whole warp takes part.
Bounded linear_part(const CheckParams& p, u32 batch, u32 weights, u32 m, u32 n) {
  float sum = 0;
  float squares = 0;
  const bool along_k = p.grouping == Grouping::along_k;
  const u32 first = along_k && batch > 0 ? p.group_rows[batch - 1] : 0;
  const u32 end = along_k ? min(static_cast<u32>(p.group_rows[batch]), p.k) : p.k;
  if (p.a_rows != nullptr) m = min(static_cast<u32>(p.a_rows[m]), p.last_a_row);
  for (u32 k = first + threadIdx.x % 32; k < end; k += 32) {
    const i64 a = p.a_layout == Layout::row ? m * p.a.stride + k : k * p.a.stride + m;
    const float product = load(p.a.data, batch * p.a.batch_stride + a, p.input) *
                          b_at(p, weights, n, k) * scale_of(p, p.a_scales, batch, m, k, false) *
                          scale_of(p, p.b_scales, weights, n, k, true);
    sum += product;
    squares += product * product;
  }
  for (int distance = 16; distance > 0; distance /= 2) {
    sum += __shfl_xor_sync(~0U, sum, distance);
    squares += __shfl_xor_sync(~0U, squares, distance);
  }
  const float bias =
      p.bias.data == nullptr ? 0 : load(p.bias.data, weights * p.bias.batch_stride + n, p.output);
  return {p.alpha * sum + bias,
          fabsf(p.alpha) * sqrtf(squares) * p.sum_tolerance + fabsf(bias) * 1e-6F};
}

float exact_gelu(float x) {
  return 0.5F * x * (1 + tanhf(0.7978845608F * (x + 0.044715F * x * x * x)));
}

float exact_silu(float x) { return x / (1 + expf(-x)); }

float exact_erf_gelu(float x) { return x * normcdff(x); }

float exact_clamped_silu(float x) {
  return exact_silu(gate_slope * fminf(x, gate_limit)) / gate_slope;
}

float activated(Activation activation, float x) {
#define TILEWISE_APPLY(name, gated, fast, exact, ...) \
  if (activation == Activation::name) return exact;
  TILEWISE_ACTIVATIONS(TILEWISE_APPLY)
#undef TILEWISE_APPLY
  return nanf("");
}

Bounded reference(const CheckParams& p, u32 batch, u32 weights, u32 m, u32 n) {
  auto [x, error] = linear_part(p, batch, weights, m, n);
  const ActivationFacts activation = facts_of(p.activation);
  constexpr float steepest_slope = 1.2F;
  if (activation.is_costly()) error = steepest_slope * error + activation.tolerance * fabsf(x);
  x = activated(p.activation, x);
  if (activation.gated) {
    Bounded up = linear_part(p, batch, weights, m, n + p.n);
    up.value = up_factor(p.activation, up.value);
    error = error * (fabsf(up.value) + up.error) + fabsf(x) * up.error;
    x *= up.value;
  }
  if (p.beta != 0) {
    const float c =
        p.beta * load(p.c.data, batch * p.c.batch_stride + m * p.c.stride + n, p.output);
    x += c;
    error += fabsf(c) * 1e-6F;
  }
  return {x, error + fabsf(x) * p.result_tolerance + 1e-7F};
}

/// Compares all of D, or a sample that favours its last rows and columns. A warp takes an element.
extern "C" __global__ void compare(const __grid_constant__ CheckParams p, CheckCounts* counts) {
  const u64 elements = u64{p.batches} * p.m * p.n;
  for (u64 sample = first_index() / 32; sample < p.samples; sample += index_step() / 32) {
    const bool all = p.samples == elements;
    const u64 element = all ? sample : scramble(sample) % elements;
    const u32 batch = element / p.n / p.m;
    u32 m = element / p.n % p.m;
    u32 n = element % p.n;
    if (!all && sample % 4 == 0) m = p.m - 1 - m % 16;
    if (!all && sample % 3 == 0) n = p.n - 1 - n % 16;
    const int weights = weights_of(p, batch, m);
    if (weights < 0) continue;

    Bounded expected = reference(p, batch, weights, m, n);
    float got = load(p.d.data, batch * p.d.batch_stride + m * p.d.stride + n,
                     p.quantizes ? DType::e4m3 : p.output);
    if (p.quantizes) {
      const float scale = p.d_scales.data[p.d_scales.index(batch, m, n / 128)];
      got *= scale;
      expected.error += (fabsf(expected.value) + expected.error) / 16 + scale / 1024;
    }
    const bool overflows = p.output == DType::f16 && fabsf(expected.value) + expected.error > 65504;
    if (threadIdx.x % 32 != 0 || overflows || fabsf(got - expected.value) <= expected.error)
      continue;
    if (atomicAdd(&counts->wrong, 1) == 0) {
      counts->batch = batch;
      counts->m = m;
      counts->n = n;
      counts->got = got;
      counts->expected = expected.value;
    }
  }
}

/// Looks at every element from `first` to `last`, counted from D's start, where all bits were set
/// before the GEMM ran: real results must have changed, a contiguous group's padding must be zero,
/// and nothing outside D may have changed.
extern "C" __global__ void scan(const __grid_constant__ CheckParams p, i64 first, i64 last,
                                CheckCounts* counts) {
  u64 checksum = 0;
  for (i64 i = first + static_cast<i64>(first_index()); i < last; i += index_step()) {
    const bool wide = p.output == DType::f32;
    const u32 bits = p.quantizes ? static_cast<const unsigned char*>(p.d.data)[i]
                     : wide      ? static_cast<const u32*>(p.d.data)[i]
                                 : static_cast<const u16*>(p.d.data)[i];
    const bool poisoned = bits == (p.quantizes ? 0xff : wide ? ~0U : 0xffff);
    const i64 batch = p.batches > 1 ? i / p.d.batch_stride : 0;
    const i64 m = (i - batch * p.d.batch_stride) / p.d.stride;
    const i64 n = i - batch * p.d.batch_stride - m * p.d.stride;
    if (i < 0 || batch >= p.batches || m >= p.m || n >= p.n) {
      if (!poisoned) atomicAdd(&counts->stray, 1);
    } else if (weights_of(p, batch, m) >= 0) {
      if (poisoned) atomicAdd(&counts->unwritten, 1);
      checksum += scramble(((batch * p.m + m) * p.n + n) << 24 ^ bits);
    } else if (p.grouping == Grouping::contiguous && bits != 0) {
      atomicAdd(&counts->unwritten, 1);
    } else if (p.grouping == Grouping::unpadded && !poisoned) {
      atomicAdd(&counts->stray, 1);
    }
  }
  for (int distance = 16; distance > 0; distance /= 2) {
    checksum += __shfl_xor_sync(~0U, checksum, distance);
  }
  if (threadIdx.x % 32 == 0) atomicAdd(&counts->checksum, checksum);
}

}  // namespace tilewise::kernel
