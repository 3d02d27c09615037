#pragma once

#include <memory>

#include "module.hpp"
#include "tune/subject.hpp"

/// What the files that bind tuning share.
namespace tilewise::python {

/// None, a number, a string, or a list or tuple of those.
Value value_from(nb::handle object);
Variables variables_from(nb::handle dict);
/// A list becomes a tuple.
nb::object to_python(const Value& value);
nb::dict to_python(const Variables& variables, const std::vector<std::string>& order = {});
nb::dict to_python(const Metrics& metrics);
/// A compiler's output need not be UTF-8.
nb::object text_to_python(const std::string& text);

/// An object that any thread may copy and drop. Using it takes the GIL.
using SharedObject = std::shared_ptr<const nb::object>;
SharedObject share(nb::handle object);

/// Python's `_core.Subject`.
struct BoundSubject {
  Subject subject;
  /// Unless it is a function or a replay.
  std::optional<TuningSpec> spec;
  RunnerSettings settings;
  /// What its file asks for.
  SearchOptions defaults;
  /// Whether it calls Python to measure, which must then happen on the caller's thread.
  bool needs_this_thread = false;
};

/// From the ConfigurationSpace that _space.py writes.
SpaceDefinition definition_from(const nb::dict& section);

void bind_subjects(nb::module_& module);
void bind_table(nb::module_& module);
void bind_call_timer(nb::module_& module);

}  // namespace tilewise::python
