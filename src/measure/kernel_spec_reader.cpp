#include <algorithm>
#include <cmath>

#include "base/error.hpp"
#include "base/files.hpp"
#include "base/ranges.hpp"
#include "base/text.hpp"
#include "measure/kernel_spec.hpp"
#include "measure/source_files.hpp"
#include "measure/spec_fields.hpp"
#include "space/limits.hpp"

namespace tilewise {
namespace {

constexpr double largest_argument_bytes = 0x1p38;
constexpr std::array<std::string_view, 3> axis_names{"X", "Y", "Z"};

class KernelSpecReader {
 public:
  KernelSpecReader(const JsonView& section, const Space& space, std::filesystem::path folder)
      : section_(section), space_(space), folder_(std::move(folder)) {}

  KernelSpec read(const Variables& constants) {
    spec_.language = static_cast<KernelSpec::Language>(
        read_choice(section_.at("Language"), {"CUDA", "OpenCL", "C", "C++", "Fortran"}));
    if (spec_.is_host_code()) spec_.compiler = section_.text_or("Compiler", "");
    spec_.folder = folder_;
    spec_.constants = read_constants(section_, constants);
    spec_.not_macros = transformed(items_of(section_, "NotMacros"), &JsonView::text);
    names_ = names_with(space_.names(), spec_.constants);
    fixed_ = space_.value_lists();
    fixed_.insert(spec_.constants.begin(), spec_.constants.end());
    check_macro_names();
    if (const auto device = section_.find("Device")) {
      spec_.platform = static_cast<int>(device->integer_or("PlatformId", 0));
      spec_.device = static_cast<int>(device->integer_or("DeviceId", 0));
    }
    const SortedOptions options =
        sort_options(transformed(items_of(section_, "CompilerOptions"), &JsonView::text), folder_);
    spec_.include_folders = options.include_folders;
    spec_.compiler_options = options.others;
    spec_.section_text = canonical_text(section_);
    for (const JsonView& argument : items_of(section_, "Arguments")) read_argument(argument);
    for (const JsonView& kernel : items_of(section_, "Kernels")) read_kernel(kernel, true);
    if (spec_.kernels.empty()) read_kernel(section_, false);
    for (const JsonView& check : items_of(section_, "ReferenceArguments")) read_check(check);
    if (const auto reference = section_.find("ReferenceKernel")) read_reference(*reference);
    return std::move(spec_);
  }

 private:
  void check_macro_names() const {
    for (const std::string& name : names_) {
      if (macro_name(name) != name) {
        reject("{}: {} cannot be the name of a macro; use letters, digits and underscores",
               section_.place(), in_quotes(name));
      }
    }
  }

  void read_kernel(const JsonView& json, bool is_in_pipeline) {
    KernelProgram& program = spec_.kernels.emplace_back(KernelProgram{
        .name = json.at("KernelName").text(), .arguments = indices(spec_.arguments.size())});
    if (is_in_pipeline) {
      json.allow_keys({"KernelName", "KernelFile", "Arguments", "GlobalSize", "LocalSize",
                       "GlobalSizeType", "ProblemSize", "GridDivX", "GridDivY", "GridDivZ",
                       "SharedMemory"});
      read_passed_arguments(json, program);
    }
    read_geometry(json, program);
    read_source((json.find("KernelFile") ? json : section_).at("KernelFile"), program);
  }

  void read_passed_arguments(const JsonView& json, KernelProgram& program) const {
    if (!json.find("Arguments")) return;
    program.arguments.clear();
    for (const JsonView& name : items_of(json, "Arguments")) {
      const auto found = std::ranges::find(spec_.arguments, name.text(), &KernelArgument::name);
      if (found == spec_.arguments.end()) name.expected("the Name of one of the arguments");
      program.arguments.push_back(found - spec_.arguments.begin());
    }
  }

  void read_source(const JsonView& file, KernelProgram& program) const {
    program.file = existing_file(file, folder_);
    program.source = read_text(program.file);
  }

  /// Kernel Tuner divides ProblemSize by GridDivX, Y and Z. KTT has GlobalSize.
  void read_geometry(const JsonView& json, KernelProgram& program) const {
    if (spec_.is_host_code()) return;
    const auto inherited = [&](std::string_view key) { return json.find(key) ? json : section_; };
    const std::vector<JsonView> problem = items_of(inherited("ProblemSize"), "ProblemSize");
    const bool divided = json.find("GridDivX") || json.find("GridDivY") || json.find("GridDivZ");
    const bool by_problem = !problem.empty() && (divided || !json.find("GlobalSize"));
    const bool is_in_pipeline = section_.find("Kernels").has_value();
    const auto unit = (is_in_pipeline ? inherited("GlobalSizeType") : json).find("GlobalSizeType");
    const bool counts_threads = unit ? read_choice(*unit, {"CUDA", "OpenCL", "Vulkan"}) == 1
                                     : spec_.language == KernelSpec::Language::opencl;
    for (std::size_t i = 0; i < axis_names.size(); ++i) {
      const std::string_view name = axis_names.at(i);
      KernelProgram::Axis& axis = program.axes.at(i);
      if (const auto threads = json.at("LocalSize").find(name)) {
        axis.threads = read_expression(*threads, names_);
      }
      if (by_problem) {
        if (i < problem.size()) axis.extent = read_expression(problem[i], names_);
        for (const JsonView& divisor : items_of(json, fmt::format("GridDiv{}", name))) {
          axis.divisors.push_back(read_expression(divisor, names_));
        }
        if (!json.find(fmt::format("GridDiv{}", name))) axis.divisors = {axis.threads};
      } else if (const auto extent = json.at("GlobalSize").find(name)) {
        axis.extent = read_expression(*extent, names_);
        if (counts_threads) axis.divisors = {axis.threads};
      }
    }
    if (const auto shared = json.find("SharedMemory")) {
      program.shared_bytes = read_expression(*shared, names_);
    }
  }

