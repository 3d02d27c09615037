#include "strided.hpp"

#include <algorithm>

namespace tilewise::python {
namespace {

constexpr int element_bytes = 2;

std::optional<Axis> joined(std::span<const Axis> axes) {
  Axis joint;
  for (const Axis& axis : axes) {
    if (axis.size == 1) continue;
    if (joint.size > 1 && joint.stride != axis.size * axis.stride) return std::nullopt;
    joint = {joint.size * axis.size, axis.stride};
  }
  return joint;
}

std::int64_t step_of(Axis axis) { return axis.size > 1 ? axis.stride : 0; }

bool has_packed_rows(const Matrices& matrices) {
  const auto [rows, columns] = std::pair(matrices.rows, matrices.columns);
  return (columns.size == 1 || columns.stride == 1) &&
         (rows.size == 1 || rows.stride >= columns.size);
}

/// Of an operand that is (m or n) × k: whether its lines run across k.
bool is_turned(const Matrices& operand) {
  return step_of(operand.rows) == 1 && step_of(operand.columns) != 1;
}

bool has_type_of(const Job& job, const Matrices& matrices) {
  return matrices.dtype == job.problem.dtype && matrices.gpu == job.gpu;
}

std::uintptr_t start_of(const Matrices& matrices) {
  return reinterpret_cast<std::uintptr_t>(matrices.data);
}

std::uintptr_t end_of(const Matrices& matrices) {
  std::int64_t last = 0;
  for (const Axis& axis : {matrices.batch, matrices.rows, matrices.columns}) {
    last += (axis.size - 1) * axis.stride;
  }
  return start_of(matrices) + (last + 1) * element_bytes;
}

}  // namespace

std::optional<Matrices> as_rows(const Strided& tensor) {
  if (tensor.rank == 0) return std::nullopt;
  const std::optional<Axis> rows = joined(tensor.first_axes(tensor.rank - 1));
  if (!rows) return std::nullopt;
  return Matrices{tensor.data, tensor.dtype, tensor.gpu, {}, *rows, tensor.axes[tensor.rank - 1]};
}

std::optional<Matrices> as_batch(const Strided& tensor) {
  if (tensor.rank <= 2) return as_rows(tensor);
  const int outer = tensor.rank - 2;
  const std::optional<Axis> batch = joined(tensor.first_axes(outer));
  if (!batch) return std::nullopt;
  return Matrices{tensor.data, tensor.dtype,       tensor.gpu,
                  *batch,      tensor.axes[outer], tensor.axes[outer + 1]};
}

std::optional<Job> product_of(const Matrices& a, const Matrices& b) {
  const bool a_is_turned = is_turned(a);
  const bool b_is_turned = is_turned(b.transposed());
  const Matrices a_lines = a_is_turned ? a.transposed() : a;
  const Matrices b_lines = b_is_turned ? b : b.transposed();
  Job job{.problem = {.m = a.rows.size,
                      .n = b.columns.size,
                      .k = a.columns.size,
                      .dtype = a.dtype,
                      .a_layout = a_is_turned ? Layout::col : Layout::row,
                      .b_layout = b_is_turned ? Layout::row : Layout::col,
                      .batch = a.batch.size},
          .operands = {.a = a.data,
                       .b = b.data,
                       .lda = step_of(a_lines.rows),
                       .ldb = step_of(b_lines.rows),
                       .a_batch_stride = step_of(a.batch),
                       .b_batch_stride = step_of(b.batch)},
          .gpu = a.gpu};
  const Problem& problem = job.problem;
  const bool fits = has_type_of(job, b) && b.rows.size == problem.k &&
                    b.batch.size == problem.batch &&
                    std::max({problem.m, problem.n, problem.k, problem.batch}) <= gemm::max_extent;
  if (!fits || !has_packed_rows(a_lines) || !has_packed_rows(b_lines)) return std::nullopt;
  return job;
}

bool add_to(Job& job, const Matrices& c, float beta, bool may_be_bias) {
  auto& [problem, operands, gpu] = job;
  const auto expands = [](Axis axis, std::int64_t to) { return axis.size == 1 || axis.size == to; };
  const std::int64_t columns = gemm::output_n(problem);
  if (!has_type_of(job, c) || !expands(c.batch, problem.batch) || !expands(c.rows, problem.m) ||
      !expands(c.columns, columns)) {
    return false;
  }
  if (beta == 0) return true;
  if (columns > 1 && step_of(c.columns) != 1) return false;
  if (may_be_bias && beta == 1 && step_of(c.rows) == 0) {
    problem.epilogue.bias = true;
    operands.bias = c.data;
    operands.bias_batch_stride = step_of(c.batch);
    return true;
  }
  problem.epilogue.residual = true;
  operands.c = c.data;
  operands.beta = beta;
  operands.ldc = step_of(c.rows);
  operands.c_batch_stride = step_of(c.batch);
  return c.rows.size == problem.m && has_packed_rows(c);
}

bool store_in(Job& job, const Matrices& d) {
  auto& [problem, operands, gpu] = job;
  operands.d = d.data;
  operands.ldd = step_of(d.rows);
  operands.d_batch_stride = step_of(d.batch);
  return has_type_of(job, d) && d.batch.size == problem.batch && d.rows.size == problem.m &&
         d.columns.size == problem.n && has_packed_rows(d) &&
         (problem.batch == 1 || d.batch.stride >= problem.n);
}

bool is_worth_aligning(std::int64_t batch, std::int64_t m, std::int64_t n, std::int64_t k) {
  constexpr double least_products = 0x1p33;
  // Copying an element takes as long as the aligned kernel saves on so many products.
  constexpr double least_reuse = 512;
  const double results = static_cast<double>(m) * static_cast<double>(n);
  return results * static_cast<double>(batch * k) >= least_products &&
         std::min(results / static_cast<double>(m + n), static_cast<double>(k)) >= least_reuse;
}

bool is_aligned(const Matrices& operand) {
  const std::int64_t line = std::max(step_of(operand.rows), step_of(operand.columns));
  return (start_of(operand) | (step_of(operand.batch) | line) * element_bytes) %
             gemm::row_alignment ==
         0;
}

bool may_overlap(const Matrices& one, const Matrices& other) {
  return start_of(one) < end_of(other) && start_of(other) < end_of(one);
}

}  // namespace tilewise::python
