#include "runtime.hpp"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include "ops/gemm/names.hpp"
#include "tensors.hpp"

namespace tilewise::python {
namespace {

nb::handle runtime_module;

/// Gives the tests' emulator a plain job, as `Gemm` and its `run` would be given it.
void call_emulator(const Job& job) {
  using namespace nb::literals;
  const auto& [problem, operands, gpu] = job;
  const auto at = [](const void* data) { return reinterpret_cast<Address>(data); };
  const nb::gil_scoped_acquire held;
  torch_runtime().attr("emulator")(
      at(operands.d), at(operands.a), at(operands.b), at(operands.bias), at(operands.c),
      at(operands.workspace), "m"_a = problem.m, "n"_a = problem.n, "k"_a = problem.k,
      "batch"_a = problem.batch, "dtype"_a = gemm::name_of(problem.dtype),
      "out_dtype"_a = gemm::name_of(problem.out_dtype.value_or(problem.dtype)),
      "a_layout"_a = gemm::name_of(problem.a_layout),
      "b_layout"_a = gemm::name_of(problem.b_layout),
      "epilogue"_a = gemm::epilogue_text(problem.epilogue), "alpha"_a = operands.alpha,
      "beta"_a = operands.beta, "lda"_a = operands.lda, "ldb"_a = operands.ldb,
      "ldc"_a = operands.ldc, "ldd"_a = operands.ldd, "a_batch_stride"_a = operands.a_batch_stride,
      "b_batch_stride"_a = operands.b_batch_stride,
      "c_batch_stride"_a = operands.c_batch_stride.value_or(0),
      "d_batch_stride"_a = operands.d_batch_stride.value_or(problem.m * problem.n),
      "bias_batch_stride"_a = operands.bias_batch_stride, "constant_b"_a = operands.constant_b,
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

void bind_runtime(nb::module_& module) {
  nb::class_<Hooks>(module, "Hooks")
      .def(nb::init())
      .def_prop_rw(
          "emulates", [](const Hooks&) { return emulate != nullptr; },
          [](Hooks&, bool emulates) { emulate = emulates ? call_emulator : nullptr; });
}

}  // namespace tilewise::python
