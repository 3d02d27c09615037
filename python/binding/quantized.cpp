// Quantised weights from Python: converting them by address, and the linear layer on tensors.

#include <nanobind/stl/array.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>

#include "base/math.hpp"
#include "jit/fixed.hpp"
#include "keywords.hpp"
#include "ops/quantize/fp8.hpp"
#include "tensors.hpp"
#include "tilewise/quantize.hpp"

namespace tilewise::python {
namespace {

/// Of the codes, the groups' scales and the columns' scales.
using WeightAddresses = std::array<Address, 3>;
/// Of the codes, scales, zero points and columns' scales.
using CodeAddresses = std::array<Address, 4>;

WeightCodes codes_at(const CodeAddresses& addresses) {
  return {pointer_to<std::uint8_t>(addresses[0]), pointer_to<float>(addresses[1]),
          pointer_to<std::uint8_t>(addresses[2]), pointer_to<float>(addresses[3])};
}

DType type_named(std::string_view name) { return gemm::parse_name<DType>(name, "the type"); }

/// Nothing unless its rows are on that GPU, with adjacent elements and no overlap.
std::optional<Matrices> rows_on(int gpu, const std::optional<Strided>& tensor) {
  std::optional<Matrices> rows = tensor ? as_rows(*tensor) : std::nullopt;
  if (!rows || rows->gpu != gpu || (rows->columns.stride != 1 && rows->columns.size != 1))
    return std::nullopt;
  if (rows->rows.size == 1) rows->rows.stride = rows->columns.size;
  return rows->rows.stride >= rows->columns.size ? rows : std::nullopt;
}

/// A row's one scale stands for each of its blocks, whichever operand has those.
void add_a_scales(Job& job, const Scales& scales) {
  Problem& problem = job.problem;
  Scales& b_scales = job.operands.b_scales;
  if (scales.columns > 1 && problem.scaling == Scaling::row) {
    problem.scaling = Scaling::block;
    problem.scale_blocks.depth = scales.columns == ceil_div(problem.k, 128) ? 128 : 32;
    if (!gemm::is_packed(problem)) {
      problem.scale_blocks.columns = 1;
      b_scales = {b_scales.data, problem.n, scales.columns, 1, 0};
    }
  }
  job.operands.a_scales = scales;
  if (scales.columns == 1 && problem.scaling == Scaling::block) {
    job.operands.a_scales.columns = b_scales.columns;
    job.operands.a_scales.column_stride = 0;
  }
}

/// Launches the cast of a 16-bit A, and puts its result in A's place. Gives the memory that holds
/// that, or nothing if no kernel takes it.
nb::object cast_a(Job& job, DType dtype) {
  if (emulate != nullptr) return {};
  const Problem& problem = job.problem;
  const Fp8Input input{problem.m, problem.k, dtype, job.operands.a, job.operands.lda};
  Fp8Output output{.scaling = problem.scaling, .block_size = problem.scale_blocks.depth};
  const std::int64_t code_bytes = round_up(problem.m * problem.k, gemm::row_alignment);
  const std::int64_t scales = problem.m * scales_of(output, problem.m, problem.k).columns;
  nb::object memory = new_workspace(job.gpu, code_bytes + scales * sizeof(float));
  output.codes = address_of(memory);
  output.scales = reinterpret_cast<float*>(static_cast<char*>(output.codes) + code_bytes);
  const Stream stream = current_stream(job.gpu);
  bool is_launched = false;
  {
    const WithoutGil released;
    const cuda::ScopedContext scope(context_for(job.gpu));
    is_launched = fp8::refusal(input, jit::Gpu::of(cuda::context_of(stream)).device()) == nullptr;
    if (is_launched) quantize_fp8(input, output, stream, current_settings().options);
  }
  job.operands.a = output.codes;
  job.operands.lda = 0;
  job.operands.a_scales = scales_of(output, problem.m, problem.k);
  return is_launched ? memory : nb::object();
}

/// A `QuantizedWeight` that lacks only its memory, and the type of its layer's result.
class WeightForm {
 public:
  explicit WeightForm(const nb::kwargs& arguments) {
    Keywords keywords(arguments);
    keywords.read("batch", weight_.batch);
    keywords.read("n", weight_.n);
    keywords.read("k", weight_.k);
    keywords.read("packing", weight_.format.packing);
    keywords.read("group_size", weight_.format.group_size);
    keywords.read("zero_points", weight_.format.zero_points);
    keywords.read("block_rows", weight_.block_rows);
    keywords.read("dtype", weight_.dtype);
    keywords.read("out_dtype", output_);
    keywords.finish();
    bytes_ = bytes_of(weight_);
  }

