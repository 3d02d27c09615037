#include "tune/table/building.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/log.hpp"
#include "base/ranges.hpp"
#include "base/text.hpp"
#include "space/derived_expressions.hpp"
#include "space/language/syntax.hpp"
#include "tune/sizes/size_model.hpp"
#include "tune/sizes/sizes.hpp"
#include "tune/table/lookup.hpp"

namespace tilewise {
namespace {

constexpr double usual_cells = 2048;
constexpr double most_cells = 65'536;
constexpr double finest_step_octaves = 0.5;
/// Only a configuration that came this close to the best at some size may serve an untuned one.
constexpr double most_proven_loss = 0.4;
constexpr std::size_t most_cell_candidates = 64;

std::vector<Value> distinct_values(std::span<const Variables> sizes, const std::string& name) {
  std::vector<Value> values;
  for (const Variables& size : sizes) {
    if (std::ranges::count(values, size.at(name)) == 0) values.push_back(size.at(name));
  }
  return values;
}

/// Steps are even in the logarithm, and end at powers of two, as tiles and waves do.
std::vector<double> edges_between(double low, double high, double most_steps) {
  const double octaves = std::log2(high / low);
  const double step = octaves <= finest_step_octaves * most_steps ? finest_step_octaves
                                                                  : std::ceil(octaves / most_steps);
  std::vector<double> edges;
  for (auto i = static_cast<int>(std::ceil(std::log2(low) / step)); std::exp2(i * step) < high;
       ++i) {
    const double edge = std::exp2(i * step);
    const double plain = edge < 1 ? edge : std::floor(edge);
    if (edges.empty() || edges.back() < plain) edges.push_back(plain);
  }
  return edges;
}

std::vector<TableAxis> axes_for(const std::vector<std::string>& names,
                                std::span<const Variables> sizes) {
  std::vector<TableAxis> axes;
  std::vector<double> counts;
  double combinations = 1;
  double magnitudes = 0;
  for (const std::string& name : names) {
    const std::vector<Value> values = distinct_values(sizes, name);
    counts.push_back(static_cast<double>(values.size()));
    combinations *= counts.back();
    if (is_magnitude(sizes, name)) {
      const auto [low, high] = std::ranges::minmax(transformed(values, &Value::as_real));
      axes.push_back({.low = low, .high = high});
      magnitudes += low < high ? 1 : 0;
    } else {
      axes.push_back({values});
    }
  }
  // The more values of a size were tuned, the finer its steps.
  const double steps_a_value = std::pow(usual_cells / combinations, 1 / std::max(magnitudes, 1.0));
  double cells = 1;
  for (std::size_t i = 0; i < axes.size(); ++i) {
    TableAxis& axis = axes[i];
    if (!axis.is_exact()) {
      axis.edges = edges_between(axis.low, axis.high, std::max(steps_a_value * counts[i], 1.0));
    }
    cells *= static_cast<double>(axis.steps());
  }
  if (names.size() > most_table_sizes || cells > most_cells) {
    reject("a table by {} would be too large; look it up by fewer constants", join(names, ", "));
  }
  return axes;
}

/// A step's bounds. The first and the last reach beyond what was tuned, but are judged within it.
std::pair<double, double> bounds_of(const TableAxis& axis, std::size_t step) {
  return {step == 0 ? axis.low : axis.edges[step - 1],
          step == axis.edges.size() ? axis.high : axis.edges[step]};
}

bool is_in_step(const TableAxis& axis, std::size_t step, const Value& value) {
  if (axis.is_exact()) return axis.values[step] == value;
  return std::cmp_equal(std::ranges::lower_bound(axis.edges, value.as_real()) - axis.edges.begin(),
                        step);
}

class DeviceTableBuilder {
 public:
  DeviceTableBuilder(const DispatchTable& table, std::span<const Subject> subjects,
                     const SizesOutcome& outcome, DeviceTable part)
      : table_(table), model_(subjects, 0), part_(std::move(part)) {
    model_.set_device(part_.device);
    for (const Expression& condition : subjects.front().size_conditions) {
      part_.conditions.push_back(condition.text());
      conditions_.push_back(with_constants(condition, part_.constants));
    }
    for (std::size_t i = 0; i < subjects.size(); ++i)
      add_size(i, outcome.sizes[i], subjects[i].space);
    tuned_now_ = part_.entries.size();
    candidates_ = part_.configurations;
    if (outcome.most_configurations) return;
    // Conditions may leave a size nothing but a slow configuration.
    for (const Configuration& leader :
         model_.leaders(conditions_.empty() ? most_proven_loss : 100)) {
      const bool is_new = std::ranges::count(candidates_, leader) == 0;
      if (is_new && candidates_.size() < tuned_now_ + most_cell_candidates)
        candidates_.push_back(leader);
    }
  }

