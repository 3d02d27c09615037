#include "ops/gemm/testbed.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/math.hpp"
#include "bench/check_params.cuh"
#include "gemm/spec.cuh"
#include "ops/gemm/native/source.hpp"

namespace tilewise::gemm {
namespace {

/// Elements before and after each D that must stay untouched.
constexpr std::int64_t guard_elements = 4096;

cuda::Launch wide_launch(cuda::StreamHandle stream) {
  return {.grid = {1024}, .block = {256}, .stream = stream};
}

std::vector<std::int32_t> even_groups(const Problem& problem, int alignment) {
  if (problem.grouping == Grouping::masked) {
    const std::int64_t rows = problem.expected_m != 0 ? problem.expected_m : problem.m;
    return std::vector(problem.batch, static_cast<std::int32_t>(rows));
  }
  std::vector<std::int32_t> groups(problem.m);
  for (std::int64_t row = 0; row < problem.m; ++row) {
    groups[row] =
        static_cast<std::int32_t>(row / alignment * problem.batch / (problem.m / alignment));
  }
  return groups;
}

/// Tensor cores truncate as they add, so the error grows with k, and fastest for FP8.
float sum_tolerance(const Problem& problem) {
  const auto k = static_cast<float>(problem.k);
  if (problem.fast_accumulation) return 4e-3F + 1.5e-5F * k;
  return (kernel::size_of(problem.dtype) == 2 ? 2e-5F : 4e-3F) + 2e-8F * k;
}

float result_tolerance(DType output) {
  return output == DType::bf16 ? 0x1.1p-8F : output == DType::f16 ? 0x1.1p-11F : 0x1p-20F;
}

std::string fault_in(const kernel::CheckCounts& counts, std::uint64_t samples) {
  if (counts.stray != 0) return fmt::format("{} elements outside D were written", counts.stray);
  if (counts.unwritten != 0) return fmt::format("{} elements were not written", counts.unwritten);
  if (counts.wrong == 0) return "";
  return fmt::format("{} of {} elements are wrong: D[{}][{}, {}] is {}, not {}", counts.wrong,
                     samples, counts.batch, counts.m, counts.n, counts.got, counts.expected);
}

}  // namespace

void* Testbed::Pool::take(std::int64_t elements, int element_bytes, int offset) {
  const std::size_t start = used + std::size_t{1} * offset * element_bytes;
  used = round_up(start + (elements + 1) * element_bytes, 1024U);
  return used <= buffer.size() ? buffer.data<char>() + start : nullptr;
}

Testbed::Testbed() : Testbed(native::support_cubin("check")) {}

Testbed::Testbed(const std::string& cubin)
    : fill_(cubin, "fill_random"),
      compare_(cubin, "compare"),
      scan_(cubin, "scan"),
      counts_(sizeof(kernel::CheckCounts)) {}

Operands Testbed::carve(const Problem& problem, const Placement& placement) {
  const DType output = output_type(problem);
  const int input_bytes = kernel::size_of(problem.dtype);
  const int output_bytes = kernel::size_of(output);
  const std::int64_t batches = row_batches(problem);
  const bool a_rows = problem.a_layout == Layout::row;
  const bool b_rows = problem.b_layout == Layout::row;

  Operands operands{.workspace = workspace_.data(), .workspace_bytes = workspace_.size()};
  operands.lda = (a_rows ? problem.k : problem.m) + placement.input_padding;
  operands.ldb = (b_rows ? problem.n : problem.k) + placement.input_padding;
  operands.ldd = operands.ldc = output_n(problem) + placement.output_padding;
  Pool& inputs = random_pool(problem.dtype);
  operands.a = inputs.take(batches * operands.lda * (a_rows ? problem.m : problem.k), input_bytes,
                           placement.input_offset);
  operands.b = inputs.take(problem.batch * operands.ldb * (b_rows ? problem.k : problem.n),
                           input_bytes, placement.input_offset);
  const std::int64_t results = batches * problem.m * operands.ldd;
  outputs_.take(guard_elements, output_bytes);
  operands.d = outputs_.take(results + guard_elements, output_bytes, placement.output_offset);
  if (problem.epilogue.residual) {
    operands.c = random_pool(output).take(results, output_bytes, placement.output_offset);
    operands.beta = 1;
  }
  if (problem.epilogue.bias) {
    operands.bias = random_pool(output).take(problem.batch * problem.n, output_bytes);
    operands.bias_batch_stride = problem.batch > 1 ? problem.n : 0;
  }
  for (const bool of_b : {false, true}) {
    if (problem.scaling == Scaling::none) break;
    const auto [rows, columns] = scale_shape(problem, of_b);
    // As cuBLASLt needs block scales: A's column by column, and B's in rows padded to 16 bytes.
    const bool by_column = !of_b && problem.scaling == Scaling::block;
    (of_b ? operands.b_scales : operands.a_scales) = Scales{
        .data = static_cast<float*>(scales_.take(problem.batch * rows * round_up(columns, 4), 4)),
        .rows = rows,
        .columns = columns,
        .row_stride = by_column      ? 1
                      : columns == 1 ? 1
                                     : round_up(columns, 4),
        .column_stride = by_column ? rows : 1,
        .batch_stride = rows * round_up(columns, 4)};
  }
  if (problem.grouping != Grouping::none) operands.group_rows = group_rows_.data<std::int32_t>();
  return operands;
}

void Testbed::grow(Pool& pool, DType type, float mean, float deviation) const {
  if (pool.used > pool.buffer.size()) {
    pool.buffer = {};
    pool.buffer = cuda::DeviceBuffer(pool.used + pool.used / 4);
    const std::uint64_t count = pool.buffer.size() / kernel::size_of(type);
    fill_.launch(wide_launch(nullptr), pool.buffer.data(), count, type, mean, deviation);
    cuda::synchronize();
  }
  pool.used = 0;
}

std::vector<Operands> Testbed::lay_out(const Problem& problem, int sets,
                                       const Placement& placement) {
  validate(problem, {.group_alignment = placement.group_alignment});
  if (problem.grouping != Grouping::none) {
    group_rows_ = cuda::DeviceBuffer::copy_of(placement.group_rows.empty()
                                                  ? even_groups(problem, placement.group_alignment)
                                                  : placement.group_rows);
  }
  std::vector<Operands> all(sets);
  // The first pass only finds how much memory the second needs.
  for (int pass = 0; pass < 2; ++pass) {
    std::ranges::generate(all, [&] { return carve(problem, placement); });
    for (std::size_t type = 0; type < random_.size(); ++type) {
      grow(random_[type], static_cast<DType>(type), 0, 1);
    }
    grow(scales_, DType::f32, 1, 0.15F);
    grow(outputs_, DType::f32, 0, 0);
  }
  return all;
}

Verdict Testbed::check(const Problem& problem, const Operands& operands, cuda::StreamHandle stream,
                       const std::function<void()>& run, double budget) const {
  const Call call = make_call(problem, operands, {.group_alignment = 8});
  kernel::CheckParams params{call.params,
                             problem.dtype,
                             output_type(problem),
                             call.workload.problem.a_layout,
                             call.workload.problem.b_layout,
                             problem.scaling,
                             problem.epilogue.activation,
                             problem.grouping,
                             static_cast<kernel::u32>(row_batches(problem))};
  const std::uint64_t elements = std::uint64_t{params.batches} * params.m * params.n;
  const auto affordable = static_cast<std::uint64_t>(budget / std::max(params.k, 256U));
  params.samples = std::min(elements, std::max<std::uint64_t>(affordable, 256));
  params.sum_tolerance = sum_tolerance(problem);
  params.result_tolerance = result_tolerance(params.output);

  const cuda::Driver& api = cuda::driver();
  const int bytes = kernel::size_of(params.output);
  const std::int64_t first = -guard_elements;
  const std::int64_t last = params.d.stride * params.m * params.batches + guard_elements;
  cuda::check(api.memset_d8_async(static_cast<char*>(operands.d) + first * bytes, 0xff,
                                  (last - first) * bytes, stream),
              "poisoning D");
  cuda::check(api.memset_d8_async(workspace_.data(), 0xff, workspace_.size(), stream),
              "poisoning the workspace");
  cuda::check(api.memset_d8_async(counts_.data(), 0, counts_.size(), stream),
              "clearing the counts");
  run();
  if (elements == 0) return {};
  compare_.launch(wide_launch(stream), params, counts_.data());
  scan_.launch(wide_launch(stream), params, first, last, counts_.data());
  const kernel::CheckCounts counts = counts_.to_vector<kernel::CheckCounts>().front();
  return {fault_in(counts, params.samples), counts.checksum};
}

}  // namespace tilewise::gemm
