#pragma once

// PyTorch's dispatcher, reached in the libraries that the process has loaded, so that one build
// serves many of its versions.
//
// Tensors are read and made through its stable C interface. That can't register a kernel which
// takes a Scalar, as addmm does, so the types below mirror a few C++ ones. They hold for the
// versions that python/tilewise/_torch/installing.py accepts.

#include <optional>
#include <span>

#include "strided.hpp"

namespace tilewise::python::libtorch {

/// at::Tensor. PyTorch destroys it. The destructor is here so that it is returned in memory.
struct Tensor {
  void* implementation;

  ~Tensor() {}  // NOLINT(modernize-use-equals-default)
};

union Number {
  double real;
  std::int64_t integer;
};

/// c10::Scalar.
struct Scalar {
  enum class Kind : int { real = 0, integer = 1, other = -1 };

  Kind kind;
  alignas(16) Number number;

  std::optional<double> value() const;
};

/// c10::IValue, one argument or result of a boxed call.
struct Boxed {
  enum class Kind : std::uint32_t { real = 3, integer = 5 };

  Number payload;
  Kind kind;

  Tensor& tensor() { return *reinterpret_cast<Tensor*>(this); }
  Scalar scalar() const;
};

/// std::vector<c10::IValue>.
struct Stack {
  Boxed* begin;
  Boxed* end;
};

using DispatchKeys = std::uint64_t;

/// The start of c10::KernelFunction. An unboxed function takes the state, the keys, and the
/// operator's arguments.
struct Kernel {
  void* state = nullptr;
  void (*boxed)(void* state, const void* op, DispatchKeys keys, Stack* stack) = nullptr;
  void* unboxed = nullptr;
};

/// Kernels that stand in for those of PyTorch's own operators on one backend, while this lives.
class Overrides {
 public:
  explicit Overrides(const char* backend);
  Overrides(const Overrides&) = delete;
  Overrides& operator=(const Overrides&) = delete;
  ~Overrides();

  /// The kernel that an operator has now.
  Kernel current(const std::string& name, const std::string& overload) const;
  void add(const std::string& name, const std::string& overload, const Kernel& kernel);

 private:
  void* library_ = nullptr;
  std::uint16_t key_;
};

/// Nothing unless it is a 16-bit tensor on a GPU that has elements, and no names for its axes.
std::optional<Strided> read(const Tensor& tensor);

Stream current_stream(int gpu);

/// A tensor that is ours to free, or none.
class OwnedTensor {
 public:
  OwnedTensor() = default;
  OwnedTensor(const OwnedTensor&) = delete;
  OwnedTensor& operator=(const OwnedTensor&) = delete;
  ~OwnedTensor();

  /// Makes it a packed tensor from PyTorch's allocator, and gives its address or null.
  void* allocate(std::span<const std::int64_t> shape, DType dtype, int gpu);

  Tensor& tensor() const { return *tensor_; }
  Tensor release();

 private:
  Tensor* tensor_ = nullptr;
};

/// Ends a boxed call. Its first argument is a tensor, and any that isn't is a plain number.
void replace_arguments(Stack& stack, std::span<const bool> are_tensors, const Tensor& result);

}  // namespace tilewise::python::libtorch
