// Times chained GEMMs in their places in a decoding step, on decoders of random sizes.
//
//     chains_bench collect|compare|compile SEED COUNT EXCLUDED.csv...
//
// `collect` prints the table that the chains' ranker is trained on: what each kernel adds to a
// layer whose other GEMMs have the default's. `compare` times the default against the picks for
// each GEMM alone, and against a search. `compile` fills the cache for an H100, and needs no GPU.
// No GEMM has the n and k of a problem in those tables.

#include <fmt/core.h>

#include <cmath>
#include <set>

#include "base/error.hpp"
#include "base/parallel.hpp"
#include "jit/catalog.hpp"
#include "jit/gpu.hpp"
#include "measure/gpu_timer.hpp"
#include "ops/gemm/sm90/chain.hpp"
#include "ops/gemm/sm90/folding.hpp"
#include "ops/gemm/sm90/sample.hpp"
#include "ops/gemm/tables.hpp"
#include "ops/gemm/testbed.hpp"
#include "tilewise/attention.hpp"
#include "tilewise/norm.hpp"

namespace tilewise::gemm::sm90 {
namespace {

constexpr std::size_t links = 4;
using Picks = std::array<Config, links>;

struct Model {
  Decoder decoder;
  std::int64_t context = 0;
  std::array<Workload, links> gemms;

  AttentionProblem attention() const {
    return {decoder.tokens, context, decoder.heads, decoder.kv_heads, decoder.head_size};
  }
  std::int64_t cache_elements() const {
    return decoder.tokens * (context + 1) * decoder.kv_heads * decoder.head_size;
  }
  double bytes() const {
    double sum = 4 * static_cast<double>(cache_elements());
    for (const Workload& gemm : gemms) sum += input_bytes(gemm.problem);
    return sum;
  }
};

Model draw_model(Random& random) {
  Model model{draw_decoder(random), std::llround(128 * std::pow(16, random.uniform()))};
  constexpr WeightFormat int4{Packing::int4, 128};
  const WeightFormat weights =
      random.chance(0.55) ? WeightFormat{}
                          : random.pick(std::array<WeightFormat, 6>{{int4,
                                                                     int4,
                                                                     int4,
                                                                     {Packing::int4, 128, true},
                                                                     {Packing::mxfp4, 32},
                                                                     {Packing::int8, 128}}});
  std::ranges::transform(model.decoder.gemms(), model.gemms.begin(), [&](Problem problem) {
    problem.weights = weights;
    return chained(Workload::packed(problem));
  });
  return model;
}

Workload folded_if_possible(const Workload& gemm, const Config& config,
                            const DeviceDescription& device) {
  return with_norm(gemm, twin_can_run(gemm, config, device));
}

Config default_pick(const Device::State& device, Workload gemm, bool is_chained) {
  gemm.is_chained = is_chained;
  return first_config(device.within_kit(device.select(gemm)));
}

void compile_for(std::span<const Model> models, const Device::State& device) {
  std::set<std::string> names;
  std::vector<std::pair<Workload, Config>> jobs;
  for (const Model& model : models) {
    for (const Workload& gemm : model.gemms) {
      std::vector<Config> configs = chain_configs(gemm, device.description);
      configs.push_back(default_pick(device, gemm, false));
      for (const Config& config : configs) {
        const Workload form = folded_if_possible(gemm, config, device.description);
        if (names.insert(family().binary(task_of(form), kernel_of(config))).second)
          jobs.emplace_back(form, config);
      }
    }
  }
  parallel_for(jobs.size(), [&](std::size_t i) {
    jit::compile_config(jobs[i].first, jobs[i].second, device.description);
  });
}

/// A few layers, with more weights than L2 holds. Only their times mean anything.
class Step {
 public:
  void lay_out(const Model& model) {
    model_ = model;
    layers_ = static_cast<int>(std::clamp(2e8 / model.bytes(), 3.0, 12.0));
    for (std::size_t i = 0; i < links; ++i)
      operands_[i] = testbeds_[i].lay_out(model.gemms[i].problem, layers_);
    caches_ = cache_testbed_.lay_out({1, 2 * model.cache_elements() / 64, 64}, layers_);
  }

