#include <algorithm>
#include <array>

#include "base/ranges.hpp"
#include "measure/callback_runner.hpp"
#include "store/read_results.hpp"
#include "tilewise/tune.hpp"
#include "tune/analysis.hpp"
#include "tune/resume.hpp"
#include "tune/spec_options.hpp"
#include "tune/subject.hpp"
#include "tune/table/lookup.hpp"

namespace tilewise::tuning {

struct Space::Parts {
  std::vector<Parameter> parameters;
  std::vector<Expression> constraints;
};

struct Access {
  /// Copies of a Space share their parts, so a change makes new ones.
  static Space::Parts& edit(Space& space) {
    auto parts = std::make_shared<Space::Parts>(space.parts_ ? *space.parts_ : Space::Parts{});
    space.parts_ = parts;
    return *parts;
  }

  static tilewise::Space build(Space space) {
    const Space::Parts& parts = edit(space);
    return tilewise::Space(parts.parameters, parts.constraints);
  }
};

namespace {

using InnerValue = tilewise::Value;

InnerValue inner_value(const Value& value) {
  return std::visit(
      []<typename T>(const T& held) {
        if constexpr (std::is_same_v<T, std::vector<std::int64_t>>) {
          return InnerValue(InnerValue::List(held.begin(), held.end()));
        } else {
          return InnerValue(held);
        }
      },
      value);
}

Value outer_value(const InnerValue& value) {
  if (value.kind() == InnerValue::Kind::boolean) return value.truthy();
  if (value.is_integer()) return value.as_integer();
  if (value.is_number()) return value.as_real();
  if (!value.is_list()) return value.text();
  if (!std::ranges::all_of(value.as_list(), &InnerValue::is_integer)) return value.text();
  return transformed(value.as_list(), &InnerValue::as_integer);
}

Variables inner_configuration(const Configuration& configuration) {
  Variables variables;
  for (const auto& [name, value] : configuration) variables[name] = inner_value(value);
  return variables;
}

Configuration outer_configuration(const Variables& variables) {
  Configuration configuration;
  for (const auto& [name, value] : variables) configuration[name] = outer_value(value);
  return configuration;
}

Evaluation evaluation_of(const Variables& configuration, const Measurement& measurement) {
  return {outer_configuration(configuration),
          std::string(status_name(measurement.status)),
          {measurement.metrics.begin(), measurement.metrics.end()},
          measurement.message};
}

Result result_of(const Results& results, std::span<const Finalist> finalists) {
  Result result;
  for (const Record& record : results.records) {
    result.evaluations.push_back(evaluation_of(record.configuration, record.measurement));
  }
  for (const Record* record : pareto_front(results)) {
    result.pareto_front.push_back(evaluation_of(record->configuration, record->measurement));
  }
  if (finalists.empty()) return result;
  const Finalist& winner = finalists.front();
  result.best = evaluation_of(winner.configuration, {.metrics = winner.metrics});
  result.low = winner.estimate.low;
  result.high = winner.estimate.high;
  return result;
}

/// A size on the stack, since allocating would cost as much as looking it up.
class InnerSize {
 public:
  explicit InnerSize(std::initializer_list<Value> size) : count_(size.size()) {
    if (count_ > values_.size()) reject("a table takes at most {} sizes", values_.size());
    std::ranges::transform(size, values_.begin(), inner_value);
  }
  std::span<const InnerValue> values() const { return std::span(values_).first(count_); }

