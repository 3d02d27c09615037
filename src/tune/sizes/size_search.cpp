// The sizes take turns. Each turn is a visit: a search that goes on from the last one, with its
// own workers, so that only one size's buffers are ever on the device.
#include "tune/sizes/size_search.hpp"

#include <algorithm>
#include <cmath>

#include "base/log.hpp"
#include "base/progress.hpp"
#include "base/ranges.hpp"
#include "tune/sizes/cover.hpp"
#include "tune/sizes/size_strategy.hpp"
#include "tune/sizes/sizes.hpp"

namespace tilewise {
namespace {

/// A size's even share of the budget takes about so many visits.
constexpr std::size_t visits_a_size = 7;
constexpr std::size_t runs_a_visit_without_budget = 4;
/// Kept back for each size, to try the few configurations that are to serve them all.
constexpr std::size_t covering_runs = 2;
constexpr double most_covering_loss = 0.4;
constexpr std::size_t most_covering_candidates = 200;

/// What its search measured of a configuration, or what the leaders' rounds did.
std::optional<Finalist> as_measured(const SearchOutcome& search, const Variables& configuration) {
  const auto finalist =
      std::ranges::find(search.finalists, configuration, &Finalist::configuration);
  if (finalist != search.finalists.end()) return *finalist;
  const auto record =
      std::ranges::find(search.results.records, configuration, &Record::configuration);
  if (record == search.results.records.end() || !record->measurement.ok()) return std::nullopt;
  const auto failed_again = [&](const Record& repeat) {
    return repeat.configuration == configuration && !repeat.measurement.ok();
  };
  if (std::ranges::any_of(search.state.repeats, failed_again)) return std::nullopt;
  const Metrics& metrics = record->measurement.metrics;
  const double value = metrics.at(search.results.objectives.front().metric);
  return Finalist{configuration, metrics, {value, value, value}};
}

class SizeSearch {
 public:
  SizeSearch(std::span<const Subject> subjects, SearchOptions options,
             std::optional<std::size_t> most_configurations)
      : subjects_(subjects),
        options_(std::move(options)),
        model_(subjects, options_.seed),
        outcome_{.most_configurations = most_configurations},
        is_visited_(subjects.size()) {
    for (const Subject& subject : subjects) outcome_.sizes.push_back({subject.size});
    if (!options_.budget && !options_.time_limit_seconds && options_.strategy != "exhaustive") {
      options_.budget = std::max(default_budget, default_runs_a_size * subjects.size());
    }
    if (options_.budget && *options_.budget < subjects.size()) {
      reject("the budget of {} is for all {} sizes; allow at least one evaluation for each",
             *options_.budget, subjects.size());
    }
  }

  SizesOutcome run() {
    try {
      explore();
      const std::vector<Configuration> kept =
          outcome_.most_configurations ? find_cover() : std::vector<Configuration>();
      progress_.reset();
      name_winners(kept);
    } catch (const Cancelled&) {
      outcome_.stop = StopReason::cancelled;
    }
    outcome_.seconds = clock_.seconds();
    return std::move(outcome_);
  }

 private:
  std::size_t count() const { return subjects_.size(); }
  SearchOutcome& search_of(std::size_t size) { return outcome_.sizes[size].search; }

  std::size_t spent() const {
    std::size_t total = 0;
    for (const SizeOutcome& size : outcome_.sizes) total += size.search.spent;
    return total;
  }

  double seconds_left() const {
    return options_.time_limit_seconds.value_or(HUGE_VAL) - clock_.seconds();
  }

  bool is_open(std::size_t size) {
    return !is_visited_[size] || search_of(size).stop != StopReason::exhausted;
  }

  void explore() {
    if (options_.show_progress) progress_.emplace("tuning", options_.budget.value_or(0));
    std::optional<std::size_t> budget = options_.budget;
    if (budget && outcome_.most_configurations) {
      *budget -= std::min({covering_runs * count(), *budget / 3, *budget - count()});
    }
    if (options_.strategy == "auto" && options_.objectives.size() == 1) {
      explore_jointly(budget);
    } else {
      explore_in_turn(budget);
    }
    if (seconds_left() <= 0) outcome_.stop = StopReason::time_limit;
    if (std::ranges::none_of(indices(count()), [&](std::size_t size) { return is_open(size); })) {
      outcome_.stop = StopReason::exhausted;
    }
  }