  /// Returns how many it kept.
  std::size_t keep_other_sizes(const DispatchTable& earlier, const DeviceTable& theirs) {
    for (const TableEntry& entry : theirs.entries) {
      const Variables size = earlier.size_of(entry);
      if (std::ranges::count(model_.sizes(), size) > 0) continue;
      const Variables configuration = earlier.variables(theirs.configurations[entry.configuration]);
      add_entry(size, in_order(table_.parameters, configuration), entry.figure);
    }
    return part_.entries.size() - tuned_now_;
  }

  DeviceTable finish() {
    std::vector<Variables> searched = entry_sizes_;
    searched.insert(searched.end(), failed_sizes_.begin(), failed_sizes_.end());
    part_.axes = axes_for(table_.sizes, searched);
    std::vector<std::size_t> steps(part_.axes.size());
    do {
      part_.cells.push_back(choices_for(steps));
    } while (advance(steps));
    return std::move(part_);
  }

 private:
  static std::vector<Value> in_order(const std::vector<std::string>& names,
                                     const Variables& values) {
    return transformed(names, [&](const std::string& name) { return values.at(name); });
  }

  void add_size(std::size_t place, const SizeOutcome& size, const Space& space) {
    const Objective& objective = size.search.results.objectives.front();
    for (const Record& record : size.search.results.records) {
      const auto is_failure = [&](const Record& repeat) {
        return repeat.configuration == record.configuration && !repeat.measurement.ok();
      };
      const bool failed_again = std::ranges::any_of(size.search.state.repeats, is_failure);
      model_.record(place, space.match(record.configuration).value(),
                    failed_again ? HUGE_VAL : objective.cost(record.measurement));
    }
    if (!size.choice) return failed_sizes_.push_back(size.size);
    const double value = size.choice->metrics.at(part_.metric);
    add_entry(
        size.size, in_order(table_.parameters, size.choice->configuration),
        part_.metric == objective.metric ? size.choice->estimate : Estimate{value, value, value});
  }

  std::size_t number_of(const Configuration& configuration) {
    const std::size_t number =
        std::ranges::find(part_.configurations, configuration) - part_.configurations.begin();
    if (number == part_.configurations.size()) part_.configurations.push_back(configuration);
    return number;
  }

  void add_entry(const Variables& size, const Configuration& configuration,
                 const Estimate& figure) {
    part_.entries.push_back({in_order(table_.sizes, size), number_of(configuration), figure});
    entry_sizes_.push_back(size);
  }

  bool advance(std::vector<std::size_t>& steps) const {
    for (std::size_t i = steps.size(); i-- > 0;) {
      if (++steps[i] < part_.axes[i].steps()) return true;
      steps[i] = 0;
    }
    return false;
  }

  /// The size in a cell at which each magnitude is `place(its step's bounds)`.
  template <typename Place>
  Variables size_in(const std::vector<std::size_t>& steps, const Place& place) const {
    Variables size;
    for (std::size_t i = 0; i < steps.size(); ++i) {
      const TableAxis& axis = part_.axes[i];
      size[table_.sizes[i]] = axis.is_exact() ? axis.values[steps[i]]
                                              : Value(std::apply(place, bounds_of(axis, steps[i])));
    }
    return size;
  }

  bool is_same_kind(const Variables& a, const Variables& b) const {
    return std::ranges::all_of(indices(table_.sizes.size()), [&](std::size_t i) {
      return !part_.axes[i].is_exact() || a.at(table_.sizes[i]) == b.at(table_.sizes[i]);
    });
  }

