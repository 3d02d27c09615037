#include "ops/moe/layer.hpp"

#include <bit>
#include <memory>
#include <utility>

#include "base/error.hpp"
#include "base/math.hpp"
#include "gemm/spec.cuh"
#include "ops/gemm/names.hpp"
#include "ops/moe/checks.hpp"

namespace tilewise::experts {
namespace {

using kernel::moe::Gate;

constexpr std::size_t part_alignment = 256;
constexpr std::int64_t unit_elements = 8;

std::int64_t pairs_of(const MoeProblem& problem) { return problem.tokens * problem.top_k; }
std::int64_t x_blocks(const MoeProblem& problem) {
  return ceil_div(problem.hidden, problem.gate_up.scale_blocks.depth);
}
std::int64_t inner_blocks(const MoeProblem& problem) {
  return ceil_div(problem.intermediate, problem.down.scale_blocks.depth);
}
std::int64_t units_in(std::int64_t width) {
  return round_up(width, kernel::scale_block) / unit_elements;
}
bool is_gated(const MoeProblem& problem) { return kernel::facts_of(problem.activation).gated; }

/// What is left of the gate after the first GEMM, whose own is fast only with k contiguous.
Gate separate_gate(const MoeProblem& problem) {
  if (problem.interleaved) return Gate::interleaved;
  return is_gated(problem) && problem.gate_up.layout == Layout::row ? Gate::halves : Gate::none;
}

Problem gemm_of(const MoeProblem& problem, const ExpertFormat& format, std::int64_t n,
                std::int64_t k) {
  const std::int64_t pairs = pairs_of(problem);
  Problem gemm{.m = pairs,
               .n = n,
               .k = k,
               .dtype = problem.dtype,
               .b_layout = format.layout,
               .epilogue = {.bias = format.bias},
               .batch = problem.experts,
               .grouping = Grouping::unpadded,
               .top_k = static_cast<int>(problem.top_k),
               .weights = format.weights,
               .scale_blocks = format.scale_blocks};
  if (problem.global_experts > problem.experts)
    gemm.expected_m = ceil_div(pairs * problem.experts, problem.global_experts);
  if (format.fp8_activations) {
    gemm.dtype = DType::e4m3;
    gemm.out_dtype = problem.dtype;
    gemm.scaling = Scaling::block;
  }
  return gemm;
}

/// Gathering slows a long GEMM by about a tenth, and a copy costs as much as 500 of its columns.
bool copies_rows(const MoeProblem& problem) {
  const std::int64_t n = (is_gated(problem) ? 2 : 1) * problem.intermediate;
  const std::int64_t each = pairs_of(problem) / std::max(problem.experts, problem.global_experts);
  return n >= 4096 && each >= 256 && each * problem.experts >= 4096;
}

/// The rows of x as the workspace has them.
std::int64_t prepared_rows(const MoeProblem& problem) {
  if (copies_rows(problem)) return pairs_of(problem);
  return problem.gate_up.fp8_activations ? problem.tokens : 0;
}

/// Where things are in the workspace, in bytes.
struct Parts {
  explicit Parts(const MoeProblem& problem) {
    const auto take = [&](std::int64_t size) {
      return std::exchange(bytes, bytes + round_up(static_cast<std::size_t>(size), part_alignment));
    };
    const std::int64_t pairs = pairs_of(problem);
    const std::int64_t x_rows = prepared_rows(problem);
    const bool is_x_cast = problem.gate_up.fp8_activations;
    const bool is_cast = problem.down.fp8_activations;
    ends = take(4 * problem.experts);
    tokens = take(4 * pairs);
    rows = take(4 * pairs);
    chunk_counts = take(pairs > kernel::moe::few_pairs ? 4 * problem.experts * most_chunks : 0);
    x = take((is_x_cast ? 1 : 2) * x_rows * problem.hidden);
    x_scales = take(is_x_cast ? 4 * x_rows * x_blocks(problem) : 0);
    inner = take((is_cast ? 1 : 2) * pairs * problem.intermediate);
    inner_scales = take(is_cast ? 4 * pairs * inner_blocks(problem) : 0);
    const std::int64_t unfinished = separate_gate(problem) != Gate::none ? 2 : is_cast ? 1 : 0;
    results = take(2 * pairs * std::max(problem.hidden, unfinished * problem.intermediate));
  }