  /// Each size gets its even share, however much the store holds of the others. Giving more to
  /// those of which the model expects most finds worse winners.
  void explore_jointly(std::optional<std::size_t> budget) {
    const std::size_t share = budget.value_or(SIZE_MAX) / count();
    const std::size_t step =
        budget ? std::max<std::size_t>(share / visits_a_size, 1) : runs_a_visit_without_budget;
    // The first visits are short, since their runs are blind.
    std::size_t level = std::min<std::size_t>(step, 4);
    while (raise_all_to(level, SIZE_MAX) && level < share) level = std::min(level + step, share);
    // What is left over, or what exhausted sizes can't use.
    while (budget && spent() < *budget && raise_all_to(level + step, *budget)) level += step;
  }

  /// Spends no more than `budget` in all. Returns whether any size can go on.
  bool raise_all_to(std::size_t level, std::size_t budget) {
    bool can_go_on = false;
    for (std::size_t size = 0; size < count() && spent() < budget; ++size) {
      if (!is_open(size) || (is_visited_[size] && seconds_left() <= 0)) continue;
      can_go_on = true;
      const std::size_t own = search_of(size).spent;
      if (own < level) visit_jointly(size, own + std::min(level - own, budget - spent()));
    }
    return can_go_on;
  }

  void visit_jointly(std::size_t size, std::size_t budget) {
    SearchOptions options = options_;
    options.budget = budget;
    options.make_strategy = [&](const StrategyOptions& given) {
      return search::make_size_strategy(model_, size, given);
    };
    visit(size, std::move(options));
  }

  /// Any strategy can start from one other size's results, as from a prior.
  void explore_in_turn(std::optional<std::size_t> budget) {
    for (std::size_t size = 0; size < count(); ++size) {
      SearchOptions options = options_;
      const std::size_t left = count() - size;
      if (budget) {
        options.budget = std::max(*budget / count(), (*budget - std::min(*budget, spent())) / left);
      }
      if (options.time_limit_seconds) {
        options.time_limit_seconds = seconds_left() / static_cast<double>(left);
      }
      for (const std::size_t other : by_nearness(model_.sizes(), subjects_[size].size)) {
        const auto fits = [&](const Record& record) {
          return record.measurement.ok() && subjects_[size].space.match(record.configuration);
        };
        if (!std::ranges::any_of(search_of(other).results.records, fits)) continue;
        options.prior = {search_of(other).results};
        break;
      }
      visit(size, std::move(options));
    }
  }

  void visit(std::size_t size, SearchOptions options, bool is_last = false) {
    const std::size_t spent_before = spent();
    const Subject& subject = subjects_[size];
    options.is_partial = !is_last;
    if (is_visited_[size]) options.continued = std::move(search_of(size).state);
    if (options.time_limit_seconds) {
      // However late it is, a size needs a first result.
      const double seconds = std::min(*options.time_limit_seconds, seconds_left());
      options.time_limit_seconds = seconds;
      if (seconds <= 0) {
        options.time_limit_seconds.reset();
        options.budget = std::max<std::size_t>(search_of(size).spent, 1);
      }
    }
    SearchOutcome visited = subject.search(subject.space, std::move(options));
    visited.resumed += search_of(size).resumed;
    visited.seconds += search_of(size).seconds;
    search_of(size) = std::move(visited);
    is_visited_[size] = true;
    if (search_of(size).stop == StopReason::cancelled) throw Cancelled();
    model_.set_device(search_of(size).results.experiment.device);
    for (const Record& record : search_of(size).results.records) {
      model_.record(size, subject.space.match(record.configuration).value(),
                    options_.objectives.front().cost(record.measurement));
    }
    const auto steps = static_cast<std::int64_t>(std::max(spent(), spent_before) - spent_before);
    if (progress_) progress_->advance(steps, settings_text(subject.size));
  }

  /// `[candidate][size]`. What has not been tried is predicted, or else counts as unable to serve.
  std::vector<std::vector<double>> losses_of(const std::vector<Configuration>& candidates,
                                             bool predicts) {
    std::vector losses(candidates.size(), std::vector(count(), HUGE_VAL));
    for (std::size_t size = 0; size < count() && !candidates.empty(); ++size) {
      std::vector<double> expected(candidates.size(), HUGE_VAL);
      if (predicts) expected = model_.expected_losses(subjects_[size].size, candidates);
      for (std::size_t i = 0; i < candidates.size(); ++i) {
        losses[i][size] =
            model_.measured_loss(size, candidates[i]).value_or(std::max(expected[i], 0.0));
      }
    }
    return losses;
  }