  /// Where a cell is judged. A step that has tuned values will mostly be asked about those.
  Variables middle_of(const std::vector<std::size_t>& steps) const {
    Variables middle =
        size_in(steps, [](double low, double high) { return std::sqrt(low * high); });
    for (std::size_t i = 0; i < steps.size(); ++i) {
      if (part_.axes[i].is_exact()) continue;
      const auto [low, high] = bounds_of(part_.axes[i], steps[i]);
      double logarithms = 0;
      double count = 0;
      for (const TableEntry& entry : part_.entries) {
        const double tuned = entry.size[i].as_real();
        if (tuned > high || (tuned <= low && steps[i] > 0)) continue;
        logarithms += std::log2(tuned);
        ++count;
      }
      // Rounding must not put it just past a whole number of tiles.
      if (count > 0) middle[table_.sizes[i]] = std::exp2(logarithms / count) * (1 - 1e-9);
    }
    return middle;
  }

  /// Whether a size at which nothing worked is in the cell, or is nearer to it than `tuned`.
  bool borders_on_failure(const std::vector<std::size_t>& steps, const Variables& middle,
                          const Variables& tuned) const {
    return std::ranges::any_of(failed_sizes_, [&](const Variables& failed) {
      const auto is_inside = [&](std::size_t i) {
        return is_in_step(part_.axes[i], steps[i], failed.at(table_.sizes[i]));
      };
      return std::ranges::all_of(indices(steps.size()), is_inside) ||
             size_distance(middle, failed) < size_distance(middle, tuned);
    });
  }

  std::vector<std::size_t> choices_for(const std::vector<std::size_t>& steps) {
    const Variables middle = middle_of(steps);
    const std::size_t nearest = by_nearness(entry_sizes_, middle).front();
    if (!is_same_kind(middle, entry_sizes_[nearest])) return {};
    if (borders_on_failure(steps, middle, entry_sizes_[nearest])) return {};
    // Nothing is known round an earlier table's size but its winner.
    std::vector<Configuration> ranked;
    if (nearest < tuned_now_) ranked = ranked_for(middle);
    ranked.push_back(part_.configurations[part_.entries[nearest].configuration]);
    if (conditions_.empty()) return {number_of(ranked.front())};

    // A later choice is worth listing only if it serves a size that the earlier ones don't.
    std::vector<Variables> unserved = probes_in(steps);
    std::vector<std::size_t> choices;
    for (const Configuration& configuration : ranked) {
      const auto is_served = [&](const Variables& size) { return allows(configuration, size); };
      if (std::erase_if(unserved, is_served) > 0) choices.push_back(number_of(configuration));
    }
    return choices;
  }

  /// The candidates that worked at one of the nearest tuned sizes and failed at none, best first.
  std::vector<Configuration> ranked_for(const Variables& size) {
    std::vector<std::size_t> nearest = by_nearness(model_.sizes(), size);
    std::erase_if(nearest, [&](std::size_t i) { return !is_same_kind(size, model_.sizes()[i]); });
    nearest.resize(std::min(nearest.size(), size.size() + 1));
    std::vector<Configuration> trusted = candidates_;
    std::erase_if(trusted, [&](const Configuration& candidate) {
      bool has_worked = false;
      for (const std::size_t i : nearest) {
        if (!model_.history(i).space().contains(candidate)) continue;
        const std::optional<double> loss = model_.measured_loss(i, candidate);
        if (loss && std::isinf(*loss)) return true;
        has_worked |= loss.has_value();
      }
      return !has_worked;
    });
    if (trusted.empty()) return {};
    const std::vector<double> losses = model_.expected_losses(size, trusted);
    std::vector<std::size_t> order = indices(trusted.size());
    std::ranges::stable_sort(order, {}, [&](std::size_t i) { return losses[i]; });
    return transformed(order, [&](std::size_t i) { return trusted[i]; });
  }

  /// The cell's ends, the furthest sizes that it answers for, and sizes with few and many factors.
  std::vector<Variables> probes_in(const std::vector<std::size_t>& steps) const {
    constexpr int most_doublings = 16;
    std::vector<Variables> probes;
    for (const double scale : {1 / table_reach, 1.0, table_reach}) {
      probes.push_back(size_in(steps, [&](double low, double) { return low * scale; }));
      probes.push_back(size_in(steps, [&](double, double high) { return high * scale; }));
    }
    for (int doublings = 0; doublings <= most_doublings; ++doublings) {
      const double unit = std::exp2(doublings);
      probes.push_back(size_in(steps, [&](double low, double high) {
        const double odd_multiple = ((2 * std::floor((low / unit + 1) / 2)) + 1) * unit;
        return std::min(odd_multiple, high);
      }));
    }
    for (Variables& probe : probes) {
      for (auto& [name, value] : probe) {
        const bool is_whole = value.kind() == Value::Kind::real && value.as_real() < 0x1p53 &&
                              value == std::floor(value.as_real());
        if (is_whole) value = value.as_integer();
      }
    }
    return probes;
  }