 private:
  std::array<InnerValue, most_table_sizes> values_;
  std::size_t count_;
};

SearchOptions search_options(const Options& given, SearchOptions options = {}) {
  if (!given.strategy.empty()) options.strategy = given.strategy;
  if (!given.objectives.empty())
    options.objectives = transformed(given.objectives, Objective::parse);
  if (given.budget || given.time_limit_seconds || given.target) {
    options.budget = given.budget;
    options.time_limit_seconds = given.time_limit_seconds;
    options.target = given.target;
  }
  if (!given.prior.empty()) options.prior = read_all_results(given.prior);
  options.seed = given.seed;
  options.store = given.store;
  options.retime_rounds = given.retime_rounds;
  options.show_progress = given.show_progress;
  options.cancel = given.cancel;
  return options;
}

Experiment function_experiment(const Options& options) {
  if (!options.store.empty() && options.name.empty()) {
    reject("Options::store needs Options::name, which keeps this function's results from others'");
  }
  return {.kernel = options.name, .method = "function"};
}

}  // namespace

Space& Space::choice(const std::string& name, const std::vector<Value>& values) {
  Access::edit(*this).parameters.push_back(
      Parameter::choice(name, transformed(values, inner_value)));
  return *this;
}

Space& Space::integer(const std::string& name, std::int64_t low, std::int64_t high,
                      std::int64_t step) {
  Access::edit(*this).parameters.push_back(Parameter::integer(name, low, high, step));
  return *this;
}

Space& Space::real(const std::string& name, double low, double high, bool logarithmic) {
  Access::edit(*this).parameters.push_back(
      Parameter::real(name, low, high, logarithmic ? Scale::log : Scale::linear));
  return *this;
}

Space& Space::permutation(const std::string& name, int count) {
  std::vector<InnerValue> items;
  for (int item = 0; item < count; ++item) items.emplace_back(item);
  Access::edit(*this).parameters.push_back(Parameter::permutation(name, std::move(items)));
  return *this;
}

Space& Space::require(const std::string& condition) {
  Access::edit(*this).constraints.emplace_back(condition);
  return *this;
}

Result tune(const Space& space, const std::function<Metrics(const Configuration&)>& measure,
            const Options& options) {
  CallbackRunner runner(function_experiment(options), [&](const Variables& configuration) {
    const Metrics metrics = measure(outer_configuration(configuration));
    return tilewise::Metrics(metrics.begin(), metrics.end());
  });
  const SearchOutcome outcome = run_search(Access::build(space), runner, search_options(options));
  return result_of(outcome.results, outcome.finalists);
}

Result tune(const Space& space, const std::function<double(const Configuration&)>& measure,
            const Options& options) {
  const std::string metric = options.objectives.empty()
                                 ? time_metric
                                 : Objective::parse(options.objectives.front()).metric;
  return tune(
      space, [&](const Configuration& at) { return Metrics{{metric, measure(at)}}; }, options);
}

Result tune_file(const std::string& path, const Options& options) {
  const TuningSpec spec(path);
  const SearchOutcome outcome =
      search_subject(spec_subject(spec, {}), search_options(options, read_search_options(spec)));
  return result_of(outcome.results, outcome.finalists);
}

struct Tuner::State {
  Session session;
};

Tuner::Tuner(const Space& space, const Options& options) {
  const tilewise::Space built = Access::build(space);
  const SessionOptions settings = search_options(options);
  check_session_options(settings);
  StoredSearch stored = resume_unchecked(built, function_experiment(options), settings);
  state_ = std::make_unique<State>(State{{built, std::move(stored), settings}});
}

Tuner::Tuner(Tuner&&) noexcept = default;
Tuner& Tuner::operator=(Tuner&&) noexcept = default;
Tuner::~Tuner() = default;

std::optional<Configuration> Tuner::ask() {
  const std::optional<Variables> next = state_->session.ask();
  return next ? std::optional(outer_configuration(*next)) : std::nullopt;
}

void Tuner::tell(const Configuration& configuration, const Metrics& metrics) {
  state_->session.tell(inner_configuration(configuration),
                       Measurement::of({metrics.begin(), metrics.end()}));
}

void Tuner::tell(const Configuration& configuration, double first_objective) {
  tell(configuration,
       Metrics{{state_->session.results().objectives.front().metric, first_objective}});
}

void Tuner::tell_failure(const Configuration& configuration, const std::string& message) {
  state_->session.tell(inner_configuration(configuration),
                       Measurement::failure(Status::runtime_error, message));
}

Result Tuner::result() const {
  const Session& session = state_->session;
  std::vector<Finalist> finalists;
  if (const Record* best = session.best()) {
    const double value = best->measurement.metrics.at(session.results().objectives.front().metric);
    finalists.push_back({best->configuration, best->measurement.metrics, {value, value, value}});
  }
  return result_of(session.results(), finalists);
}

struct Table::State {
  TableLookup lookup;
  std::vector<Configuration> configurations;
};

Table::Table(const std::string& path, const std::string& device, bool extrapolate) {
  const DispatchTable table = DispatchTable::read(path);
  const DeviceTable& part = device.empty() ? table.on_this_machine() : table.on(device);
  const auto named = [&](const auto& values) {
    return outer_configuration(table.variables(values));
  };
  state_ = std::make_shared<State>(
      State{{table, part, extrapolate}, transformed(part.configurations, named)});
}

const std::vector<std::string>& Table::sizes() const { return state_->lookup.sizes(); }

const Configuration& Table::lookup(std::initializer_list<Value> size) const {
  return state_->configurations[state_->lookup.at(InnerSize(size).values())];
}

const Configuration* Table::find(std::initializer_list<Value> size) const {
  const std::optional<std::size_t> found = state_->lookup.find(InnerSize(size).values());
  return found ? &state_->configurations[*found] : nullptr;
}

}  // namespace tilewise::tuning
