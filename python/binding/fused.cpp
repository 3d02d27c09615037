// Norms, FP8 casts and attention from Python. A call that no kernel takes gives None, even if it is
// wrong: the reference then computes it, or says what is wrong.

#include "jit/fused.hpp"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>

#include "ops/gemm/names.hpp"
#include "ops/quantize/fp8.hpp"
#include "tensors.hpp"

namespace tilewise::python {
namespace {

constexpr std::int64_t any_size = -1;

/// Reads a call's other tensors, which must be on the GPU of the first and by default of its type.
class Reader {
 public:
  explicit Reader(const Strided& first) : first_(first) {}

  bool all_fit() const { return all_fit_; }
  void require(bool holds) { all_fit_ = all_fit_ && holds; }

  /// No data for None. Axes of size 1 get the stride 0, and the first `broadcast` may be such.
  Strided read(nb::handle tensor, std::span<const std::int64_t> sizes, int broadcast = 0,
               nb::handle type = {}) {
    if (tensor.is_none()) return {};
    std::optional<Strided> found = type ? read_view(tensor) : read_tensor(tensor);
    require(found && found->gpu == first_.gpu && found->rank == std::ssize(sizes) &&
            (type ? has_type(tensor, type) : found->dtype == first_.dtype));
    if (!found || !all_fit_) return {};
    for (int i = 0; i < found->rank; ++i) {
      auto& [size, stride] = found->axes[i];
      require(size == sizes[i] || sizes[i] == any_size || (size == 1 && i < broadcast));
      if (size == 1) stride = 0;
    }
    return *found;
  }

  /// The same, but its last axis must be packed.
  Strided vectors(nb::handle tensor, std::initializer_list<std::int64_t> sizes, int broadcast = 0,
                  nb::handle type = {}) {
    const Strided found = read(tensor, sizes, broadcast, type);
    if (found.data != nullptr) {
      const Axis last = found.axes[found.rank - 1];
      require(last.stride == 1 || last.size == 1);
    }
    return found;
  }

