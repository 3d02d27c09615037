#include "tilewise/tune.hpp"

#include <fmt/core.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include "interruptible.hpp"
#include "keywords.hpp"
#include "measure/runner.hpp"

namespace tilewise::python {
namespace {

/// From an entry of a T1 file's TuningParameters, as _tune.py writes them.
void add_parameter(tuning::Space& space, const nb::dict& entry) {
  const auto name = nb::cast<std::string>(entry["Name"]);
  const auto type = nb::cast<std::string>(entry["Type"]);
  if (type == "permutation") {
    space.permutation(name, static_cast<int>(nb::list(entry["Values"]).size()));
  } else if (entry.contains("Values")) {
    space.choice(name, nb::cast<std::vector<tuning::Value>>(entry["Values"]));
  } else if (type == "int") {
    const auto range = nb::cast<std::vector<std::int64_t>>(entry["Range"]);
    space.integer(name, range.at(0), range.at(1), range.at(2));
  } else {
    const auto range = nb::cast<std::vector<double>>(entry["Range"]);
    space.real(name, range.at(0), range.at(1), nb::cast<std::string>(entry["Scale"]) == "log");
  }
}

tuning::Space space_from(const nb::dict& section) {
  tuning::Space space;
  for (const nb::handle entry : section["TuningParameters"]) {
    add_parameter(space, nb::cast<nb::dict>(entry));
  }
  for (const nb::handle entry : section["Conditions"]) {
    space.require(nb::cast<std::string>(entry["Expression"]));
  }
  return space;
}

tuning::Options options_from(const nb::dict& arguments) {
  Keywords keywords(arguments);
  tuning::Options options;
  keywords.read("strategy", options.strategy);
  keywords.read("seed", options.seed);
  keywords.read("objectives", options.objectives);
  keywords.read("budget", options.budget);
  keywords.read("time_limit", options.time_limit_seconds);
  keywords.read("target", options.target);
  keywords.read("prior", options.prior);
  keywords.read("store", options.store);
  keywords.read("name", options.name);
  keywords.read("retime_rounds", options.retime_rounds);
  keywords.read("progress", options.show_progress);
  keywords.finish();
  return options;
}

nb::tuple evaluation_fields(const tuning::Evaluation& evaluation) {
  // A compiler's output need not be UTF-8.
  const nb::bytes message(evaluation.message.data(), evaluation.message.size());
  return nb::make_tuple(evaluation.configuration, evaluation.status, evaluation.metrics,
                        message.attr("decode")("utf-8", "replace"));
}

nb::tuple result_fields(const tuning::Result& result) {
  const auto rows = [](const std::vector<tuning::Evaluation>& evaluations) {
    nb::list list;
    for (const tuning::Evaluation& evaluation : evaluations) {
      list.append(evaluation_fields(evaluation));
    }
    return list;
  };
  return nb::make_tuple(result.best ? nb::object(evaluation_fields(*result.best)) : nb::none(),
                        result.low, result.high, rows(result.evaluations),
                        rows(result.pareto_front));
}

/// A lone figure is the first objective's.
tuning::Metrics metrics_from(nb::handle figures, const tuning::Options& options) {
  if (nb::isinstance<nb::dict>(figures)) return nb::cast<tuning::Metrics>(figures);
  const std::string name = options.objectives.empty()
                               ? time_metric
                               : Objective::parse(options.objectives.front()).metric;
  return {{name, nb::cast<double>(figures)}};
}

/// `measure` returns figures, or a string that says why it failed. An exception from it ends the
/// search.
nb::tuple tune_function(const nb::callable& measure, const nb::dict& section,
                        const nb::dict& arguments) {
  const tuning::Space space = space_from(section);
  const tuning::Options options = options_from(arguments);
  std::exception_ptr raised;
  const auto call = [&](const tuning::Configuration& configuration) -> tuning::Metrics {
    const nb::gil_scoped_acquire acquired;
    try {
      const nb::object figures = measure(configuration);
      if (nb::isinstance<nb::str>(figures)) throw Error(nb::cast<std::string>(figures));
      return metrics_from(figures, options);
    } catch (const nb::python_error&) {
      raised = std::current_exception();
      throw Cancelled();
    }
  };
  tuning::Result result;
  {
    const WithoutGil released;
    result = tuning::tune(space, call, options);
  }
  if (raised) std::rethrow_exception(raised);
  return result_fields(result);
}

nb::tuple tune_file(const std::string& path, const nb::dict& arguments) {
  tuning::Options options = options_from(arguments);
  return result_fields(interruptibly([&](const std::atomic<bool>& cancel) {
    options.cancel = &cancel;
    return tuning::tune_file(path, options);
  }));
}

void bind_tuner(nb::module_& module) {
  using tuning::Configuration;
  using tuning::Tuner;
  nb::class_<Tuner>(module, "Tuner")
      .def("__init__",
           [](Tuner* self, const nb::dict& section, const nb::dict& arguments) {
             const tuning::Space space = space_from(section);
             const tuning::Options options = options_from(arguments);
             const WithoutGil released;
             new (self) Tuner(space, options);
           })
      .def("ask", &Tuner::ask, nb::call_guard<WithoutGil>())
      .def("tell", nb::overload_cast<const Configuration&, double>(&Tuner::tell))
      .def("tell", nb::overload_cast<const Configuration&, const tuning::Metrics&>(&Tuner::tell))
      .def("tell_failure", &Tuner::tell_failure)
      .def("result", [](const Tuner& self) { return result_fields(self.result()); });
}

}  // namespace

void bind_tune(nb::module_& module) {
  module.def("tune_function", tune_function);
  module.def("tune_file", tune_file);
  bind_tuner(module);
}

}  // namespace tilewise::python
