#include "ops/quantize/fp8.hpp"

#include <fmt/core.h>

#include <bit>

#include "base/math.hpp"
#include "gemm/spec.cuh"
#include "ops/gemm/names.hpp"
#include "ops/small/family.hpp"

namespace tilewise::fp8 {
namespace {

using kernel::u32;
using kernel::fp8::most_threads;

constexpr u32 unit_elements = 8;
constexpr u32 most_units = 4;
constexpr u32 usual_threads = 256;

/// Their order within a type's kernels.
enum Role : std::uint8_t { cast_one_unit, cast_most_units, find_largest, roles };

ops::FixedKernel kernel_calling(const std::string& name, const std::string& function,
                                const char* params) {
  return {name, fmt::format(R"(#include "quantize/fp8_kernels.cuh"
using namespace tilewise;
using namespace kernel::fp8;
extern "C" __global__ __launch_bounds__(most_threads)
void {}(const __grid_constant__ {} params) {{
  {}(params);
}}
)",
                            name, params, function)};
}

struct Geometry {
  Role role;
  cuda::Dim3 grid;
  cuda::Dim3 block;
};

/// A small input is bound by latency, so each of its units gets a thread. A large one needs more
/// bytes in flight than that gives.
Geometry geometry_of(const kernel::fp8::Output& output, const DeviceDescription& device) {
  constexpr u32 warp = kernel::warp_size;
  const u32 row_units = output.width / unit_elements;
  const bool is_by_row = output.scaling == Scaling::row;
  const bool is_small =
      std::int64_t{output.rows} * row_units <= std::int64_t{device.sms} * most_threads &&
      (!is_by_row || row_units <= most_threads);
  const u32 units = is_small ? 1 : most_units;
  const u32 pieces = is_by_row ? 1 : ceil_div(row_units, units * usual_threads);
  const u32 least = std::min<u32>(ceil_div(row_units, units * pieces), most_threads);
  const u32 threads = least > warp ? round_up(least, warp) : std::bit_ceil(least);
  const u32 rows = std::max((is_small ? warp : usual_threads) / threads, 1U);
  return {is_small ? cast_one_unit : cast_most_units,
          {ceil_div(output.rows, rows), pieces},
          {threads, rows}};
}

/// The blocks' results wait in the codes' memory, so it needs no workspace and no clearing.
void launch_tensor_scale(const Fp8Input& input, const Fp8Output& output, int sms,
                         cuda::Launch launch, const cuda::Kernel& largest) {
  const auto row_units = static_cast<u32>(input.width / unit_elements);
  const std::int64_t units = input.rows * row_units;
  const auto blocks = static_cast<u32>(round_up(
      std::min<std::int64_t>(ceil_div(units, most_units * usual_threads), std::int64_t{4} * sms),
      unit_elements));
  const auto run = [&](u32 grid, const kernel::fp8::LargestParams& params) {
    launch.grid = {grid};
    launch.block = {usual_threads};
    largest.launch(launch, params);
  };
  run(blocks, {input.x, input.x_stride.value_or(input.width), units, row_units,
               static_cast<kernel::u16*>(output.codes)});
  run(1, {output.codes, blocks, blocks / unit_elements, blocks / unit_elements, nullptr,
          output.scales, output.power_of_two});
}

}  // namespace

std::span<const ops::FixedKernel> kernels() {
  static const auto& all = *[] {
    auto* const made = new std::vector<ops::FixedKernel>;
    for (const DType dtype : {DType::bf16, DType::f16}) {
      const std::string_view type = gemm::name_of(dtype);
      for (const u32 units : {1U, most_units}) {
        made->push_back(
            kernel_calling(fmt::format("tilewise_fp8_cast_{}_{}", type, units * unit_elements),
                           fmt::format("cast<DType::{}, {}>", type, units), "CastParams"));
      }
      made->push_back(kernel_calling(fmt::format("tilewise_fp8_largest_{}", type),
                                     fmt::format("find_largest<DType::{}>", type),
                                     "LargestParams"));
    }
    return made;
  }();
  return all;
}

std::span<const ops::FixedKernel> kernels_for(DType dtype) {
  return kernels().subspan(dtype == DType::bf16 ? 0 : roles, roles);
}

const char* refusal(const Fp8Input& input, const DeviceDescription& device) {
  if (device.compute_capability < 89) return "it needs a GPU from sm_89 on";
  if (input.dtype != DType::bf16 && input.dtype != DType::f16)
    return "the type must be bf16 or f16";
  if (input.rows < 0 || input.rows > INT32_MAX) return "there must be 0 to 2147483647 rows";
  if (input.width < 8 || input.width > 1 << 26 || input.width % 8 != 0)
    return "the width must be a multiple of 8, up to 2^26";
  if (input.x == nullptr) return "x is null";
  return ops::starts_on_units(input.x, {input.x_stride.value_or(0)})
             ? nullptr
             : "every row must start on 16 bytes";
}

const char* refusal(const Fp8Output& output) {
  if (output.codes == nullptr || output.scales == nullptr)
    return "the codes or the scales are null";
  if (!ops::starts_on_units(output.codes)) return "the codes must start on 16 bytes";
  if (reinterpret_cast<std::uintptr_t>(output.scales) % sizeof(float) != 0)
    return "the scales must start on 4 bytes";
  if (output.scaling == Scaling::none) return "the scaling must be tensor, row or block";
  if (output.block_size != 32 && output.block_size != 128)
    return "a block must have 128 or 32 elements";
  if (output.scale_is_given && (output.scaling != Scaling::tensor || output.power_of_two))
    return "only a tensor's scale can be given, and it isn't rounded";
  return nullptr;
}

kernel::fp8::Output output_params(const Fp8Output& output, std::int64_t rows, std::int64_t width) {
  return {.codes = static_cast<unsigned char*>(output.codes),
          .scales = output.scales,
          .rows = static_cast<u32>(rows),
          .width = static_cast<u32>(width),
          .block_log = static_cast<u32>(std::countr_zero(static_cast<u32>(output.block_size))),
          .scaling = output.scaling,
          .power_of_two = output.power_of_two};
}

void launch(const Fp8Input& input, const Fp8Output& output, const DeviceDescription& device,
            cuda::StreamHandle stream, const Loader& load) {
  const std::span<const ops::FixedKernel> fixed = kernels_for(input.dtype);
  const bool dependent = device.compute_capability >= 90;
  kernel::fp8::CastParams params{input.x, input.x_stride.value_or(input.width),
                                 output_params(output, input.rows, input.width)};
  if (finds_tensor_scale(output)) {
    const std::int64_t elements = input.rows * input.width;
    if (input.rows == 1 ||
        (params.x_stride == input.width && elements <= most_threads * most_units * unit_elements)) {
      params.output = output_params(output, 1, elements);
      params.output.scaling = Scaling::row;
    } else {
      launch_tensor_scale(input, output, device.sms, {.stream = stream, .dependent = dependent},
                          load(fixed[find_largest]));
    }
  }
  const auto [role, grid, block] = geometry_of(params.output, device);
  load(fixed[role])
      .launch({.grid = grid, .block = block, .stream = stream, .dependent = dependent}, params);
}

}  // namespace tilewise::fp8
