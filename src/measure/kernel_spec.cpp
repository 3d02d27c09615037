#include "measure/kernel_spec.hpp"

#include <algorithm>
#include <cmath>

#include "base/error.hpp"
#include "base/files.hpp"
#include "base/math.hpp"
#include "base/ranges.hpp"
#include "base/text.hpp"

namespace tilewise {
namespace {

/// Rounds up, so that `N / block` covers all of N.
std::int64_t size_from(const Expression& expression, const Variables& variables,
                       std::int64_t least) {
  const Value value = expression.evaluate(variables);
  if (!value.is_number() || !(std::ceil(value.as_real()) >= static_cast<double>(least)) ||
      value.as_real() > 1e12) {
    reject("{}: {} gives {}, and a size from {} to 10^12 is needed", expression.place(),
           in_quotes(expression.text()), value.repr(), least);
  }
  return static_cast<std::int64_t>(std::ceil(value.as_real()));
}

/// Kernel Tuner's kernels write `#pragma unroll loop_unroll_factor_x`, where 0 leaves the choice to
/// the compiler, and so must drop the pragma.
void write_in_unroll_factor(std::string& source, const std::string& name, const Value& factor) {
  const std::string pragma = "#pragma unroll " + name;
  const std::string replacement = factor.truthy() ? "#pragma unroll " + factor.text() : "";
  for (std::size_t at = source.find(pragma); at != std::string::npos;
       at = source.find(pragma, at + 1)) {
    const std::size_t end = at + pragma.size();
    if (end == source.size() || trim(std::string_view(source).substr(end, 1)).empty()) {
      source.replace(at, pragma.size(), replacement);
    }
  }
}

void store_value(const ElementType& type, std::string& buffer, std::size_t lane,
                 const Value& value) {
  if (value.is_integer()) return type.store(buffer, lane, value.as_integer());
  type.store(buffer, lane, value.as_real());
}

void generate(const Expression& generator, const Variables& constants, const ElementType& type,
              std::string& buffer) {
  std::vector<Value> operands;
  for (const std::string& name : generator.names()) {
    operands.push_back(name == "i" ? Value() : constants.at(name));
  }
  const std::size_t index = std::ranges::find(generator.names(), "i") - generator.names().begin();
  for (std::size_t lane = 0; lane < buffer.size() / type.bytes; ++lane) {
    if (index < operands.size()) operands[index] = lane;
    store_value(type, buffer, lane, generator.evaluate_with(operands));
  }
}

}  // namespace

LaunchShape KernelSpec::shape(const KernelProgram& kernel, const Variables& configuration) const {
  Variables variables = configuration;
  variables.insert(constants.begin(), constants.end());
  LaunchShape shape{.shared_bytes = size_from(kernel.shared_bytes, variables, 0)};
  for (std::size_t i = 0; i < kernel.axes.size(); ++i) {
    const KernelProgram::Axis& axis = kernel.axes.at(i);
    std::int64_t blocks = size_from(axis.extent, variables, 1);
    for (const Expression& divisor : axis.divisors) {
      blocks = ceil_div(blocks, size_from(divisor, variables, 1));
    }
    shape.blocks.at(i) = blocks;
    shape.threads.at(i) = size_from(axis.threads, variables, 1);
  }
  for (const std::size_t place : kernel.arguments) {
    const KernelArgument& argument = arguments[place];
    if (!argument.local_count) continue;
    shape.local_bytes.push_back(size_from(*argument.local_count, variables, 1) *
                                static_cast<std::int64_t>(argument.bytes()));
  }
  return shape;
}

std::string KernelSpec::configured_source(const KernelProgram& kernel,
                                          const Variables& configuration) const {
  Variables macros = configuration;
  macros.insert(constants.begin(), constants.end());
  // Kernels written for Kernel Tuner test its macro before they fall back on their own defaults.
  macros.insert({{"TILEWISE", 1}, {"kernel_tuner", 1}});
  macros.erase("ProblemSize");
  for (const std::string& name : not_macros) macros.erase(name);
  const LaunchShape launch = shape(kernel, configuration);
  for (std::size_t i = 0; i < launch.blocks.size(); ++i) {
    const std::string name = fmt::format("grid_size_{}", "xyz"[i]);
    if (kernel.source.find(name) != std::string::npos) macros.emplace(name, launch.blocks.at(i));
  }

  std::string prelude;
  std::string body = kernel.source;
  for (const auto& [name, value] : macros) {
    const std::string text = value.text();
    if (text.find_first_of("\r\n") != std::string::npos || text.ends_with('\\')) {
      reject("the value {} of '{}' does not fit on the line of a #define", value.repr(), name);
    }
    prelude += fmt::format("#define {} {}\n", name, text);
    if (name.find("loop_unroll_factor") != std::string::npos) {
      write_in_unroll_factor(body, name, value);
    }
  }
  return fmt::format("{}#line 1 {}\n{}\n", prelude, json_string(kernel.file.filename().string()),
                     body);
}

std::string KernelSpec::content(const KernelArgument& argument, const Fill& fill) const {
  if (fill.kind == Fill::Kind::file) return read_bytes(fill.file, {.limit = argument.bytes()});
  const ElementType& type = argument.type;
  const std::size_t lanes = argument.count * type.lanes;
  std::string buffer(argument.bytes(), '\0');
  if (fill.generator) {
    generate(*fill.generator, constants, type, buffer);
  } else if (fill.kind == Fill::Kind::random) {
    Random random(fill.seed);
    const double top = fill.value.as_real();
    for (std::size_t i = 0; i < lanes; ++i) type.store(buffer, i, random.uniform() * top);
  } else if (fill.value.truthy()) {
    for (std::size_t i = 0; i < lanes; ++i) store_value(type, buffer, i, fill.value);
  }
  return buffer;
}

std::string KernelSpec::computed_content(const KernelArgument& argument,
                                         const Variables& configuration) const {
  Variables variables = configuration;
  variables.insert(constants.begin(), constants.end());
  const Expression& formula = argument.formula.value();
  const Value value = formula.evaluate(variables);
  if (!value.is_number()) {
    reject("{}: {} gives {}, and a number is needed", formula.place(), in_quotes(formula.text()),
           value.repr());
  }
  return content(argument, {.value = value});
}

std::string names_text(std::span<const KernelProgram> kernels) {
  return join(transformed(kernels, &KernelProgram::name), " + ");
}

}  // namespace tilewise
