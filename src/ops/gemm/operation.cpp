#include "base/error.hpp"
#include "cuda/compile_cache.hpp"
#include "ops/gemm/fixture.hpp"
#include "ops/gemm/names.hpp"
#include "ops/gemm/native/source.hpp"
#include "ops/gemm/tables.hpp"
#include "ops/gemm/variants.hpp"

namespace tilewise::gemm {
namespace {

bool is_worth_timing(const Problem& problem) try {
  constexpr double most_operations = 3e11;
  constexpr double most_weights = 2e8;
  return operations(problem) <= most_operations &&
         static_cast<double>(problem.n * problem.k) * static_cast<double>(problem.batch) <=
             most_weights &&
         Workload::packed(problem).aligned_inputs();
} catch (const InputError&) {
  return false;  // its epilogue or its groups need rounder sizes
}

class Gemm final : public ops::Operation {
 public:
  Gemm() : Operation(problem_columns, {"m", "n", "k"}) {}

  std::vector<Task> tasks_in(const Table& table, int sms) const override {
    return tasks_of(problems_in(table), {.sms = sms});
  }
  std::string cells(const Task& task) const override { return csv_cells(problem_of(task)); }
  std::string describe(const Task& task) const override { return gemm::describe(problem_of(task)); }
  double operations(const Task& task) const override { return gemm::operations(problem_of(task)); }
  std::uint64_t hash(const Task& task) const override { return workload_of(task).hash(); }

  ops::Sizes sizes(const Task& task) const override {
    return {problem_of(task).m, problem_of(task).n, problem_of(task).k};
  }

  std::span<const std::string_view> features(ranking::FeatureSet set) const override {
    return feature_names(set);
  }

  /// What sets a workload apart from a plain product. The two 16-bit types run alike, as do the two
  /// 8-bit ones, and the activations that keep the output's shape.
  std::vector<std::string> traits(const Task& task,
                                  const DeviceDescription& device) const override {
    const Workload& workload = workload_of(task);
    const Problem& problem = workload.problem;
    std::vector<std::string> traits{
        std::to_string(input_format(problem, false).bits) + "-bit inputs",
        std::to_string(output_format(problem).bits) + "-bit outputs",
        std::string(name_of(problem.a_layout)) + '/' + std::string(name_of(problem.b_layout)) +
            " layouts"};
    const auto add_if = [&](bool holds, const char* trait) {
      if (holds) traits.emplace_back(trait);
    };
    const Epilogue& epilogue = problem.epilogue;
    add_if(epilogue.bias || epilogue.activation != Activation::none, "a fused epilogue");
    add_if(activation_of(problem).gated, "SwiGLU");
    add_if(epilogue.residual, "a residual");
    add_if(has_block_scales(problem), "block scales");
    add_if(problem.fast_accumulation, "fast accumulation");
    add_if(problem.batch > 1 && problem.grouping == Grouping::none, "a batch");
    add_if(problem.grouping == Grouping::contiguous, "contiguous groups");
    add_if(problem.grouping == Grouping::masked, "masked groups");
    add_if(problem.grouping == Grouping::unpadded, "unpadded groups");
    add_if(problem.grouping == Grouping::along_k, "groups along k");
    add_if(problem.scale_blocks != ScaleBlocks{}, "other scale blocks");
    add_if(epilogue.quantize, "a quantised result");
    add_if(is_packed(problem), is_fp8(problem.dtype) ? "packed weights for FP8" : "packed weights");
    add_if(!workload.aligned_inputs(), "unaligned inputs");
    add_if(!workload.aligned_output, "an unaligned output");
    add_if(sm_limit(workload.constraints, device) != 0, "a limit on SMs");
    return traits;
  }

  std::string group(const Task& task) const override {
    const Problem& problem = problem_of(task);
    return fmt::format("{} {}/{}{}", dtype_text(problem), name_of(problem.a_layout),
                       name_of(problem.b_layout),
                       problem.epilogue == Epilogue{} ? "" : " " + epilogue_text(problem.epilogue));
  }

  bool is_of_kind(const Task& task, const Task& kind) const override {
    const auto compiled_in = [](const Problem& problem) {
      return std::tuple(problem.dtype, problem.a_layout, problem.b_layout, problem.epilogue,
                        output_type(problem), problem.fast_accumulation, problem.weights);
    };
    return compiled_in(problem_of(task)) == compiled_in(problem_of(kind));
  }

  Task as_kind(const Task& task, const Task& kind) const override {
    Problem problem = problem_of(kind);
    for (const auto size : {&Problem::m, &Problem::n, &Problem::k, &Problem::batch}) {
      problem.*size = problem_of(task).*size;
    }
    return task_of(Workload::packed(problem));
  }

  std::optional<Task> draw(const Task& kind, const ops::Sizes& first,
                           Random& random) const override {
    const bool has_layer = first.size() > 1;
    Problem problem = problem_of(kind);
    problem.m = first[0];
    problem.n = has_layer ? first[1] : ops::draw_size(random, 96, 16384, {8, 64, 128, 256});
    problem.k = has_layer ? first[2] : ops::draw_size(random, 96, 16384, {8, 8, 16, 64, 128, 256});
    if (!is_worth_timing(problem)) return std::nullopt;
    return task_of(Workload::packed(problem));
  }

  std::unique_ptr<ops::Fixture> fixture() const override { return std::make_unique<Fixture>(); }
  void compile_fixture(const std::string& architecture) const override {
    cuda::compile_cache().keep(native::support_request("check", architecture));
  }

  double least_microseconds(const Task& task, const Rates& rates) const override {
    Problem problem = problem_of(task);
    if (problem.expected_m != 0) problem.m = problem.expected_m;
    const double results =
        output_format(problem).bytes(problem.m * row_batches(problem) * output_n(problem));
    const double moved = input_bytes(problem) + (problem.epilogue.residual ? 2 : 1) * results;
    const double tflops = rates.tensor_tflops * 2 / multiplied_bytes(problem);
    return std::max(1e-3 * moved / rates.dram_gb_per_s, 1e-6 * operations(task) / tflops);
  }
};

}  // namespace

const ops::Operation& operation() {
  static const Gemm gemm;
  return gemm;
}

std::vector<Task> tasks_of(std::span<const Problem> problems, const Constraints& constraints) {
  std::vector<Task> tasks;
  tasks.reserve(problems.size());
  for (std::size_t i = 0; i < problems.size(); ++i) {
    // A table of timings has hundreds of rows for each problem.
    const bool repeats = i > 0 && problems[i] == problems[i - 1];
    tasks.push_back(repeats ? tasks.back() : task_of(Workload::packed(problems[i], constraints)));
    if (problem_of(tasks.back()) != problems[i])
      tasks.back().as_written = std::make_shared<Task>(task_of({problems[i]}));
  }
  return tasks;
}

}  // namespace tilewise::gemm
