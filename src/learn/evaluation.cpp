#include "learn/evaluation.hpp"

#include <algorithm>
#include <map>

namespace tilewise::learn {
namespace {

constexpr int bootstrap_rounds = 2000;

double quantile_of_sorted(std::span<const double> sorted, double share) {
  const double place = share * static_cast<double>(sorted.size() - 1);
  const auto below = static_cast<std::size_t>(place);
  return std::lerp(sorted[below], sorted[std::min(below + 1, sorted.size() - 1)],
                   place - static_cast<double>(below));
}

std::array<double, statistic_names.size()> statistics_of(std::span<const Regrets> regrets) {
  std::vector<double> firsts;
  Regrets sums;
  double within = 0;
  for (const Regrets& one : regrets) {
    firsts.push_back(one.first);
    sums = {sums.first + one.first, sums.of_4 + one.of_4, sums.of_8 + one.of_8};
    within += one.first <= 0.05 ? 1 : 0;
  }
  std::ranges::sort(firsts);
  const auto count = static_cast<double>(regrets.size());
  return {sums.first / count,
          quantile_of_sorted(firsts, 0.5),
          quantile_of_sorted(firsts, 0.95),
          within / count,
          sums.of_4 / count,
          sums.of_8 / count};
}

std::uint64_t size_hash(const Task& task) {
  std::uint64_t hash = 0;
  for (const std::int64_t size : task.operation().sizes(task)) hash = Random::scramble(hash + size);
  return hash;
}

}  // namespace

Ordering ranker_ordering(ops::Ranker::Shared ranker) {
  return [ranker = std::move(ranker)](const TimedProblem& timed) {
    const auto scores = ranker->serving(timed.task, timed.device)
                            .scores(timed.task, ops::kernels_of(timed.timings), timed.device);
    return ops::places_by(scores.size(), [&](std::size_t i) {
      return std::pair(!scores[i].familiar, -scores[i].log_speed);
    });
  };
}

Ordering analytical_ordering() {
  return [](const TimedProblem& timed) {
    std::vector<double> times;
    for (const Timing& timing : timed.timings) {
      times.push_back(timed.family->rate(timed.task, timing.kernel, timed.device).microseconds);
    }
    return ops::places_by(times.size(), [&](std::size_t i) { return times[i]; });
  };
}

Ordering random_ordering(std::uint64_t seed) {
  return [seed](const TimedProblem& timed) {
    std::vector<std::size_t> order = ops::places_by(timed.timings.size(), std::identity());
    Random(seed + size_hash(timed.task)).shuffle(order);
    return order;
  };
}

std::vector<Regrets> regrets_of(const Timings& timings, const Ordering& ordering) {
  std::vector<Regrets> all;
  for (TimedProblem timed : timings.problems) {
    // They come fastest first, which would break every tie in the selector's favour.
    Random(~size_hash(timed.task)).shuffle(timed.timings);
    const double best = std::ranges::min(timed.timings, {}, &Timing::microseconds).microseconds;
    const std::vector<std::size_t> order = ordering(timed);
    const auto time_at = [&](std::size_t place) { return timed.timings[place].microseconds; };
    const auto best_of = [&](std::size_t count) {
      const auto picks = std::span(order).first(std::min(count, order.size()));
      return time_at(std::ranges::min(picks, {}, time_at)) / best - 1;
    };
    all.push_back({best_of(1), best_of(4), best_of(8)});
  }
  return all;
}

RegretSummary summarise(std::span<const Regrets> regrets, std::uint64_t seed) {
  Random random(seed);
  std::array<std::vector<double>, statistic_names.size()> resampled;
  std::vector<Regrets> sample(regrets.size());
  for (int round = 0; round < bootstrap_rounds; ++round) {
    for (Regrets& one : sample) one = random.pick(regrets);
    const auto values = statistics_of(sample);
    for (std::size_t i = 0; i < values.size(); ++i) resampled[i].push_back(values[i]);
  }
  const auto values = statistics_of(regrets);
  RegretSummary summary;
  for (std::size_t i = 0; i < values.size(); ++i) {
    std::ranges::sort(resampled[i]);
    summary[i] = {values[i], quantile_of_sorted(resampled[i], 0.025),
                  quantile_of_sorted(resampled[i], 0.975)};
  }
  return summary;
}

std::vector<Regrets> ProblemGroup::of(const SelectorRegrets& selector) const {
  std::vector<Regrets> regrets;
  for (const std::size_t member : members) regrets.push_back(selector.regrets[member]);
  return regrets;
}

std::vector<ProblemGroup> problem_groups(const Timings& timings) {
  std::map<std::string, std::vector<std::size_t>> kinds;
  std::map<std::string, std::vector<std::size_t>> sizes;
  for (std::size_t i = 0; i < timings.problems.size(); ++i) {
    const Task& task = timings.problems[i].task;
    const ops::Operation& operation = task.operation();
    kinds[operation.group(task)].push_back(i);
    sizes[operation.size_columns[0] + (operation.sizes(task)[0] <= 256 ? " <= 256" : " > 256")]
        .push_back(i);
  }
  std::vector<ProblemGroup> groups{
      {"all", ops::places_by(timings.problems.size(), std::identity())}};
  for (const auto* split : {&kinds, &sizes}) {
    if (split->size() < 2) continue;
    for (const auto& [name, members] : *split) groups.push_back({name, members});
  }
  return groups;
}

std::pair<Timings, Timings> split_fold(const Timings& timings, int fold, int folds) {
  std::pair<Timings, Timings> sides{{timings.origins}, {timings.origins}};
  for (const TimedProblem& timed : timings.problems) {
    const bool tests = static_cast<int>(size_hash(timed.task) % folds) == fold;
    (tests ? sides.second : sides.first).problems.push_back(timed);
  }
  return sides;
}

}  // namespace tilewise::learn
