#include "tune/finalists.hpp"

#include <algorithm>
#include <cmath>

#include "base/log.hpp"
#include "base/progress.hpp"
#include "tune/analysis.hpp"

namespace tilewise {
namespace {

constexpr std::size_t most_finalists = 4;
// How far behind the best a configuration may be, and still owe that to noise.
constexpr double finalist_margin = 0.1;

struct Contender {
  const Record* record;
  std::optional<Pipeline::Built> built;
  std::vector<Measurement> repeats;
  bool failed = false;
};

Finalist as_finalist(const Contender& contender, const Objective& objective) {
  std::map<std::string, std::vector<double>> series;
  for (const Measurement& repeat : contender.repeats) {
    for (const auto& [name, value] : repeat.metrics) series[name].push_back(value);
  }
  Finalist finalist{.configuration = contender.record->configuration,
                    .metrics = contender.record->measurement.metrics,
                    .rounds = static_cast<int>(contender.repeats.size())};
  for (const auto& [name, values] : series) finalist.metrics[name] = estimate_median(values).median;
  finalist.estimate =
      estimate_median(series.empty() ? std::vector{finalist.metrics.at(objective.metric)}
                                     : series.at(objective.metric));
  return finalist;
}

class Runoff {
 public:
  Runoff(Session& session, Pipeline& pipeline, std::span<const Record* const> leaders)
      : session_(session), pipeline_(pipeline), objective_(session.results().objectives.front()) {
    for (const Record* record : leaders) contenders_.push_back({record});
  }

  void play(int round) {
    // A stored round counts only if all took part in it, so that they met the same conditions.
    const bool stored = std::ranges::all_of(contenders_, [&](const Contender& contender) {
      return session_.stored_repeat(contender.record->configuration, round).has_value();
    });
    for (std::size_t turn = 0; turn < contenders_.size(); ++turn) {
      Contender& contender = contenders_[(turn + round) % contenders_.size()];
      const Variables& configuration = contender.record->configuration;
      Measurement repeat = stored ? session_.stored_repeat(configuration, round).value()
                                  : session_.add_repeat(configuration, measure(contender), round);
      contender.failed = std::isinf(objective_.cost(repeat));
      if (contender.failed) {
        warn("{} failed when it was timed again, and is left out: {}", settings_text(configuration),
             gist(repeat.message));
      }
      contender.repeats.push_back(std::move(repeat));
    }
    std::erase_if(contenders_, [](const Contender& contender) { return contender.failed; });
  }

  /// Whether every figure has come out exactly the same again, as a count or a size does.
  bool is_settled() const {
    return std::ranges::all_of(contenders_, [&](const Contender& contender) {
      return contender.repeats.size() == 1 && objective_.metric != time_metric &&
             objective_.cost(contender.repeats.front()) ==
                 objective_.cost(contender.record->measurement);
    });
  }

  std::vector<Finalist> ranking() const {
    std::vector<Finalist> finalists;
    for (const Contender& contender : contenders_)
      finalists.push_back(as_finalist(contender, objective_));
    std::ranges::stable_sort(finalists, {}, [&](const Finalist& finalist) {
      return objective_.maximize ? -finalist.estimate.median : finalist.estimate.median;
    });
    return finalists;
  }

 private:
  Measurement measure(Contender& contender) {
    if (!contender.built) {
      pipeline_.push(contender.record->configuration);
      contender.built = pipeline_.pop();
      contender.built->trial.watch_inputs = false;
    }
    Measurement measurement = pipeline_.run(*contender.built);
    session_.confirm_inputs(pipeline_.runner());
    session_.vet(measurement);
    return measurement;
  }

  Session& session_;
  Pipeline& pipeline_;
  Objective objective_;
  std::vector<Contender> contenders_;
};

}  // namespace

std::span<const Record* const> leaders_of(std::span<const Record* const> ranked,
                                          const Objective& objective) {
  const double best = objective.cost(ranked.front()->measurement);
  return ranked.first(std::ranges::count_if(
      ranked.first(std::min(ranked.size(), most_finalists)), [&](const Record* record) {
        return objective.cost(record->measurement) <= best + (finalist_margin * std::abs(best));
      }));
}

std::vector<Finalist> choose_finalists(Session& session, Pipeline& pipeline, int rounds,
                                       bool show_progress) {
  const std::vector<const Record*> ranked = ranked_records(session.results());
  for (std::span rest(ranked); !rest.empty();) {
    const auto leaders = leaders_of(rest, session.results().objectives.front());
    Runoff runoff(session, pipeline, leaders);
    std::optional<Progress> progress;
    if (show_progress) progress.emplace("timing the leaders again", rounds);
    for (int round = 1; round <= rounds && !runoff.is_settled(); ++round) {
      runoff.play(round);
      if (progress) progress->advance();
    }
    if (std::vector<Finalist> finalists = runoff.ranking(); !finalists.empty()) return finalists;
    rest = rest.subspan(leaders.size());
  }
  return {};
}

}  // namespace tilewise
