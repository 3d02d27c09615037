// The usual calls from Python, with as little of it as can be. Training steps and small models are
// bound by the host, so each microsecond here shows.

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string_view.h>

#include <algorithm>

#include "ops/gemm/names.hpp"
#include "tensors.hpp"

namespace tilewise::python {
namespace {

/// A GEMM whose result is allocated, but not yet computed.
struct Product {
  Job job;
  nb::object result;

  void read_next(Address address, std::size_t bytes) {
    job.operands.read_next = pointer_to(address);
    job.operands.read_next_bytes = bytes;
  }

  nb::object launch() const {
    run_job(job, current_settings(), current_stream(job.gpu));
    return result;
  }

  nb::object launch_with_norm(nb::handle norm) const {
    return try_job_with_norm(job, norm) ? result : nb::none();
  }
};

std::optional<Job> job_without_copies(const Matrices& a, const Matrices& b) {
  const bool wants_copy = !(is_aligned(a) && is_aligned(b)) &&
                          is_worth_aligning(a.batch.size, a.rows.size, b.columns.size, b.rows.size);
  return wants_copy ? std::nullopt : product_of(a, b);
}

/// `outer` has all of the result's axes but the last.
std::optional<Product> with_result(Job job, std::span<const Axis> outer, bool widens) {
  if (current_gpu() != job.gpu) return std::nullopt;
  if (widens) job.problem.out_dtype = DType::f32;
  nb::object result =
      new_tensor(outer, gemm::output_n(job.problem), gemm::output_type(job.problem));
  job.operands.d = address_of(result);
  return Product{job, std::move(result)};
}

bool agree_but_in_last(int count, const Strided& a, const Strided& b) {
  return a.rank == b.rank &&
         std::ranges::equal(a.first_axes(a.rank - count), b.first_axes(b.rank - count), {},
                            &Axis::size, &Axis::size);
}

std::optional<Product> matmul_product(nb::handle a_tensor, nb::handle b_tensor, bool widens) {
  const std::optional<Strided> a = read_tensor(a_tensor);
  const std::optional<Strided> b = a ? read_tensor(b_tensor) : std::nullopt;
  if (!b || b->rank < 2 || (b->rank > 2 && !agree_but_in_last(2, *a, *b))) return std::nullopt;
  const std::optional<Matrices> left = b->rank == 2 ? as_rows(*a) : as_batch(*a);
  const std::optional<Matrices> right = as_batch(*b);
  const std::optional<Job> job = left && right ? job_without_copies(*left, *right) : std::nullopt;
  return job ? with_result(*job, a->first_axes(a->rank - 1), widens) : std::nullopt;
}

std::optional<Product> linear_product(nb::handle x_tensor, nb::handle weight_tensor,
                                      nb::handle bias_tensor, nb::handle residual_tensor,
                                      std::string_view activation, bool constant_weight) {
  const std::optional<Strided> x = read_tensor(x_tensor);
  const std::optional<Strided> weight = x ? read_tensor(weight_tensor) : std::nullopt;
  if (!weight || weight->rank != 2) return std::nullopt;
  const std::optional<Matrices> rows = as_rows(*x);
  std::optional<Job> job =
      rows ? job_without_copies(*rows, as_rows(*weight)->transposed()) : std::nullopt;
  if (!job) return std::nullopt;
  job->operands.constant_b = constant_weight;
  if (!bias_tensor.is_none()) {
    const std::optional<Strided> bias = read_tensor(bias_tensor);
    if (!bias || bias->rank != 1 || !add_to(*job, *as_rows(*bias), 1)) return std::nullopt;
  }
  if (!activation.empty()) {
    job->problem.epilogue.activation = gemm::parse_name<Activation>(activation, "the activation");
    if (gemm::activation_of(job->problem).gated && job->problem.n % 16 != 0) return std::nullopt;
  }
  if (!residual_tensor.is_none()) {
    const std::optional<Strided> residual = read_tensor(residual_tensor);
    const std::optional<Matrices> added =
        residual && agree_but_in_last(1, *residual, *x) ? as_rows(*residual) : std::nullopt;
    if (!added || !add_to(*job, *added, 1, false)) return std::nullopt;
  }
  return with_result(*job, x->first_axes(x->rank - 1), false);
}

std::optional<Product> product_over_rows(nb::handle a_tensor, nb::handle b_tensor, bool widens) {
  const std::optional<Strided> a = read_tensor(a_tensor);
  const std::optional<Strided> b = a ? read_tensor(b_tensor) : std::nullopt;
  if (!b) return std::nullopt;
  const std::optional<Matrices> left = as_rows(*a);
  const std::optional<Matrices> right = as_rows(*b);
  const std::optional<Job> job =
      left && right ? job_without_copies(left->transposed(), *right) : std::nullopt;
  return job ? with_result(*job, {&left->columns, 1}, widens) : std::nullopt;
}

/// `ones` is a vector of at least as many as there are rows.
std::optional<Product> sum_of_rows(nb::handle a_tensor, nb::handle ones_tensor, bool widens) {
  const std::optional<Strided> a = read_tensor(a_tensor);
  const std::optional<Strided> ones = a ? read_tensor(ones_tensor) : std::nullopt;
  const std::optional<Matrices> rows = ones ? as_rows(*a) : std::nullopt;
  if (!rows || !is_aligned(*rows)) return std::nullopt;
  Matrices left = *as_rows(*ones);
  left.columns.size = std::min(left.columns.size, rows->rows.size);
  const std::optional<Job> job = product_of(left, *rows);
  return job ? with_result(*job, {}, widens) : std::nullopt;
}

}  // namespace

void bind_product(nb::module_& module) {
  nb::class_<Product>(module, "Product")
      .def_ro("result", &Product::result)
      .def("read_next", &Product::read_next)
      .def("launch", &Product::launch)
      .def("launch_with_norm", &Product::launch_with_norm);
  module.attr("most_folded_rows") = kernel::most_folded_rows;
  module.attr("folded_run") = kernel::FoldedNorm::run;
  module.def("matmul_product", matmul_product, nb::arg(), nb::arg(), nb::arg() = false);
  module.def("linear_product", linear_product, nb::arg(), nb::arg(), nb::arg().none(),
             nb::arg().none(), nb::arg(), nb::arg());
  module.def("product_over_rows", product_over_rows, nb::arg(), nb::arg(), nb::arg() = false);
  module.def("sum_of_rows", sum_of_rows);
  module.def("is_worth_aligning", is_worth_aligning);
}

}  // namespace tilewise::python
