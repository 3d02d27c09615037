#include "ops/quantize/weights.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/math.hpp"
#include "base/parallel.hpp"
#include "cuda/buffer.hpp"
#include "gemm/spec.cuh"
#include "ops/gemm/names.hpp"
#include "ops/gemm/workload.hpp"

namespace tilewise::weights {
namespace {

using kernel::weights::Fault;
using kernel::weights::Step;

void check_sizes(const QuantizedWeight& weight) {
  const auto [least, most] = std::minmax({weight.batch, weight.n, weight.k});
  const double elements = static_cast<double>(weight.batch) * static_cast<double>(weight.n) *
                          static_cast<double>(weight.k);
  if (least < 1 || most > gemm::max_extent || elements > 0x1p48) {
    reject("the weight is {} x {} x {}; expected sizes from 1 to {}, and at most 2^48 elements",
           weight.batch, weight.n, weight.k, gemm::max_extent);
  }
}

void check_blocks(const QuantizedWeight& weight) {
  const int rows = weight.block_rows;
  const int depth = weight.format.group_size;
  if (weight.format.zero_points) reject("fp8 has no zero points");
  if (depth == 0 ? rows != 1
                 : (depth != 32 && depth != 128) || (rows != 1 && rows != 32 && rows != 128)) {
    reject(
        "a scale covers {} x {}; with FP8 activations, expected 1, 32 or 128 rows by 32 or 128 "
        "columns, or one whole row",
        rows, depth == 0 ? weight.k : depth);
  }
}

void check_memory(std::string_view name, const void* data, bool is_used, std::size_t alignment) {
  if (is_used != (data != nullptr)) {
    reject("{} is {}", name, is_used ? "null" : "given, but the format has none");
  }
  if (reinterpret_cast<std::uintptr_t>(data) % alignment != 0) {
    reject("{} is at {}, which is not a multiple of {} bytes", name, data, alignment);
  }
}

Job job_on(const QuantizedWeight& weight) {
  const Stored stored = stored_form(weight);
  check_memory("codes", weight.codes, true, stored.is_packed() ? gemm::row_alignment : 1);
  check_memory("group_scales", weight.group_scales, stored.has_entries(),
               stored.is_packed() ? gemm::row_alignment : sizeof(float));
  check_memory("column_scales", weight.column_scales, stored.has_column_scales(), sizeof(float));
  return {.stored = stored, .map = kernel::weights::SlabMap::of(stored.layout)};
}

std::vector<Step> steps_of(const Job& job, Direction direction) {
  if (direction == Direction::read) {
    if (job.plain.codes == nullptr) return {Step::read_codes};
    return {Step::read_entries, Step::read_codes};
  }
  std::vector<Step> steps;
  if (job.stored.has_column_scales()) steps.push_back(Step::scale_columns);
  if (job.rounds() && job.is(Packing::nvfp4)) steps.push_back(Step::share_column_scales);
  if (job.stored.has_entries()) steps.push_back(Step::write_entries);
  steps.push_back(Step::write_codes);
  return steps;
}

void report(Fault fault, const Job& job) {
  const kernel::PackedLayout& layout = job.stored.layout;
  const std::string_view format = gemm::name_of(layout.format.packing);
  const int greatest = (1 << layout.bits()) - 1;
  switch (fault) {
    case Fault::none: return;
    case Fault::value: reject("a weight is NaN or infinite, which {} can't hold", format);
    case Fault::scale: reject("a scale is NaN or infinite");
    case Fault::unfit_scale:
      reject("a scale of {} is not {}", format,
             job.is(Packing::mxfp4) ? "a power of two" : "an E4M3 value of 0 or more");
    case Fault::code:
      if (job.is(Packing::fp8)) reject("a code is E4M3's NaN");
      reject("a code of {} is above {}; expected one code in each byte", format, greatest);
    case Fault::zero_point: reject("a zero point of {} is above {}", format, greatest);
    case Fault::overflow:
      if (layout.shrinking() != 0)
        reject("a weight overflows bf16, or its scale is 2^{} or more", layout.shrinking() - 8);
      reject("a weight or its scale overflows {}{}", gemm::name_of(layout.scale_type()),
             layout.input == DType::f16 ? "; bf16 has more range" : "");
  }
}

}  // namespace

Stored stored_form(const QuantizedWeight& weight) {
  check_sizes(weight);
  const Stored stored{.layout = {weight.format, weight.dtype},
                      .batch = weight.batch,
                      .n = weight.n,
                      .k = weight.k,
                      .block_columns = weight.block_rows,
                      .codes = static_cast<unsigned char*>(weight.codes),
                      .entries = static_cast<unsigned char*>(weight.group_scales),
                      .column_scales = weight.column_scales};
  if (!stored.is_packed()) {
    check_blocks(weight);
    return stored;
  }
  gemm::validate(weight.format, weight.dtype, weight.k);
  if (weight.block_rows != 1) {
    reject("block_rows is {}, but a packed weight's rows have their own scales", weight.block_rows);
  }
  return stored;
}

Job job_with(const QuantizedWeight& weight, const WeightValues& values) {
  Job job = job_on(weight);
  if (values.dtype != DType::bf16 && values.dtype != DType::f16 && values.dtype != DType::f32) {
    reject("the values are {}; expected bf16, f16 or f32", gemm::name_of(values.dtype));
  }
  check_memory("the values' address", values.data, true, kernel::size_of(values.dtype));
  const std::int64_t row_stride = values.row_stride.value_or(weight.k);
  job.values = {const_cast<void*>(values.data), values.dtype,
                values.batch_stride.value_or(weight.n * row_stride), row_stride,
                values.column_stride};
  return job;
}

Job job_with(const QuantizedWeight& weight, const WeightCodes& codes) {
  Job job = job_on(weight);
  check_memory("the plain codes' address", codes.codes, true, 1);
  check_memory("scales", codes.scales, true, sizeof(float));
  check_memory("zeros", codes.zeros, weight.format.zero_points, 1);
  if (codes.column_scales != nullptr)
    check_memory("column_scales", codes.column_scales, job.stored.has_column_scales(),
                 sizeof(float));
  job.plain = {codes.codes, codes.scales, codes.zeros, codes.column_scales};
  return job;
}

void run_on_host(const Job& job, Direction direction) {
  constexpr std::int64_t weights_in_a_share = 1 << 18;
  const std::int64_t most_shares =
      ceil_div(job.stored.batch * job.stored.n * job.stored.k, weights_in_a_share);
  Fault worst = Fault::none;
  for (const Step step : steps_of(job, direction)) {
    const std::int64_t items = job.items_in(step);
    const std::int64_t each = ceil_div(items, most_shares);
    std::vector<Fault> faults(ceil_div(items, each));
    parallel_for(faults.size(), [&](std::size_t share) {
      // The compiler can tell that no store changes a copy.
      const Job own = job;
      const std::int64_t first = static_cast<std::int64_t>(share) * each;
      Fault fault = Fault::none;
      for (std::int64_t item = first; item < std::min(first + each, items); ++item)
        fault = worse(fault, own.run(step, item));
      faults[share] = fault;
    });
    worst = worse(worst, std::ranges::max(faults));
  }
  report(worst, job);
}

const ops::FixedKernel& step_kernel() {
  static const ops::FixedKernel fixed{"tilewise_weight_step", R"(#include "quantize/weights.cuh"
using namespace tilewise::kernel;
using namespace weights;
extern "C" __global__ void tilewise_weight_step(const __grid_constant__ Job job, Step step,
                                                i64 items, u32* worst) {
  const i64 item = blockIdx.x * i64{blockDim.x} + threadIdx.x;
  const Fault fault = item < items ? job.run(step, item) : Fault::none;
  if (fault != Fault::none) atomicMax(worst, static_cast<u32>(fault));
}
)"};
  return fixed;
}

void run_on_gpu(const Job& job, Direction direction, const cuda::Kernel& kernel,
                cuda::StreamHandle stream) {
  constexpr unsigned threads = 64;
  cuda::DeviceBuffer worst;
  if (direction == Direction::write) {
    if (cuda::is_capturing(stream)) reject("a weight can't be quantised while a graph is captured");
    worst = cuda::DeviceBuffer::copy_of(std::vector<kernel::u32>{0});
  }
  for (const Step step : steps_of(job, direction)) {
    const kernel::i64 items = job.items_in(step);
    kernel.launch({.grid = {static_cast<unsigned>(ceil_div(items, threads))},
                   .block = {threads},
                   .stream = stream},
                  job, step, items, worst.data<kernel::u32>());
  }
  if (direction == Direction::write)
    report(static_cast<Fault>(worst.to_vector<kernel::u32>().front()), job);
}

}  // namespace tilewise::weights