  std::size_t bytes = 0;
  std::size_t ends, tokens, rows, chunk_counts, x, x_scales;
  /// The second GEMM's input.
  std::size_t inner, inner_scales;
  /// The second GEMM's. Before that, the first one's if a kernel comes between.
  std::size_t results;
};

class StepMaker {
 public:
  StepMaker(const MoeProblem& problem, const MoeOperands& operands, bool first_gemm_casts)
      : problem_(problem),
        operands_(operands),
        parts_(problem),
        x_stride_(checked_rows("x", operands.x, "x_stride", operands.x_stride)),
        has_kernel_between_(separate_gate(problem) != Gate::none ||
                            (problem.down.fp8_activations && !first_gemm_casts)) {
    if (workspace_ == nullptr || operands.workspace_bytes < workspace_bytes(problem)) {
      reject("the workspace has {} bytes; expected the {} that moe_workspace_bytes gives",
             workspace_ == nullptr ? 0 : operands.workspace_bytes, workspace_bytes(problem));
    }
    std::size_t room = operands.workspace_bytes;
    std::align(part_alignment, parts_.bytes, workspace_, room);
  }

  SortParams sort() const {
    require_address("expert_ids", operands_.expert_ids, operands_.ids_are_64_bit ? 8 : 4);
    require_within("first_expert", operands_.first_expert, 0, INT32_MAX - problem_.experts);
    const bool is_mapped = operands_.expert_map != nullptr;
    if (is_mapped) require_address("expert_map", operands_.expert_map, 4);
    if (is_mapped && operands_.first_expert != 0)
      reject("give first_expert or expert_map, not both");
    return {
        .ids = operands_.expert_ids,
        .ids_are_64_bit = operands_.ids_are_64_bit,
        .first_expert = narrow(operands_.first_expert),
        .expert_map = operands_.expert_map,
        .known_ids = narrow(std::max(problem_.experts, is_mapped ? problem_.global_experts : 0)),
        .pairs = narrow(pairs_of(problem_)),
        .experts = narrow(problem_.experts),
        .top_k = kernel::Divisor::of(narrow(problem_.top_k)),
        .ends = at<int>(parts_.ends),
        .tokens = at<int>(parts_.tokens),
        .rows = at<int>(parts_.rows),
        .chunk_counts = at<kernel::u32>(parts_.chunk_counts)};
  }

  RowParams cast() const { return copies_rows(problem_) ? RowParams{} : prepared_x(); }

  RowParams copy() const {
    if (!copies_rows(problem_)) return {};
    RowParams params = prepared_x();
    params.real_rows = real_rows();
    params.sources = at<int>(parts_.tokens);
    return params;
  }

  Operands first() const {
    const bool is_prepared = prepared_rows(problem_) != 0;
    Operands gemm = with_weights(operands_.gate_up, first_width(is_gated(problem_)));
    gemm.a = is_prepared ? at(parts_.x) : operands_.x;
    gemm.lda = is_prepared ? 0 : x_stride_;
    gemm.a_scales = x_scales();
    if (!copies_rows(problem_)) {
      gemm.a_rows = at<int>(parts_.tokens);
      gemm.a_row_count = problem_.tokens;
    }
    gemm.d = at(has_kernel_between_ ? parts_.results : parts_.inner);
    if (!has_kernel_between_) gemm.d_scales = inner_scales();
    return gemm;
  }

  RowParams between() const {
    if (!has_kernel_between_) return {};
    const Gate gate = separate_gate(problem_);
    RowParams params =
        rows_of(at(parts_.results), first_width(gate != Gate::none), pairs_of(problem_),
                problem_.intermediate, parts_.inner, inner_scales(), problem_.down);
    params.real_rows = real_rows();
    params.gate = gate;
    params.activation = problem_.activation;
    return params;
  }

