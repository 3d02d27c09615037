#include "jit/hand_over.hpp"

#include <algorithm>

#include "base/log.hpp"
#include "base/math.hpp"
#include "gemm/spec.cuh"
#include "tilewise/error.hpp"

namespace tilewise::jit {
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

lt::Matrix cublaslt_matrix(const kernel::Matrix& matrix) {
  return {.ld = matrix.stride,
          .alignment = lt::alignment_of(matrix.data),
          .batch_stride = matrix.batch_stride};
}

/// cuBLASLt adds C before the activation, where we add it after.
bool has_equivalent(const Problem& problem) {
  const Activation activation = problem.epilogue.activation;
  const bool fusable = activation == Activation::none ||
                       ((activation == Activation::relu || activation == Activation::gelu) &&
                        !problem.epilogue.residual);
  const bool varies_in_batch =
      problem.batch > 1 && (problem.epilogue.bias || problem.scaling != Scaling::none);
  return fusable && !varies_in_batch && problem.grouping == Grouping::none && problem.k > 0;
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
  const Activation activation = problem.epilogue.activation;
  lt::Problem peer{.m = problem.m,
                   .n = problem.n,
                   .k = problem.k,
                   .type = cublaslt_type(problem.dtype),
                   .a_row_major = problem.a_layout == Layout::row,
                   .b_row_major = problem.b_layout == Layout::row,
                   .a = cublaslt_matrix(params.a),
                   .b = cublaslt_matrix(params.b),
                   .c = cublaslt_matrix(problem.epilogue.residual ? params.c : params.d),
                   .d = cublaslt_matrix(params.d),
                   .workspace_bytes = call.workspace_bytes,
                   .output_type = cublaslt_type(gemm::output_type(problem)),
                   .batch = static_cast<int>(problem.batch),
                   .bias = params.bias.data,
                   .activation = activation == Activation::relu   ? lt::Activation::relu
                                 : activation == Activation::gelu ? lt::Activation::gelu
                                                                  : lt::Activation::none,
                   .fast_accumulation = problem.fast_accumulation};
  if (!add_scales(call, peer)) return std::nullopt;
  return peer;
}

lt::Operands cublaslt_operands(const Call& call) {
  const kernel::PortableParams& params = call.params;
  return {params.a.data, params.b.data, params.c.data, params.d.data,
          params.alpha,  params.beta,   call.workspace};
}

bool HandOver::is_possible(const gemm::Workload& workload) {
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
  const std::optional<lt::Problem> problem = cublaslt_problem(call);
  const std::shared_ptr<const lt::Matmul> matmul = problem ? find(*problem) : nullptr;
  if (matmul) matmul->run(0, cublaslt_operands(call), stream);
  return matmul != nullptr;
}

}  // namespace tilewise::jit
