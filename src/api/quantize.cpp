#include "tilewise/quantize.hpp"

#include "base/error.hpp"
#include "base/math.hpp"
#include "jit/fixed.hpp"
#include "ops/quantize/fp8.hpp"
#include "ops/quantize/weights.hpp"

namespace tilewise {
namespace {

template <typename Other>
void convert_weight(const QuantizedWeight& weight, const Other& other, weights::Direction direction,
                    Stream stream) {
  const weights::Job job = weights::job_with(weight, other);
  if (weight.on_host) return weights::run_on_host(job, direction);
  jit::Gpu& gpu = jit::Gpu::of(cuda::context_of(stream));
  const cuda::ScopedContext scope(gpu.context());
  weights::run_on_gpu(job, direction, jit::kernel_of(gpu, weights::step_kernel(), Compile::wait),
                      stream);
}

}  // namespace

WeightBytes bytes_of(const QuantizedWeight& weight) {
  const weights::Stored stored = weights::stored_form(weight);
  const auto columns = static_cast<std::size_t>(weight.batch * weight.n);
  return {static_cast<std::size_t>(stored.code_bytes()),
          static_cast<std::size_t>(stored.entry_bytes()),
          stored.has_column_scales() ? columns * sizeof(float) : 0};
}

void quantize_weight(const WeightValues& values, const QuantizedWeight& weight, Stream stream) {
  convert_weight(weight, values, weights::Direction::write, stream);
}

void pack_weight(const WeightCodes& codes, const QuantizedWeight& weight, Stream stream) {
  convert_weight(weight, codes, weights::Direction::write, stream);
}

void unpack_weight(const QuantizedWeight& weight, const WeightCodes& codes, Stream stream) {
  convert_weight(weight, codes, weights::Direction::read, stream);
}

void dequantize_weight(const QuantizedWeight& weight, void* values, DType dtype, Stream stream) {
  convert_weight(weight, WeightValues{values, dtype}, weights::Direction::read, stream);
}

void set_weight(const QuantizedWeight& weight, Problem& problem, Operands& operands) {
  const weights::Stored stored = weights::stored_form(weight);
  problem.n = weight.n;
  problem.k = weight.k;
  problem.batch = weight.batch;
  problem.dtype = weight.dtype;
  problem.b_layout = Layout::col;
  problem.weights = stored.is_packed() ? weight.format : WeightFormat{};
  problem.scaling = weight.dtype == DType::e4m3 ? Scaling::row : Scaling::none;
  problem.scale_blocks = {};
  operands.b = weight.codes;
  operands.ldb = 0;
  operands.b_batch_stride.reset();
  operands.b_group_scales = stored.is_packed() ? weight.group_scales : nullptr;
  operands.b_scales = {weight.column_scales, weight.n};
  if (stored.is_packed() || !stored.has_entries()) return;
  problem.scaling = Scaling::block;
  problem.scale_blocks = {weight.block_rows, weight.format.group_size};
  operands.b_scales = {static_cast<const float*>(weight.group_scales), stored.blocks(),
                       stored.groups()};
}

void quantize_fp8(const Fp8Input& input, const Fp8Output& output, Stream stream,
                  const Options& options) {
  if (input.rows == 0) return;
  jit::Gpu& gpu = jit::Gpu::of(cuda::context_of(stream));
  const char* reason = fp8::refusal(input, gpu.device());
  if (reason == nullptr) reason = fp8::refusal(output);
  if (reason != nullptr)
    reject("no kernel can quantise {}x{}: {}", input.rows, input.width, reason);
  const cuda::ScopedContext scope(gpu.context());
  fp8::launch(input, output, gpu.device(), stream,
              [&](const ops::FixedKernel& fixed) -> const cuda::Kernel& {
                return jit::kernel_of(gpu, fixed, options.compile);
              });
}

Scales scales_of(const Fp8Output& output, std::int64_t rows, std::int64_t width) {
  if (output.scaling != Scaling::block)
    return {output.scales, output.scaling == Scaling::row ? rows : 1};
  if (output.block_size < 1) reject("block_size is {}; expected 128 or 32", output.block_size);
  return {output.scales, rows, ceil_div(width, output.block_size), 1, rows};
}

}  // namespace tilewise
