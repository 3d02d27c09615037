#include "ops/gemm/call.hpp"

#include <memory>

#include "base/error.hpp"
#include "base/math.hpp"
#include "gemm/spec.cuh"
#include "ops/gemm/names.hpp"
#include "ops/gemm/variants.hpp"

namespace tilewise::gemm {
namespace {

/// TMA's limit on strides is 2^40 bytes.
constexpr std::int64_t max_stride = std::int64_t{1} << 38;

/// An operand as it lies in memory: `lines` lines of `length` adjacent elements, `count` times.
struct Extents {
  std::int64_t length;
  std::int64_t lines;
  std::int64_t count;
  int element_bytes;
};

std::uintptr_t address_of(const void* data) { return reinterpret_cast<std::uintptr_t>(data); }

void check_stride(char matrix, const char* what, std::int64_t stride) {
  if (stride < 0 || stride >= max_stride) {
    reject("{}'s {} is {}; expected 0 to 2^38 - 1", matrix, what, stride);
  }
}

void check_pointer(std::string_view name, const void* data, int element_bytes) {
  if (data == nullptr) reject("{} is null, but the problem uses it", name);
  if (address_of(data) % element_bytes != 0) {
    reject("{} is at {}, which is not a multiple of its elements' {} bytes", name, data,
           element_bytes);
  }
}

kernel::Matrix make_matrix(char name, const void* data, std::int64_t ld,
                           std::optional<std::int64_t> batch_stride, Extents extents) {
  if (extents.length == 0) return {};
  if (extents.lines != 0) check_pointer({&name, 1}, data, extents.element_bytes);
  check_stride(name, "leading dimension", ld);
  if (ld != 0 && ld < extents.length) {
    reject("{}'s leading dimension is {}; expected at least {}, or 0 for a packed matrix", name, ld,
           extents.length);
  }
  kernel::Matrix matrix{const_cast<void*>(data), ld != 0 ? ld : extents.length, 0};
  if (extents.count > 1) {
    if (!batch_stride && extents.lines > max_stride / matrix.stride) {
      reject("{}'s matrices would be more than 2^38 elements apart", name);
    }
    matrix.batch_stride = batch_stride ? *batch_stride : matrix.stride * extents.lines;
    check_stride(name, "batch stride", matrix.batch_stride);
  }
  return matrix;
}

bool starts_aligned(const kernel::Matrix& matrix, Extents extents) {
  const std::int64_t strides = (extents.lines > 1 ? matrix.stride : 0) | matrix.batch_stride;
  return (address_of(matrix.data) | strides * extents.element_bytes) % row_alignment == 0;
}

kernel::Scales checked_scales(char matrix, const char* name, const Scales& scales,
                              std::pair<std::int64_t, std::int64_t> shape, const Problem& problem,
                              int element_bytes) {
  const auto [rows, columns] = shape;
  if (scales.rows != rows || scales.columns != columns) {
    reject("{} is {} x {}; expected {} x {} for {} scaling of {}", name, scales.rows,
           scales.columns, rows, columns, scaling_text(problem), size_text(problem));
  }
  if (problem.k != 0 || matrix == 'D') check_pointer(name, scales.data, element_bytes);
  const kernel::Scales strided{scales.data, scales.row_stride.value_or(columns),
                               scales.column_stride, scales.batch_stride.value_or(rows * columns)};
  for (const std::int64_t stride : {strided.stride, strided.k_stride, strided.batch_stride}) {
    check_stride(matrix, "scales' stride", stride);
  }
  return strided;
}

kernel::Scales make_scales(const Problem& problem, const Scales& scales, bool of_b) {
  const char* name = of_b ? "b_scales" : "a_scales";
  const Format format = input_format(problem, of_b);
  if (format.scale_rows == 0) {
    if (scales.data == nullptr) return {};
    reject("{} is given, but {}", name,
           of_b && is_packed(problem) ? "these packed weights have no scale for each column"
                                      : "the problem's scaling is none");
  }
  const bool by_block = format.scale_depth != Format::whole;
  return checked_scales(of_b ? 'B' : 'A', name, scales, scale_shape(problem, of_b), problem,
                        kernel::size_of(by_block ? problem.scale_blocks.type : ScaleType::f32));
}

void add_packed_b(const Problem& problem, const Operands& operands, Call& call) {
  if (operands.ldb != 0 || operands.b_batch_stride) reject("a packed B has no strides");
  if (problem.k == 0) return;
  check_pointer("B", operands.b, row_alignment);
  check_pointer("b_group_scales", operands.b_group_scales, row_alignment);
  call.params.b = {const_cast<void*>(operands.b), 0, 0};
  call.params.group_scales = operands.b_group_scales;
}

/// `problem` has A's own count of rows.
void add_gathering(const Problem& problem, const Operands& operands, Call& call) {
  check_pointer("a_rows", operands.a_rows, sizeof(std::int32_t));
  if (!call.workload.aligned_a) reject("gathered rows of A must start on multiples of 16 bytes");
  // The kernels count a row's offset in 32 bits of units.
  if (input_format(problem, false).bytes(problem.m) * static_cast<double>(call.params.a.stride) >=
      0x1p36) {
    reject("A has 64 GiB or more, which is too much to gather from");
  }
  call.params.a_rows = operands.a_rows;
  call.params.last_a_row = static_cast<kernel::u32>(problem.m - 1);
}

void add_inputs(Problem problem, const Operands& operands, Call& call) {
  if (problem.gathers) {
    problem.m = operands.a_row_count;
    if (problem.m < 1 || problem.m > max_extent)
      reject("a_row_count is {}; expected the rows that A has, at least 1", problem.m);
  } else if (operands.a_rows != nullptr) {
    reject("a_rows is given, but the problem doesn't gather");
  }
  const auto extents_of = [&](bool is_b) {
    const std::int64_t extent = is_b ? problem.n : problem.m;
    const bool along_k = is_k_major(problem, is_b);
    return Extents{along_k ? problem.k : extent, along_k ? extent : problem.k,
                   input_batches(problem, is_b), kernel::size_of(problem.dtype)};
  };
  kernel::PortableParams& params = call.params;
  params.a = make_matrix('A', operands.a, operands.lda, operands.a_batch_stride, extents_of(false));
  call.workload.aligned_a = starts_aligned(params.a, extents_of(false));
  if (is_packed(problem)) {
    add_packed_b(problem, operands, call);
  } else {
    if (operands.b_group_scales != nullptr) reject("b_group_scales is given, but B isn't packed");
    params.b =
        make_matrix('B', operands.b, operands.ldb, operands.b_batch_stride, extents_of(true));
    call.workload.aligned_b = starts_aligned(params.b, extents_of(true));
  }
  params.a_scales = make_scales(problem, operands.a_scales, false);
  params.b_scales = make_scales(problem, operands.b_scales, true);
  if (problem.gathers) add_gathering(problem, operands, call);
}

void add_output_scales(const Problem& problem, const Operands& operands, Call& call) {
  const kernel::Matrix& d = call.params.d;
  if ((address_of(d.data) | d.stride | d.batch_stride) % 2 != 0) {
    reject("a quantised D's rows must start on even addresses");
  }
  const std::pair shape(problem.m, ceil_div(output_n(problem), kernel::scale_block));
  call.params.d_scales = checked_scales('D', "d_scales", operands.d_scales, shape, problem, 4);
}

/// More would push what is needed sooner out of L2, and DRAM is not idle for so long.
std::span<const char> worth_prefetching(const Operands& operands) {
  constexpr std::size_t most_bytes = std::size_t{24} << 20;
  void* start = const_cast<void*>(operands.read_next);
  std::size_t bytes = operands.read_next_bytes;
  if (start == nullptr || std::align(row_alignment, 1, start, bytes) == nullptr) return {};
  return {static_cast<const char*>(start), std::min(bytes, most_bytes)};
}

void add_outputs(const Problem& problem, const Operands& operands, Call& call) {
  const int bytes = kernel::size_of(output_type(problem));
  const Extents d{output_n(problem), problem.m, row_batches(problem), bytes};
  kernel::PortableParams& params = call.params;
  const Extents stored{d.length, d.lines, d.count, output_format(problem).bits / 8};
  params.d = make_matrix('D', operands.d, operands.ldd, operands.d_batch_stride, stored);
  if (problem.epilogue.quantize) {
    if (operands.beta != 0) reject("beta is {}, but a quantised result has no C", operands.beta);
    add_output_scales(problem, operands, call);
  } else if (operands.d_scales.data != nullptr) {
    reject("d_scales is given, but the problem's epilogue doesn't quantise");
  }
  if (d.count > 1 && params.d.batch_stride < d.length) {
    reject("D's batch stride is {}, so its matrices would overlap", params.d.batch_stride);
  }
  if (operands.beta != 0) {
    params.c = make_matrix('C', operands.c, operands.ldc, operands.c_batch_stride, d);
  }
  if (problem.epilogue.bias) {
    check_pointer("the bias", operands.bias, bytes);
    check_stride('D', "bias batch stride", operands.bias_batch_stride);
    params.bias = {const_cast<void*>(operands.bias), 0, operands.bias_batch_stride};
  } else if (operands.bias != nullptr) {
    reject("a bias is given, but the problem's epilogue has none; set epilogue.bias");
  }
  call.workload.aligned_output = d.length * bytes % row_alignment == 0 &&
                                 (problem.epilogue.quantize || starts_aligned(params.d, d)) &&
                                 starts_aligned(params.c, d) && starts_aligned(params.bias, d);
}

}  // namespace

std::pair<std::int64_t, std::int64_t> scale_shape(const Problem& problem, bool of_b) {
  const Format format = input_format(problem, of_b);
  const auto scales = [](std::int64_t extent, std::int64_t covered) {
    return covered == 0 || covered == Format::whole ? 1 : ceil_div(extent, covered);
  };
  return {scales(of_b ? problem.n : problem.m, format.scale_rows),
          scales(problem.k, format.scale_depth)};
}

Call make_call(const Problem& given, const Operands& given_operands,
               const Constraints& constraints) {
  validate(given, constraints);
  Operands operands = given_operands;
  const Problem problem = with_vectors_along_k(given, operands.lda, operands.ldb);
  if (problem.a_layout != given.a_layout) operands.lda = 0;
  if (problem.b_layout != given.b_layout) operands.ldb = 0;
  Call call{.workload = {problem, constraints}, .params = {}, .constant_b = operands.constant_b};
  constexpr std::size_t workspace_alignment = 256;
  if (operands.workspace != nullptr &&
      std::align(workspace_alignment, 1, operands.workspace, operands.workspace_bytes) != nullptr) {
    call.workspace = operands.workspace;
    call.workspace_bytes = operands.workspace_bytes;
  }
  call.constant_groups = operands.constant_groups;
  call.read_next = worth_prefetching(operands);
  call.workload.problem.epilogue.residual = operands.beta != 0;
  if (is_empty(problem)) return call;

  kernel::PortableParams& params = call.params;
  params.m = static_cast<kernel::u32>(problem.m);
  params.n = static_cast<kernel::u32>(output_n(problem));
  params.k = static_cast<kernel::u32>(problem.k);
  params.alpha = operands.alpha;
  params.beta = operands.beta;
  params.groups = static_cast<kernel::u32>(problem.batch);
  params.group_rows = operands.group_rows;
  if (problem.grouping != Grouping::none) {
    check_pointer("group_rows", operands.group_rows, sizeof(std::int32_t));
  } else if (operands.group_rows != nullptr) {
    reject("group_rows is given, but the problem's grouping is none");
  }
  add_inputs(problem, operands, call);
  add_outputs(problem, operands, call);
  call.workload.problem = without_needless_scales(call.workload.problem);
  if (call.constant_b && !call.read_next.empty()) call.workload = chained(call.workload);
  return call;
}

}  // namespace tilewise::gemm