  Value fixed_value(const JsonView& json) {
    Value value = steps_.evaluate(read_expression(json, names_), fixed_);
    if (!value.is_number()) {
      json.expected("a number that is the same for every configuration, such as max(parameter)");
    }
    return value;
  }

  Fill read_fill(const JsonView& json) {
    Fill fill{.is_stated = json.find("FillType") || json.find("FillValue")};
    if (const auto type = json.find("FillType")) {
      fill.kind = static_cast<Fill::Kind>(
          read_choice(*type, {"Constant", "Random", "Generator", "BinaryRaw"}));
    }
    fill.seed = json.integer_or("RandomSeed", std::ssize(spec_.arguments));
    if (fill.kind == Fill::Kind::random) fill.value = 1;
    if (const auto value = json.find("FillValue")) fill.value = fixed_value(*value);
    if (fill.kind == Fill::Kind::generator) {
      fill.generator = read_expression(json.at("DataSource"), names_with({"i"}, spec_.constants));
    }
    if (fill.kind == Fill::Kind::file) fill.file = existing_file(json.at("DataSource"), folder_);
    return fill;
  }

  static void check_file_size(const JsonView& json, const Fill& fill,
                              const KernelArgument& target) {
    if (fill.kind != Fill::Kind::file || file_size(fill.file) == target.bytes()) return;
    reject("{}: {} has {} bytes, and the argument {} has {}", json.place(), fill.file.string(),
           file_size(fill.file), in_quotes(target.name), target.bytes());
  }

  static ElementType read_type(const JsonView& json) {
    const JsonView name = json.at("Type");
    if (const auto type = ElementType::named(name.text())) return *type;
    if (name.text() != "custom") {
      name.expected("a type such as int32, uint8, half, bfloat16, float, float4, double or custom");
    }
    const std::int64_t size = json.at("TypeSize").integer();
    if (size < 1 || size > 4096) json.at("TypeSize").expected("a size from 1 to 4096 bytes");
    return {ElementType::Kind::unsigned_integer, 1, static_cast<std::size_t>(size)};
  }

  std::size_t read_count(const JsonView& json, const KernelArgument& argument) {
    if (argument.fill.kind == Fill::Kind::file && !json.find("Size")) {
      return std::max<std::size_t>(file_size(argument.fill.file) / argument.bytes(), 1);
    }
    if (argument.memory == KernelArgument::Memory::symbol && !json.find("Size")) return 1;
    const double count = fixed_value(json.at("Size")).as_real();
    if (!(count >= 1) || count * static_cast<double>(argument.bytes()) > largest_argument_bytes) {
      json.at("Size").expected("at least one element, and at most 256 GiB");
    }
    return static_cast<std::size_t>(std::ceil(count));
  }

  void read_argument(const JsonView& json) {
    using Memory = KernelArgument::Memory;
    const bool cuda = spec_.language == KernelSpec::Language::cuda;
    KernelArgument argument{
        .name = json.text_or("Name", fmt::format("argument {}", spec_.arguments.size())),
        .type = read_type(json),
        .memory = static_cast<Memory>(
            read_choice(json.at("MemoryType"), {"Scalar", "Vector", "Local", "Symbol"})),
        .fill = read_fill(json)};
    if (argument.memory == Memory::symbol && !cuda) {
      json.at("MemoryType").expected("Scalar, Vector or Local, since only CUDA has symbols");
    }
    if (argument.memory == Memory::local && spec_.is_host_code()) {
      json.at("MemoryType").expected("Scalar or Vector, since a host has no local memory");
    }
    if (const auto formula = json.find("Value")) {
      if (argument.memory != Memory::scalar) formula->refuse("only a Scalar has one");
      argument.formula = read_expression(*formula, names_);
    }
    argument.fills_symbol =
        argument.memory == Memory::symbol || (cuda && json.text_or("MemType", "") == "Constant");
    if (argument.memory == Memory::local) {
      argument.local_count = read_expression(json.at("Size"), names_);
    } else if (argument.memory != Memory::scalar) {
      argument.count = read_count(json, argument);
    }
    if (argument.memory == Memory::vector) {
      const auto named = json.find("AccessType");
      const std::size_t access =
          named ? read_choice(*named, {"ReadOnly", "WriteOnly", "ReadWrite"}) : 2;
      argument.is_output = access > 0;
      argument.is_write_only = access == 1;
    }
    check_file_size(json, argument.fill, argument);
    spec_.arguments.push_back(std::move(argument));
  }

