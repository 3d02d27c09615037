// The public functions that quantise weights and activations.

#include "tilewise/quantize.hpp"

#include <bit>
#include <cmath>

#include "cuda/buffer.hpp"
#include "cuda/compile_cache.hpp"
#include "jit/fused.hpp"
#include "ops/gemm/call.hpp"
#include "ops/quantize/fp8.hpp"
#include "support/gpu.hpp"
#include "support/support.hpp"

namespace tilewise::test {
namespace {

constexpr std::int64_t weight_rows = 40;
constexpr std::int64_t weight_depth = 256;

QuantizedWeight weight_in(WeightFormat format, DType dtype = DType::bf16, int block_rows = 1) {
  return {weight_rows, weight_depth, 1, format, dtype, block_rows};
}

std::vector<QuantizedWeight> weights_of_each_kind() {
  return {weight_in({Packing::int4, 128}),
          weight_in({Packing::int8, 32, true}),
          weight_in({Packing::mxfp4, 32}),
          weight_in({Packing::nvfp4, 16}),
          weight_in({Packing::fp8}),
          weight_in({Packing::int4, 128}, DType::e4m3),
          weight_in({Packing::fp8}, DType::e4m3),
          weight_in({Packing::fp8, 32}, DType::e4m3, 32)};
}

std::vector<float> wave(std::int64_t count) {
  std::vector<float> values(count);
  for (std::int64_t i = 0; i < count; ++i) values[i] = static_cast<float>(std::sin(1.7 * i));
  return values;
}

std::vector<std::uint16_t> as_bf16(const std::vector<float>& values) {
  std::vector<std::uint16_t> halves(values.size());
  std::ranges::transform(values, halves.begin(),
                         [](float value) { return std::bit_cast<std::uint32_t>(value) >> 16; });
  return halves;
}

/// All of a weight's memory, in one piece.
std::size_t room_for(const QuantizedWeight& weight) {
  const WeightBytes bytes = bytes_of(weight);
  return bytes.codes + bytes.group_scales + bytes.column_scales;
}

QuantizedWeight placed(QuantizedWeight weight, void* memory, bool on_host) {
  const WeightBytes bytes = bytes_of(weight);
  char* const scales = static_cast<char*>(memory) + bytes.codes;
  weight.codes = memory;
  if (bytes.group_scales != 0) weight.group_scales = scales;
  if (bytes.column_scales != 0)
    weight.column_scales = reinterpret_cast<float*>(scales + bytes.group_scales);
  weight.on_host = on_host;
  return weight;
}

TEST(Quantize, AWeightIsNearItsValuesAndMakesAValidCall) {
  const std::vector<float> values = wave(weight_rows * weight_depth);
  for (const QuantizedWeight& form : weights_of_each_kind()) {
    std::vector<char> memory(room_for(form));
    const QuantizedWeight weight = placed(form, memory.data(), true);
    quantize_weight({values.data(), DType::f32}, weight);
    std::vector<float> back(values.size());
    dequantize_weight(weight, back.data(), DType::f32);
    const float step = weight.format.packing == Packing::int8 ? 0.01F : 0.18F;
    EXPECT_THAT(back, testing::Pointwise(testing::FloatNear(step), values));

    Problem problem{.m = 3};
    Operands operands{.a = memory.data(), .d = back.data()};
    set_weight(weight, problem, operands);
    if (problem.scaling != Scaling::none) {
      const Fp8Output cast{nullptr, back.data(), problem.scaling, problem.scale_blocks.depth};
      operands.a_scales = scales_of(cast, problem.m, problem.k);
    }
    EXPECT_EQ(gemm::make_call(problem, operands, {}).params.n, weight_rows);
  }
}

TEST(Quantize, MissingOrMisplacedMemoryIsRefused) {
  const std::vector<float> values = wave(weight_rows * weight_depth);
  const QuantizedWeight form = weight_in({Packing::int4, 128, true});
  std::vector<char> memory(room_for(form) + 4);
  const QuantizedWeight weight = placed(form, memory.data(), true);
  std::vector<std::uint8_t> codes(values.size());
  std::vector<float> scales = values;
  EXPECT_REJECTED(quantize_weight({values.data()}, form), "codes is null");
  EXPECT_REJECTED(quantize_weight({values.data()}, placed(form, memory.data() + 4, true)),
                  "not a multiple of 16 bytes");
  EXPECT_REJECTED(quantize_weight({values.data(), DType::e4m3}, weight),
                  "expected bf16, f16 or f32");
  EXPECT_REJECTED(pack_weight({codes.data(), scales.data()}, weight), "zeros is null");
  EXPECT_REJECTED(bytes_of({0, 128, 1, form.format}), "expected sizes from 1");
  EXPECT_REJECTED(bytes_of(weight_in(form.format, DType::bf16, 32)), "block_rows is 32");
}

TEST(Quantize, TheCastsCompileWithoutSpills) {
  SKIP_WITHOUT_NVRTC();
  for (const auto& [name, source] : fp8::kernels_for(DType::bf16)) {
    const auto compiled = cuda::compile_cache().get(ops::small_request(name, source, 90));
    EXPECT_EQ(compiled.resources.spill_bytes, 0) << name;
  }
}

TEST(GpuQuantize, AWeightHasTheHostsBitsAndMultiplies) {
  SKIP_WITHOUT_HOPPER();
  const std::vector<std::uint16_t> values = as_bf16(wave(weight_rows * weight_depth));
  const auto on_gpu = cuda::DeviceBuffer::copy_of(values);
  const auto ones = cuda::DeviceBuffer::copy_of(as_bf16(std::vector(weight_depth, 1.0F)));
  for (const QuantizedWeight& form : weights_of_each_kind()) {
    std::vector<char> here(room_for(form));
    const cuda::DeviceBuffer there(here.size());
    quantize_weight({values.data()}, placed(form, here.data(), true));
    quantize_weight({on_gpu.data()}, placed(form, there.data(), false));
    EXPECT_EQ(there.to_vector<char>(), here);

    const cuda::DeviceBuffer codes(weight_depth);
    const cuda::DeviceBuffer scales(weight_depth);
    const cuda::DeviceBuffer sums(weight_rows * sizeof(float));
    Problem problem{.m = 1, .out_dtype = DType::f32};
    Operands operands{.a = ones.data(), .d = sums.data()};
    set_weight(placed(form, there.data(), false), problem, operands);
    if (problem.dtype == DType::e4m3) {
      const Fp8Output cast{codes.data(), scales.data<float>(), problem.scaling,
                           problem.scale_blocks.depth};
      quantize_fp8({1, weight_depth, DType::bf16, ones.data()}, cast);
      operands.a = cast.codes;
      operands.a_scales = scales_of(cast, 1, weight_depth);
    }
    matmul(problem, operands);
    std::vector<float> weights(values.size());
    dequantize_weight(placed(form, here.data(), true), weights.data(), DType::f32);
    std::vector<float> expected(weight_rows);
    for (std::size_t i = 0; i < weights.size(); ++i) expected[i / weight_depth] += weights[i];
    EXPECT_THAT(sums.to_vector<float>(), testing::Pointwise(testing::FloatNear(0.03F), expected));
  }
}

/// The codes, then the scales.
struct CastResult {
  std::size_t elements;
  cuda::DeviceBuffer memory{2 * elements};

