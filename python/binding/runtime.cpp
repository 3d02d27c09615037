#include "runtime.hpp"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>

#include "jit/routes.hpp"
#include "ops/gemm/names.hpp"
#include "tensors.hpp"

namespace tilewise::python {
namespace {

nb::handle runtime_module;

Address address_in(const void* data) { return reinterpret_cast<Address>(data); }

nb::tuple layout_of(const Scales& scales) {
  return nb::make_tuple(scales.rows, scales.columns, scales.row_stride.value_or(scales.columns),
                        scales.column_stride,
                        scales.batch_stride.value_or(scales.rows * scales.columns));
}

nb::dict addresses_of(const Operands& operands) {
  const std::pair<const char*, const void*> all[] = {{"d", operands.d},
                                                     {"a", operands.a},
                                                     {"b", operands.b},
                                                     {"bias", operands.bias},
                                                     {"c", operands.c},
                                                     {"a_scales", operands.a_scales.data},
                                                     {"b_scales", operands.b_scales.data},
                                                     {"group_rows", operands.group_rows},
                                                     {"workspace", operands.workspace},
                                                     {"b_group_scales", operands.b_group_scales},
                                                     {"a_rows", operands.a_rows},
                                                     {"d_scales", operands.d_scales.data},
                                                     {"read_next", operands.read_next}};
  nb::dict addresses;
  for (const auto& [name, data] : all) addresses[name] = address_in(data);
  return addresses;
}

/// Gives the tests' emulator a job's addresses, and all its other members by name.
void call_emulator(const Job& job) {
  using namespace nb::literals;
  const auto& [problem, operands, gpu] = job;
  const auto& [columns, depth, scale_type] = problem.scale_blocks;
  const nb::gil_scoped_acquire held;
  torch_runtime().attr("emulator")(
      addresses_of(operands), "m"_a = problem.m, "n"_a = problem.n, "k"_a = problem.k,
      "batch"_a = problem.batch, "dtype"_a = gemm::name_of(problem.dtype),
      "out_dtype"_a = gemm::name_of(gemm::output_type(problem)),
      "a_layout"_a = gemm::name_of(problem.a_layout),
      "b_layout"_a = gemm::name_of(problem.b_layout),
      "epilogue"_a = gemm::epilogue_text(problem.epilogue),
      "activation"_a = gemm::name_of(problem.epilogue.activation),
      "scaling"_a = gemm::name_of(problem.scaling),
      "scale_blocks"_a = nb::make_tuple(columns, depth, gemm::name_of(scale_type)),
      "grouping"_a = gemm::name_of(problem.grouping),
      "packing"_a = gemm::name_of(problem.weights.packing),
      "group_size"_a = problem.weights.group_size, "zero_points"_a = problem.weights.zero_points,
      "alpha"_a = operands.alpha, "beta"_a = operands.beta, "lda"_a = operands.lda,
      "ldb"_a = operands.ldb, "ldc"_a = operands.ldc, "ldd"_a = operands.ldd,
      "a_batch_stride"_a = operands.a_batch_stride, "b_batch_stride"_a = operands.b_batch_stride,
      "c_batch_stride"_a = operands.c_batch_stride, "d_batch_stride"_a = operands.d_batch_stride,
      "bias_batch_stride"_a = operands.bias_batch_stride,
      "a_scales"_a = layout_of(operands.a_scales), "b_scales"_a = layout_of(operands.b_scales),
      "d_scales"_a = layout_of(operands.d_scales), "a_row_count"_a = operands.a_row_count,
      "constant_b"_a = operands.constant_b, "read_next_bytes"_a = operands.read_next_bytes,
      "workspace_bytes"_a = operands.workspace_bytes);
}

struct Hooks {};

}  // namespace

nb::handle interned(const char* name) { return PyUnicode_InternFromString(name); }

nb::handle torch_runtime() {
  if (!runtime_module) runtime_module = nb::module_::import_("tilewise._torch.runtime").release();
  return runtime_module;
}

void run_job(const Job& job, const Settings& settings, Stream stream) {
  std::optional<Launch> launch;
  {
    const WithoutGil released;
    launch.emplace(job, settings, stream);
    if (launch->missing_workspace_bytes() == 0) return launch->run(nullptr);
  }
  const nb::object workspace = new_workspace(job.gpu, launch->missing_workspace_bytes());
  void* const address = address_of(workspace);
  const WithoutGil released;
  launch->run(address);
}

bool try_job_with_norm(const Job& job, nb::handle norm) {
  const auto [tensor, eps, offset, weighted, squares] =
      nb::cast<std::tuple<nb::handle, float, float, nb::handle, nb::handle>>(norm);
  const Problem& problem = job.problem;
  const std::int64_t width = problem.epilogue.residual ? problem.n : problem.k;
  const std::optional<Strided> weight = read_tensor(tensor);
  const Settings settings = current_settings();
  if (!weight || weight->rank != 1 || weight->axes[0].size != width ||
      weight->axes[0].stride != 1 || weight->dtype != problem.dtype || weight->gpu != job.gpu ||
      reinterpret_cast<Address>(weight->data) % 4 != 0 || gemm::is_empty(problem) ||
      emulate != nullptr || settings.fallback != Fallback::none) {
    return false;
  }
  const kernel::FoldedNorm folded{static_cast<const std::uint16_t*>(weight->data),
                                  static_cast<std::uint16_t*>(address_of(weighted)),
                                  static_cast<float*>(address_of(squares)), offset, eps};
  const Stream stream = current_stream(job.gpu);
  const WithoutGil released;
  const cuda::ScopedContext scope(context_for(job.gpu));
  return jit::try_with_norm(gemm::make_call(problem, job.operands, settings.options.constraints),
                            folded, settings.options.compile, stream);
}

void bind_runtime(nb::module_& module) {
  nb::class_<Hooks>(module, "Hooks")
      .def(nb::init())
      .def_prop_rw(
          "emulates", [](const Hooks&) { return emulate != nullptr; },
          [](Hooks&, bool emulates) { emulate = emulates ? call_emulator : nullptr; });
}

}  // namespace tilewise::python
