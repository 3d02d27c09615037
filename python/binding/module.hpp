#pragma once

// The parts of tilewise._core. Python's side of each is declared in _core.pyi.

#include <nanobind/nanobind.h>

#include "without_gil.hpp"

namespace tilewise::python {

namespace nb = nanobind;

void bind_select(nb::module_& module);
void bind_tune(nb::module_& module);
void bind_runtime(nb::module_& module);
void bind_doe(nb::module_& module);
void bind_gemm(nb::module_& module);
void bind_product(nb::module_& module);
void bind_quantized(nb::module_& module);
void bind_fused(nb::module_& module);
void bind_moe(nb::module_& module);
void bind_install(nb::module_& module);
void bind_triton(nb::module_& module);
void bind_triton_ir(nb::module_& module);

}  // namespace tilewise::python
