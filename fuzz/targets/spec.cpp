// T1 files: a space, the kernel or command to tune, and how to search.

#include "measure/command_spec.hpp"
#include "measure/kernel_spec.hpp"
#include "paths.hpp"
#include "readers.hpp"
#include "tune/spec_options.hpp"

namespace tilewise::fuzz {
namespace {

/// Building a space is most of the work, so the readers share the last one.
const TuningSpec& spec_of(std::string_view input) {
  static std::string last_input;
  static std::optional<TuningSpec> spec;
  if (input != last_input) {
    last_input = input;
    spec.reset();
    spec.emplace(last_input, scratch_folder() / "spec.json");
  }
  if (!spec) reject("it was refused before");
  return *spec;
}

Variables any_configuration(const Space& space) {
  Random random(1);
  return space.variables(space.sample(random));
}

void read_spec_space(std::string_view input) {
  const Space& space = spec_of(input).space();
  Random random(1);
  require(space.valid(space.sample_point(random)), "a sample is valid");
  if (space.listed()) require(space.valid(space.point_at(space.size() - 1)), "the last is valid");
  space.default_configuration();
}

void read_spec_kernel(std::string_view input) {
  [[maybe_unused]] static const bool has_files = [] {
    for (const char* name : {"blur.cu", "faults.cu", "matmul.cl", "polynomial.cu", "data.bin"}) {
      scratch_file(name, "#pragma unroll loop_unroll_factor_x\ngrid_size_x\n");
    }
    return true;
  }();
  const TuningSpec& spec = spec_of(input);
  const JsonView section = spec.root().at("KernelSpecification");
  refuse_outside_paths(section);
  const KernelSpec kernel = read_kernel_spec(section, spec.space(), scratch_folder());
  kernel.configured_source(kernel.kernels.back(), any_configuration(spec.space()));
  for (const auto& each : kernel.reference) kernel.shape(each, kernel.reference_configuration);
  for (const KernelArgument& argument : kernel.arguments) {
    if (argument.bytes() > 256) continue;
    require(kernel.content(argument, argument.fill).size() == argument.bytes(), "it is filled");
  }
}

void read_spec_command(std::string_view input) {
  const TuningSpec& spec = spec_of(input);
  const JsonView section = spec.root().at("CommandSpecification");
  refuse_outside_paths(section);
  const CommandSpec command = read_command_spec(section, spec.space(), scratch_folder());
  const Variables configuration = any_configuration(spec.space());
  // An invocation only describes a command.
  command.invocation(command.run, configuration, "own");
  if (!command.build.words.empty()) command.invocation(command.build, configuration, "own");
}

void read_spec_search(std::string_view input) {
  const TuningSpec& spec = spec_of(input);
  const SearchOptions options = read_search_options(spec);
  require(!options.objectives.empty(), "there is an objective");
  check_metrics(spec, options);
}

constexpr Reader readers_of_specs[] = {{"space", read_spec_space},
                                       {"kernel", read_spec_kernel},
                                       {"command", read_spec_command},
                                       {"search", read_spec_search}};

}  // namespace

Readers spec_readers() { return readers_of_specs; }

}  // namespace tilewise::fuzz