  Operands second() const {
    Operands gemm = with_weights(operands_.down, problem_.hidden);
    gemm.a = at(parts_.inner);
    gemm.a_scales = inner_scales();
    gemm.d = at(parts_.results);
    // It can't start until the first GEMM has waited for all earlier work.
    gemm.constant_b = gemm.constant_groups = true;
    gemm.read_next = operands_.read_next;
    gemm.read_next_bytes = operands_.read_next_bytes;
    return gemm;
  }

  SumParams sum() const {
    require_address("out", operands_.out, 16);
    const void* const residual = operands_.residual;
    return {.results = at(parts_.results),
            .rows = at<int>(parts_.rows),
            .weights =
                checked_floats("expert_weights", operands_.expert_weights, operands_.weights_type),
            .residual = residual,
            .residual_stride = residual == nullptr
                                   ? 0
                                   : checked_rows("residual", residual, "residual_stride",
                                                  operands_.residual_stride),
            .out = operands_.out,
            .width = narrow(problem_.hidden),
            .top_k = narrow(problem_.top_k)};
  }

 private:
  static kernel::u32 narrow(std::int64_t size) { return static_cast<kernel::u32>(size); }

  template <typename T = void>
  T* at(std::size_t part) const {
    return reinterpret_cast<T*>(static_cast<char*>(workspace_) + part);
  }

  std::int64_t first_width(bool with_gate) const {
    return (with_gate ? 2 : 1) * problem_.intermediate;
  }

  std::int64_t checked_rows(const char* name, const void* data, const char* stride_name,
                            std::int64_t stride) const {
    require_address(name, data, 16);
    if (stride % unit_elements != 0)
      reject("{} is {}; expected a multiple of 8", stride_name, stride);
    return checked_stride(stride_name, stride, problem_.hidden);
  }

  const int* real_rows() const { return at<int>(parts_.ends) + problem_.experts - 1; }

  RowParams prepared_x() const {
    const std::int64_t rows = prepared_rows(problem_);
    if (rows == 0) return {};
    return rows_of(operands_.x, x_stride_, rows, problem_.hidden, parts_.x, x_scales(),
                   problem_.gate_up);
  }

  Scales x_scales() const {
    if (!problem_.gate_up.fp8_activations) return {};
    const std::int64_t rows = prepared_rows(problem_);
    const std::int64_t blocks = x_blocks(problem_);
    if (copies_rows(problem_)) return {at<float>(parts_.x_scales), rows, blocks, 1, rows};
    return {at<float>(parts_.x_scales), rows, blocks, blocks};
  }

  /// Column-major, since a tile reads those of its rows together.
  Scales inner_scales() const {
    if (!problem_.down.fp8_activations) return {};
    const std::int64_t pairs = pairs_of(problem_);
    return {at<float>(parts_.inner_scales), pairs, inner_blocks(problem_), 1, pairs};
  }

  RowParams rows_of(const void* from, std::int64_t stride, std::int64_t rows, std::int64_t width,
                    std::size_t to, const Scales& scales, const ExpertFormat& reader) const {
    return {.from = from,
            .from_stride = stride,
            .to = at(to),
            .scales = const_cast<float*>(scales.data),
            .scales_row_stride = scales.row_stride.value_or(0),
            .scales_block_stride = scales.column_stride,
            .block_bits = narrow(std::countr_zero(narrow(reader.scale_blocks.depth))),
            .width = narrow(width),
            .row_units = kernel::Divisor::of(narrow(units_in(width))),
            .rows = narrow(rows)};
  }

  Operands with_weights(const ExpertMatrices& matrices, std::int64_t outputs) const {
    return {.b = matrices.data,
            .ldb = matrices.leading_dimension,
            .b_batch_stride = matrices.expert_stride,
            .bias = matrices.bias,
            .bias_batch_stride = outputs,
            .b_scales = matrices.scales,
            .group_rows = at<int>(parts_.ends),
            .b_group_scales = matrices.group_scales};
  }