  /// Of a layer, for each.
  std::vector<double> microseconds(std::span<const Picks> rivals) const {
    std::vector<measure::Burst> bursts;
    for (const Picks& picks : rivals) {
      const auto launch = [&](Stream stream, int number) { run_layer(picks, number, stream); };
      bursts.push_back(timer_.capture(launch, {.launches = layers_}));
      bursts.back().replay();
    }
    return measure::interleaved_medians(bursts, 3);
  }

 private:
  void run_layer(const Picks& picks, int number, Stream stream) const {
    for (std::size_t i = 0; i < links; ++i) {
      run_gemm(picks[i], number * links + i, stream);
      if (i == 0) attend(number % layers_, stream);
    }
  }

  const Operands& operands_at(std::size_t place) const {
    return operands_[place % links][place / links % layers_];
  }

  void run_gemm(const Config& config, std::size_t place, Stream stream) const {
    constexpr double read_ahead_bytes = 4 << 20;
    const Workload& gemm = model_.gemms[place % links];
    const Problem& next = model_.gemms[(place + 1) % links].problem;
    Operands operands = operands_at(place);
    // As in a model, the input and the residual are in L2.
    operands.a = rows_.data();
    if (operands.beta != 0) operands.c = rows_.data();
    operands.constant_b = true;
    operands.read_next = operands_at(place + 1).b;
    operands.read_next_bytes = static_cast<std::size_t>(
        std::min(read_ahead_bytes, 0.9 * input_format(next, true).bytes(next.n * next.k)));

    jit::Gpu& gpu = jit::Gpu::current();
    Call call = make_call(gemm.problem, operands);
    call.workload = folded_if_possible(gemm, config, gpu.device());
    call.params.norm = {rows_.data<std::uint16_t>(), normed_.data<std::uint16_t>(),
                        squares_.data<float>(), 0, 1};
    if (!call.workload.folds_norm && operands.beta == 0) {
      normalize({gemm.problem.m, gemm.problem.k}, {.x = rows_.data(), .y = normed_.data()}, stream);
    }
    gpu.prepare(call.workload, config)(call, stream);
  }

  void attend(int layer, Stream stream) const {
    auto* const keys = static_cast<std::uint16_t*>(const_cast<void*>(caches_[layer].b));
    const std::int64_t capacity = model_.context + 1;
    const std::int64_t size = model_.decoder.head_size;
    const HeadStrides strides{model_.decoder.kv_heads * capacity * size, size, capacity * size};
    decode_attention(model_.attention(),
                     {.q = {rows_.data()},
                      .cache = {keys, keys + model_.cache_elements(), capacity, strides},
                      .lengths = {.of_all = model_.context},
                      .out = normed_.data(),
                      .k = {rows_.data()},
                      .v = {rows_.data()},
                      .cos = {rows_.data()},
                      .sin = {rows_.data()}},
                     stream);
  }

  static constexpr std::size_t most_row_elements = most_chained_rows << 16;