  Fp8Output output(Scaling scaling) const {
    memory.fill(0);
    return {memory.data(), reinterpret_cast<float*>(memory.data<char>() + elements), scaling};
  }
};

TEST(GpuQuantize, EveryNormKernelCastsAsASeparateCastDoes) {
  SKIP_WITHOUT_HOPPER();
  constexpr std::int64_t rows = 38;
  jit::Gpu& gpu = jit::Gpu::current();
  for (const ops::Job& binary : norm::family().binaries()) {
    norm::Workload workload = binary.task.as<norm::Workload>();
    if (!workload.quantizes) continue;
    for (const auto& [row_threads, block_rows] : {std::pair(2, 16), {8, 4}, {32, 2}, {96, 1}}) {
      const norm::Config config{binary.kernel[0], row_threads, block_rows};
      NormProblem& problem = workload.problem;
      problem.rows = rows;
      problem.width = 8 * (config.units * row_threads - 1);
      const ops::Job job{task_of(workload), config.kernel()};
      const norm::Launcher launcher(job, gpu.load(norm::family(), job, jit::Reach::compiler),
                                    gpu.device());
      const auto x = cuda::DeviceBuffer::copy_of(as_bf16(wave(rows * problem.width)));
      const cuda::DeviceBuffer y(x.size());
      const CastResult fused{x.size() / 2};
      const CastResult separate{x.size() / 2};
      for (const Scaling scaling : {Scaling::block, Scaling::row}) {
        launcher(problem, {.x = x.data(), .y = y.data(), .fp8 = fused.output(scaling)}, nullptr);
        quantize_fp8({rows, problem.width, problem.dtype, y.data()}, separate.output(scaling));
        EXPECT_EQ(fused.memory.to_vector<char>(), separate.memory.to_vector<char>())
            << norm::family().binary(job.task, job.kernel) << " with " << row_threads;
      }
    }
  }
}

}  // namespace
}  // namespace tilewise::test