  bool allows(const Configuration& configuration, const Variables& size) const {
    std::vector<std::string> names = table_.parameters;
    Configuration values = configuration;
    for (const auto& [name, value] : size) {
      names.push_back(name);
      values.push_back(value);
    }
    return std::ranges::all_of(conditions_, [&](const Expression& condition) {
      return holds_for(condition, names, values);
    });
  }

  const DispatchTable& table_;
  search::SizeModel model_;
  DeviceTable part_;
  std::vector<Expression> conditions_;
  std::vector<Variables> entry_sizes_;
  std::vector<Variables> failed_sizes_;
  /// The entries of this search come first.
  std::size_t tuned_now_ = 0;
  std::vector<Configuration> candidates_;
};

}  // namespace

void check_table_fits(std::span<const Subject> subjects, const TableFacts& facts,
                      const std::optional<DispatchTable>& earlier) {
  axes_for(facts.sizes, transformed(subjects, &Subject::size));
  for (const Expression& condition : subjects.front().size_conditions) {
    if (!condition.tree().host_function) continue;
    reject(
        "the constraint {} reads a size, and a table can't keep a function to check other sizes "
        "by; write it as an expression",
        condition.text());
  }
  const std::vector<std::string>& parameters = subjects.front().space.names();
  if (earlier && (!std::ranges::is_permutation(earlier->sizes, facts.sizes) ||
                  !std::ranges::is_permutation(earlier->parameters, parameters))) {
    reject(
        "the table of {} chooses {} by {}, and this search chooses {} by {}; name another file, "
        "or remove that one",
        in_quotes(earlier->kernel), join(earlier->parameters, ", "), join(earlier->sizes, ", "),
        join(parameters, ", "), join(facts.sizes, ", "));
  }
}

DispatchTable build_table(std::span<const Subject> subjects, const SizesOutcome& outcome,
                          const SearchOptions& options, const TableFacts& facts,
                          const std::optional<DispatchTable>& earlier) {
  const SizeOutcome& first = *std::ranges::find_if(
      outcome.sizes, [](const SizeOutcome& size) { return size.choice.has_value(); });
  const Results& results = first.search.results;
  const Experiment& experiment = results.experiment;
  if (earlier && earlier->kernel != experiment.kernel) {
    reject("the table is of {}, and this search of {}; name another file, or remove that one",
           in_quotes(earlier->kernel), in_quotes(experiment.kernel));
  }
  DispatchTable table{experiment.kernel, facts.specification,
                      earlier ? earlier->sizes : facts.sizes, results.parameters};
  // A rate is checked by the time that it comes from, which needs no formula.
  const bool is_timed = depends_on_time(std::span(results.objectives).first(1), options.metrics) &&
                        first.choice->metrics.contains(time_metric);
  const DeviceTable heading{
      .device = experiment.device.empty() ? subjects.front().device() : experiment.device,
      .versions = experiment.versions,
      .metric = is_timed ? time_metric : results.objectives.front().metric,
      .timing = facts.timing,
      .constants = subjects.front().constants};
  DeviceTableBuilder builder(table, subjects, outcome, heading);
  for (DeviceTable part : earlier ? earlier->devices : std::vector<DeviceTable>()) {
    if (part.device != heading.device) {
      for (Configuration& configuration : part.configurations) {
        const Variables values = earlier->variables(configuration);
        configuration =
            transformed(table.parameters, [&](const auto& name) { return values.at(name); });
      }
      table.devices.push_back(std::move(part));
    } else if (outcome.most_configurations || part.metric != heading.metric ||
               part.timing != heading.timing) {
      if (options.show_progress) note("the table's earlier entries for this device are replaced");
    } else if (const std::size_t kept = builder.keep_other_sizes(*earlier, part);
               kept > 0 && options.show_progress) {
      note("the table keeps its entries for {} other sizes", kept);
    }
  }
  table.devices.push_back(builder.finish());
  return table;
}

}  // namespace tilewise