 private:
  const Strided& first_;
  bool all_fit_ = true;
};

/// Null unless the tensor is on the current GPU, where results are made.
jit::Gpu* gpu_for(const std::optional<Strided>& tensor, Stream& stream) {
  if (!tensor || tensor->rank == 0 || emulate != nullptr || tensor->gpu != current_gpu())
    return nullptr;
  stream = current_stream(tensor->gpu);
  const WithoutGil released;
  const cuda::ScopedContext scope(context_for(tensor->gpu));
  return &jit::Gpu::of(cuda::context_of(stream));
}

std::optional<std::int64_t> row_stride(const Strided& tensor) {
  const std::optional<Matrices> rows = as_rows(tensor);
  if (!rows || rows->columns.stride != 1) return std::nullopt;
  return rows->rows.size == 1 ? 0 : rows->rows.stride;
}

/// The members of `Fp8Output`.
using Fp8Target = std::tuple<Address, Address, std::string_view, int, bool, bool>;

Fp8Output fp8_output(const Fp8Target& target) {
  const auto& [codes, scales, scaling, block_size, power_of_two, scale_is_given] = target;
  return {pointer_to(codes),
          pointer_to<float>(scales),
          gemm::parse_name<Scaling>(scaling, "scaling"),
          block_size,
          power_of_two,
          scale_is_given};
}

bool run_fp8_cast(nb::handle x_tensor, const Fp8Target& target) {
  const std::optional<Strided> x = read_tensor(x_tensor);
  Stream stream = nullptr;
  jit::Gpu* const gpu = gpu_for(x, stream);
  if (!x || gpu == nullptr) return false;
  Fp8Input input{1, x->axes[x->rank - 1].size, x->dtype, x->data, row_stride(*x)};
  for (const Axis& axis : x->first_axes(x->rank - 1)) input.rows *= axis.size;
  if (!input.x_stride || fp8::refusal(input, gpu->device()) != nullptr) return false;
  const Fp8Output output = fp8_output(target);
  const WithoutGil released;
  const cuda::ScopedContext scope(gpu->context());
  quantize_fp8(input, output, stream, current_settings().options);
  return true;
}

/// With a target, y goes there and is not among the results.
nb::object run_norm(nb::handle x_tensor, nb::handle weight, nb::handle bias,
                    nb::handle residual_tensor, float eps, float weight_offset, bool centred,
                    const std::optional<Fp8Target>& target) {
  const std::optional<Strided> x = read_tensor(x_tensor);
  Stream stream = nullptr;
  jit::Gpu* const gpu = gpu_for(x, stream);
  if (!x || gpu == nullptr) return nb::none();
  const std::span<const Axis> outer = x->first_axes(x->rank - 1);
  NormProblem problem{1, x->axes[x->rank - 1].size, x->dtype, centred, !residual_tensor.is_none()};
  for (const Axis& axis : outer) problem.rows *= axis.size;
  std::array<std::int64_t, Strided::most_axes> sizes{};
  std::ranges::transform(x->axes, sizes.begin(), &Axis::size);

  Reader reader(*x);
  const Strided residual = reader.read(residual_tensor, std::span(sizes).first(x->rank));
  NormOperands operands{.x = x->data,
                        .weight = reader.vectors(weight, {problem.width}).data,
                        .bias = reader.vectors(bias, {problem.width}).data,
                        .residual = residual.data,
                        .eps = eps,
                        .weight_offset = weight_offset,
                        .x_stride = row_stride(*x),
                        .residual_stride = residual.data != nullptr ? row_stride(residual) : 0};
  if (!reader.all_fit() || !operands.x_stride || !operands.residual_stride ||
      norm::refusal(problem, gpu->device()) != nullptr) {
    return nb::none();
  }
  nb::list results;
  const auto new_result = [&] {
    const nb::object result = new_tensor(outer, problem.width, problem.dtype);
    results.append(result);
    return address_of(result);
  };
  if (target) {
    operands.fp8 = fp8_output(*target);
  } else {
    operands.y = new_result();
  }
  if (problem.residual) operands.sum = new_result();
  if (norm::refusal(problem, operands) != nullptr) return nb::none();
  {
    const WithoutGil released;
    const cuda::ScopedContext scope(gpu->context());
    normalize(problem, operands, stream, current_settings().options);
  }
  return results;
}

Heads heads_of(const Strided& tensor) {
  const auto& axes = tensor.axes;
  return {tensor.data,
          HeadStrides{axes[0].stride, axes[1].stride, tensor.rank == 4 ? axes[2].stride : 0}};
}

struct TypeNames {
  nb::handle int32 = interned("int32");
  nb::handle int64 = interned("int64");
  nb::handle boolean = interned("boolean");
  nb::handle float32 = interned("float32");
};

const TypeNames& types() {
  static const TypeNames all;
  return all;
}

/// Sets the problem's `kv_heads`.
KvCache read_cache(Reader& reader, AttentionProblem& problem, nb::handle keys_tensor,
                   nb::handle values_tensor, nb::handle pages_tensor) {
  const Strided pages = reader.vectors(pages_tensor, {problem.batch, any_size}, 0, types().int32);
  const std::int64_t slots = pages_tensor.is_none() ? problem.batch : any_size;
  const Strided keys = reader.vectors(keys_tensor, {slots, any_size, any_size, problem.head_size});
  problem.kv_heads = keys.axes[2].size;
  const Strided values = reader.vectors(
      values_tensor, {keys.axes[0].size, keys.axes[1].size, problem.kv_heads, problem.head_size});
  reader.require(heads_of(keys).strides == heads_of(values).strides);
  return {.keys = keys.data,
          .values = values.data,
          .page_size = keys.axes[1].size,
          .strides = heads_of(keys).strides,
          .pages = static_cast<const std::int32_t*>(pages.data),
          .page_count = keys.axes[0].size,
          .pages_per_sequence = pages.axes[1].size,
          .pages_stride = pages.axes[0].stride};
}

Lengths read_lengths(Reader& reader, std::int64_t batch, nb::handle tensor) {
  static const nb::handle ndim = interned("ndim");
  const bool is_64_bit = has_type(tensor, types().int64);
  const bool is_scalar = nb::cast<int>(tensor.attr(ndim)) == 0;
  const Strided lengths = reader.read(tensor, {&batch, is_scalar ? 0U : 1U}, 1,
                                      is_64_bit ? types().int64 : types().int32);
  return {lengths.data, is_64_bit, lengths.axes[0].stride};
}

nb::object launch_attention(jit::Gpu& gpu, const Strided& q, const AttentionProblem& problem,
                            AttentionOperands& operands, Stream stream) {
  if (attention::refusal(problem, gpu.device()) != nullptr) return nb::none();
  nb::object result = new_tensor(q.first_axes(3), problem.head_size, problem.dtype);
  operands.out = address_of(result);
  if (attention::refusal(problem, operands) != nullptr) return nb::none();

  const Options options = current_settings().options;
  std::optional<WithoutGil> released(std::in_place);
  const attention::Launcher& launcher = jit::launcher_for(
      gpu, attention::stand_in(problem, operands.k.data != nullptr, options.constraints),
      options.compile);
  released.reset();
  const std::size_t bytes = launcher.workspace_bytes(problem);
  const nb::object workspace = bytes == 0 ? nb::none() : new_workspace(q.gpu, bytes);
  if (bytes != 0) operands.workspace = address_of(workspace);
  {
    const WithoutGil again;
    const cuda::ScopedContext scope(gpu.context());
    launcher(problem, operands, stream);
  }
  return result;
}

nb::object run_attention(nb::handle q_tensor, nb::handle k_cache, nb::handle v_cache,
                         nb::handle lengths, nb::handle k, nb::handle v, nb::handle pages,
                         nb::handle mask_tensor, nb::handle sinks, nb::handle cos, nb::handle sin,
                         nb::handle q_norm, nb::handle k_norm, std::optional<std::int64_t> length,
                         std::optional<std::int64_t> window, std::optional<float> scale, float eps,
                         float weight_offset) {
  const std::optional<Strided> q = read_tensor(q_tensor);
  Stream stream = nullptr;
  jit::Gpu* const gpu = gpu_for(q, stream);
  if (!q || gpu == nullptr || q->rank != 4) return nb::none();
  const auto [batch, tokens, heads, size] =
      std::array{q->axes[0].size, q->axes[1].size, q->axes[2].size, q->axes[3].size};
  AttentionProblem problem{batch, 0, heads, 0, size, tokens, q->dtype};

  Reader reader(*q);
  const KvCache cache = read_cache(reader, problem, k_cache, v_cache, pages);
  const std::int64_t capacity = cache.page_size * cache.pages_per_sequence;
  const Strided mask = reader.vectors(mask_tensor, {batch, tokens, any_size}, 2, types().boolean);
  const bool has_wide_sinks = !sinks.is_none() && has_type(sinks, types().float32);
  AttentionOperands operands{
      .q = heads_of(reader.vectors(q_tensor, {batch, tokens, heads, size})),
      .cache = cache,
      .lengths = lengths.is_none() ? Lengths{.of_all = length.value_or(capacity)}
                                   : read_lengths(reader, batch, lengths),
      .k = heads_of(reader.vectors(k, {batch, tokens, problem.kv_heads, size})),
      .v = heads_of(reader.vectors(v, {batch, tokens, problem.kv_heads, size})),
      .cos = heads_of(reader.vectors(cos, {batch, tokens, size}, 1)),
      .sin = heads_of(reader.vectors(sin, {batch, tokens, size}, 1)),
      .q_norm = reader.vectors(q_norm, {size}).data,
      .k_norm = reader.vectors(k_norm, {size}).data,
      .eps = eps,
      .weight_offset = weight_offset,
      .scale = scale,
      .window = window.value_or(0),
      .mask = {static_cast<const bool*>(mask.data), mask.axes[2].size, mask.axes[0].stride,
               mask.axes[1].stride},
      .sinks =
          reader.vectors(sinks, {heads}, 0, has_wide_sinks ? types().float32 : nb::handle()).data,
      .sinks_are_f32 = has_wide_sinks};
  const std::int64_t longest = lengths.is_none() ? operands.lengths.of_all : capacity;
  reader.require(window.value_or(1) >= 1 && longest >= 0);
  reader.require(!lengths.is_none() || longest <= capacity - (k.is_none() ? 0 : tokens));
  problem.context = std::min(longest, window.value_or(longest));
  return reader.all_fit() ? launch_attention(*gpu, *q, problem, operands, stream) : nb::none();
}

}  // namespace

void bind_fused(nb::module_& module) {
  const auto maybe = nb::arg().none();
  module.def("norm", run_norm, nb::arg(), maybe, maybe, maybe, nb::arg(), nb::arg(), nb::arg(),
             nb::arg().none() = nb::none());
  module.def("cast_to_fp8", run_fp8_cast);
  module.def("decode_attention", run_attention, nb::arg(), nb::arg(), nb::arg(), maybe, maybe,
             maybe, maybe, maybe, maybe, maybe, maybe, maybe, maybe, maybe, maybe, maybe, nb::arg(),
             nb::arg());
}

}  // namespace tilewise::python