  /// Chooses by predictions, tries what those chose, and chooses again, until the choice rests on
  /// measurements alone.
  std::vector<Configuration> find_cover() {
    while (true) {
      std::vector<Configuration> candidates = model_.leaders(most_covering_loss);
      candidates.resize(std::min(candidates.size(), most_covering_candidates));
      const auto measured = losses_of(candidates, false);
      const std::vector<std::size_t> sure = choose_cover(measured, *outcome_.most_configurations);
      const bool serves_all = std::ranges::all_of(indices(count()), [&](std::size_t size) {
        return std::ranges::any_of(sure,
                                   [&](std::size_t i) { return std::isfinite(measured[i][size]); });
      });
      if (!try_expected_cover(candidates, serves_all)) {
        return transformed(sure, [&](std::size_t i) { return candidates[i]; });
      }
    }
  }

  /// Returns whether it tried anything. Until there is some cover, it does so whatever the limits.
  bool try_expected_cover(const std::vector<Configuration>& candidates, bool heeds_limits) {
    const auto losses = losses_of(candidates, true);
    const std::vector<std::size_t> chosen = choose_cover(losses, *outcome_.most_configurations);
    bool has_tried = false;
    for (std::size_t size = 0; size < count() && !chosen.empty(); ++size) {
      const bool is_at_limit = spent() >= options_.budget.value_or(SIZE_MAX) || seconds_left() <= 0;
      if (heeds_limits && is_at_limit) break;
      const Configuration& wanted =
          candidates[std::ranges::min(chosen, {}, [&](std::size_t i) { return losses[i][size]; })];
      if (model_.measured_loss(size, wanted)) continue;
      SearchOptions options = options_;
      options.budget.reset();
      options.time_limit_seconds.reset();
      options.strategy = "exhaustive";
      options.make_strategy = [&](const StrategyOptions&) {
        return search::make_single_trial(model_, size, wanted);
      };
      visit(size, std::move(options));
      has_tried = true;
    }
    return has_tried;
  }

  void name_winners(const std::vector<Configuration>& kept) {
    std::optional<Progress> progress;
    if (options_.show_progress) progress.emplace("timing the leaders again", count());
    for (std::size_t size = 0; size < count(); ++size) {
      SearchOptions options = options_;
      options.budget = std::max<std::size_t>(search_of(size).spent, 1);
      options.time_limit_seconds.reset();
      options.prior.clear();
      options.show_progress = false;
      visit(size, std::move(options), true);
      choose(outcome_.sizes[size], subjects_[size].space, kept);
      if (progress) progress->advance();
    }
  }

  void choose(SizeOutcome& size, const Space& space, const std::vector<Configuration>& kept) const {
    if (size.search.finalists.empty()) return;
    if (!outcome_.most_configurations) size.choice = size.search.finalists.front();
    const auto cost = [&](const Finalist& finalist) {
      return options_.objectives.front().cost({.metrics = finalist.metrics});
    };
    for (const Configuration& configuration : kept) {
      const std::optional<Finalist> found =
          as_measured(size.search, space.variables(configuration));
      if (found && (!size.choice || cost(*found) < cost(*size.choice))) size.choice = found;
    }
  }

  std::span<const Subject> subjects_;
  SearchOptions options_;
  search::SizeModel model_;
  SizesOutcome outcome_;
  std::vector<bool> is_visited_;
  std::optional<Progress> progress_;
  Stopwatch clock_;
};

}  // namespace

std::optional<double> SizeOutcome::share_of_best() const {
  if (!choice) return std::nullopt;
  const double best = search.finalists.front().estimate.median;
  const double chosen = choice->estimate.median;
  if (best <= 0 || chosen <= 0) return std::nullopt;
  return std::min(search.results.objectives.front().maximize ? chosen / best : best / chosen, 1.0);
}

SizesOutcome search_sizes(std::span<const Subject> subjects, const SearchOptions& options,
                          std::optional<std::size_t> most_configurations) {
  if (subjects.empty()) reject("there are no sizes to tune");
  if (most_configurations == 0U) reject("the most configurations is 0; keep at least one");
  if (subjects.size() == 1) {
    SizeOutcome only{subjects.front().size, search_subject(subjects.front(), options)};
    if (!only.search.finalists.empty()) only.choice = only.search.finalists.front();
    return {{only}, most_configurations, only.search.stop, only.search.seconds};
  }
  if (options.target) reject("a target is for one size; give several a budget or a time limit");
  if (options.shard) reject("a shard is of one size's search; tune each size on its own");
  check_session_options(options);
  SizesOutcome outcome;
  restart_on_change(options, [&](const SearchOptions& left) {
    outcome = SizeSearch(subjects, left, most_configurations).run();
  });
  return outcome;
}

}  // namespace tilewise
