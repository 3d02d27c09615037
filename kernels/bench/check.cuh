// Random operands, and a plain reference to check results against. None of the GEMM kernels' logic
// is used here, so that their mistakes can't cancel out.
#pragma once

#include "bench/check_params.cuh"
#include "gemm/activations.cuh"

namespace tilewise::kernel {

u64 first_index() { return blockIdx.x * u64{blockDim.x} + threadIdx.x; }
u64 index_step() { return gridDim.x * u64{blockDim.x}; }

u64 scramble(u64 x) {
  x = (x + 1) * 0x9e3779b97f4a7c15;
  x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
  x = (x ^ x >> 27) * 0x94d049bb133111eb;
  return x ^ x >> 31;
}

float from_f16(u32 bits) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(static_cast<u16>(bits)));
  return value;
}

u16 to_f16(float value) {
  u16 bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
}

// E5M2 is the top byte of an FP16. So is E4M3, once shifted a bit down and scaled by 2^-8.
float load(const void* data, i64 index, DType type) {
  const auto* bytes = static_cast<const unsigned char*>(data);
  switch (type) {
    case DType::bf16: return __uint_as_float(u32{static_cast<const u16*>(data)[index]} << 16);
    case DType::f16: return from_f16(static_cast<const u16*>(data)[index]);
    case DType::e4m3:
      return from_f16((bytes[index] & 0x80) << 8 | (bytes[index] & 0x7f) << 7) * 256;
    case DType::e5m2: return from_f16(bytes[index] << 8);
    default: return static_cast<const float*>(data)[index];
  }
}

/// Fills with `mean` plus `deviation` times a normal random number.
extern "C" __global__ void fill_random(void* data, u64 count, DType type, float mean,
                                       float deviation) {
  for (u64 i = first_index(); i < count; i += index_step()) {
    const u64 bits = scramble(i);
    const float radius = sqrtf(-2 * __logf(((bits >> 41) + 0.5F) * 0x1p-23F));
    const float value = mean + deviation * radius * cospif((bits & 0xffffff) * 0x1p-23F);
    if (type == DType::bf16) {
      static_cast<u16*>(data)[i] = (__float_as_uint(value) + 0x8000) >> 16;
    } else if (type == DType::f16) {
      static_cast<u16*>(data)[i] = to_f16(value);
    } else if (type == DType::e4m3) {
      const u32 half = to_f16(value / 256) + 0x40;
      static_cast<unsigned char*>(data)[i] = (half >> 8 & 0x80) | (half >> 7 & 0x7f);
    } else if (type == DType::e5m2) {
      static_cast<unsigned char*>(data)[i] = (to_f16(value) + 0x80) >> 8;
    } else {
      static_cast<float*>(data)[i] = value;
    }
  }
}

/// Which B a row of D is made with, or -1 if the row isn't real.
int weights_of(const CheckParams& p, u32 batch, u32 m) {
  if (p.grouping == Grouping::contiguous) {
    return static_cast<u32>(p.group_rows[m]) < p.groups ? p.group_rows[m] : -1;
  }
  return p.grouping == Grouping::masked && static_cast<i64>(m) >= p.group_rows[batch] ? -1 : batch;
}

float scale_of(const CheckParams& p, const Scales& scales, u32 batch, u32 index, u32 k, bool of_b) {
  if (p.scaling == Scaling::none) return 1;
  const float* data = scales.data + batch * scales.batch_stride;
  if (p.scaling == Scaling::tensor) return *data;
  if (p.scaling == Scaling::row) return data[index * scales.stride];
  return data[(of_b ? index / 128 : index) * scales.stride + k / 128 * scales.k_stride];
}

struct Bounded {
  float value;
  float error;
};

/// One element before the activation. The whole warp takes part.
Bounded linear_part(const CheckParams& p, u32 batch, u32 weights, u32 m, u32 n) {
  float sum = 0;
  float squares = 0;
  for (u32 k = threadIdx.x % 32; k < p.k; k += 32) {
    const i64 a = p.a_layout == Layout::row ? m * p.a.stride + k : k * p.a.stride + m;
    const i64 b = p.b_layout == Layout::row ? k * p.b.stride + n : n * p.b.stride + k;
    const float product = load(p.a.data, batch * p.a.batch_stride + a, p.input) *
                          load(p.b.data, weights * p.b.batch_stride + b, p.input) *
                          scale_of(p, p.a_scales, batch, m, k, false) *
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
    const Bounded up = linear_part(p, batch, weights, m, n + p.n);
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

    const Bounded expected = reference(p, batch, weights, m, n);
    const float got = load(p.d.data, batch * p.d.batch_stride + m * p.d.stride + n, p.output);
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
    const u32 bits =
        wide ? static_cast<const u32*>(p.d.data)[i] : static_cast<const u16*>(p.d.data)[i];
    const bool poisoned = bits == (wide ? ~0U : 0xffff);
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
    }
  }
  for (int distance = 16; distance > 0; distance /= 2) {
    checksum += __shfl_xor_sync(~0U, checksum, distance);
  }
  if (threadIdx.x % 32 == 0) atomicAdd(&counts->checksum, checksum);
}

}  // namespace tilewise::kernel
