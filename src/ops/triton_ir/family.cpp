#include "ops/triton_ir/family.hpp"

#include <cmath>
#include <map>

#include "base/csv.hpp"
#include "base/error.hpp"
#include "base/hash.hpp"
#include "base/text.hpp"
#include "ops/triton_ir/features.hpp"

namespace tilewise::triton_ir {
namespace {

using ops::Kernel;
using ops::Task;

constexpr const char* only_from_python =
    "triton-ir kernels come from Python, or from a table of their counts; see docs/triton-ir.md";

struct Launches {
  Labels labels;
  std::vector<Configuration> configurations;
  std::vector<ops::Listed> listed;
  /// What the kernel reads and writes.
  std::int64_t bytes = 0;
};

/// Its place, four options, the number of its settings, and as many of those as there is room for.
constexpr std::size_t first_setting = 6;

Kernel kernel_at(std::size_t place, const Configuration& one) {
  const int settings = std::min(one.settings.size(), Kernel().size() - first_setting);
  Kernel kernel{static_cast<int>(place), one.warps, one.stages, one.ctas,
                one.register_limit,      settings};
  std::copy_n(one.settings.begin(), settings, kernel.begin() + first_setting);
  return kernel;
}

std::string settings_cell(const Kernel& kernel) {
  std::vector<std::string> numbers;
  for (int i = 0; i < kernel[first_setting - 1]; ++i)
    numbers.push_back(std::to_string(kernel[first_setting + i]));
  return join(numbers, "x");
}

std::string count_cells(const Counts& counts) {
  std::string cells;
  for (const auto& [name, member] : count_columns) cells += fmt::format(",{:.6g}", counts.*member);
  return cells;
}

/// Reads a table's configurations, each of which belongs to the problem that its labels name.
class TableReader {
 public:
  explicit TableReader(const Table& table) : table_(table) {
    if (!table.find("load_waits")) reject("{} has no counts: {}", table.origin(), only_from_python);
    for (const CountColumn& column : count_columns) counts_.push_back(table.column(column.name));
    std::map<std::array<std::string_view, 3>, std::size_t> known;
    for (std::size_t row = 0; row < table.rows(); ++row) {
      const std::array key{text(row, "kernel"), text(row, "twins"), text(row, "problem")};
      const auto [entry, is_new] = known.try_emplace(key, problems.size());
      if (is_new)
        problems.push_back({{std::string(key[0]), std::string(key[1]), std::string(key[2])}});
      std::vector<Configuration>& all = problems[entry->second].configurations;
      all.push_back(configuration(row));
      problem_of_row.push_back(entry->second);
      kernels.push_back(kernel_at(all.size() - 1, all.back()));
    }
  }

  std::vector<Launches> problems;
  std::vector<std::size_t> problem_of_row;
  std::vector<Kernel> kernels;

 private:
  std::string_view text(std::size_t row, std::string_view name) const {
    return table_.text(row, table_.column(name));
  }

  int option(std::size_t row, std::string_view name, int most) const {
    const std::size_t column = table_.column(name);
    const std::int64_t value = table_.integer(row, column);
    if (value < 1 || value > most) table_.expected(row, column, fmt::format("1 to {}", most));
    return static_cast<int>(value);
  }

  Configuration configuration(std::size_t row) const {
    Configuration one{.warps = option(row, "warps", 1024),
                      .stages = option(row, "stages", 1024),
                      .ctas = option(row, "ctas", 1024),
                      .register_limit = option(row, "register_limit", 1024)};
    for (const std::string_view setting : split(text(row, "settings"), 'x')) {
      if (!setting.empty()) one.settings.push_back(parse_integer(setting, table_.place(row)));
    }
    for (std::size_t i = 0; i < counts_.size(); ++i) {
      const double count = one.counts.*count_columns[i].member = table_.real(row, counts_[i]);
      if (count < 0 || count > 1e18) table_.expected(row, counts_[i], "a count from 0 to 1e18");
    }
    return one;
  }

  const Table& table_;
  std::vector<std::size_t> counts_;
};

class AnyKernel final : public ops::Operation {
 public:
  AnyKernel() : Operation("kernel,twins,problem,bytes,counts_digest", {"bytes"}) {}

  std::vector<Task> tasks_in(const Table& table, int /*sms*/) const override {
    TableReader reader(table);
    std::vector<Task> problems;
    for (Launches& one : reader.problems)
      problems.push_back(task_of(std::move(one.labels), std::move(one.configurations)));
    std::vector<Task> tasks;
    for (const std::size_t problem : reader.problem_of_row) tasks.push_back(problems[problem]);
    return tasks;
  }

  /// Two tables' problems are the same only if all their configurations are.
  std::string cells(const Task& task) const override {
    const auto& [labels, configurations, listed, bytes] = task.as<Launches>();
    Hasher hasher;
    for (const Configuration& one : configurations) hasher.add(count_cells(one.counts));
    return fmt::format("{},{},{},{},h{:.8}", csv_cell(labels.kernel), csv_cell(labels.twins),
                       csv_cell(labels.problem), bytes, hasher.hex());
  }

  std::string describe(const Task& task) const override {
    return fmt::format("{} {}", labels_of(task).kernel, labels_of(task).problem);
  }

  ops::Sizes sizes(const Task& task) const override { return {task.as<Launches>().bytes}; }

  /// Counts can't bound a time, since a loop's length may have been guessed.
  double operations(const Task& /*task*/) const override { return 1; }