  Model model_;
  int layers_ = 0;
  measure::GpuTimer timer_;
  std::array<Testbed, links> testbeds_;
  Testbed cache_testbed_;
  std::array<std::vector<Operands>, links> operands_;
  std::vector<Operands> caches_;
  /// Each is about a half.
  cuda::DeviceBuffer rows_ =
      cuda::DeviceBuffer::copy_of(std::vector<std::uint16_t>(most_row_elements, 0x3f15));
  cuda::DeviceBuffer normed_{2 * most_row_elements};
  cuda::DeviceBuffer squares_ =
      cuda::DeviceBuffer::copy_of(std::vector<float>(most_row_elements, 1));
};

/// `picks` with each of the kernels that one GEMM can have.
std::vector<Picks> rivals_of(const Picks& picks, const Model& model, std::size_t link) {
  std::vector<Picks> rivals;
  for (const Config& config : chain_configs(model.gemms[link], jit::Gpu::current().device()))
    rivals.emplace_back(picks)[link] = config;
  return rivals;
}

void print_times(const Step& step, const Model& model, const Picks& picks) {
  const double byte_us = 1e-3 / jit::Gpu::current().device().rates.dram_gb_per_s;
  for (std::size_t link = 0; link < links; ++link) {
    const Problem& problem = model.gemms[link].problem;
    const std::vector<Picks> rivals = rivals_of(picks, model, link);
    const std::vector<double> times = step.microseconds(rivals);
    // What the layer takes beyond DRAM's time is shared out evenly, attention included.
    const double least = std::ranges::min(times);
    const double share = std::max(least - model.bytes() * byte_us, 0.0) / (links + 1);
    for (std::size_t i = 0; i < rivals.size(); ++i) {
      fmt::print("{},{},{:.4g}\n", csv_cells(problem), csv_cells(rivals[i][link]),
                 input_bytes(problem) * byte_us + share + times[i] - least);
    }
  }
}

/// Twice over, it gives each GEMM in turn the kernel that makes the layer fastest.
Picks searched(const Step& step, const Model& model, Picks best) {
  for (std::size_t turn = 0; turn < 2 * links; ++turn) {
    const std::vector<Picks> rivals = rivals_of(best, model, turn % links);
    const std::vector<double> times = step.microseconds(rivals);
    best = rivals[std::ranges::min_element(times) - times.begin()];
  }
  return best;
}

Picks default_picks(const Model& model, bool is_chained) {
  const Device::State& device = jit::Gpu::current().handle().state();
  Picks picks;
  std::ranges::transform(model.gemms, picks.begin(), [&](const Workload& gemm) {
    return default_pick(device, gemm, is_chained);
  });
  return picks;
}

void collect(std::span<const Model> models) {
  Step step;
  fmt::print("{},{},us\n", problem_columns, config_columns);
  for (const Model& model : models) {
    step.lay_out(model);
    print_times(step, model, default_picks(model, true));
  }
}

void compare(std::span<const Model> models) {
  Step step;
  std::vector<double> gains;
  std::vector<double> regrets;
  for (const Model& model : models) {
    step.lay_out(model);
    const Picks picks = default_picks(model, true);
    const std::vector<double> times = step.microseconds(
        std::array{picks, default_picks(model, false), searched(step, model, picks)});
    gains.push_back(times[1] / times[0]);
    regrets.push_back(times[0] / times[2]);
  }
  const auto summary = [](std::span<const double> ratios) {
    const auto log = [](double ratio) { return std::log(ratio); };
    const double sum = std::transform_reduce(ratios.begin(), ratios.end(), 0.0, std::plus(), log);
    return fmt::format("{:.3f}x, from {:.3f} to {:.3f}",
                       std::exp(sum / static_cast<double>(ratios.size())), std::ranges::min(ratios),
                       std::ranges::max(ratios));
  };
  fmt::print("the default's speed over that of unchained picks: {}\n", summary(gains));
  fmt::print("a search's speed over the default's: {}\n", summary(regrets));
}

void run(std::span<char*> arguments) {
  const std::string_view task = arguments.size() < 3 ? "" : arguments[0];
  if (task != "collect" && task != "compare" && task != "compile")
    reject("usage: chains_bench collect|compare|compile SEED COUNT EXCLUDED.csv...");
  std::set<std::pair<std::int64_t, std::int64_t>> excluded;
  for (const char* table : arguments.subspan(3)) {
    for (const Problem& problem : problems_in(Table::read(table)))
      excluded.emplace(problem.n, problem.k);
  }
  const auto is_excluded = [&](const Workload& gemm) {
    return excluded.contains({gemm.problem.n, gemm.problem.k});
  };
  Random random(std::stoull(arguments[1]));
  std::vector<Model> models;
  while (models.size() < std::stoull(arguments[2])) {
    const Model model = draw_model(random);
    if (model.bytes() < 8e8 && std::ranges::none_of(model.gemms, is_excluded))
      models.push_back(model);
  }
  if (task == "compile") return compile_for(models, Device::named("h100").state());
  cuda::use_device(0);
  compile_for(models, jit::Gpu::current().handle().state());
  task == "collect" ? collect(models) : compare(models);
}

}  // namespace
}  // namespace tilewise::gemm::sm90

int main(int argc, char** argv) try {
  tilewise::gemm::sm90::run({argv + 1, argv + argc});
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