  auto bytes() const { return std::tuple(bytes_.codes, bytes_.group_scales, bytes_.column_scales); }

  void quantize(const WeightAddresses& memory, int gpu, Address data, std::string_view type,
                const std::array<std::int64_t, 3>& strides) const {
    const WeightValues values{pointer_to(data), type_named(type), strides[1], strides[2],
                              strides[0]};
    convert(memory, gpu,
            [&](auto& weight, Stream stream) { quantize_weight(values, weight, stream); });
  }

  void pack(const WeightAddresses& memory, int gpu, const CodeAddresses& codes) const {
    convert(memory, gpu,
            [&](auto& weight, Stream stream) { pack_weight(codes_at(codes), weight, stream); });
  }

  void unpack(const WeightAddresses& memory, int gpu, const CodeAddresses& codes) const {
    convert(memory, gpu,
            [&](auto& weight, Stream stream) { unpack_weight(weight, codes_at(codes), stream); });
  }

  void dequantize(const WeightAddresses& memory, int gpu, Address data,
                  std::string_view type) const {
    convert(memory, gpu, [&](auto& weight, Stream stream) {
      dequantize_weight(weight, pointer_to(data), type_named(type), stream);
    });
  }

  /// None if a tensor is wrong or would have to be copied, or if `x` needs a cast that no kernel
  /// makes. With scales, the caller has checked their type and that of `x`. None too if a
  /// norm is given and isn't folded in.
  nb::object linear(const WeightAddresses& memory, int gpu, nb::handle x_tensor,
                    nb::handle scales_tensor, nb::handle bias, nb::handle residual,
                    std::string_view activation, bool constant_weight,
                    const std::array<Address, 2>& read_next, nb::handle norm) const {
    const bool is_scaled = !scales_tensor.is_none();
    const std::optional<Strided> x = is_scaled ? read_view(x_tensor) : read_tensor(x_tensor);
    const std::optional<Matrices> rows = rows_on(gpu, x);
    if (!x || !rows || rows->columns.size != weight_.k || current_gpu() != gpu ||
        (is_scaled ? weight_.dtype != DType::e4m3 : x->dtype != output_)) {
      return nb::none();
    }
    Job job = job_for(memory, gpu, rows->rows.size, activation);
    job.operands.a = rows->data;
    job.operands.lda = rows->rows.stride;
    job.operands.constant_b = constant_weight;
    job.operands.read_next = pointer_to(read_next[0]);
    job.operands.read_next_bytes = read_next[1];
    const std::span<const Axis> outer = x->first_axes(x->rank - 1);
    if ((is_scaled && !read_scales(job, scales_tensor)) || !read_bias(job, bias) ||
        !read_residual(job, residual, outer)) {
      return nb::none();
    }
    nb::object cast_memory;
    if (weight_.dtype == DType::e4m3 && !is_scaled) {
      cast_memory = cast_a(job, output_);
      if (!cast_memory) return nb::none();
    }
    nb::object result = new_tensor(outer, gemm::output_n(job.problem), output_);
    job.operands.d = address_of(result);
    if (!norm.is_none()) return try_job_with_norm(job, norm) ? result : nb::none();
    run_job(job, current_settings(), current_stream(gpu));
    return result;
  }

  /// Readies the kernels for aligned tensors of up to so many rows.
  void warm_up(int gpu, bool has_bias, bool has_residual, std::string_view activation,
               std::int64_t most_rows, bool is_chained) const {
    const auto address_if = [](bool is_used) -> Address {
      return is_used ? gemm::row_alignment : 0;
    };
    Job job = job_for({address_if(true), address_if(bytes_.group_scales != 0),
                       address_if(bytes_.column_scales != 0)},
                      gpu, most_rows, activation);
    job.operands.a = job.operands.c = job.operands.d = pointer_to(address_if(true));
    job.operands.bias = pointer_to(address_if(has_bias));
    job.operands.beta = has_residual ? 1 : 0;
    job.problem.epilogue.bias = has_bias;
    const bool quantizes = weight_.dtype == DType::e4m3;
    if (quantizes) add_a_scales(job, {pointer_to<float>(address_if(true)), most_rows});
    const Options options = current_settings().options;
    const gemm::Call call = gemm::make_call(job.problem, job.operands, options.constraints);
    if (emulate != nullptr) return;

    const WithoutGil released;
    const cuda::ScopedContext scope(context_for(gpu));
    jit::Gpu& current = jit::Gpu::current();
    const jit::Request request{&current, call.workload, options.compile};
    jit::warm_up(request, &Problem::m, most_rows);
    if (is_chained) jit::warm_up_chained(request);
    if (!quantizes) return;
    for (const ops::FixedKernel& cast : fp8::kernels_for(output_))
      jit::kernel_of(current, cast, options.compile);
  }

