#include <memory>

#include "base/error.hpp"
#include "base/log.hpp"
#include "blas/catalog.hpp"
#include "blas/device_state.hpp"
#include "cli/common_options.hpp"
#include "cli/gemm_options.hpp"
#include "cli/selector_options.hpp"
#include "ops/gemm/names.hpp"
#include "ops/gemm/sm90/funnel.hpp"
#include "report/gemm_tables.hpp"

namespace tilewise::cli {
namespace {

struct SelectArguments {
  ProblemOptions problems;
  DeviceOptions device;
  SelectorOptions selector;
  std::string family;
  std::int64_t top = 1;
  bool explain = false;
  bool precompiled = false;
  std::string format = "table";
};

std::vector<Pick> rank_precompiled(const Problem& problem, std::size_t count, const Device& device,
                                   const Constraints& constraints) {
  if (gemm::is_empty(problem)) return {Pick{}};
  const gemm::Workload workload = gemm::Workload::packed(problem, constraints);
  const DeviceDescription& description = device.state().description;
  std::vector<Pick> picks;
  for (const auto& scored : selection::rank_compiled(
           workload, description, blas::compiled_configs(workload, description), count)) {
    picks.push_back({scored.config(), scored.microseconds()});
  }
  if (picks.empty())
    fail("no cached kernel can run {}; run 'tilewise precompile' for it", gemm::describe(problem));
  return picks;
}

template <typename Picks>
void print_picks(const std::vector<Picks>& ranked, const std::string& format_name,
                 const std::string& explanations) {
  const report::Format format = report::parse_format(format_name);
  report::picks_table(ranked, format).print(format);
  fmt::print(format == report::Format::table ? stdout : stderr, "{}", explanations);
}

void select_cutlass(const SelectArguments& arguments) {
  namespace cutlass = selection::cutlass;
  const auto top = static_cast<std::size_t>(arguments.top);
  if (top > cutlass::most_picks)
    reject("--top is {}; expected at most {}", top, cutlass::most_picks);
  if (arguments.precompiled) {
    reject("the cache holds only native kernels; list your CUTLASS ones with --candidates FILE");
  }
  const std::vector<Problem> problems = arguments.problems.problems();
  const cutlass::Selector selector = arguments.selector.cutlass_selector();
  const Device device = arguments.device.device();
  const DeviceDescription& description = device.state().description;
  // An explanation looks further down the ranking, for runners-up with other tiles.
  const std::size_t count = std::max<std::size_t>(top, arguments.explain ? 48 : 0);
  std::vector<report::CutlassPicks> ranked;
  std::string explanations;
  for (const Problem& problem : problems) {
    const auto workload = gemm::Workload::packed(problem, arguments.problems.constraints());
    cutlass::Selection selection = selector.select(workload, description, count);
    warn_if_doubtful(problem, selection);
    if (arguments.explain) explanations += "\n" + explain(workload, description, selection);
    selection.picks.resize(std::min(top, selection.picks.size()));
    selection.picks.shrink_to_fit();
    ranked.push_back({problem, std::move(selection)});
  }
  print_picks(ranked, arguments.format, explanations);
}

void select_triton(const SelectArguments& arguments) {
  if (arguments.precompiled) {
    reject("the cache holds only native kernels; list your Triton ones with --candidates FILE");
  }
  const std::optional<selection::Ranker> ranker = arguments.selector.ranker("triton");
  const auto listed = arguments.selector.triton_candidates();
  const Device device = arguments.device.device();
  const DeviceDescription& description = device.state().description;
  std::vector<report::TritonPicks> ranked;
  std::string explanations;
  for (const Problem& problem : arguments.problems.problems()) {
    const auto workload = gemm::Workload::packed(problem, arguments.problems.constraints());
    selection::triton::Selection selection = selection::triton::select(
        workload, description, listed ? *listed : gemm::triton::built_in_candidates(problem.dtype),
        ranker ? &*ranker : nullptr, arguments.selector.falls_back());
    if (selection.is_doubtful) warn("{}: ranked by {}", gemm::describe(problem), selection.account);
    if (arguments.explain) explanations += "\n" + explain(workload, description, selection);
    selection.picks.resize(std::min<std::size_t>(arguments.top, selection.picks.size()));
    selection.picks.shrink_to_fit();
    ranked.push_back({problem, std::move(selection)});
  }
  print_picks(ranked, arguments.format, explanations);
}

void select_native(const SelectArguments& arguments) {
  if (arguments.explain && arguments.precompiled)
    reject("--explain is about the free choice; drop it or --precompiled");
  const std::vector<Problem> problems = arguments.problems.problems();
  Constraints constraints = arguments.problems.constraints();
  constraints.use_tuned = arguments.device.use_tuned();
  const Device device = arguments.selector.choosing_on(arguments.device.device());
  const Device::State& state = device.state();
  if (state.description.compute_capability != 90) {
    note("{} is not a Hopper GPU, so matmul prefers cuBLASLt to these kernels", device.name());
  }
  std::vector<report::RankedPicks> ranked;
  ranked.reserve(problems.size());
  for (const Problem& problem : problems) {
    ranked.push_back({problem, (arguments.precompiled ? rank_precompiled : rank)(
                                   problem, arguments.top, device, constraints)});
    if (arguments.precompiled || gemm::is_empty(problem)) continue;
    ranked.back().selector =
        state.chooser.judge(gemm::Workload::packed(problem, constraints), state.description).name();
  }
  const report::Format format = report::parse_format(arguments.format);
  report::picks_table(ranked, format).print(format);
  if (!arguments.explain) return;
  for (const Problem& problem : problems) {
    fmt::print(format == report::Format::table ? stdout : stderr, "\n{}",
               explain(problem, device, constraints));
  }
}

void select_kernels(const SelectArguments& arguments) {
  if (arguments.family == "triton") return select_triton(arguments);
  const std::string_view usual = arguments.selector.lists_candidates() ? "cutlass" : "native";
  const bool cutlass = (arguments.family.empty() ? usual : arguments.family) == "cutlass";
  (cutlass ? select_cutlass : select_native)(arguments);
}

void declare_select(Command& command) {
  const auto arguments = std::make_shared<SelectArguments>();
  arguments->problems.declare(command);
  command.section("Kernels").choice(
      "--family", &arguments->family, {"native", "cutlass", "triton"},
      "Whose kernels (default: native, or with --candidates cutlass)");
  arguments->selector.declare(command);
  arguments->device.declare(command);
  arguments->device.declare_no_tuned(command);
  command.flag("--precompiled", &arguments->precompiled,
               "Choose only among the kernels in the cache");
  declare_format(command, arguments->format);
  command.option("--top N", &arguments->top, "How many picks to list for each problem (default: 1)")
      .within(1)
      .flag("--explain", &arguments->explain,
            "Say what bounds each pick, and why the runners-up lose")
      .example("tilewise select 4096x14336x4096 --explain")
      .example("tilewise select --problems bench/shapes.csv --device h200 --top 3 --format csv")
      .example("tilewise select 16x4096x4096 --family cutlass --candidates compiled.csv")
      .action([arguments] { select_kernels(*arguments); });
}

const Registration select_command("select", "Pick a GEMM kernel without running any",
                                  declare_select);

}  // namespace
}  // namespace tilewise::cli
