#pragma once

// Reading and making PyTorch's tensors from Python objects, with as few calls as can be.

#include "runtime.hpp"
#include "strided.hpp"

namespace tilewise::python {

/// Nothing unless it is a dense tensor on a GPU, with elements, whose memory holds its values. The
/// result's `dtype` means nothing.
std::optional<Strided> read_view(nb::handle tensor);
/// The same, but it must be of a 16-bit type, which is then read too.
std::optional<Strided> read_tensor(nb::handle tensor);
/// Whether its type is the one that runtime.py has under this interned name.
bool has_type(nb::handle tensor, nb::handle name);
void* address_of(nb::handle tensor);

/// Packed, on the current GPU.
nb::object new_tensor(std::span<const Axis> outer, std::int64_t columns, DType dtype);
nb::object new_workspace(int gpu, std::size_t bytes);

int current_gpu();
Stream current_stream(int gpu);

}  // namespace tilewise::python
