#include <memory>

#include "base/error.hpp"
#include "base/log.hpp"
#include "blas/catalog.hpp"
#include "blas/device_state.hpp"
#include "cli/gemm_options.hpp"
#include "gemm/names.hpp"
#include "report/gemm_tables.hpp"
#include "select/selector.hpp"

namespace tilewise::cli {
namespace {

struct SelectArguments {
  ProblemOptions problems;
  DeviceOptions device;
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

void select_kernels(const SelectArguments& arguments) {
  if (arguments.top < 1) reject("--top is {}; expected 1 or more", arguments.top);
  if (arguments.explain && arguments.precompiled)
    reject("--explain is about the free choice; drop it or --precompiled");
  const std::vector<Problem> problems = arguments.problems.problems();
  Constraints constraints = arguments.problems.constraints();
  constraints.use_tuned = arguments.device.use_tuned();
  const Device device = arguments.device.device();
  if (device.state().description.compute_capability != 90) {
    note("{} is not a Hopper GPU, so matmul prefers cuBLASLt to these kernels", device.name());
  }
  std::vector<report::RankedPicks> ranked;
  ranked.reserve(problems.size());
  for (const Problem& problem : problems) {
    ranked.push_back({problem, (arguments.precompiled ? rank_precompiled : rank)(
                                   problem, arguments.top, device, constraints)});
  }
  const report::Format format = report::parse_format(arguments.format);
  report::picks_table(ranked, format).print(format);
  if (!arguments.explain) return;
  for (const Problem& problem : problems) {
    fmt::print(format == report::Format::table ? stdout : stderr, "\n{}",
               explain(problem, device, constraints));
  }
}

void declare_select(Command& command) {
  const auto arguments = std::make_shared<SelectArguments>();
  arguments->problems.declare(command);
  arguments->device.declare(command);
  command.option("--top N", &arguments->top, "How many picks to list for each problem")
      .flag("--explain", &arguments->explain,
            "Say what bounds each pick, and why the runners-up lose")
      .flag("--precompiled", &arguments->precompiled, "Choose only among the kernels in the cache")
      .choice("--format", &arguments->format, report::format_names(), "How to print the picks")
      .example("tilewise select 4096x14336x4096 --explain")
      .example("tilewise select --problems bench/shapes.csv --device h200 --top 3 --format csv")
      .action([arguments] { select_kernels(*arguments); });
}

const Registration select_command("select", "Pick a GEMM kernel without running any",
                                  declare_select);

}  // namespace
}  // namespace tilewise::cli
