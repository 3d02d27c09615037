#include <nanobind/stl/vector.h>

#include "base/files.hpp"
#include "base/ranges.hpp"
#include "cuda/context.hpp"
#include "keywords.hpp"
#include "learn/stored_timings.hpp"
#include "measure/call_timer.hpp"
#include "measure/machine.hpp"
#include "space/derived_expressions.hpp"
#include "store/read_results.hpp"
#include "tune/spec_options.hpp"
#include "tune_parts.hpp"

namespace tilewise::python {
namespace {

/// From an entry of a T1 file's TuningParameters.
Parameter parameter_from(const nb::dict& entry) {
  const auto name = nb::cast<std::string>(entry["Name"]);
  const auto type = nb::cast<std::string>(entry["Type"]);
  const Value::List values =
      value_from(entry[entry.contains("Values") ? "Values" : "Range"]).as_list();
  if (type == "permutation") return Parameter::permutation(name, values);
  if (entry.contains("Values")) return Parameter::choice(name, values);
  if (type == "int") {
    return Parameter::integer(name, values.at(0).as_integer(), values.at(1).as_integer(),
                              values.at(2).as_integer());
  }
  const bool is_log = nb::cast<std::string>(entry["Scale"]) == "log";
  return Parameter::real(name, values.at(0).as_real(), values.at(1).as_real(),
                         is_log ? Scale::log : Scale::linear);
}

/// Each is a text, the names that a function takes, and the function.
std::vector<Expression> function_conditions(nb::handle conditions) {
  std::vector<Expression> expressions;
  for (const nb::handle condition : conditions) {
    const auto call = [function = share(condition[2])](std::span<const Value> values) {
      const nb::gil_scoped_acquire acquired;
      return Value(
          nb::cast<bool>((*function)(to_python(Value(Value::List(values.begin(), values.end()))))));
    };
    expressions.push_back(function_expression(nb::cast<std::string>(condition[0]),
                                              nb::cast<std::vector<std::string>>(condition[1]),
                                              call));
  }
  return expressions;
}

/// Calls `measure(configuration, cutoff, is_cancelled)`, which returns a status, metrics, samples
/// and a message, or None once it is cancelled. An exception from it ends the search.
class PythonRunner final : public Runner {
 public:
  PythonRunner(Experiment experiment, SharedObject measure)
      : experiment_(std::move(experiment)), measure_(std::move(measure)) {}

  RunnerTraits describe() override { return {.experiment = experiment_}; }

  Measurement run(const Trial& trial, const Build& /*build*/) override {
    const nb::gil_scoped_acquire acquired;
    const nb::object is_cancelled =
        nb::cpp_function([cancel = trial.cancel] { return cancel != nullptr && *cancel; });
    const nb::object answer =
        (*measure_)(to_python(trial.configuration), trial.cutoff_ms, is_cancelled);
    if (answer.is_none()) throw Cancelled();
    const Status status = status_named(nb::cast<std::string>(answer[0])).value();
    if (status == Status::timeout)
      return Measurement::failure(status, timeout_message(trial.timeout_seconds));
    if (status != Status::ok) return Measurement::failure(status, nb::cast<std::string>(answer[3]));
    Metrics metrics;
    for (const auto& [name, value] : variables_from(answer[1])) metrics[name] = value.as_real();
    Measurement measurement = Measurement::of(std::move(metrics));
    measurement.samples = nb::cast<std::vector<double>>(answer[2]);
    return measurement;
  }

 private:
  Experiment experiment_;
  SharedObject measure_;
};

/// `device` is empty for a function that may use any of the machine.
BoundSubject function_subject(const nb::dict& section, const nb::dict& size,
                              const std::string& name, const std::string& device,
                              const std::string& method, const nb::list& measures) {
  BoundSubject bound{subject_of(definition_from(section), variables_from(size))};
  const Experiment experiment{
      .kernel = name, .problem = bound.subject.size, .device = device, .method = method};
  std::vector<PythonRunner> runners;
  for (const nb::handle measure : measures) runners.emplace_back(experiment, share(measure));
  bound.needs_this_thread = runners.size() == 1;
  bound.subject.device = [device] { return device.empty() ? machine_name() : device; };
  bound.subject.search = [runners](const Space& space, SearchOptions options) mutable {
    std::vector<Runner*> lanes;
    for (PythonRunner& runner : runners) lanes.push_back(&runner);
    return run_search(space, lanes, std::move(options));
  };
  return bound;
}

RunnerSettings settings_from(const nb::dict& arguments) {
  Keywords keywords(arguments);
  RunnerSettings settings;
  keywords.read("platform", settings.platform);
  keywords.read("gpu", settings.device);
  keywords.read("cold", settings.cold_cache);
  keywords.read("repeats", settings.repeats);
  keywords.read("is_checked", settings.is_checked_by_caller);
  keywords.finish();
  return settings;
}

/// `verify(configuration, folder)` returns what is wrong with the outputs in that folder, or None.
BoundSubject file_subject(const std::string& path, const nb::dict& size, const nb::dict& settings,
                          const nb::list& conditions, const nb::object& verify) {
  const Variables constants = variables_from(size);
  const TuningSpec spec = TuningSpec(path).with(constants);
  const RunnerSettings given = settings_from(settings);
  BoundSubject bound{spec_subject(spec, constants, given, function_conditions(conditions)), spec,
                     given, read_search_options(spec)};
  if (verify.is_none()) return bound;
  const auto judge = [function = share(verify)](const Trial& trial) {
    const nb::gil_scoped_acquire acquired;
    return nb::cast<std::optional<std::string>>(
        (*function)(to_python(trial.configuration), trial.folder.string()));
  };
  bound.subject.search = [search = bound.subject.search, judge](const Space& space,
                                                                SearchOptions options) {
    options.verify = judge;
    return search(space, std::move(options));
  };
  return bound;
}

std::vector<BoundSubject> replayed_subjects(const std::string& path, const nb::list& sizes,
                                            bool forecasts) {
  const std::vector<Results> experiments = read_all_results(path);
  std::vector<Variables> wanted;
  for (const nb::handle size : sizes) wanted.push_back(variables_from(size));
  return transformed(replay_subjects(experiments, wanted), [&](const Subject& subject) {
    BoundSubject bound{subject};
    bound.defaults.objectives = experiments.front().objectives;
    if (forecasts) {
      bound.subject.forecast = learn::analytical_forecast(
          experiment_of(experiments, subject.size).experiment, subject.space.names());
    }
    return bound;
  });
}

nb::tuple time_call(const measure::CallTimer& timer, const nb::callable& call,
                    std::uintptr_t stream, bool cold, std::optional<int> repeats,
                    std::optional<double> cutoff) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): Python's libraries give streams as integers.
  measure::CallTiming timing{reinterpret_cast<cuda::StreamHandle>(stream), {}, cold, cutoff};
  if (repeats) timing.repetition.min_repeats = timing.repetition.max_repeats = *repeats;
  const measure::CallTimes times = timer.time([&] { call(); }, timing);
  return nb::make_tuple(times.samples, times.includes_host);
}

}  // namespace

