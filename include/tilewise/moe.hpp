#pragma once

// A mixture-of-experts layer and its router. Threads, streams and graphs are as for `matmul`: a
// graph may be replayed with other routing. Results are bitwise repeatable.

#include "tilewise/matmul.hpp"

namespace tilewise {

/// How one projection of all experts is stored.
struct ExpertFormat {
  /// Of B: `col` is a linear layer's outputs × inputs.
  Layout layout = Layout::col;
  WeightFormat weights;
  /// Casts the projection's input to E4M3, with a scale for each 1 × `scale_blocks.depth`. Weights
  /// that aren't packed are then E4M3 too, with an FP32 scale for each block.
  bool fp8_activations = false;
  ScaleBlocks scale_blocks;
  bool bias = false;
};

/// out[t] = residual[t] + Σ weight[t, s] · down(activation(gate_up(x[t]))), over the slots s, each
/// with the matrices of the expert id[t, s].
struct MoeProblem {
  std::int64_t tokens = 0;
  /// The widths of x and of `down`'s input: multiples of 8, or of 16 with FP8 activations.
  std::int64_t hidden = 0;
  std::int64_t intermediate = 0;
  /// On this GPU: up to 1,024.
  std::int64_t experts = 0;
  std::int64_t top_k = 1;
  /// Of x, the biases, the residual and the result: bf16 or f16.
  DType dtype = DType::bf16;
  /// If it is gated, `gate_up` has twice `intermediate` outputs: [gate | up].
  Activation activation = Activation::swiglu;
  /// Those outputs are gate, up, gate, up and so on instead, which takes one more kernel.
  bool interleaved = false;
  ExpertFormat gate_up;
  ExpertFormat down;
  /// On all GPUs; 0 for `experts`. It is the length of an expert map, and says how many of the
  /// slots to expect here.
  std::int64_t global_experts = 0;
};

/// Each member is as B's in `Operands`, with the experts as the batch.
struct ExpertMatrices {
  const void* data = nullptr;
  std::int64_t leading_dimension = 0;
  std::optional<std::int64_t> expert_stride;
  const void* group_scales = nullptr;
  /// Strides of 0 make one scale serve a whole row or expert.
  Scales scales;
  /// experts × outputs, packed.
  const void* bias = nullptr;
};

/// The rows of x, the residual and the result must start on 16 bytes.
struct MoeOperands {
  const void* x = nullptr;
  ExpertMatrices gate_up;
  ExpertMatrices down;
  /// tokens × top_k, packed. A slot whose id names no expert here adds nothing.
  const void* expert_ids = nullptr;
  bool ids_are_64_bit = false;
  /// Likewise, and of f32, bf16 or f16.
  const void* expert_weights = nullptr;
  DType weights_type = DType::f32;
  /// Packed. It may be x or the residual, if that is packed.
  void* out = nullptr;
  /// Optional, such as a shared expert's result.
  const void* residual = nullptr;
  /// From row to row, in elements; 0 if they are packed.
  std::int64_t x_stride = 0;
  std::int64_t residual_stride = 0;

  /// The id of this GPU's first expert.
  std::int64_t first_expert = 0;
  /// Or, in device memory, each id's index among this GPU's experts, or −1.
  const std::int32_t* expert_map = nullptr;

  /// At least `moe_workspace_bytes`. It need not be cleared, and calls that may run at the same
  /// time each need their own.
  void* workspace = nullptr;
  std::size_t workspace_bytes = 0;

  /// As `Operands::read_next`.
  const void* read_next = nullptr;
  std::size_t read_next_bytes = 0;
};

/// It needs no GPU, and is enough for fewer tokens too.
TILEWISE_API std::size_t moe_workspace_bytes(const MoeProblem& problem);

/// Puts the layer on the stream. The slots are summed in FP32, in their order.
TILEWISE_API void moe(const MoeProblem& problem, const MoeOperands& operands,
                      Stream stream = nullptr, const Options& options = {});

/// Compiles, on all cores, and loads what `moe` and `route` can need on this thread's current GPU,
/// for up to the problem's tokens.
TILEWISE_API void warm_up_moe(const MoeProblem& problem, const Options& options = {});

enum class Scoring : unsigned char { softmax, sigmoid };

struct RouterProblem {
  std::int64_t tokens = 0;
  /// Up to 1,024.
  std::int64_t experts = 0;
  /// Up to 32.
  std::int64_t top_k = 1;
  Scoring scoring = Scoring::softmax;
  /// Makes each token's weights sum to 1, before `scale` multiplies them.
  bool renormalize = true;
  float scale = 1;
  /// The experts are in up to 32 equal runs, and only those in the best `top_groups` can be chosen.
  /// A group is worth the sum of its best one or two, its leaders.
  std::int64_t groups = 1;
  std::int64_t top_groups = 1;
  std::int64_t group_leaders = 2;
};

/// The types are f32, bf16 or f16.
struct RouterOperands {
  /// tokens × experts.
  const void* logits = nullptr;
  DType logits_type = DType::f32;
  /// From row to row, in elements; 0 if they are packed.
  std::int64_t logits_stride = 0;
  /// Optional. It is added to the scores for the choice, but not for the weights.
  const void* bias = nullptr;
  DType bias_type = DType::f32;

  /// Both tokens × top_k, packed, with the best first. Of equal experts, the first wins.
  void* expert_ids = nullptr;
  bool ids_are_64_bit = false;
  void* expert_weights = nullptr;
  DType weights_type = DType::f32;
};

/// Puts the choice of each token's experts on the stream.
TILEWISE_API void route(const RouterProblem& problem, const RouterOperands& operands,
                        Stream stream = nullptr, const Options& options = {});

}  // namespace tilewise
