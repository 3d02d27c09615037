#include <nanobind/stl/array.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/vector.h>

#include "base/error.hpp"
#include "base/text.hpp"
#include "keywords.hpp"
#include "runtime.hpp"

namespace tilewise::python {
namespace {

std::pair<Compile, Fallback> read_compile(Keywords& keywords) {
  std::string name = "auto";
  keywords.read("compile", name);
  if (name == "auto") return {Compile::automatic, Fallback::none};
  if (name == "wait") return {Compile::wait, Fallback::none};
  if (name == "background") return {Compile::background, Fallback::none};
  if (name == "never") return {Compile::never, Fallback::none};
  if (name == "vendor") return {Compile::never, Fallback::vendor};
  if (name == "portable") return {Compile::wait, Fallback::portable};
  reject("compile is {}; expected auto, wait, background or never", in_quotes(name));
}

Settings read_settings(Keywords& keywords) {
  Settings settings;
  settings.options.constraints = read_constraints(keywords);
  std::tie(settings.options.compile, settings.fallback) = read_compile(keywords);
  return settings;
}

void configure(const nb::kwargs& arguments) {
  Keywords keywords(arguments);
  const Settings settings = read_settings(keywords);
  keywords.finish();
  gemm::validate({}, settings.options.constraints);
  change_settings(settings);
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
    settings_ = read_settings(keywords);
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
    keywords.read("bias_batch_stride", operands_.bias_batch_stride);
    operands_.a_scales = read_scales(keywords, "a_scales");
    operands_.b_scales = read_scales(keywords, "b_scales");
    operands_.d_scales = read_scales(keywords, "d_scales");
    keywords.read("a_row_count", operands_.a_row_count);
    keywords.read("constant_b", operands_.constant_b);
    keywords.read("constant_groups", operands_.constant_groups);
    keywords.read("workspace_bytes", operands_.workspace_bytes);
    keywords.finish();
    gemm::validate(problem_, settings_.options.constraints);
  }

  void run(Address stream, Address d, Address a, Address b, Address bias, Address c,
           Address a_scales, Address b_scales, Address group_rows, Address workspace) const {
    run_with_all(stream, d, a, b, bias, c, a_scales, b_scales, group_rows, workspace, 0, 0, 0, 0,
                 0);
  }

  void run_with_all(Address stream, Address d, Address a, Address b, Address bias, Address c,
                    Address a_scales, Address b_scales, Address group_rows, Address workspace,
                    Address b_group_scales, Address a_rows, Address d_scales, Address read_next,
                    std::size_t read_next_bytes) const {
    Job job{problem_, operands_, gpu_};
    Operands& operands = job.operands;
    operands.a = pointer_to(a);
    operands.b = pointer_to(b);
    operands.c = pointer_to(c);
    operands.d = pointer_to(d);
    operands.bias = pointer_to(bias);
    operands.a_scales.data = pointer_to<float>(a_scales);
    operands.b_scales.data = pointer_to<float>(b_scales);
    operands.group_rows = pointer_to<std::int32_t>(group_rows);
    operands.workspace = pointer_to(workspace);
    operands.b_group_scales = pointer_to(b_group_scales);
    operands.a_rows = pointer_to<std::int32_t>(a_rows);
    operands.d_scales.data = pointer_to<float>(d_scales);
    operands.read_next = pointer_to(read_next);
    operands.read_next_bytes = read_next_bytes;
    run_job(job, settings_, pointer_to<CUstream_st>(stream));
  }

  /// Readies the kernels for aligned addresses, with "m" or "k" at any size up to `most`.
  void warm_up(const std::string& size, std::int64_t most, bool is_chained) const {
    if (gemm::is_empty(problem_)) return;
    const auto address_if = [](bool is_used) { return is_used ? gemm::row_alignment : 0; };
    Operands operands = operands_;
    operands.a = operands.b = operands.c = operands.d = pointer_to(address_if(true));
    operands.bias = pointer_to(address_if(problem_.epilogue.bias));
    const auto scales_of = [&](bool is_b) {
      return pointer_to<float>(address_if(gemm::input_format(problem_, is_b).scale_rows != 0));
    };
    operands.a_scales.data = scales_of(false);
    operands.b_scales.data = scales_of(true);
    operands.d_scales.data = pointer_to<float>(address_if(problem_.epilogue.quantize));
    operands.b_group_scales = pointer_to(address_if(gemm::is_packed(problem_)));
    operands.a_rows = pointer_to<std::int32_t>(address_if(problem_.gathers));
    operands.group_rows = pointer_to<std::int32_t>(address_if(problem_.grouping != Grouping::none));
    const gemm::Call call = gemm::make_call(problem_, operands, settings_.options.constraints);
    if (emulate != nullptr) return;

    const cuda::ScopedContext scope(context_for(gpu_));
    const WithoutGil released;
    const jit::Request request{&jit::Gpu::current(), call.workload, settings_.options.compile};
    jit::warm_up(request, size == "k" ? &Problem::k : &Problem::m, most);
    if (is_chained) jit::warm_up_chained(request);
  }

 private:
  Problem problem_;
  Operands operands_;
  Settings settings_;
  int gpu_ = 0;
};

auto padded_groups(const std::vector<std::int64_t>& rows, int alignment) {
  PaddedGroups groups = pad_groups(rows, alignment);
  return std::pair(std::move(groups.first_rows), std::move(groups.group_rows));
}

}  // namespace

void bind_gemm(nb::module_& module) {
  // `run` has no named or optional arguments, which keeps it on nanobind's quickest path.
  nb::class_<Gemm>(module, "Gemm")
      .def(nb::init<const nb::kwargs&>())
      .def("run", &Gemm::run)
      .def("run", &Gemm::run_with_all)
      .def("warm_up", &Gemm::warm_up);
  module.def("configure", configure);
  module.def("pad_groups", padded_groups);
}

}  // namespace tilewise::python
