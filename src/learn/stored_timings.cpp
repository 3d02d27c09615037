#include "learn/stored_timings.hpp"

#include <algorithm>
#include <set>
#include <utility>

#include "base/csv.hpp"
#include "base/error.hpp"
#include "base/log.hpp"
#include "base/text.hpp"
#include "ops/gemm/cutlass/listing.hpp"
#include "ops/gemm/tables.hpp"
#include "ops/gemm/triton/listing.hpp"
#include "store/encoding.hpp"

namespace tilewise::learn {
namespace {

std::string_view stored_kernel(Family family) {
  if (family == Family::triton) return "Triton GEMM";
  return family == Family::native ? "tilewise native GEMM" : "CUTLASS GEMM";
}

std::optional<Family> family_of(const Experiment& experiment) {
  for (const Family family : {Family::native, Family::cutlass, Family::triton}) {
    if (experiment.kernel == stored_kernel(family)) return family;
  }
  return std::nullopt;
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

/// Their times are left at 0.
std::vector<Timing> kernels_from(Family family, std::span<const Record> records,
                                 const std::string& origin) {
  const std::vector<std::string_view> names = split(kernel_columns(family), ',');
  std::string text = std::string(kernel_columns(family)) + '\n';
  for (const Record& record : records) text += cells_from(names, record.configuration);
  std::vector<Timing> kernels = kernels_in(Table::parse(text, origin));
  if (kernels.size() != records.size()) reject("{} has a record with no configuration", origin);
  return kernels;
}

std::vector<Record> timed_records(Store& store, const Experiment& experiment) {
  std::vector<Record> records = store.records(experiment);
  std::erase_if(records, [](const Record& one) { return !one.measurement.metric(time_metric); });
  return records;
}

void sort_records(std::span<const Record> records, Family family, const std::string& origin,
                  TimingSorter& sorter) {
  std::vector<Timing> timings = kernels_from(family, records, origin);
  for (std::size_t i = 0; i < records.size(); ++i) {
    timings[i].microseconds = 1e3 * *records[i].measurement.metric(time_metric);
    sorter.add(timings[i], [&] {
      return fmt::format("{}, {}", origin, settings_text(records[i].configuration));
    });
  }
}

}  // namespace

std::string_view kernel_columns(Family family) {
  if (family == Family::triton) return gemm::triton::candidate_columns;
  return family == Family::native ? gemm::config_columns : gemm::cutlass::candidate_columns;
}

std::string kernel_cells(Family family, const Timing& kernel) {
  if (family == Family::triton) return gemm::triton::csv_cells(kernel.as_triton());
  return family == Family::native ? gemm::csv_cells(kernel.config)
                                  : gemm::cutlass::csv_cells({kernel.config, kernel.stream_k});
}

Variables kernel_variables(Family family, const Timing& kernel) {
  return variables_from(split(kernel_columns(family), ','), kernel_cells(family, kernel));
}

Timing kernel_from(Family family, const Variables& configuration, const std::string& origin) {
  return kernels_from(family, {{Record{configuration}}}, origin).front();
}

gemm::Workload workload_from(const Variables& problem, const std::string& origin) {
  const std::string cells = cells_from(split(gemm::problem_columns, ','), problem);
  const std::vector<Problem> problems =
      gemm::problems_in(Table::parse(fmt::format("{}\n{}", gemm::problem_columns, cells), origin));
  if (problems.empty()) reject("{} has no problem; expected m, n and k", origin);
  const auto sms = problem.find("sms");
  return gemm::Workload::packed(
      problems.front(),
      {.sms = sms == problem.end() ? 0 : static_cast<int>(sms->second.as_integer())});
}

Results results_for(Family family, const Problem& problem, Experiment conditions) {
  conditions.kernel = stored_kernel(family);
  conditions.problem = variables_from(split(gemm::problem_columns, ','), gemm::csv_cells(problem));
  const std::vector<std::string_view> names = split(kernel_columns(family), ',');
  return {.experiment = std::move(conditions), .parameters = {names.begin(), names.end()}};
}

std::size_t store_timings(Store& store, std::span<const TimedProblem> problems) {
  constexpr std::size_t records_at_once = 50'000;
  std::size_t added = 0;
  std::size_t held = 0;
  std::vector<Store::Times> batch;
  std::map<Family, std::unordered_map<std::string, std::string>> settings_by_cells;
  for (const TimedProblem& timed : problems) {
    batch.push_back({results_for(timed.family, timed.workload.problem,
                                 {.device = timed.device.product, .method = timed.method})});
    for (const Timing& timing : timed.timings) {
      std::string& settings = settings_by_cells[timed.family][kernel_cells(timed.family, timing)];
      if (settings.empty()) settings = encode_variables(kernel_variables(timed.family, timing));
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
    const std::optional<Family> family = family_of(experiment);
    if (!family || options.family.value_or(*family) != family) continue;
    const std::string origin = fmt::format("{}: experiment {}", path.string(), entry.id);
    const DeviceDescription* device = device_called(experiment.device, options);
    if (device == nullptr) {
      sorter.skip(
          fmt::format("--device doesn't describe its GPU, {}", in_quotes(experiment.device)),
          [&] { return std::string(origin); });
      continue;
    }
    const std::string method = experiment.method + experiment.versions + experiment.source;
    sorter.open({*family, workload_from(experiment.problem, origin), *device, method});
    sort_records(timed_records(store, experiment), *family, origin, sorter);
  }
}

std::string timings_csv(Store& store, std::span<const Store::Entry> entries) {
  std::set<std::string> kinds;
  // A table can't tell two experiments on one problem apart, so it takes the later.
  std::map<std::string, const Experiment*> latest;
  std::vector<std::string> problems;
  for (const Store::Entry& entry : entries) {
    const Experiment& experiment = entry.results.experiment;
    if (!family_of(experiment) || experiment.problem.contains("sms")) continue;
    kinds.insert(fmt::format("{} on {}", in_quotes(experiment.kernel), experiment.device));
    problems.push_back(gemm::csv_cells(workload_from(experiment.problem, "the store").problem));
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
  const Family family = family_of(*latest.begin()->second).value();
  std::string text =
      fmt::format("{},{},us,spaced_us\n", gemm::problem_columns, kernel_columns(family));
  for (const std::string& problem : problems) {
    const std::vector<Record> records = timed_records(store, *latest.at(problem));
    const std::vector<Timing> kernels = kernels_from(family, records, "the store");
    for (std::size_t i = 0; i < records.size(); ++i) {
      const auto microseconds = [&](const char* metric) {
        const std::optional<double> time = records[i].measurement.metric(metric);
        return time ? fmt::format("{:.3f}", 1e3 * *time) : "";
      };
      text += fmt::format("{},{},{},{}\n", problem, kernel_cells(family, kernels[i]),
                          microseconds(time_metric), microseconds(spaced_time_metric));
    }
  }
  return text;
}

}  // namespace tilewise::learn
