#include <nanobind/stl/vector.h>

#include "base/files.hpp"
#include "base/ranges.hpp"
#include "interruptible.hpp"
#include "keywords.hpp"
#include "report/search_files.hpp"
#include "report/search_report.hpp"
#include "store/read_results.hpp"
#include "tune/analysis.hpp"
#include "tune/compile_only.hpp"
#include "tune/resume.hpp"
#include "tune/table/checking.hpp"
#include "tune_parts.hpp"

namespace tilewise::python {
namespace {

/// Each is a name, a formula, and a function of all the variables or None.
void add_metrics(const nb::list& metrics, SearchOptions& options) {
  for (const nb::handle metric : metrics) {
    const auto name = nb::cast<std::string>(metric[0]);
    options.metrics.push_back(
        {name, Expression(nb::cast<std::string>(metric[1]), "the metric " + name)});
    if (metric[2].is_none()) continue;
    options.metrics.back().function = [function = share(metric[2])](const Variables& variables) {
      const nb::gil_scoped_acquire acquired;
      return nb::cast<double>((*function)(to_python(variables)));
    };
  }
}

void read_limits(Keywords& keywords, SearchOptions& options) {
  SearchOptions given;
  keywords.read("budget", given.budget);
  keywords.read("time_limit", given.time_limit_seconds);
  keywords.read("target", given.target);
  if (!given.budget && !given.time_limit_seconds && !given.target) return;
  options.budget = given.budget;
  options.time_limit_seconds = given.time_limit_seconds;
  options.target = given.target;
}

/// Lays the arguments over what a subject's file asks for.
SearchOptions options_from(Keywords& keywords, const nb::list& metrics, SearchOptions options) {
  std::string strategy;
  std::vector<std::string> objectives;
  std::string prior;
  std::string store;
  std::optional<std::string> shard;
  bool fresh = false;
  keywords.read("strategy", strategy);
  keywords.read("seed", options.seed);
  keywords.read("objectives", objectives);
  read_limits(keywords, options);
  keywords.read("prior", prior);
  keywords.read("store", store);
  keywords.read("fresh", fresh);
  keywords.read("retime_rounds", options.retime_rounds);
  keywords.read("progress", options.show_progress);
  keywords.read("timeout", options.timeout_seconds);
  keywords.read("build_timeout", options.build_timeout_seconds);
  keywords.read("keep_spills", options.keep_spills);
  keywords.read("jobs", options.jobs);
  keywords.read("workers", options.pool.workers);
  keywords.read("ray", options.pool.ray);
  keywords.read("shard", shard);
  if (!strategy.empty()) options.strategy = strategy;
  if (!objectives.empty()) options.objectives = transformed(objectives, Objective::parse);
  if (!prior.empty()) options.prior = read_all_results(prior);
  if (shard) options.shard = Shard::parse(*shard);
  if (shard && store.empty()) reject("shard= needs store=, beside which its results go");
  options.store = options.shard ? options.shard->file_for(store).string() : store;
  options.resume = !fresh;
  add_metrics(metrics, options);
  return options;
}

report::SearchFiles files_from(Keywords& keywords) {
  report::SearchFiles files;
  keywords.read("output", files.output);
  keywords.read("report", files.report);
  keywords.read("winner", files.winner);
  keywords.read("table", files.tables);
  for (const auto& path : {files.output, files.report, files.winner}) {
    if (!path || !std::filesystem::is_regular_file(*path)) continue;
    const std::string old = read_bytes(*path);
    if (old.empty() || (report::is_search_output(old) && !Store::is_store(*path))) continue;
    reject(
        "{} is no earlier search's output, and would be overwritten; name another file, or remove "
        "it first",
        *path);
  }
  return files;
}

nb::tuple evaluation_fields(const Results& results, const Variables& configuration,
                            const Measurement& measured) {
  return nb::make_tuple(to_python(configuration, results.parameters),
                        std::string(status_name(measured.status)), to_python(measured.metrics),
                        text_to_python(measured.message));
}

nb::object finalist_fields(const Results& results, const Finalist& finalist) {
  return evaluation_fields(results, finalist.configuration, {.metrics = finalist.metrics});
}

nb::tuple result_fields(const SearchOutcome& outcome) {
  const Results& results = outcome.results;
  const auto record_fields = [&](const Record& record) {
    return evaluation_fields(results, record.configuration, record.measurement);
  };
  const bool has_winner = !outcome.finalists.empty();
  const Estimate estimate = has_winner ? outcome.finalists.front().estimate : Estimate{};
  return nb::make_tuple(
      has_winner ? finalist_fields(results, outcome.finalists.front()) : nb::none(),
      nb::make_tuple(estimate.low, estimate.high), transformed(results.records, record_fields),
      transformed(pareto_front(results),
                  [&](const Record* record) { return record_fields(*record); }),
      outcome.gain());
}

/// For each size: its search's result, what serves it, and the share of the best that that has.
std::vector<nb::tuple> search(const std::vector<BoundSubject>& bound,
                              const std::vector<std::string>& names, const nb::dict& arguments,
                              const nb::list& metrics, const nb::dict& timing,
                              const std::string& specification) {
  Keywords keywords(arguments);
  SearchOptions options = options_from(keywords, metrics, bound.at(0).defaults);
  report::SearchFiles files = files_from(keywords);
  files.facts = {names, specification, variables_from(timing)};
  std::optional<std::size_t> most_configurations;
  keywords.read("most_configurations", most_configurations);
  keywords.finish();
  const std::vector<Subject> subjects = transformed(bound, &BoundSubject::subject);
  files.check(subjects);
  const auto work = [&](const std::atomic<bool>& cancel) {
    options.cancel = options.pool.cancel = &cancel;
    SizesOutcome outcome = search_sizes(subjects, options, most_configurations);
    if (outcome.stop != StopReason::cancelled) files.write(subjects, outcome, options);
    return outcome;
  };
  const auto work_here = [&] {
    const WithoutGil released;
    return work(false);
  };
  const SizesOutcome outcome = bound.front().needs_this_thread ? work_here() : interruptibly(work);
  return transformed(outcome.sizes, [](const SizeOutcome& size) -> nb::tuple {
    return nb::make_tuple(
        result_fields(size.search),
        size.choice ? finalist_fields(size.search.results, *size.choice) : nb::none(),
        size.share_of_best());
  });
}

std::vector<nb::tuple> compile(const BoundSubject& bound, const std::optional<std::string>& device,
                               const nb::dict& arguments) {
  Keywords keywords(arguments);
  SearchOptions options = options_from(keywords, nb::list(), bound.defaults);
  keywords.finish();
  const TuningSpec& spec = bound.spec.value();
  RunnerSettings settings = bound.settings;
  settings.described_gpu = device.value_or("");
  const auto builds = interruptibly([&](const std::atomic<bool>& cancel) {
    options.cancel = &cancel;
    return compile_only(spec, bound.subject, settings, options);
  });
  const Results heading{.parameters = spec.space().names()};
  return transformed(builds, [&](const BuiltConfiguration& built) {
    return evaluation_fields(heading, built.configuration,
                             {built.status, built.resources, {}, built.message});
  });
}

/// `make_subject(size, timing)` returns a Subject.
std::vector<nb::tuple> check(const std::string& path, const nb::callable& make_subject,
                             const nb::dict& arguments, const nb::list& metrics,
                             std::optional<double> tolerance) {
  Keywords keywords(arguments);
  const DispatchTable table = DispatchTable::read(path);
  const auto make = [&](const Variables& size, const Variables& timing) {
    const nb::gil_scoped_acquire acquired;
    return nb::cast<BoundSubject>(make_subject(to_python(size, table.sizes), to_python(timing)));
  };
  const SearchOptions options = options_from(
      keywords, metrics, make(table.size_of(table.devices.front().entries.front()), {}).defaults);
  keywords.finish();
  TableCheck checked;
  {
    const WithoutGil released;
    checked = check_table(
        table,
        [&](const Variables& size, const Variables& timing) { return make(size, timing).subject; },
        options, tolerance.value_or(default_table_tolerance));
  }
  return transformed(checked.entries, [&](const EntryCheck& entry) -> nb::tuple {
    return nb::make_tuple(to_python(entry.size, table.sizes),
                          to_python(entry.configuration, table.parameters), entry.then, entry.now,
                          text_to_python(entry.fault));
  });
}

std::vector<Finalist> leader_so_far(const Session& session) {
  const Record* best = session.best();
  if (best == nullptr) return {};
  const Metrics& metrics = best->measurement.metrics;
  const double value = metrics.at(session.results().objectives.front().metric);
  return {{best->configuration, metrics, {value, value, value}}};
}

void start_tuner(Session* self, const BoundSubject& bound, const std::string& name,
                 const nb::dict& arguments, const nb::list& metrics) {
  Keywords keywords(arguments);
  const SessionOptions options = options_from(keywords, metrics, {});
  keywords.finish();
  const WithoutGil released;
  check_session_options(options);
  const Space& space = bound.subject.space;
  const Experiment experiment{.kernel = name, .method = "function"};
  new (self) Session(space, resume_unchecked(space, experiment, options), options);
}

void bind_tuner(nb::module_& module) {
  nb::class_<Session>(module, "Tuner")
      .def("__init__", start_tuner)
      .def("ask",
           [](Session& self) -> nb::object {
             std::optional<Variables> next;
             {
               const WithoutGil released;
               next = self.ask();
             }
             return next ? nb::object(to_python(*next, self.results().parameters)) : nb::none();
           })
      .def("tell",
           [](Session& self, const nb::dict& configuration, const nb::dict& figures) {
             Metrics metrics;
             for (const auto& [name, value] : variables_from(figures))
               metrics[name] = value.as_real();
             self.tell(variables_from(configuration), Measurement::of(std::move(metrics)));
           })
      .def("tell_failure",
           [](Session& self, const nb::dict& configuration, const std::string& message) {
             self.tell(variables_from(configuration),
                       Measurement::failure(Status::runtime_error, message));
           })
      .def("result", [](const Session& self) {
        return result_fields({.results = self.results(), .finalists = leader_so_far(self)});
      });
}

}  // namespace

void bind_tune(nb::module_& module) {
  bind_subjects(module);
  bind_table(module);
  bind_call_timer(module);
  bind_tuner(module);
  module.def("search", search);
  module.def("compile_only", compile, nb::arg(), nb::arg().none(), nb::arg());
  module.def("check_table", check, nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg().none());
}

}  // namespace tilewise::python