  static Tolerance read_tolerance(const JsonView& json, const ElementType& type) {
    const Tolerance usual = Tolerance::usual_for(type);
    if (!json.find("ValidationMethod") && !json.find("ValidationThreshold")) {
      return {json.real_or("AbsoluteTolerance", usual.absolute),
              json.real_or("RelativeTolerance", usual.relative), false,
              !json.find("AbsoluteTolerance")};
    }
    const double threshold = json.real_or("ValidationThreshold", 1e-4);
    const auto named = json.find("ValidationMethod");
    const std::size_t method =
        named ? read_choice(*named, {"SideBySideComparison", "SideBySideRelativeComparison",
                                     "AbsoluteDifference"})
              : 0;
    if (method == 1) return {usual.absolute, threshold, false, true};
    return {threshold, 0, method == 2, !json.find("ValidationThreshold")};
  }

  void read_check(const JsonView& json) {
    const JsonView name = json.at("TargetName");
    const auto target = std::ranges::find(spec_.arguments, name.text(), &KernelArgument::name);
    if (target == spec_.arguments.end() || target->memory != KernelArgument::Memory::vector) {
      name.expected("the Name of one of the Vector arguments");
    }
    const Fill expected = read_fill(json);
    check_file_size(json, expected, *target);
    spec_.checks.push_back({static_cast<std::size_t>(target - spec_.arguments.begin()), expected,
                            read_tolerance(json, target->type)});
  }

  void read_reference(const JsonView& json) {
    json.allow_keys({"KernelName", "KernelFile", "Arguments", "ProblemSize", "Configuration",
                     "GlobalSize", "LocalSize", "GlobalSizeType", "GridDivX", "GridDivY",
                     "GridDivZ", "SharedMemory", "AbsoluteTolerance", "RelativeTolerance",
                     "ValidationMethod", "ValidationThreshold"});
    spec_.reference = spec_.kernels;
    if (spec_.kernels.size() > 1 && json.find("KernelName")) {
      spec_.reference = {{.file = spec_.kernels.front().file,
                          .source = spec_.kernels.front().source,
                          .arguments = indices(spec_.arguments.size())}};
    }
    if (spec_.reference.size() == 1) read_reference_kernel(json, spec_.reference.front());

    // The tuned kernel may share the file, so every parameter needs some value.
    Variables& configuration = spec_.reference_configuration;
    Random random(0);
    configuration =
        space_.variables(space_.default_configuration().value_or(space_.sample(random)));
    if (const auto given = json.find("Configuration")) {
      given->allow_keys({space_.names().begin(), space_.names().end()});
      for (const auto& [name, value] : given->members()) configuration[name] = read_scalar(value);
    }
    check_outputs_against_reference(json);
  }

  void read_reference_kernel(const JsonView& json, KernelProgram& program) {
    program.name = json.text_or("KernelName", program.name);
    if (const auto file = json.find("KernelFile")) read_source(*file, program);
    read_passed_arguments(json, program);
    const auto is_given = [&](std::string_view key) { return json.find(key).has_value(); };
    constexpr std::array sizes{"LocalSize", "GlobalSize", "GridDivX", "GridDivY", "GridDivZ"};
    if (std::ranges::any_of(sizes, is_given) || spec_.kernels.size() > 1) {
      program.axes = {};
      read_geometry(json, program);
    } else if (!spec_.is_host_code()) {
      const KernelProgram& tuned = spec_.kernels.front();
      spec_.reference_borrows_grid = program.name != tuned.name || program.file != tuned.file;
    }
    if (const auto shared = json.find("SharedMemory")) {
      program.shared_bytes = read_expression(*shared, names_);
    }
  }

  void check_outputs_against_reference(const JsonView& json) {
    for (std::size_t i = 0; i < spec_.arguments.size(); ++i) {
      const bool checked = std::ranges::count(spec_.checks, i, &OutputCheck::argument) > 0;
      if (spec_.arguments[i].is_output && !checked) {
        spec_.checks.push_back({i, std::nullopt, read_tolerance(json, spec_.arguments[i].type)});
      }
    }
    if (spec_.checks.empty()) {
      reject("{}: there is no output to compare; make an argument WriteOnly or ReadWrite",
             json.place());
    }
  }

  JsonView section_;
  Space space_;
  std::filesystem::path folder_;
  KernelSpec spec_;
  /// Of the parameters and the constants.
  std::vector<std::string> names_;
  /// Buffers serve every configuration, so in their sizes a parameter is the list of its values.
  Variables fixed_;
  SharedSteps steps_;
};

}  // namespace

KernelSpec read_kernel_spec(const JsonView& section, const Space& space,
                            const std::filesystem::path& folder, const Variables& constants) {
  return KernelSpecReader(section, space, folder).read(constants);
}

}  // namespace tilewise
