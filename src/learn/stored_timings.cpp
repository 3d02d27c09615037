#include "learn/stored_timings.hpp"

#include <algorithm>
#include <cmath>
#include <set>
#include <utility>

#include "base/csv.hpp"
#include "base/error.hpp"
#include "base/log.hpp"
#include "base/text.hpp"
#include "store/encoding.hpp"

namespace tilewise::learn {
namespace {

const Family* stored_family(const Experiment& experiment) {
  for (const Family* family : ops::families()) {
    const std::string_view name = family->facts.stored_name;
    if (!name.empty() && experiment.kernel == name) return family;
  }
  return nullptr;
}

Variables variables_from(std::span<const std::string_view> names, const std::string& cells) {
  Variables variables;
  std::size_t column = 0;
  for (const std::string_view cell : split(cells, ',')) {
    variables.emplace(names[column++], Value::from_text(cell));
  }
  return variables;
}

/// A row of CSV. A variable that is missing leaves its cell empty.
std::string cells_from(std::span<const std::string_view> names, const Variables& variables) {
  std::string cells;
  for (const std::string_view name : names) {
    const auto found = variables.find(name);
    if (found != variables.end()) cells += csv_cell(found->second.text());
    cells += ',';
  }
  cells.back() = '\n';
  return cells;
}

const DeviceDescription* device_called(const std::string& product, const ReadingOptions& options) {
  if (options.device.product == product) return &options.device;
  const auto known = known_devices();
  const auto found = std::ranges::find(known, product, &DeviceDescription::product);
  return found == known.end() ? nullptr : &*found;
}

std::vector<Kernel> kernels_from(const Family& family, std::span<const Record> records,
                                 const std::string& origin) {
  const std::vector<std::string_view> names = split(family.facts.columns, ',');
  std::string text = std::string(family.facts.columns) + '\n';
  for (const Record& record : records) text += cells_from(names, record.configuration);
  std::vector<Kernel> kernels = family.kernels_in(Table::parse(text, origin));
  if (kernels.size() != records.size()) reject("{} has a record with no configuration", origin);
  return kernels;
}

std::vector<Record> timed_records(Store& store, const Experiment& experiment) {
  std::vector<Record> records = store.records(experiment);
  std::erase_if(records, [](const Record& one) { return !one.measurement.metric(time_metric); });
  return records;
}

/// A size between those tuned is taken to be aligned, as most are.
Value likely_size(const Value& size) {
  if (size.kind() != Value::Kind::real) return size;
  const double real = size.as_real();
  const std::int64_t unit = real < 32 || std::abs(real - std::round(real)) < 1e-3 ? 1 : 8;
  return unit * std::lround(real / static_cast<double>(unit));
}

}  // namespace

Variables kernel_variables(const Family& family, const Kernel& kernel) {
  return variables_from(split(family.facts.columns, ','), family.cells(kernel));
}

Kernel kernel_from(const Family& family, const Variables& configuration,
                   const std::string& origin) {
  return kernels_from(family, {{Record{configuration}}}, origin).front();
}

Task task_from(const Family& family, const Variables& problem, const std::string& origin) {
  const ops::Operation& operation = family.facts.operation;
  const std::string cells = cells_from(split(operation.columns, ','), problem);
  const auto sms = problem.find("sms");
  const std::vector<Task> tasks =
      operation.tasks_in(Table::parse(fmt::format("{}\n{}", operation.columns, cells), origin),
                         sms == problem.end() ? 0 : static_cast<int>(sms->second.as_integer()));
  if (tasks.empty())
    reject("{} has no problem; expected {}", origin, join(operation.size_columns, ", "));
  return tasks.front();
}

Forecast analytical_forecast(const Experiment& experiment, std::vector<std::string> parameters) {
  const Family* family = stored_family(experiment);
  const auto device =
      std::ranges::find(known_devices(), experiment.device, &DeviceDescription::product);
  if (family == nullptr || device == known_devices().end()) {
    reject("there is no analytical model of {} on {}", in_quotes(experiment.kernel),
           in_quotes(experiment.device));
  }
  return [=, tasks = std::map<Variables, Task>(), kernels = std::map<Configuration, Kernel>()](
             const Variables& size, const Configuration& configuration) mutable {
    if (!tasks.contains(size)) {
      Variables problem = experiment.problem;
      for (const auto& [name, value] : size) problem[name] = likely_size(value);
      tasks.emplace(size, task_from(*family, problem, "the replay"));
    }
    if (!kernels.contains(configuration)) {
      Variables settings;
      for (std::size_t i = 0; i < parameters.size(); ++i)
        settings[parameters[i]] = configuration[i];
      kernels.emplace(configuration, kernel_from(*family, settings, "the replay"));
    }
    const Task& task = tasks.at(size);
    const Kernel& kernel = kernels.at(configuration);
    if (family->objection(task, kernel, *device) != nullptr) return HUGE_VAL;
    return family->rate(task, kernel, *device).microseconds;
  };
}

Results results_for(const Family& family, const Task& task, Experiment conditions) {
  if (family.facts.stored_name.empty()) {
    reject("the store can't hold {} timings; give their table to 'train' or 'evaluate' as it is",
           family.facts.name);
  }
  conditions.kernel = family.facts.stored_name;
  conditions.problem = variables_from(split(task.operation().columns, ','), task.cells());
  const std::vector<std::string_view> names = split(family.facts.columns, ',');
  return {.experiment = std::move(conditions), .parameters = {names.begin(), names.end()}};
}

std::size_t store_timings(Store& store, std::span<const TimedProblem> problems) {
  constexpr std::size_t records_at_once = 50'000;
  std::size_t added = 0;
  std::size_t held = 0;
  std::vector<Store::Times> batch;
  std::map<std::pair<const Family*, Kernel>, std::string> encoded;
  for (const TimedProblem& timed : problems) {
    batch.push_back({results_for(*timed.family, timed.task,
                                 {.device = timed.device.product, .method = timed.method})});
    for (const Timing& timing : timed.timings) {
      std::string& settings = encoded[{timed.family, timing.kernel}];
      if (settings.empty())
        settings = encode_variables(kernel_variables(*timed.family, timing.kernel));
      batch.back().times.emplace_back(settings, timing.microseconds / 1e3);
    }
    held += timed.timings.size();
    if (held >= records_at_once) {
      added += store.add_times(std::exchange(batch, {}));
      held = 0;
    }
  }
  return added + store.add_times(batch);
}

void sort_store(const std::filesystem::path& path, const ReadingOptions& options,
                TimingSorter& sorter) {
  Store store = Store::open_existing(path);
  for (const Store::Entry& entry : store.list()) {
    const Experiment& experiment = entry.results.experiment;
    const Family* family = stored_family(experiment);
    if (family == nullptr || !options.admits(*family)) continue;
    const std::string origin = fmt::format("{}: experiment {}", path.string(), entry.id);
    const DeviceDescription* device = device_called(experiment.device, options);
    if (device == nullptr) {
      sorter.skip(
          fmt::format("--device doesn't describe its GPU, {}", in_quotes(experiment.device)),
          [&] { return std::string(origin); });
      continue;
    }
    std::string method = experiment.method + experiment.versions + experiment.source;
    if (experiment.problem.contains("sms")) method += experiment.problem.at("sms").text();
    sorter.open({family, task_from(*family, experiment.problem, origin), *device, method});
    const std::vector<Record> records = timed_records(store, experiment);
    const std::vector<Kernel> kernels = kernels_from(*family, records, origin);
    for (std::size_t i = 0; i < records.size(); ++i) {
      sorter.add({kernels[i], 1e3 * *records[i].measurement.metric(time_metric)}, [&] {
        return fmt::format("{}, {}", origin, settings_text(records[i].configuration));
      });
    }
  }
}

std::string timings_csv(Store& store, std::span<const Store::Entry> entries) {
  std::set<std::string> kinds;
  // A table can't tell two experiments on one problem apart, so it takes the later.
  std::map<std::string, const Experiment*> latest;
  std::vector<std::string> problems;
  for (const Store::Entry& entry : entries) {
    const Experiment& experiment = entry.results.experiment;
    const Family* family = stored_family(experiment);
    if (family == nullptr || experiment.problem.contains("sms")) continue;
    kinds.insert(fmt::format("{} on {}", in_quotes(experiment.kernel), experiment.device));
    problems.push_back(task_from(*family, experiment.problem, "the store").cells());
    if (!latest.insert_or_assign(problems.back(), &experiment).second) {
      warn("experiment {} takes the place of an earlier one on its problem", entry.id);
      problems.pop_back();
    }
  }
  if (kinds.empty()) reject("there are no GEMM timings; 'tilewise collect' makes some");
  if (kinds.size() > 1) {
    reject("there are timings of {}; choose with --kernel and --device",
           join(std::vector(kinds.begin(), kinds.end()), " and "));
  }
  const Family& family = *stored_family(*latest.begin()->second);
  std::string text =
      fmt::format("{},{},us,spaced_us\n", family.facts.operation.columns, family.facts.columns);
  for (const std::string& problem : problems) {
    const std::vector<Record> records = timed_records(store, *latest.at(problem));
    const std::vector<Kernel> kernels = kernels_from(family, records, "the store");
    for (std::size_t i = 0; i < records.size(); ++i) {
      const auto microseconds = [&](const char* metric) {
        const std::optional<double> time = records[i].measurement.metric(metric);
        return time ? fmt::format("{:.3f}", 1e3 * *time) : "";
      };
      text += fmt::format("{},{},{},{}\n", problem, family.cells(kernels[i]),
                          microseconds(time_metric), microseconds(spaced_time_metric));
    }
  }
  return text;
}

}  // namespace tilewise::learn