  const MoeProblem& problem_;
  const MoeOperands& operands_;
  Parts parts_;
  std::int64_t x_stride_;
  bool has_kernel_between_;
  void* workspace_ = operands_.workspace;
};

/// Says which projection a GEMM's complaint is about.
template <typename Function>
auto as_part(const char* name, Function function) try {
  return function();
} catch (const InputError& error) {
  reject("in the GEMM whose B is {}: {}", name, error.what());
}

void validate_input(const char* name, std::int64_t width, const ExpertFormat& reader) {
  if (reader.scale_blocks.type != ScaleType::f32) reject("the experts' block scales must be f32");
  constexpr std::int64_t widest = 1 << 24;
  const int multiple = reader.fp8_activations ? 16 : 8;
  require_within(name, width, multiple, widest);
  if (width % multiple != 0) reject("{} is {}; expected a multiple of {}", name, width, multiple);
}

}  // namespace

void validate(const MoeProblem& problem) {
  if (problem.dtype != DType::bf16 && problem.dtype != DType::f16)
    reject("the type is {}; expected bf16 or f16", gemm::name_of(problem.dtype));
  validate_input("hidden", problem.hidden, problem.gate_up);
  validate_input("intermediate", problem.intermediate, problem.down);
  require_within("experts", problem.experts, 1, kernel::moe::most_experts);
  if (problem.global_experts != 0)
    require_within("global_experts", problem.global_experts, problem.experts, INT32_MAX);
  // The kernels count the units of all rows in 31 bits.
  const std::int64_t most_pairs =
      INT32_MAX / units_in(std::max(problem.hidden, problem.intermediate));
  require_within("top_k", problem.top_k, 1, most_pairs);
  require_within("tokens", problem.tokens, 0, most_pairs / problem.top_k);
  if (problem.interleaved && !is_gated(problem))
    reject("gate and up are interleaved, but {} has no gate", gemm::name_of(problem.activation));
  as_part("gate_up", [&] { gemm::validate(first_gemm(problem, false), {}); });
  as_part("down", [&] { gemm::validate(second_gemm(problem), {}); });
}

Problem first_gemm(const MoeProblem& problem, bool casts) {
  const std::int64_t n = (is_gated(problem) ? 2 : 1) * problem.intermediate;
  Problem gemm = gemm_of(problem, problem.gate_up, n, problem.hidden);
  gemm.gathers = !copies_rows(problem);
  if (separate_gate(problem) == Gate::none) gemm.epilogue.activation = problem.activation;
  gemm.epilogue.quantize = casts;
  return gemm;
}

Problem second_gemm(const MoeProblem& problem) {
  return gemm_of(problem, problem.down, problem.hidden, problem.intermediate);
}

bool first_gemm_can_cast(const MoeProblem& problem) {
  return problem.down.fp8_activations && is_gated(problem) &&
         separate_gate(problem) == Gate::none && problem.gate_up.weights.packing == Packing::none &&
         problem.intermediate % kernel::scale_block == 0 &&
         problem.down.scale_blocks.depth == kernel::scale_block;
}

std::size_t workspace_bytes(const MoeProblem& problem) {
  return Parts(problem).bytes + part_alignment;
}

Steps steps_of(const MoeProblem& problem, const MoeOperands& operands, bool first_gemm_casts,
               const Constraints& constraints) {
  const StepMaker make(problem, operands, first_gemm_casts);
  const auto call_of = [&](const char* name, const Problem& gemm, const Operands& its_operands) {
    return as_part(name, [&] { return gemm::make_call(gemm, its_operands, constraints); });
  };
  return {make.sort(),    make.cast(),
          make.copy(),    call_of("gate_up", first_gemm(problem, first_gemm_casts), make.first()),
          make.between(), call_of("down", second_gemm(problem), make.second()),
          make.sum()};
}

}  // namespace tilewise::experts
