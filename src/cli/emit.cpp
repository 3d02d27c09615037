#include "ops/gemm/cutlass/emit.hpp"

#include "base/error.hpp"
#include "base/files.hpp"
#include "base/log.hpp"
#include "cli/gemm_options.hpp"
#include "cli/selector_options.hpp"
#include "ops/gemm/cutlass/model.hpp"

namespace tilewise::cli {
namespace {

struct EmitArguments {
  ProblemOptions problems;
  DeviceOptions device;
  SelectorOptions selector;
  std::string form = "source";
  std::string name = "tilewise_gemm";
  std::int64_t rank = 1;
  std::optional<std::string> output;
};

void note_library_differences(const gemm::cutlass::Candidate& candidate) {
  if (const char* reason = gemm::cutlass::library_objection(candidate)) {
    note("{}; --stock picks among the kinds that it has", reason);
  }
  if (candidate.stream_k && candidate.config.split_k == 1) {
    note("the pick forces stream-K, but cutlass_profiler leaves that to CUTLASS's heuristic");
  }
}

std::string emitted_text(const EmitArguments& arguments, const gemm::Workload& workload,
                         const gemm::cutlass::Candidate& candidate) {
  if (arguments.form == "source") return source_file(workload, candidate, arguments.name);
  const std::string line = arguments.form == "name" ? library_name(workload.problem, candidate)
                                                    : profiler_command(workload.problem, candidate);
  note_library_differences(candidate);
  return line + "\n";
}

void emit_picks(const EmitArguments& arguments) {
  const auto rank = static_cast<std::size_t>(arguments.rank);
  const std::vector<ops::Task> problems = arguments.problems.tasks(gemm::operation());
  if (arguments.form == "source" && problems.size() > 1) {
    reject(
        "a source file holds one kernel, but {} problems are given; emit each with its own --name",
        problems.size());
  }
  const ops::Selector selector = arguments.selector.selector();
  const Device::State device(arguments.device.device().state().description, selector);
  std::string text;
  for (const ops::Task& task : problems) {
    const auto selection = select_or_warn(device, task, rank);
    if (selection.picks.size() < rank) {
      reject("--rank is {}, but only {} kernels are legal", rank, selection.picks.size());
    }
    text += emitted_text(arguments, gemm::workload_of(task),
                         gemm::cutlass::candidate_of(selection.picks.back().kernel));
  }
  if (!arguments.output) return fmt::print("{}", text);
  write_file(*arguments.output, text);
}

void declare_emit(Command& command) {
  EmitArguments& arguments = command.action(emit_picks);
  arguments.problems.declare(command);
  arguments.selector.declare(command, {"cutlass"});
  arguments.device.declare(command);
  command.section("Output")
      .choice("--as", &arguments.form, {"source", "profiler", "name"},
              "A CUDA C++ file, a cutlass_profiler command, or the kernel's name in its library")
      .option("--name NAME", &arguments.name,
              "The source file's extern \"C\" function (default: tilewise_gemm)")
      .option("--rank N", &arguments.rank,
              "Which pick, as 'tilewise select --top' numbers them (default: 1)")
      .within(1, static_cast<std::int64_t>(gemm::cutlass::family().facts.most_picks))
      .option("--output FILE", &arguments.output, "Where to write (default: stdout)")
      .example("tilewise emit 4096x14336x4096 --epilogue bias_gelu --name up --output up.cu")
      .example("tilewise emit --problems problems.json --stock --as profiler");
}

const Registration emit_command("emit", "Write the CUTLASS kernel picked for a GEMM", declare_emit);

}  // namespace
}  // namespace tilewise::cli
