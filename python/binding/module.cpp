#include "module.hpp"

#include <nanobind/stl/vector.h>

#include "tilewise/error.hpp"

namespace tilewise::python {
namespace {

void bind_errors(nb::module_& module) {
  const nb::exception<Error> error(module, "Error", PyExc_RuntimeError);
  const nb::exception<InputError> input_error(module, "InputError",
                                              nb::make_tuple(error, nb::handle(PyExc_ValueError)));
  error.attr("__doc__") = "Anything that Tilewise could not do.";
  input_error.attr("__doc__") = "An argument or a file is at fault.";
  error.attr("__module__") = "tilewise";
  input_error.attr("__module__") = "tilewise";
}

void bind_exit(nb::module_& module) {
  WithoutGil::guard_exit();
  module.def("stop_other_threads", WithoutGil::stop_other_threads);
  module.def("stop_if_exiting", WithoutGil::stop_if_exiting);
}

}  // namespace
}  // namespace tilewise::python

NB_MODULE(_core, module) {  // NOLINT(readability-identifier-naming,performance-*)
  namespace python = tilewise::python;
  // Daemon threads and PyTorch's operator tables hold our objects until the process ends.
  nanobind::set_leak_warnings(false);
  module.attr("version") = TILEWISE_VERSION;
  python::bind_exit(module);
  python::bind_errors(module);
  python::bind_select(module);
  python::bind_tune(module);
  python::bind_runtime(module);
  python::bind_doe(module);
  python::bind_gemm(module);
  python::bind_product(module);
  python::bind_quantized(module);
  python::bind_fused(module);
  python::bind_moe(module);
  python::bind_install(module);
  python::bind_triton(module);
  python::bind_triton_ir(module);
}