Value value_from(nb::handle object) {
  if (object.is_none()) return {};
  if (nb::isinstance<nb::bool_>(object)) return nb::cast<bool>(object);
  if (std::int64_t integer = 0; PyIndex_Check(object.ptr()) != 0 && nb::try_cast(object, integer))
    return integer;
  if (nb::isinstance<nb::str>(object)) return nb::cast<std::string>(object);
  if (nb::isinstance<nb::list>(object) || nb::isinstance<nb::tuple>(object)) {
    Value::List items;
    for (const nb::handle item : object) items.push_back(value_from(item));
    return Value(std::move(items));
  }
  if (double real = 0; nb::try_cast(object, real)) return real;
  throw nb::type_error(
      fmt::format("{:.60} is no number, string, tuple or None", nb::repr(object).c_str()).c_str());
}

Variables variables_from(nb::handle dict) {
  Variables variables;
  for (const auto& [name, value] : nb::cast<nb::dict>(dict)) {
    variables[nb::cast<std::string>(name)] = value_from(value);
  }
  return variables;
}

nb::object to_python(const Value& value) {
  if (value.kind() == Value::Kind::boolean) return nb::bool_(value.truthy());
  if (value.is_integer()) return nb::int_(value.as_integer());
  if (value.is_number()) return nb::float_(value.as_real());
  if (value.is_string()) return text_to_python(value.as_string());
  if (!value.is_list()) return nb::none();
  nb::list items;
  for (const Value& item : value.as_list()) items.append(to_python(item));
  return nb::tuple(items);
}

nb::dict to_python(const Variables& variables, const std::vector<std::string>& order) {
  nb::dict dict;
  for (const std::string& name : order) dict[text_to_python(name)] = nb::none();
  for (const auto& [name, value] : variables) dict[text_to_python(name)] = to_python(value);
  return dict;
}

nb::dict to_python(const Metrics& metrics) {
  return to_python(Variables(metrics.begin(), metrics.end()));
}

nb::object text_to_python(const std::string& text) {
  return nb::steal(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "replace"));
}

SharedObject share(nb::handle object) {
  return {new nb::object(nb::borrow(object)), [](const nb::object* held) {
            const nb::gil_scoped_acquire acquired;
            delete held;
          }};
}

SpaceDefinition definition_from(const nb::dict& section) {
  SpaceDefinition definition;
  for (const nb::handle entry : section["TuningParameters"]) {
    const auto keys = nb::cast<nb::dict>(entry);
    definition.parameters.push_back(parameter_from(keys));
    if (keys.contains("Default"))
      definition.parameters.back().default_value = value_from(keys["Default"]);
  }
  definition.conditions = function_conditions(section["Functions"]);
  for (const nb::handle entry : section["Conditions"]) {
    definition.conditions.emplace_back(nb::cast<std::string>(entry["Expression"]));
  }
  return definition;
}

void bind_subjects(nb::module_& module) {
  nb::class_<BoundSubject>(module, "Subject")
      .def_static("of_function", function_subject)
      .def_static("of_file", file_subject, nb::arg(), nb::arg(), nb::arg(), nb::arg(),
                  nb::arg().none())
      .def_static("of_replay", replayed_subjects)
      .def("is_counted", [](const BoundSubject& self) { return self.subject.space.listed(); });
}

void bind_call_timer(nb::module_& module) {
  nb::class_<measure::CallTimer>(module, "CallTimer")
      .def(nb::init<>())
      .def("time", time_call, nb::arg(), nb::arg(), nb::arg(), nb::arg().none(), nb::arg().none());
  module.def("current_gpu", [] { return cuda::device_name(cuda::current_device()); });
  module.def("wait_for_gpu", [] { cuda::synchronize(); });
  module.def("is_cuda_unused", cuda::is_driver_unused);
}

}  // namespace tilewise::python
