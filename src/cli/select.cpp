#include "base/error.hpp"
#include "base/log.hpp"
#include "cli/common_options.hpp"
#include "cli/gemm_options.hpp"
#include "cli/selector_options.hpp"
#include "jit/catalog.hpp"
#include "ops/gemm/sm90/cover.hpp"
#include "report/kernel_tables.hpp"

namespace tilewise::cli {
namespace {

struct SelectArguments {
  ProblemOptions problems;
  DeviceOptions device;
  SelectorOptions selector;
  std::int64_t top = 1;
  bool explain = false;
  bool precompiled = false;
  std::string format = "table";
};

ops::Selection select_precompiled(const Device::State& device, const ops::Task& task,
                                  std::size_t count) {
  if (!device.is_native()) {
    reject("the cache holds only native kernels; list your own with --candidates FILE");
  }
  const gemm::Workload& workload = gemm::workload_of(task);
  if (gemm::is_empty(workload.problem)) return device.select(task);
  ops::Selection selection =
      gemm::sm90::select_compiled(device.selector, workload, device.description,
                                  jit::compiled_configs(workload, device.description), count);
  if (selection.picks.empty()) {
    fail("no cached kernel can run {}; run 'tilewise precompile' for it",
         selection.task.describe());
  }
  selection.task = task;
  return selection;
}

void select_kernels(const SelectArguments& arguments) {
  const ops::Selector selector = arguments.selector.selector();
  const ops::Family& family = *selector.family;
  const auto top = static_cast<std::size_t>(arguments.top);
  if (top > family.facts.most_picks)
    reject("--top is {}; expected at most {}", top, family.facts.most_picks);
  if (arguments.explain && arguments.precompiled) {
    reject("--explain is about the free choice; drop it or --precompiled");
  }
  const std::vector<ops::Task> tasks =
      arguments.problems.tasks(family.facts.operation, arguments.device.use_tuned());
  const Device::State device(arguments.device.device().state().description, selector);
  if (device.is_native() && !gemm::sm90::runs_on(device.description)) {
    note("{} is not a Hopper GPU, so matmul prefers cuBLASLt to these kernels",
         device.description.name);
  }
  std::vector<ops::Selection> selections;
  std::string explanations;
  for (const ops::Task& task : tasks) {
    selections.push_back(
        (arguments.precompiled ? select_precompiled : select_or_warn)(device, task, top));
    if (arguments.explain) explanations += "\n" + device.explain(task);
  }
  const report::Format format = report::parse_format(arguments.format);
  report::picks_table(family, selections, format).print(format);
  fmt::print(format == report::Format::table ? stdout : stderr, "{}", explanations);
}

void declare_select(Command& command) {
  SelectArguments& arguments = command.action(select_kernels);
  arguments.problems.declare(command);
  arguments.selector.declare(command);
  arguments.device.declare(command);
  arguments.device.declare_no_tuned(command);
  command.flag("--precompiled", &arguments.precompiled,
               "Choose only among the built-in and the cached kernels");
  declare_format(command, arguments.format);
  command.option("--top N", &arguments.top, "How many picks to list for each problem (default: 1)")
      .within(1)
      .flag("--explain", &arguments.explain,
            "Say what bounds each pick, and why the runners-up lose")
      .example("tilewise select 4096x14336x4096 --explain")
      .example("tilewise select --problems bench/shapes.csv --device h200 --top 3 --format csv")
      .example("tilewise select --family attention 32x1024x32x8x128")
      .example("tilewise select 16x4096x4096 --family cutlass --candidates compiled.csv");
}

const Registration select_command("select", "Pick a GEMM kernel without running any",
                                  declare_select);

}  // namespace
}  // namespace tilewise::cli
