#include <nanobind/stl/array.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/vector.h>

#include "base/error.hpp"
#include "base/text.hpp"
#include "cuda/context.hpp"
#include "keywords.hpp"
#include "ops/gemm/workload.hpp"
#include "tilewise/matmul.hpp"

namespace tilewise::python {
namespace {

using Address = std::uintptr_t;

template <typename T = void>
T* pointer_to(Address address) {
  return reinterpret_cast<T*>(address);  // NOLINT(performance-no-int-to-ptr)
}

Compile read_compile(Keywords& keywords) {
  std::string name = "wait";
  keywords.read("compile", name);
  if (name == "wait") return Compile::wait;
  if (name == "background") return Compile::background;
  if (name == "never") return Compile::never;
  reject("compile is {}; expected wait, background or never", in_quotes(name));
}

/// The rows and columns, then the strides of a row, a column and a batch.
Scales read_scales(Keywords& keywords, const char* name) {
  std::optional<std::array<std::int64_t, 5>> given;
  keywords.read(name, given);
  if (!given) return {};
  const auto [rows, columns, row_stride, column_stride, batch_stride] = *given;
  return {nullptr, rows, columns, row_stride, column_stride, batch_stride};
}

/// A call of `matmul` that lacks only its addresses, so that Python repeats it with little work.
class Gemm {
 public:
  explicit Gemm(const nb::kwargs& arguments) {
    Keywords keywords(arguments);
    problem_ = read_problem(keywords);
    options_ = {read_constraints(keywords), read_compile(keywords)};
    keywords.read("gpu", gpu_);
    keywords.read("alpha", operands_.alpha);
    keywords.read("beta", operands_.beta);
    keywords.read("lda", operands_.lda);
    keywords.read("ldb", operands_.ldb);
    keywords.read("ldc", operands_.ldc);
    keywords.read("ldd", operands_.ldd);
    keywords.read("a_batch_stride", operands_.a_batch_stride);
    keywords.read("b_batch_stride", operands_.b_batch_stride);
    keywords.read("c_batch_stride", operands_.c_batch_stride);
    keywords.read("d_batch_stride", operands_.d_batch_stride);
    operands_.a_scales = read_scales(keywords, "a_scales");
    operands_.b_scales = read_scales(keywords, "b_scales");
    keywords.read("constant_b", operands_.constant_b);
    keywords.read("workspace_bytes", operands_.workspace_bytes);
    keywords.finish();
    gemm::validate(problem_, options_.constraints);
  }

  void run(Address stream, Address d, Address a, Address b, Address bias, Address c,
           Address a_scales, Address b_scales, Address group_rows, Address workspace) {
    // A default stream is that of the thread's current GPU, which need not be the tensors'.
    if (context_ == nullptr) context_ = cuda::primary_context(gpu_);
    Operands operands = operands_;
    operands.a = pointer_to(a);
    operands.b = pointer_to(b);
    operands.c = pointer_to(c);
    operands.d = pointer_to(d);
    operands.bias = pointer_to(bias);
    operands.a_scales.data = pointer_to<float>(a_scales);
    operands.b_scales.data = pointer_to<float>(b_scales);
    operands.group_rows = pointer_to<std::int32_t>(group_rows);
    operands.workspace = pointer_to(workspace);

    // It may compile, or wait for room in the GPU's queue.
    const nb::gil_scoped_release released;
    const cuda::ScopedContext scope(context_);
    matmul(problem_, operands, pointer_to<CUstream_st>(stream), options_);
  }

 private:
  Problem problem_;
  Operands operands_;
  Options options_;
  int gpu_ = 0;
  cuda::ContextHandle context_ = nullptr;
};

auto padded_groups(const std::vector<std::int64_t>& rows, int alignment) {
  PaddedGroups groups = pad_groups(rows, alignment);
  return std::pair(std::move(groups.first_rows), std::move(groups.group_rows));
}

}  // namespace

void bind_gemm(nb::module_& module) {
  // `run` has no named or optional arguments, which keeps it on nanobind's quickest path.
  nb::class_<Gemm>(module, "Gemm").def(nb::init<const nb::kwargs&>()).def("run", &Gemm::run);
  module.def("pad_groups", padded_groups);
}

}  // namespace tilewise::python