 private:
  QuantizedWeight weight_at(const WeightAddresses& memory) const {
    QuantizedWeight weight = weight_;
    weight.codes = pointer_to(memory[0]);
    weight.group_scales = pointer_to(memory[1]);
    weight.column_scales = pointer_to<float>(memory[2]);
    return weight;
  }

  /// A GPU of −1 is the host.
  template <typename Conversion>
  void convert(const WeightAddresses& memory, int gpu, Conversion conversion) const {
    QuantizedWeight weight = weight_at(memory);
    weight.on_host = gpu < 0;
    const Stream stream = weight.on_host ? nullptr : current_stream(gpu);
    const WithoutGil released;
    std::optional<cuda::ScopedContext> scope;
    if (!weight.on_host) scope.emplace(context_for(gpu));
    conversion(weight, stream);
  }

  Job job_for(const WeightAddresses& memory, int gpu, std::int64_t rows,
              std::string_view activation) const {
    Job job{.problem = {.m = rows, .out_dtype = output_}, .gpu = gpu};
    if (!activation.empty())
      job.problem.epilogue.activation = gemm::parse_name<Activation>(activation, "the activation");
    set_weight(weight_at(memory), job.problem, job.operands);
    return job;
  }

  static bool read_scales(Job& job, nb::handle tensor) {
    const std::optional<Strided> view = read_view(tensor);
    const std::optional<Matrices> scales = view ? as_rows(*view) : std::nullopt;
    if (!scales || scales->gpu != job.gpu) return false;
    const auto [rows, row_stride] = scales->rows;
    add_a_scales(job, {static_cast<const float*>(scales->data), job.problem.m, scales->columns.size,
                       rows == 1 ? 0 : row_stride, scales->columns.stride});
    return rows == 1 || rows == job.problem.m;
  }

  bool read_bias(Job& job, nb::handle tensor) const {
    if (tensor.is_none()) return true;
    const std::optional<Strided> bias = read_tensor(tensor);
    if (!bias || !rows_on(job.gpu, bias)) return false;
    job.problem.epilogue.bias = true;
    job.operands.bias = bias->data;
    return bias->dtype == output_ && bias->rank == 1 && bias->axes[0].size == weight_.n;
  }

  bool read_residual(Job& job, nb::handle tensor, std::span<const Axis> outer) const {
    if (tensor.is_none()) return true;
    const std::optional<Strided> residual = read_tensor(tensor);
    const std::optional<Matrices> rows = rows_on(job.gpu, residual);
    if (!residual || !rows) return false;
    job.problem.epilogue.residual = true;
    job.operands.c = rows->data;
    job.operands.ldc = rows->rows.stride;
    job.operands.beta = 1;
    return rows->dtype == output_ && rows->columns.size == gemm::output_n(job.problem) &&
           std::ranges::equal(residual->first_axes(residual->rank - 1), outer, {}, &Axis::size,
                              &Axis::size);
  }

  QuantizedWeight weight_;
  DType output_ = DType::bf16;
  WeightBytes bytes_;
};

}  // namespace

void bind_quantized(nb::module_& module) {
  const auto maybe = nb::arg().none();
  module.attr("weight_layout_version") = weight_layout_version;
  nb::class_<WeightForm>(module, "WeightForm")
      .def(nb::init<const nb::kwargs&>())
      .def("bytes", &WeightForm::bytes)
      .def("quantize", &WeightForm::quantize)
      .def("pack", &WeightForm::pack)
      .def("unpack", &WeightForm::unpack)
      .def("dequantize", &WeightForm::dequantize)
      .def("linear", &WeightForm::linear, nb::arg(), nb::arg(), nb::arg(), maybe, maybe, maybe,
           nb::arg(), nb::arg(), nb::arg(), maybe)
      .def("warm_up", &WeightForm::warm_up);
}

}  // namespace tilewise::python
