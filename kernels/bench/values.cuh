// Numbers of every type in memory: reading them plainly, and drawing them at random.
#pragma once

#include "gemm/packing.cuh"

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

/// Any codes, but no byte is E4M3's NaN.
extern "C" __global__ void fill_codes(unsigned char* data, u64 count) {
  for (u64 i = first_index(); i < count; i += index_step()) {
    const unsigned char code = scramble(i);
    data[i] = code % 128 == 127 ? code - 1 - i % 127 : code;
  }
}

/// Entries that make weights of about 1. Without a packing they are E8M0.
extern "C" __global__ void fill_entries(unsigned char* data, u64 count, PackedLayout layout) {
  for (u64 i = first_index(); i < count; i += index_step()) {
    const u64 bits = scramble(i + count);
    if (layout.is(Packing::none) || layout.is(Packing::mxfp4)) {
      data[i] = 125 + bits % 3;
    } else if (layout.is(Packing::nvfp4)) {
      data[i] = 0x24 + bits % 16;
    } else {
      const float scale = (0.5F + bits % 1024 / 1024.0F) / (layout.bits() == 4 ? 6 : 96);
      u16* const entry = reinterpret_cast<u16*>(data + i * layout.entry_bytes());
      entry[0] = layout.input == DType::f16 ? to_f16(scale) : __float_as_uint(scale) >> 16;
      if (layout.format.zero_points) entry[1] = (bits >> 10) % (1 << layout.bits());
    }
  }
}

float rounded_to(DType type, float value) {
  if (type == DType::f16) return from_f16(to_f16(value));
  const u32 bits = __float_as_uint(value);
  return type != DType::bf16 ? value
                             : __uint_as_float((bits + 0x7fff + (bits >> 16 & 1)) & ~0xffffU);
}

float load_scale(const void* data, i64 index, ScaleType type) {
  if (type == ScaleType::e8m0) return exp2f(static_cast<const unsigned char*>(data)[index] - 127);
  return load(data, index, type == ScaleType::bf16 ? DType::bf16 : DType::f32);
}

/// Without its column's scale.
float packed_weight(PackedLayout layout, const void* codes, const void* entries, i64 column,
                    i64 depth, i64 k) {
  const auto [word, field_start, slot] = layout.code_at(column, depth, k);
  unsigned char code = 0;
  for (int bit = 0; bit < layout.bits(); ++bit) {
    const int place = field_start + layout.kept_at(slot, bit);
    code |= (static_cast<const u32*>(codes)[word] >> place & 1) << bit;
  }
  const void* entry = static_cast<const char*>(entries) + layout.entry_at(column, depth, k);
  const float scale = layout.is(Packing::mxfp4)   ? load_scale(entry, 0, ScaleType::e8m0)
                      : layout.is(Packing::nvfp4) ? load(entry, 0, DType::e4m3)
                                                  : load(entry, 0, layout.scale_type());
  constexpr float e2m1[] = {0, 0.5F, 1, 1.5F, 2, 3, 4, 6};
  const int zero =
      layout.format.zero_points ? static_cast<const u16*>(entry)[1] : 1 << (layout.bits() - 1);
  const float value = layout.is_integer()       ? code - zero
                      : layout.is(Packing::fp8) ? load(&code, 0, DType::e4m3)
                                                : e2m1[code % 8] * (code < 8 ? 1 : -1);
  return rounded_to(layout.input, value * scale);
}

}  // namespace tilewise::kernel
