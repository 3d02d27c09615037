#include "ops/gemm/testbed.hpp"

#include <algorithm>
#include <numeric>

#include "base/error.hpp"
#include "base/math.hpp"
#include "bench/check_params.cuh"
#include "gemm/spec.cuh"
#include "ops/gemm/native/source.hpp"
#include "space/random.hpp"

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

std::int64_t rows_of_a(const Problem& problem) {
  return problem.gathers ? ceil_div(problem.m, problem.top_k) : problem.m;
}

/// The tokens of each group. Skewed, a group's popularity falls with the root of its rank.
std::vector<std::vector<std::int32_t>> routed_tokens(const Problem& problem) {
  const std::int64_t total = problem.grouping == Grouping::along_k ? problem.k
                             : problem.expected_m != 0 ? std::min(problem.expected_m, problem.m)
                                                       : problem.m;
  // Both of a layer's GEMMs get the same routing.
  Random random(total * 1024 + problem.batch);
  const bool is_skewed = random.chance(0.5);
  const auto top_k = static_cast<std::size_t>(std::min<std::int64_t>(problem.top_k, problem.batch));
  std::vector<std::vector<std::int32_t>> tokens(problem.batch);
  for (std::int64_t row = 0; row < total;) {
    const auto token = static_cast<std::int32_t>(row / top_k);
    const double place = is_skewed ? std::pow(random.uniform(), 2) : random.uniform();
    auto& group = tokens[static_cast<std::size_t>(place * static_cast<double>(problem.batch))];
    if (!group.empty() && group.back() == token) continue;
    group.push_back(token);
    ++row;
  }
  return tokens;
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

bool Testbed::Pool::restart() {
  const std::size_t wanted = std::exchange(used, 0);
  if (wanted <= buffer.size()) return false;
  buffer = {};
  buffer = cuda::DeviceBuffer(wanted + wanted / 4);
  return true;
}

Testbed::Testbed() : Testbed(native::support_cubin("check")) {}

Testbed::Testbed(const std::string& cubin)
    : fill_(cubin, "fill_random"),
      fill_codes_(cubin, "fill_codes"),
      fill_entries_(cubin, "fill_entries"),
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
  operands.ldd = operands.ldc = output_n(problem) + placement.output_padding;
  Pool& inputs = random_pool(problem.dtype);
  operands.a = inputs.take(
      input_batches(problem, false) * operands.lda * (a_rows ? rows_of_a(problem) : problem.k),
      input_bytes, placement.input_offset);
  if (is_packed(problem)) {
    carve_packed_b(problem, operands);
  } else {
    operands.ldb = (b_rows ? problem.n : problem.k) + placement.input_padding;
    operands.b =
        inputs.take(input_batches(problem, true) * operands.ldb * (b_rows ? problem.k : problem.n),
                    input_bytes, placement.input_offset);
  }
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
  carve_scales(problem, operands);
  if (problem.grouping != Grouping::none) operands.group_rows = group_rows_.data<std::int32_t>();
  if (problem.gathers) {
    operands.a_rows = a_rows_.data<std::int32_t>();
    operands.a_row_count = rows_of_a(problem);
  }
  return operands;
}

void Testbed::carve_packed_b(const Problem& problem, Operands& operands) {
  const kernel::PackedLayout layout = packed_layout(problem);
  const std::int64_t strips = problem.batch * ceil_div(problem.n, kernel::strip_columns);
  operands.b = codes_.take(strips * layout.strip_bytes(problem.k), 1);
  operands.b_group_scales = entries_.take(strips * layout.strip_scale_bytes(problem.k), 1);
}

