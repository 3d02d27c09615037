#include "ops/gemm/hand_over.hpp"

#include <algorithm>
#include <bit>

#include "base/log.hpp"
#include "base/math.hpp"
#include "gemm/spec.cuh"
#include "tilewise/error.hpp"

namespace tilewise::gemm {
namespace {

namespace lt = cuda::lt;

lt::DataType cublaslt_type(DType type) {
  switch (type) {
    case DType::bf16: return lt::DataType::bf16;
    case DType::f16: return lt::DataType::f16;
    case DType::e4m3: return lt::DataType::e4m3;
    case DType::e5m2: return lt::DataType::e5m2;
    default: return lt::DataType::f32;
  }
}

/// cuBLASLt picks its vector width by the alignment alone, so that must hold for every line.
lt::Matrix cublaslt_matrix(const kernel::Matrix& matrix, DType type, const void* beside = nullptr) {
  const auto strides = static_cast<std::uintptr_t>(matrix.stride | matrix.batch_stride);
  const auto lines = 1U << std::countr_zero(strides * kernel::size_of(type) | 256);
  return {.ld = matrix.stride,
          .alignment = std::min({lt::alignment_of(matrix.data), lt::alignment_of(beside), lines}),
          .batch_stride = matrix.batch_stride};
}

bool has_equivalent(const Problem& problem) {
  const Epilogue& epilogue = problem.epilogue;
  // cuBLASLt adds C before the activation, where we add it after.
  const bool fusable = kernel::facts_of(epilogue.activation).cublaslt >= 0 &&
                       (epilogue.activation == Activation::none || !epilogue.residual);
  const bool varies_in_batch =
      problem.batch > 1 && (epilogue.bias || problem.scaling != Scaling::none);
  // It would read the first's bias as BF16, and write the second's result as FP32.
  const bool mistakes_a_type = output_type(problem) == DType::f32
                                   ? is_fp8(problem.dtype) && epilogue.bias
                                   : problem.dtype == DType::tf32;
  return fusable && !varies_in_batch && !mistakes_a_type && problem.grouping == Grouping::none &&
         problem.k > 0 && !is_ours_alone(problem);
}

/// cuBLASLt accepts the other calls too, but then gets some of them wrong or faults.
bool is_trusted(const Call& call) {
  const Workload& workload = call.workload;
  const kernel::PortableParams& params = call.params;
  if (params.alpha == 0) return false;
  if (workload.problem.batch > 1) {
    const auto is_interleaved = [](const kernel::Matrix& matrix) {
      return matrix.batch_stride != 0 && matrix.batch_stride < matrix.stride;
    };
    if (std::ranges::any_of(std::array{params.a, params.b, params.c, params.d}, is_interleaved)) {
      return false;
    }
  }
  if (!is_fp8(workload.problem.dtype)) return true;
  const auto is_aligned = [](const void* data) { return lt::alignment_of(data) >= 16; };
  return workload.aligned_inputs() && workload.aligned_output && is_aligned(params.a_scales.data) &&
         is_aligned(params.b_scales.data);
}

/// cuBLASLt takes each kind of scale in one layout only.
bool add_scales(const Call& call, lt::Problem& peer) {
  const Problem& problem = call.workload.problem;
  const kernel::Scales& a = call.params.a_scales;
  const kernel::Scales& b = call.params.b_scales;
  peer.a.scales = a.data;
  peer.b.scales = b.data;
  if (problem.scaling == Scaling::row) {
    peer.a.scale_mode = peer.b.scale_mode = lt::ScaleMode::outer_vector;
    return a.stride == 1 && b.stride == 1;
  }
  if (problem.scaling != Scaling::block) return true;
  peer.a.scale_mode = lt::ScaleMode::vector_128;
  peer.b.scale_mode = lt::ScaleMode::block_128x128;
  return a.stride == 1 && a.k_stride == problem.m && problem.m % 4 == 0 && b.k_stride == 1 &&
         b.stride == round_up(ceil_div(problem.k, kernel::scale_block), 4);
}

}  // namespace

std::optional<lt::Problem> cublaslt_problem(const Call& call) {
  const Problem& problem = call.workload.problem;
  const kernel::PortableParams& params = call.params;
  if (!has_equivalent(problem)) return std::nullopt;
  const DType output = output_type(problem);
  lt::Problem peer{
      .m = problem.m,
      .n = problem.n,
      .k = problem.k,
      .type = cublaslt_type(problem.dtype),
      .a_row_major = problem.a_layout == Layout::row,
      .b_row_major = problem.b_layout == Layout::row,
      .a = cublaslt_matrix(params.a, problem.dtype),
      .b = cublaslt_matrix(params.b, problem.dtype),
      .c = cublaslt_matrix(problem.epilogue.residual ? params.c : params.d, output,
                           params.bias.data),
      .d = cublaslt_matrix(params.d, output, params.bias.data),
      .workspace_bytes = call.workspace_bytes,
      .output_type = cublaslt_type(output),
      .batch = static_cast<int>(problem.batch),
      .bias = params.bias.data,
      .activation = lt::Activation{kernel::facts_of(problem.epilogue.activation).cublaslt},
      .fast_accumulation = problem.fast_accumulation};
  if (!add_scales(call, peer)) return std::nullopt;
  return peer;
}

lt::Operands cublaslt_operands(const Call& call) {
  const kernel::PortableParams& params = call.params;
  return {params.a.data, params.b.data, params.c.data, params.d.data,
          params.alpha,  params.beta,   call.workspace};
}

bool HandOver::is_possible(const Workload& workload) {
  const Constraints& constraints = workload.constraints;
  return !constraints.batch_invariant && constraints.sms == 0 && has_equivalent(workload.problem) &&
         lt::available();
}

std::shared_ptr<const lt::Matmul> HandOver::find(const lt::Problem& problem) {
  constexpr std::size_t most_remembered = 1 << 14;
  const std::scoped_lock lock(mutex_);
  if (matmuls_.size() >= most_remembered) matmuls_.clear();
  const auto [entry, is_new] = matmuls_.try_emplace(problem);
  try {
    if (is_new) entry->second = std::make_shared<lt::Matmul>(problem, 1);
  } catch (const Error& error) {
    debug("{}", error.what());
  }
  return entry->second;
}

bool HandOver::run(const Call& call, cuda::StreamHandle stream) {
  std::optional<lt::Problem> problem = cublaslt_problem(call);
  if (!problem || !is_trusted(call)) return false;
  problem->reduces_in_fp32 = true;
  const std::shared_ptr<const lt::Matmul> matmul = find(*problem);
  return matmul && matmul->try_run(0, cublaslt_operands(call), stream);
}

}  // namespace tilewise::gemm
