#include "tune/analysis.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace tilewise {
namespace {

constexpr std::size_t most_importance_groups = 12;
constexpr int backfitting_sweeps = 30;
// Pulls the effect of a value that was seen once or twice towards nothing.
constexpr double effect_shrinkage = 1;

/// Numbers each record's value of a parameter. Many numbers are binned by their order.
std::vector<std::size_t> value_groups(const std::vector<const Record*>& records,
                                      const std::string& parameter) {
  std::vector<std::pair<double, std::string>> keys;
  bool numeric = true;
  for (const Record* record : records) {
    const auto found = record->configuration.find(parameter);
    const Value value = found == record->configuration.end() ? Value() : found->second;
    numeric = numeric && value.is_number() && std::isfinite(value.as_real());
    keys.emplace_back(value.is_number() && std::isfinite(value.as_real()) ? value.as_real() : 0,
                      value.repr());
  }
  auto distinct = keys;
  std::ranges::sort(distinct);
  distinct.erase(std::ranges::unique(distinct).begin(), distinct.end());
  const std::size_t bins =
      numeric ? std::clamp<std::size_t>(records.size() / 8, 3, most_importance_groups)
              : distinct.size();
  std::vector<std::size_t> groups;
  for (const auto& key : keys) {
    const std::size_t rank = std::ranges::lower_bound(distinct, key) - distinct.begin();
    groups.push_back(rank * std::min(bins, distinct.size()) / distinct.size());
  }
  return groups;
}

std::vector<double> centred_responses(const std::vector<const Record*>& records,
                                      const std::string& metric) {
  std::vector<double> responses;
  for (const Record* record : records) responses.push_back(record->measurement.metrics.at(metric));
  if (std::ranges::min(responses) > 0) {
    for (double& response : responses) response = std::log(response);
  }
  const double mean =
      std::reduce(responses.begin(), responses.end()) / static_cast<double>(responses.size());
  for (double& response : responses) response -= mean;
  return responses;
}

/// One parameter's part of an additive model.
struct AdditiveTerm {
  std::string parameter;
  std::vector<std::size_t> groups;
  std::vector<double> effects;

  void refit(std::vector<double>& residuals) {
    std::vector<double> sums(effects.size());
    std::vector<double> counts(effects.size(), effect_shrinkage);
    for (std::size_t i = 0; i < groups.size(); ++i) {
      residuals[i] += effects[groups[i]];
      sums[groups[i]] += residuals[i];
      ++counts[groups[i]];
    }
    std::ranges::transform(sums, counts, effects.begin(), std::divides{});
    for (std::size_t i = 0; i < groups.size(); ++i) residuals[i] -= effects[groups[i]];
  }

  double sum_of_squares() const {
    double sum = 0;
    for (const std::size_t group : groups) sum += effects[group] * effects[group];
    return sum;
  }
};

}  // namespace

std::vector<const Record*> ranked_records(const Results& results) {
  const auto costs = [&](const Record* record) {
    std::vector<double> all;
    for (const Objective& objective : results.objectives)
      all.push_back(objective.cost(record->measurement));
    return all;
  };
  std::vector<const Record*> ranked;
  for (const Record& record : results.records) {
    if (record.run == 0 && std::isfinite(std::ranges::max(costs(&record))))
      ranked.push_back(&record);
  }
  std::ranges::stable_sort(ranked, {}, costs);
  return ranked;
}

std::vector<const Record*> pareto_front(const Results& results) {
  std::vector<const Record*> front;
  // In this order nothing can beat what came before it.
  for (const Record* record : ranked_records(results)) {
    const auto covers = [&](const Record* earlier) {
      return std::ranges::all_of(results.objectives, [&](const Objective& objective) {
        return objective.cost(earlier->measurement) <= objective.cost(record->measurement);
      });
    };
    if (std::ranges::none_of(front, covers)) front.push_back(record);
  }
  return front;
}

std::vector<Importance> parameter_importance(const Results& results) {
  const std::vector<const Record*> records = ranked_records(results);
  if (records.size() < 3) return {};
  std::vector<AdditiveTerm> terms;
  for (const std::string& parameter : results.parameters) {
    std::vector<std::size_t> groups = value_groups(records, parameter);
    const std::size_t count = std::ranges::max(groups) + 1;
    // A value of its own for nearly every record, as a permutation has, would explain anything.
    if (count > 1 && (count <= most_importance_groups || 2 * count <= records.size())) {
      terms.push_back({parameter, std::move(groups), std::vector<double>(count)});
    }
  }
  std::vector<double> residuals = centred_responses(records, results.objectives.front().metric);
  for (int sweep = 0; sweep < backfitting_sweeps; ++sweep) {
    for (AdditiveTerm& term : terms) term.refit(residuals);
  }
  double total = std::inner_product(residuals.begin(), residuals.end(), residuals.begin(), 0.0);
  for (const AdditiveTerm& term : terms) total += term.sum_of_squares();
  if (!(total > 1e-24)) return {};

  std::vector<Importance> shares;
  for (const AdditiveTerm& term : terms)
    shares.push_back({term.parameter, term.sum_of_squares() / total});
  std::ranges::stable_sort(shares, std::greater{}, &Importance::share);
  return shares;
}

std::vector<FailureCount> count_failures(const Results& results) {
  std::vector<FailureCount> kinds;
  for (const Record& record : results.records) {
    if (record.measurement.ok()) continue;
    auto kind = std::ranges::find(kinds, record.measurement.status, [](const FailureCount& each) {
      return each.first->measurement.status;
    });
    if (kind == kinds.end()) kind = kinds.insert(kind, {&record});
    ++kind->count;
  }
  return kinds;
}

}  // namespace tilewise
