#include "tensors.hpp"

namespace tilewise::python {
namespace {

struct Names {
  nb::handle dtype = interned("dtype");
  nb::handle is_cuda = interned("is_cuda");
  nb::handle is_cpu = interned("is_cpu");
  nb::handle is_neg = interned("is_neg");
  nb::handle get_device = interned("get_device");
  nb::handle data_ptr = interned("data_ptr");
  nb::handle shape = interned("shape");
  nb::handle stride = interned("stride");

  nb::handle bfloat16 = interned("bfloat16");
  nb::handle float16 = interned("float16");
  nb::handle float32 = interned("float32");
  nb::handle current_gpu = interned("current_gpu");
  nb::handle current_stream = interned("current_stream");
  nb::handle empty_on_current_gpu = interned("empty_on_current_gpu");
  nb::handle new_workspace = interned("new_workspace");
};

const Names& names() {
  static const Names all;
  return all;
}

nb::object torch_type(DType dtype) {
  const Names& name = names();
  return torch_runtime().attr(dtype == DType::bf16  ? name.bfloat16
                              : dtype == DType::f16 ? name.float16
                                                    : name.float32);
}

}  // namespace

std::optional<Strided> read_view(nb::handle tensor) try {
  const Names& name = names();
  if (!nb::cast<bool>(tensor.attr(emulate == nullptr ? name.is_cuda : name.is_cpu)) ||
      nb::cast<bool>(tensor.attr(name.is_neg)())) {
    return std::nullopt;
  }
  Strided read{.data = address_of(tensor), .gpu = nb::cast<int>(tensor.attr(name.get_device)())};
  const auto shape = nb::borrow<nb::tuple>(tensor.attr(name.shape));
  const auto strides = nb::borrow<nb::tuple>(tensor.attr(name.stride)());
  read.rank = static_cast<int>(shape.size());
  if (read.data == nullptr || read.rank > Strided::most_axes) return std::nullopt;
  for (int i = 0; i < read.rank; ++i) {
    read.axes[i] = {nb::cast<std::int64_t>(shape[i]), nb::cast<std::int64_t>(strides[i])};
    if (read.axes[i].size == 0) return std::nullopt;
  }
  return read;
} catch (const nb::python_error&) {
  // It has no address or no strides, which the caller's other path explains.
  return std::nullopt;
}

std::optional<Strided> read_tensor(nb::handle tensor) {
  const nb::object type = tensor.attr(names().dtype);
  const DType dtype = type.is(torch_type(DType::bf16)) ? DType::bf16 : DType::f16;
  std::optional<Strided> read = type.is(torch_type(dtype)) ? read_view(tensor) : std::nullopt;
  if (read) read->dtype = dtype;
  return read;
}

bool has_type(nb::handle tensor, nb::handle name) {
  const nb::object wanted = torch_runtime().attr(name);
  return wanted.is(nb::object(tensor.attr(names().dtype)));
}

void* address_of(nb::handle tensor) {
  return pointer_to(nb::cast<Address>(tensor.attr(names().data_ptr)()));
}

nb::object new_tensor(std::span<const Axis> outer, std::int64_t columns, DType dtype) {
  const auto rank = static_cast<Py_ssize_t>(outer.size()) + 1;
  const nb::object shape = nb::steal(PyTuple_New(rank));
  const nb::object strides = nb::steal(PyTuple_New(rank));
  if (!shape || !strides) throw nb::python_error();
  std::int64_t stride = 1;
  for (Py_ssize_t i = rank - 1; i >= 0; --i) {
    const std::int64_t size = i == rank - 1 ? columns : outer[i].size;
    PyTuple_SetItem(shape.ptr(), i, nb::int_(size).release().ptr());
    PyTuple_SetItem(strides.ptr(), i, nb::int_(stride).release().ptr());
    stride *= size;
  }
  return torch_runtime().attr(names().empty_on_current_gpu)(shape, strides, torch_type(dtype));
}

nb::object new_workspace(int gpu, std::size_t bytes) {
  return torch_runtime().attr(names().new_workspace)(gpu, bytes);
}

int current_gpu() { return nb::cast<int>(torch_runtime().attr(names().current_gpu)()); }

Stream current_stream(int gpu) {
  return pointer_to<CUstream_st>(
      nb::cast<Address>(torch_runtime().attr(names().current_stream)(gpu)));
}

}  // namespace tilewise::python
