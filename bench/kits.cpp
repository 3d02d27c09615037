// Chooses the kernels that are built into the library, by the model alone, and prints
// models/kits.csv. On stderr it says what each kit is predicted to lose on problems that it was not
// chosen for.

#include <fmt/core.h>

#include <cmath>

#include "base/parallel.hpp"
#include "ops/gemm/names.hpp"
#include "ops/gemm/sm90/companions.hpp"
#include "ops/gemm/sm90/cover.hpp"
#include "ops/gemm/sm90/kit.hpp"
#include "ops/gemm/sm90/sample.hpp"
#include "ops/gemm/tables.hpp"
#include "ops/gemm/variants.hpp"

namespace tilewise::gemm::sm90 {
namespace {

struct Wish {
  Workload form;
  std::size_t most;
};

/// What encoders, quantised models and mixtures of experts run.
void add_layers(std::vector<Wish>& all) {
  constexpr Epilogue swiglu{.activation = Activation::swiglu};
  constexpr Epilogue residual{.residual = true};
  const auto add = [&](const Problem& problem, std::size_t most) {
    all.push_back({{problem}, most});
  };
  for (const Epilogue epilogue :
       {Epilogue{true, Activation::gelu}, Epilogue{true, Activation::gelu_erf},
        Epilogue{.bias = true, .residual = true}, Epilogue{.activation = Activation::geglu}}) {
    add({.epilogue = epilogue}, 20);
  }
  constexpr WeightFormat mxfp4{Packing::mxfp4, 32};
  add({.weights = mxfp4}, 100);
  for (const bool zero_points : {false, true}) {
    for (const Epilogue epilogue : {Epilogue{}, swiglu, residual}) {
      add({.epilogue = epilogue, .weights = {Packing::int4, 128, zero_points}},
          epilogue == Epilogue{} ? (zero_points ? 32 : 100) : (zero_points ? 16 : 28));
    }
  }
  // The first GEMM gathers its rows, or reads a copy of them.
  for (const auto& [is_first, gathers] : {std::pair(true, true), {true, false}, {false, false}}) {
    const Problem experts{.epilogue = is_first ? swiglu : Epilogue{},
                          .grouping = Grouping::unpadded,
                          .gathers = gathers};
    const std::size_t most = is_first && !gathers ? 8 : 10;
    add(experts, most);
    Problem fp8 = experts;
    fp8.dtype = DType::e4m3;
    fp8.scaling = Scaling::block;
    add(fp8, most);
    Problem packed = experts;
    packed.weights = mxfp4;
    packed.epilogue = {true, is_first ? Activation::clamped_swiglu : Activation::none};
    add(packed, most);
  }
  add({.b_layout = Layout::row, .grouping = Grouping::unpadded}, 6);
  add({.a_layout = Layout::col, .b_layout = Layout::row, .grouping = Grouping::along_k}, 4);
}

/// A decoding step's GEMMs.
void add_chains(std::vector<Wish>& all) {
  constexpr Epilogue swiglu{.activation = Activation::swiglu};
  constexpr Epilogue residual{.residual = true};
  const auto add = [&](const Problem& problem, std::size_t most) {
    all.push_back({{.problem = problem, .is_chained = true}, most});
  };
  for (const Epilogue epilogue : {Epilogue{}, swiglu, residual}) {
    add({.epilogue = epilogue}, 18);
    for (const bool zero_points : {false, true})
      add({.epilogue = epilogue, .weights = {Packing::int4, 128, zero_points}}, 14);
  }
  add({.epilogue = {.bias = true}}, 12);
  add({.epilogue = {.activation = Activation::geglu}}, 8);
}

/// The more a form is used, the more kernels it gets. Each adds to the time of a build.
std::vector<Wish> wishes() {
  std::vector<Wish> all;
  for (const bool bias : {false, true}) {
    const Problem forward{.epilogue = {.bias = bias}};
    Problem backward = forward;
    all.push_back({{forward}, 144});
    backward.b_layout = Layout::row;
    all.push_back({{backward}, bias ? 16U : 64U});
    backward.a_layout = Layout::col;
    all.push_back({{backward}, bias ? 6U : 48U});
    if (!bias) all.push_back({{{.a_layout = Layout::col}}, 40});
    // Under autocast, gradients are written in FP32.
    for (const Layout a_layout : {Layout::row, Layout::col}) {
      if (!bias)
        all.push_back(
            {{{.a_layout = a_layout, .b_layout = Layout::row, .out_dtype = DType::f32}}, 16});
    }

    // Layers of odd sizes.
    all.push_back({{.problem = forward, .aligned_output = false}, bias ? 12U : 24U});
    for (const bool aligned_output : {true, false}) {
      all.push_back({{forward, {}, false, false, aligned_output},
                     bias             ? 12U
                     : aligned_output ? 32U
                                      : 64U});
      all.push_back({{forward, {}, true, false, aligned_output}, 6});
    }

    for (const Scaling scaling : {Scaling::tensor, Scaling::row, Scaling::block}) {
      const Problem fp8{.dtype = DType::e4m3, .epilogue = {.bias = bias}, .scaling = scaling};
      all.push_back({{fp8}, bias ? 16U : 64U});
    }
  }
  // What a decoder layer fuses.
  all.push_back({{{.epilogue = {.residual = true}}}, 48});
  all.push_back({{{.epilogue = {.activation = Activation::swiglu}}}, 40});
  add_layers(all);
  add_chains(all);
  return all;
}

/// Of any sizes that give the form.
Problem draw_like(const Workload& form, Random& random) {
  while (true) {
    const Problem problem = draw_any_problem(random, 1e9, 1e12);
    if (has_same_form(Workload::packed(problem), form)) return problem;
  }
}

/// A few workloads get the constraints that servers use, so that the kit has kernels for them.
std::vector<Workload> sample_for(const Workload& form, std::size_t count, std::uint64_t seed) {
  std::vector<Workload> sample = broad_sample(form, count, seed);
  if (form.is_chained) return sample;
  const bool is_plain = form.problem.epilogue == Epilogue{} &&
                        output_type(form.problem) == form.problem.dtype && form.aligned_inputs() &&
                        form.aligned_output && has_companions(form.problem);
  Random random(seed);
  for (std::size_t i = 0; i < sample.size(); ++i) {
    if (i % 4 == 3 && is_plain) sample[i].problem = draw_like(form, random);
    sample[i].constraints.batch_invariant = i % 20 == 0;
    if (i % 20 == 1) sample[i].constraints.sms = 112;
    // Beside an unaligned B, an aligned A is nearly always a lone row.
    if (form.aligned_a && !form.aligned_b && i % 20 != 2) sample[i].problem.m = 1;
  }
  return sample;
}

double predicted_loss(const Kit& kit, const DeviceDescription& device) {
  const ops::Selector selector{&family()};
  const std::vector<Workload> sample = sample_for(kit.form, 1000, 2);
  double sum = 0;
  for (const Workload& workload : sample) {
    const Rated held = select_compiled(selector, workload, device, kit.binaries, 1).picks.front();
    sum += std::log(slowdown_of(selector, workload, device, held));
  }
  return std::expm1(sum / static_cast<double>(sample.size()));
}

std::string rows_for(const Wish& wish, const DeviceDescription& device) {
  const Problem& problem = wish.form.problem;
  const std::string form = fmt::format(
      "{},{},{},{},{},{},{},{:d},{:d},{:d},{:d}", dtype_text(problem),
      name_of(output_type(problem)), name_of(problem.a_layout), name_of(problem.b_layout),
      epilogue_text(problem.epilogue), scaling_text(problem), grouping_text(problem),
      wish.form.aligned_a, wish.form.aligned_b, wish.form.aligned_output, wish.form.is_chained);
  Kit kit{wish.form,
          cover_own(sample_for(wish.form, 500 + 35 * wish.most, 1), device, wish.most, 1e-5)};
  std::string rows;
  for (const Config& config : kit.binaries) rows += fmt::format("{},{}\n", form, csv_cells(config));
  add_companions(kit);
  fmt::print(stderr, "{:36} {:3} kernels lose {:.2f}%\n", form, kit.binaries.size(),
             100 * predicted_loss(kit, device));
  return rows;
}

}  // namespace
}  // namespace tilewise::gemm::sm90

int main() {
  using namespace tilewise;
  const DeviceDescription device = find_device("h100");
  const auto wishes = gemm::sm90::wishes();
  std::vector<std::string> rows(wishes.size());
  parallel_for(wishes.size(), [&](std::size_t i) { rows[i] = rows_for(wishes[i], device); });
  fmt::print(
      "dtype,out_dtype,a_layout,b_layout,epilogue,scaling,grouping,aligned_a,aligned_b,aligned_"
      "output,chained,{}\n",
      gemm::config_columns);
  for (const std::string& kit : rows) fmt::print("{}", kit);
}