  std::uint64_t hash(const Task& task) const override {
    return std::stoull(digest(describe(task)).substr(0, 16), nullptr, 16);
  }

  std::span<const std::string_view> features(ranking::FeatureSet set) const override {
    return feature_names(set);
  }

  std::vector<std::string> traits(const Task& /*task*/,
                                  const DeviceDescription& /*device*/) const override {
    return {};
  }

  std::string group(const Task& task) const override { return labels_of(task).twins; }

  std::optional<Task> draw(const Task& /*kind*/, const ops::Sizes& /*first*/,
                           Random& /*random*/) const override {
    reject("{}", only_from_python);
  }
};

const AnyKernel& any_kernel() {
  static const AnyKernel operation;
  return operation;
}

class Configurations final : public ops::Family {
 public:
  Configurations()
      : Family({.operation = any_kernel(),
                .name = "triton-ir",
                .columns = "settings,warps,stages,ctas,register_limit",
                .telltale_column = "load_waits",
                .takes_candidates = false,
                .learned_share = 0.4,
                .costs = {TILEWISE_TRITON_IR_COSTS(TILEWISE_COST_ENTRY)}}) {}

  std::vector<Kernel> kernels_in(const Table& table) const override {
    return TableReader(table).kernels;
  }

  std::string cells(const Kernel& kernel) const override {
    return fmt::format("{},{},{},{},{}", settings_cell(kernel), kernel[1], kernel[2], kernel[3],
                       kernel[4]);
  }

  /// The compiler has the last word on what fits.
  const char* objection(const Task& /*task*/, const Kernel& /*kernel*/,
                        const DeviceDescription& /*device*/) const override {
    return nullptr;
  }

  ops::Prediction predict(const Task& task, const Kernel& kernel, const DeviceDescription& device,
                          ops::CostValues costs) const override {
    const auto [limits, launch, running] =
        forecast(configurations_of(task)[place_of(kernel)], device, ops::costs_from<Costs>(costs));
    return {.bounds = {limits.tensor,
                       std::max({limits.issue, limits.special, limits.shared, limits.l1}),
                       limits.load_latency + limits.program_latency, limits.l2, limits.dram},
            .start = launch,
            .main_loop = running};
  }

  /// The features are relative to a GPU's rates, so a ranker serves any of one architecture.
  std::string doubt(const ranking::Model& model, const Task& task, const DeviceDescription& device,
                    const Kernel* favourite) const override {
    const bool knows_sibling = std::ranges::any_of(known_devices(), [&](const auto& known) {
      return known.compute_capability == device.compute_capability &&
             model.problems.devices.contains(known.product);
    });
    return knows_sibling ? model.problems.doubt(any_kernel().profile(task, device))
                         : Family::doubt(model, task, device, favourite);
  }

  std::span<const ops::Listed> built_in(const Task& task) const override {
    return task.as<Launches>().listed;
  }

  ranking::Rows rows(const Task& task, std::span<const Kernel> kernels,
                     const DeviceDescription& device,
                     std::span<const std::size_t> columns) const override {
    const auto bytes = static_cast<double>(task.as<Launches>().bytes);
    const auto features = features_of(configurations_of(task), bytes, device);
    ranking::Rows all{.settings = std::vector<ranking::CoarseSettings>(kernels.size())};
    for (const Kernel& kernel : kernels) {
      for (const std::size_t column : columns)
        all.features.push_back(features[place_of(kernel)][column]);
    }
    return all;
  }

  std::string describe(const Kernel& kernel) const override {
    const std::string settings = settings_cell(kernel);
    return fmt::format("{}{}{} warps, {} stages", settings, settings.empty() ? "" : ", ", kernel[1],
                       kernel[2]);
  }

  std::string explain(const Task& task, const Kernel& kernel,
                      const DeviceDescription& device) const override {
    return explain_counts(configurations_of(task)[place_of(kernel)], device);
  }

  std::string binary(const Task& /*task*/, const Kernel& /*kernel*/) const override {
    reject("{}", only_from_python);
  }
};

}  // namespace

const ops::Family& family() {
  static const Configurations one;
  return one;
}

Task task_of(Labels labels, std::vector<Configuration> configurations) {
  Launches launches{std::move(labels), std::move(configurations)};
  double bytes = HUGE_VAL;
  for (const Configuration& one : launches.configurations) {
    const std::size_t place = launches.listed.size();
    launches.listed.push_back({std::to_string(place), kernel_at(place, one)});
    bytes = std::min(bytes, one.counts.read_footprint + one.counts.written_footprint);
  }
  launches.bytes = std::llround(std::min(bytes, 1e18));
  return {any_kernel(), std::move(launches)};
}

std::span<const Configuration> configurations_of(const Task& task) {
  return task.as<Launches>().configurations;
}

const Labels& labels_of(const Task& task) { return task.as<Launches>().labels; }

std::string table_header() {
  std::string header = fmt::format("{},{}", any_kernel().columns, family().facts.columns);
  for (const CountColumn& column : count_columns) header += fmt::format(",{}", column.name);
  return header;
}

std::vector<std::string> table_rows(const Task& task) {
  const std::string problem = task.cells();
  std::vector<std::string> rows;
  for (const ops::Listed& one : task.as<Launches>().listed) {
    rows.push_back(fmt::format("{},{}{}", problem, family().cells(one.kernel),
                               count_cells(configurations_of(task)[place_of(one.kernel)].counts)));
  }
  return rows;
}

}  // namespace tilewise::triton_ir
