#include "learn/stored_timings.hpp"

#include <algorithm>
#include <utility>

#include "base/csv.hpp"
#include "base/error.hpp"
#include "base/text.hpp"
#include "gemm/cutlass/listing.hpp"
#include "gemm/tables.hpp"

namespace tilewise::learn {
namespace {

std::string_view stored_kernel(Family family) {
  return family == Family::native ? "tilewise native GEMM" : "CUTLASS GEMM";
}

std::string_view stored_columns(Family family) {
  return family == Family::native ? gemm::config_columns : gemm::cutlass::candidate_columns;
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

Results results_from(const TimedProblem& timed) {
  const std::vector<std::string_view> names = split(stored_columns(timed.family), ',');
  Results results{.experiment = {.kernel = std::string(stored_kernel(timed.family)),
                                 .problem = variables_from(split(gemm::problem_columns, ','),
                                                           gemm::csv_cells(timed.workload.problem)),
                                 .device = timed.device.product,
                                 .method = timed.method},
                  .parameters = {names.begin(), names.end()}};
  for (const Timing& timing : timed.timings) {
    const std::string cells = timed.family == Family::native
                                  ? gemm::csv_cells(timing.config)
                                  : gemm::cutlass::csv_cells({timing.config, timing.stream_k});
    results.records.push_back({variables_from(names, cells),
                               Measurement::of({{time_metric, timing.microseconds / 1e3}})});
  }
  return results;
}

const DeviceDescription* device_called(const std::string& product, const ReadingOptions& options) {
  if (options.device.product == product) return &options.device;
  const auto known = known_devices();
  const auto found = std::ranges::find(known, product, &DeviceDescription::product);
  return found == known.end() ? nullptr : &*found;
}

gemm::Workload workload_from(const Experiment& experiment, const std::string& origin) {
  const std::string cells = cells_from(split(gemm::problem_columns, ','), experiment.problem);
  const std::vector<Problem> problems =
      gemm::problems_in(Table::parse(fmt::format("{}\n{}", gemm::problem_columns, cells), origin));
  if (problems.empty()) reject("{} has no problem; expected m, n and k", origin);
  const auto sms = experiment.problem.find("sms");
  return gemm::Workload::packed(
      problems.front(),
      {.sms = sms == experiment.problem.end() ? 0 : static_cast<int>(sms->second.as_integer())});
}

void sort_records(std::vector<Record> records, Family family, const std::string& origin,
                  TimingSorter& sorter) {
  std::erase_if(records, [](const Record& one) { return !one.measurement.metric(time_metric); });
  const std::vector<std::string_view> names = split(stored_columns(family), ',');
  std::string text = std::string(stored_columns(family)) + '\n';
  for (const Record& record : records) text += cells_from(names, record.configuration);
  const std::vector<Config> configs = gemm::configs_in(Table::parse(text, origin));
  if (configs.size() != records.size()) reject("{} has a record with no configuration", origin);

  for (std::size_t i = 0; i < records.size(); ++i) {
    Timing timing{configs[i], false, 1e3 * *records[i].measurement.metric(time_metric)};
    const Variables& settings = records[i].configuration;
    if (const auto scheduler = settings.find("scheduler"); scheduler != settings.end()) {
      timing.config.persistent = scheduler->second.text() != "none";
      timing.stream_k = scheduler->second.text() == "stream_k";
    }
    sorter.add(timing, [&] { return fmt::format("{}, {}", origin, settings_text(settings)); });
  }
}

}  // namespace

std::size_t store_timings(Store& store, std::span<const TimedProblem> problems) {
  constexpr std::size_t records_at_once = 50'000;
  std::size_t added = 0;
  std::size_t held = 0;
  std::vector<Results> batch;
  for (const TimedProblem& timed : problems) {
    batch.push_back(results_from(timed));
    held += timed.timings.size();
    if (held >= records_at_once) {
      added += store.add(std::exchange(batch, {}));
      held = 0;
    }
  }
  return added + store.add(batch);
}

void sort_store(const std::filesystem::path& path, const ReadingOptions& options,
                TimingSorter& sorter) {
  Store store = Store::open_existing(path);
  for (const Store::Entry& entry : store.list()) {
    const Experiment& experiment = entry.results.experiment;
    const Family family =
        experiment.kernel == stored_kernel(Family::native) ? Family::native : Family::cutlass;
    if (experiment.kernel != stored_kernel(family) || options.family.value_or(family) != family) {
      continue;
    }
    const std::string origin = fmt::format("{}: experiment {}", path.string(), entry.id);
    const DeviceDescription* device = device_called(experiment.device, options);
    if (device == nullptr) {
      sorter.skip(
          fmt::format("--device doesn't describe its GPU, {}", in_quotes(experiment.device)),
          [&] { return std::string(origin); });
      continue;
    }
    const std::string method = experiment.method + experiment.versions + experiment.source;
    sorter.open({family, workload_from(experiment, origin), *device, method});
    sort_records(store.records(experiment), family, origin, sorter);
  }
}

}  // namespace tilewise::learn
