#include "measure/output_checker.hpp"

#include <algorithm>
#include <cmath>

#include "base/math.hpp"

namespace tilewise {
namespace {

bool is_all_zeros(std::string_view buffer) {
  return buffer.find_first_not_of('\0') == std::string_view::npos;
}

std::string_view element_of(std::string_view buffer, const ElementType& type, std::size_t index) {
  return buffer.substr(index * type.bytes, type.bytes);
}

void put_wrong_value(const ElementType& type, std::string& buffer, std::string_view expected,
                     std::size_t index) {
  if (!type.is_integer()) {
    return type.store(buffer, index, std::isnan(type.load(expected, index)) ? 0.0 : std::nan(""));
  }
  for (std::size_t byte = index * type.bytes; byte < (index + 1) * type.bytes; ++byte) {
    buffer[byte] = static_cast<char>(expected[byte] ^ 0x55);
  }
}

}  // namespace

bool OutputChecker::Output::accepts(std::string_view content, std::size_t element) const {
  return tolerance.allows(argument->type, content, expected, element);
}

OutputChecker::OutputChecker(const KernelSpec& spec, KernelBackend& backend, Build reference)
    : spec_(spec), backend_(backend), reference_(std::move(reference)) {
  for (const KernelArgument& argument : spec.arguments) {
    contents_.push_back(spec.content(argument, argument.fill));
  }
  for (const OutputCheck& check : spec.checks) {
    outputs_.push_back({&spec.arguments[check.argument], contents_[check.argument]});
  }
  find_expected();
  poison();
  refuse_empty_check();

  // Zeros that come of inputs left at zero would pass a kernel that computes nothing.
  const bool is_by_kernel = std::ranges::none_of(
      spec.checks, [](const OutputCheck& check) { return check.expected.has_value(); });
  if (spec.reference.empty() || !is_by_kernel ||
      !std::ranges::all_of(outputs_, is_all_zeros, &Output::expected)) {
    return;
  }
  for (std::size_t i = 0; i < contents_.size(); ++i) {
    const KernelArgument& argument = spec.arguments[i];
    if (argument.memory != KernelArgument::Memory::vector || argument.is_write_only ||
        argument.fill.is_stated || argument.type.is_integer()) {
      continue;
    }
    contents_[i] = spec.content(argument, {.kind = Fill::Kind::random, .value = 1, .seed = i});
    const auto output = std::ranges::find(outputs_, &argument, &Output::argument);
    if (output != outputs_.end()) output->filled = contents_[i];
  }
  find_expected();
  poison();
}

void OutputChecker::check(const Trial& trial, const Build& build) {
  const std::vector<KernelStage> stages = prepare(spec_.kernels, build, trial.configuration);
  std::vector<std::string> actual = launch(stages, &Output::poisoned, trial);
  if (!first_mismatch(actual)) return;
  if (needs_its_fill(actual)) actual = launch(stages, &Output::filled, trial);
  const std::optional<std::string> mismatch = first_mismatch(actual);
  if (!mismatch) return;
  if (!spec_.reference_borrows_grid) throw LaunchFailure(Status::wrong_answer, *mismatch);
  refuse_partial_reference(stages.front().shape, actual);
  throw LaunchFailure(Status::wrong_answer,
                      fmt::format("{}; the reference has no grid of its own, and ran on that of {}",
                                  *mismatch, settings_text(spec_.reference_configuration)));
}

void OutputChecker::find_expected() {
  std::vector<std::string> computed = run_reference(&Output::filled);
  for (std::size_t i = 0; i < outputs_.size(); ++i) {
    const OutputCheck& check = spec_.checks[i];
    Output& output = outputs_[i];
    output.expected =
        check.expected ? spec_.content(*output.argument, *check.expected) : std::move(computed[i]);
    output.tolerance = check.tolerance.scaled_to(output.argument->type, output.expected);
  }
}

void OutputChecker::poison() {
  bool asks_reference = false;
  for (std::size_t i = 0; i < outputs_.size(); ++i) {
    Output& output = outputs_[i];
    output.poisoned = output.filled;
    // Data can't tell which elements, such as a border's, are meant to keep a stated fill.
    const bool is_data = spec_.checks[i].expected.has_value();
    if (!output.argument->is_write_only || (is_data && output.argument->fill.is_stated)) continue;
    for (std::size_t element = 0; element < output.elements(); ++element) {
      put_wrong_value(output.argument->type, output.poisoned, output.expected, element);
    }
    asks_reference = asks_reference || !is_data;
  }
  if (!asks_reference) return;
  // What the reference itself leaves alone, or adds to, keeps its fill.
  const std::vector<std::string> computed = run_reference(&Output::poisoned);
  for (std::size_t i = 0; i < outputs_.size(); ++i) {
    Output& output = outputs_[i];
    const std::size_t bytes = output.argument->type.bytes;
    for (std::size_t element = 0; element < output.elements(); ++element) {
      if (spec_.checks[i].expected || output.accepts(computed[i], element)) continue;
      output.poisoned.replace(element * bytes, bytes, output.filled, element * bytes, bytes);
    }
  }
}

void OutputChecker::refuse_empty_check() const {
  if (outputs_.empty()) return;
  std::vector<std::string> untouched;
  std::vector<std::string> cleared;
  for (const Output& output : outputs_) {
    untouched.push_back(output.poisoned);
    cleared.emplace_back(output.filled.size(), '\0');
  }
  const std::string& name = outputs_.front().argument->name;
  if (!first_mismatch(untouched)) {
    reject(
        "a kernel that writes nothing would pass the check, since '{}' starts as it should end; "
        "give the inputs values, such as \"FillType\": \"Random\", or tighten the tolerance",
        name);
  }
  if (!first_mismatch(cleared) && !std::ranges::all_of(outputs_, is_all_zeros, &Output::expected)) {
    reject(
        "a kernel that writes only zeros would pass the check, since the tolerance is larger than "
        "every element of '{}'; tighten it, or leave it out",
        name);
  }
}

void OutputChecker::refuse_partial_reference(const LaunchShape& shape,
                                             std::span<const std::string> actual) {
  const auto refuse = [&] {
    reject(
        "the reference kernel '{}' ran on the grid of {}, which covers only part of the output; "
        "give ReferenceKernel its own GlobalSize and LocalSize",
        names_text(spec_.reference), settings_text(spec_.reference_configuration));
  };
  // The kernel agrees wherever the reference wrote, and has written much more.
  for (std::size_t i = 0; i < outputs_.size(); ++i) {
    const Output& output = outputs_[i];
    const ElementType& type = output.argument->type;
    std::size_t beyond = 0;
    std::size_t wrong = 0;
    for (std::size_t element = 0; element < output.elements(); ++element) {
      if (output.accepts(actual[i], element)) continue;
      const bool is_unwritten =
          element_of(output.expected, type, element) == element_of(output.poisoned, type, element);
      ++(is_unwritten ? beyond : wrong);
    }
    const bool wrote_some = output.expected != output.poisoned;
    if (!spec_.checks[i].expected && wrote_some && wrong == 0 && 4 * beyond >= output.elements()) {
      refuse();
    }
  }
  // Or the reference agrees once it has as many threads, as that of a sum would.
  std::vector<KernelStage> stages = prepare_reference();
  LaunchShape& wider = stages.front().shape;
  const auto narrow = wider.blocks;
  for (std::size_t axis = 0; axis < narrow.size(); ++axis) {
    const std::int64_t threads = shape.blocks.at(axis) * shape.threads.at(axis);
    wider.blocks.at(axis) = std::max(narrow.at(axis), ceil_div(threads, wider.threads.at(axis)));
  }
  if (wider.blocks == narrow) return;
  const std::vector<std::string> computed = launch(stages, &Output::poisoned);
  for (std::size_t i = 0; i < outputs_.size(); ++i) {
    if (find_mismatch(outputs_[i].argument->type, actual[i], computed[i], outputs_[i].tolerance)) {
      return;
    }
  }
  refuse();
}

std::vector<KernelStage> OutputChecker::prepare(std::span<const KernelProgram> kernels,
                                                const Build& build,
                                                const Variables& configuration) try {
  for (std::size_t i = 0; i < contents_.size(); ++i) {
    const KernelArgument& argument = spec_.arguments[i];
    if (argument.formula) contents_[i] = spec_.computed_content(argument, configuration);
  }
  std::vector<KernelStage> stages;
  for (std::size_t i = 0; i < kernels.size(); ++i) {
    stages.push_back({&kernels[i], &build.binaries.at(i), spec_.shape(kernels[i], configuration)});
  }
  return stages;
} catch (const InputError& error) {
  throw LaunchFailure(Status::invalid, error.what());
}

std::vector<std::string> OutputChecker::launch(std::span<const KernelStage> stages, Start start,
                                               const Trial& trial) {
  trial.allow(trial.build_timeout_seconds);
  for (std::size_t i = 0; i < outputs_.size(); ++i) {
    contents_[spec_.checks[i].argument] = outputs_[i].*start;
  }
  backend_.load(stages, contents_);
  trial.start_launch();
  backend_.launch(1);
  trial.allow(trial.build_timeout_seconds);
  std::vector<std::string> actual;
  for (const OutputCheck& check : spec_.checks) actual.push_back(backend_.download(check.argument));
  return actual;
}

std::vector<std::string> OutputChecker::run_reference(Start start) {
  if (spec_.reference.empty()) return {};
  try {
    return launch(prepare_reference(), start);
  } catch (const LaunchFailure& failure) {
    reject("the reference kernel '{}' does not run: {}", names_text(spec_.reference),
           failure.what());
  }
}

std::optional<std::string> OutputChecker::first_mismatch(
    std::span<const std::string> actual) const {
  for (std::size_t i = 0; i < outputs_.size(); ++i) {
    const Output& output = outputs_[i];
    const KernelArgument& argument = *output.argument;
    const auto mismatch =
        find_mismatch(argument.type, actual[i], output.expected, output.tolerance);
    if (!mismatch) continue;
    for (std::size_t element = 0; element < output.elements(); ++element) {
      const std::string_view poison = element_of(output.poisoned, argument.type, element);
      if (element_of(actual[i], argument.type, element) == poison &&
          poison != element_of(output.filled, argument.type, element)) {
        return fmt::format("{}: {}; it is WriteOnly, but [{}] was not overwritten", argument.name,
                           *mismatch, element);
      }
    }
    return fmt::format("{}: {}", argument.name, *mismatch);
  }
  return std::nullopt;
}

/// A kernel may add to a fill that the specification states, as a split sum does. It is then wrong
/// even where the fill is no right answer, unlike one that only skips the elements where it is.
bool OutputChecker::needs_its_fill(std::span<const std::string> actual) const {
  for (std::size_t i = 0; i < outputs_.size(); ++i) {
    const Output& output = outputs_[i];
    if (!output.argument->fill.is_stated || output.poisoned == output.filled) continue;
    for (std::size_t element = 0; element < output.elements(); ++element) {
      if (!output.accepts(actual[i], element) && !output.accepts(output.filled, element))
        return true;
    }
  }
  return false;
}

}  // namespace tilewise
