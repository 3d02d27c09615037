// Expert layers and routers from Python, each planned once and then run on addresses.

#include "tilewise/moe.hpp"

#include <nanobind/stl/array.h>

#include "keywords.hpp"
#include "ops/moe/router.hpp"
#include "runtime.hpp"

namespace tilewise::python {
namespace {

/// Of its matrices, their groups' scales, their other scales, and the bias.
using ProjectionAddresses = std::array<Address, 4>;

void read_projection(const nb::dict& given, ExpertFormat& format, ExpertMatrices& matrices) {
  Keywords keywords(given);
  keywords.read("layout", format.layout);
  keywords.read("packing", format.weights.packing);
  keywords.read("group_size", format.weights.group_size);
  keywords.read("zero_points", format.weights.zero_points);
  keywords.read("fp8_activations", format.fp8_activations);
  keywords.read("scale_columns", format.scale_blocks.columns);
  keywords.read("scale_depth", format.scale_blocks.depth);
  keywords.read("bias", format.bias);
  keywords.read("leading_dimension", matrices.leading_dimension);
  keywords.read("expert_stride", matrices.expert_stride);
  keywords.read("scale_rows", matrices.scales.rows);
  keywords.read("scale_depths", matrices.scales.columns);
  keywords.read("scale_row_stride", matrices.scales.row_stride);
  keywords.read("scale_depth_stride", matrices.scales.column_stride);
  keywords.read("scale_expert_stride", matrices.scales.batch_stride);
  keywords.finish();
}

void point_to(const ProjectionAddresses& addresses, ExpertMatrices& matrices) {
  matrices.data = pointer_to(addresses[0]);
  matrices.group_scales = pointer_to(addresses[1]);
  matrices.scales.data = pointer_to<float>(addresses[2]);
  matrices.bias = pointer_to(addresses[3]);
}

template <typename Function>
void on_gpu(int gpu, Function function) {
  const Options options = current_settings().options;
  const WithoutGil released;
  const cuda::ScopedContext scope(context_for(gpu));
  function(options);
}

class Moe {
 public:
  Moe(const nb::dict& gate_up, const nb::dict& down, const nb::kwargs& given) {
    read_projection(gate_up, problem_.gate_up, operands_.gate_up);
    read_projection(down, problem_.down, operands_.down);
    Keywords keywords(given);
    keywords.read("gpu", gpu_);
    keywords.read("tokens", problem_.tokens);
    keywords.read("hidden", problem_.hidden);
    keywords.read("intermediate", problem_.intermediate);
    keywords.read("experts", problem_.experts);
    keywords.read("top_k", problem_.top_k);
    keywords.read("dtype", problem_.dtype);
    keywords.read("activation", problem_.activation);
    keywords.read("interleaved", problem_.interleaved);
    keywords.read("global_experts", problem_.global_experts);
    keywords.read("ids_are_64_bit", operands_.ids_are_64_bit);
    keywords.read("weights_type", operands_.weights_type);
    keywords.read("x_stride", operands_.x_stride);
    keywords.read("residual_stride", operands_.residual_stride);
    keywords.read("first_expert", operands_.first_expert);
    keywords.finish();
    operands_.workspace_bytes = moe_workspace_bytes(problem_);
  }

  std::size_t workspace_bytes() const { return operands_.workspace_bytes; }

  void run(Address stream, Address out, Address workspace, Address x, Address ids, Address weights,
           Address residual, Address expert_map, const ProjectionAddresses& gate_up,
           const ProjectionAddresses& down, Address read_next, std::size_t read_next_bytes) const {
    MoeOperands operands = operands_;
    operands.out = pointer_to(out);
    operands.workspace = pointer_to(workspace);
    operands.x = pointer_to(x);
    operands.expert_ids = pointer_to(ids);
    operands.expert_weights = pointer_to(weights);
    operands.residual = pointer_to(residual);
    operands.expert_map = pointer_to<std::int32_t>(expert_map);
    point_to(gate_up, operands.gate_up);
    point_to(down, operands.down);
    operands.read_next = pointer_to(read_next);
    operands.read_next_bytes = read_next_bytes;
    on_gpu(gpu_, [&](const Options& options) {
      moe(problem_, operands, pointer_to<CUstream_st>(stream), options);
    });
  }

  void warm_up() const {
    on_gpu(gpu_, [&](const Options& options) { warm_up_moe(problem_, options); });
  }

 private:
  MoeProblem problem_;
  MoeOperands operands_;
  int gpu_ = 0;
};

class Router {
 public:
  explicit Router(const nb::kwargs& given) {
    Keywords keywords(given);
    bool is_sigmoid = false;
    keywords.read("gpu", gpu_);
    keywords.read("tokens", problem_.tokens);
    keywords.read("experts", problem_.experts);
    keywords.read("top_k", problem_.top_k);
    keywords.read("is_sigmoid", is_sigmoid);
    keywords.read("renormalize", problem_.renormalize);
    keywords.read("scale", problem_.scale);
    keywords.read("groups", problem_.groups);
    keywords.read("top_groups", problem_.top_groups);
    keywords.read("group_leaders", problem_.group_leaders);
    keywords.read("logits_type", operands_.logits_type);
    keywords.read("logits_stride", operands_.logits_stride);
    keywords.read("weights_type", operands_.weights_type);
    keywords.read("bias_type", operands_.bias_type);
    keywords.finish();
    problem_.scoring = is_sigmoid ? Scoring::sigmoid : Scoring::softmax;
    experts::validate(problem_);
  }

  void run(Address stream, Address ids, Address weights, Address logits, Address bias) const {
    RouterOperands operands = operands_;
    operands.expert_ids = pointer_to(ids);
    operands.expert_weights = pointer_to(weights);
    operands.logits = pointer_to(logits);
    operands.bias = pointer_to(bias);
    on_gpu(gpu_, [&](const Options& options) {
      route(problem_, operands, pointer_to<CUstream_st>(stream), options);
    });
  }

 private:
  RouterProblem problem_;
  RouterOperands operands_{.ids_are_64_bit = true};
  int gpu_ = 0;
};

}  // namespace

void bind_moe(nb::module_& module) {
  nb::class_<Moe>(module, "Moe")
      .def(nb::init<const nb::dict&, const nb::dict&, const nb::kwargs&>())
      .def_prop_ro("workspace_bytes", &Moe::workspace_bytes)
      .def("run", &Moe::run)
      .def("warm_up", &Moe::warm_up);
  nb::class_<Router>(module, "Router").def(nb::init<const nb::kwargs&>()).def("run", &Router::run);
}

}  // namespace tilewise::python