void Testbed::carve_scales(const Problem& problem, Operands& operands) {
  Problem as_stored = problem;
  as_stored.m = rows_of_a(problem);
  for (const bool of_b : {false, true}) {
    const Format format = input_format(problem, of_b);
    if (format.scale_rows == 0) continue;
    const auto [rows, columns] = scale_shape(as_stored, of_b);
    const bool by_block = format.scale_depth != Format::whole;
    const ScaleType type = by_block ? problem.scale_blocks.type : ScaleType::f32;
    Pool& pool = type == ScaleType::f32    ? scales_
                 : type == ScaleType::bf16 ? random_pool(DType::bf16)
                                           : powers_;
    // As cuBLASLt needs block scales: A's column by column, and B's in rows padded to 16 bytes.
    const bool by_column = by_block && format.scale_rows == 1 && !problem.gathers;
    const std::int64_t size = rows * round_up(columns, 4);
    (of_b ? operands.b_scales : operands.a_scales) =
        Scales{.data = static_cast<float*>(
                   pool.take(input_batches(problem, of_b) * size, kernel::size_of(type))),
               .rows = rows,
               .columns = columns,
               .row_stride = by_column || columns == 1 ? 1 : round_up(columns, 4),
               .column_stride = by_column ? rows : 1,
               .batch_stride = size};
  }
  if (!problem.epilogue.quantize) return;
  const std::int64_t blocks = ceil_div(output_n(problem), kernel::scale_block);
  operands.d_scales = {
      static_cast<float*>(outputs_.take(row_batches(problem) * problem.m * blocks, 4)), problem.m,
      blocks};
}

void Testbed::grow(Pool& pool, DType type, float mean, float deviation) const {
  if (!pool.restart()) return;
  const std::uint64_t count = pool.buffer.size() / kernel::size_of(type);
  fill_.launch(wide_launch(nullptr), pool.buffer.data(), count, type, mean, deviation);
  cuda::synchronize();
}

void Testbed::fill_coded(const Problem& problem) {
  const auto fill = [](const cuda::Kernel& kernel, Pool& pool, int size, auto... more) {
    kernel.launch(wide_launch(nullptr), pool.buffer.data(),
                  std::uint64_t{pool.buffer.size() / size}, more...);
    cuda::synchronize();
  };
  if (codes_.restart()) fill(fill_codes_, codes_, 1);
  if (powers_.restart()) fill(fill_entries_, powers_, 1, kernel::PackedLayout{});
  entries_.restart();
  const kernel::PackedLayout layout = packed_layout(problem);
  if (is_packed(problem)) fill(fill_entries_, entries_, layout.entry_bytes(), layout);
}

void Testbed::route(const Problem& problem, const Placement& placement) {
  std::vector<std::int32_t> group_rows = placement.group_rows;
  if (has_open_groups(problem)) {
    std::vector<std::int32_t> a_rows;
    for (const std::vector<std::int32_t>& tokens : routed_tokens(problem)) {
      a_rows.insert(a_rows.end(), tokens.begin(), tokens.end());
      if (placement.group_rows.empty())
        group_rows.push_back(static_cast<std::int32_t>(a_rows.size()));
    }
    a_rows.resize(problem.m, -1);
    if (problem.gathers) a_rows_ = cuda::DeviceBuffer::copy_of(a_rows);
  }
  group_rows_ = cuda::DeviceBuffer::copy_of(
      group_rows.empty() ? even_groups(problem, placement.group_alignment) : group_rows);
}

std::vector<Operands> Testbed::lay_out(const Problem& problem, int sets,
                                       const Placement& placement) {
  validate(problem, {.group_alignment = placement.group_alignment});
  if (problem.grouping != Grouping::none) route(problem, placement);
  std::vector<Operands> all(sets);
  // The first pass only finds how much memory the second needs.
  for (int pass = 0; pass < 2; ++pass) {
    std::ranges::generate(all, [&] { return carve(problem, placement); });
    for (std::size_t type = 0; type < random_.size(); ++type) {
      grow(random_[type], static_cast<DType>(type), 0, 1);
    }
    grow(scales_, DType::f32, 1, 0.15F);
    grow(outputs_, DType::f32, 0, 0);
    fill_coded(problem);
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
                             problem.weights,
                             problem.scale_blocks,
                             problem.epilogue.quantize,
                             static_cast<kernel::u32>(row_batches(problem))};
  const std::uint64_t elements = std::uint64_t{params.batches} * params.m * params.n;
  const auto affordable = static_cast<std::uint64_t>(budget / std::max(params.k, 256U));
  params.samples = std::min(elements, std::max<std::uint64_t>(affordable, 256));
  params.sum_tolerance = sum_tolerance(problem);
  params.result_tolerance = result_tolerance(params.output);

  const cuda::Driver& api = cuda::driver();
  const int bytes = output_format(problem).bits / 8;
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
