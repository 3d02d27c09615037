#include "doe/analysis/optimum.hpp"

#include <algorithm>
#include <cmath>

#include "base/error.hpp"
#include "base/ranges.hpp"
#include "base/text.hpp"
#include "doe/analysis/region.hpp"

namespace tilewise::analysis {
namespace {

using Goal = doe::Response::Goal;

constexpr double ramp_padding = 0.05;

/// Higher is better.
double goodness(const doe::Response& response, double value) {
  if (response.goal == Goal::target) return -std::abs(value - *response.target);
  return response.goal == Goal::maximize ? value : -value;
}

/// A response that never varies has no model, and is simply what it always was.
double value_at(const Analysis& analysis, const doe::Settings& settings) {
  const Sample& sample = *analysis.sample;
  return sample.transform.inverse(analysis.fit ? analysis.fit->value_at(settings)
                                               : static_cast<double>(sample.mean));
}

Outcome outcome_at(const Analysis& analysis, const doe::Settings& settings) {
  return analysis.fit ? outcome_of(*analysis.fit, settings) : Outcome{value_at(analysis, settings)};
}

class Optimizer {
 public:
  explicit Optimizer(std::vector<const Analysis*> analyses)
      : data_(*analyses.front()->sample->data), optimum_{std::move(analyses)} {
    for (const Analysis* analysis : optimum_.analyses) {
      require_direction(*analysis);
      scores_.emplace_back(*analysis);
    }
  }

  double run_merit(std::size_t run) const { return merit(observed_values(run)); }

  Optimum run(std::size_t top) {
    rank_runs(top);
    for (const Analysis* analysis : optimum_.analyses) {
      const Sample& sample = *analysis->sample;
      const auto merit = [&](std::size_t run) {
        return goodness(*analysis->response, sample.measured[run]);
      };
      optimum_.ideals.push_back(sample.measured[std::ranges::max(sample.runs, {}, merit)]);
    }
    predict();
    add_notes();
    return std::move(optimum_);
  }

 private:
  /// Where some desirability is zero, the merit is negative and leads towards where none is.
  double merit(std::span<const double> values) const {
    if (!optimum_.is_compromise())
      return goodness(*optimum_.analyses.front()->response, values.front());
    double logarithm = 0;
    double weight = 0;
    double shortfall = 0;
    for (std::size_t r = 0; r < values.size(); ++r) {
      if (std::isnan(values[r])) return unknown;
      logarithm += scores_[r].weight() * std::log(scores_[r](values[r]));
      weight += scores_[r].weight();
      shortfall += scores_[r].shortfall(values[r]);
    }
    return std::exp(logarithm / weight) - shortfall;
  }

  std::vector<double> observed_values(std::size_t run) const {
    return transformed(optimum_.analyses,
                       [&](const Analysis* of) { return of->sample->measured[run]; });
  }

  void score(Candidate& candidate) const {
    if (!optimum_.is_compromise()) return;
    std::vector<double> values;
    for (const Outcome& response : candidate.responses) {
      candidate.desirabilities.push_back(scores_[values.size()](response.value));
      values.push_back(response.value);
    }
    candidate.overall = std::max(merit(values), 0.0);
  }

  void rank_runs(std::size_t top) {
    std::vector<std::pair<double, std::size_t>> ranked;
    for (std::size_t run = 0; run < data_.runs.size(); ++run) {
      if (const double value = run_merit(run); !std::isnan(value)) ranked.emplace_back(-value, run);
    }
    std::ranges::sort(ranked);
    for (const auto& [cost, run] : ranked) {
      if (optimum_.observed.size() == top) break;
      if (!data_.study.constraints.empty() && !data_.study.allows(data_.runs[run].settings))
        continue;
      Candidate candidate{data_.runs[run].number, data_.runs[run].settings};
      for (const double value : observed_values(run)) candidate.responses.push_back({value});
      score(candidate);
      optimum_.observed.push_back(std::move(candidate));
    }
  }

  bool has_inner_peak() const {
    const std::optional<StationaryPoint>& point = optimum_.analyses.front()->stationary;
    return !optimum_.is_compromise() && point && point->inside &&
           point->kind == (optimum_.analyses.front()->response->goal == Goal::minimize
                               ? StationaryPoint::Kind::minimum
                               : StationaryPoint::Kind::maximum);
  }

  void predict() {
    std::vector<const Model*> models;
    for (const Analysis* analysis : optimum_.analyses) {
      if (analysis->fit) models.push_back(&analysis->fit->model());
    }
    const auto starts = transformed(optimum_.observed, &Candidate::settings);
    const auto predicted_merit = [&](const doe::Settings& settings) {
      const auto predicted = [&](const Analysis* analysis) {
        return value_at(*analysis, settings);
      };
      return merit(transformed(optimum_.analyses, predicted));
    };
    Region region = Region::explored(data_, models);
    // Axial runs measure curvature. Only a peak is worth following out towards them.
    if (!has_inner_peak()) region.keep_to_cube(models.front()->codings());
    const std::optional<doe::Settings> best = maximize(region, predicted_merit, starts);
    if (!best) return;
    const auto same = std::ranges::find(data_.runs, *best, &doe::Run::settings);
    Candidate candidate{same == data_.runs.end() ? 0 : same->number, *best};
    for (const Analysis* analysis : optimum_.analyses)
      candidate.responses.push_back(outcome_at(*analysis, *best));
    score(candidate);
    optimum_.predicted = std::move(candidate);
  }

  void add_notes() {
    std::vector<std::string>& notes = optimum_.notes;
    if (!optimum_.predicted) {
      notes.emplace_back(
          "No setting was found that meets the constraints and that the model can predict.");
      return;
    }
    if (optimum_.predicted->overall == 0) {
      notes.emplace_back(
          "No setting is predicted to bring every response within its bounds. This one comes "
          "nearest.");
    }
    for (std::size_t r = 0; r < optimum_.analyses.size(); ++r) {
      const Analysis& analysis = *optimum_.analyses[r];
      if (analysis.lack_of_fit_p < significance_level) {
        notes.push_back(
            fmt::format("The model of {} doesn't fit the runs (lack of fit, p = {:.2g}), so trust "
                        "the observed runs more.",
                        analysis.response->name, analysis.lack_of_fit_p));
      } else if (analysis.predicted_r2 < 0.5) {
        notes.push_back(
            fmt::format("The model of {} predicts new runs poorly (predicted R² {:.2f}), so trust "
                        "the observed runs more.",
                        analysis.response->name, analysis.predicted_r2));
      }
      const auto is_negative = [](double value) { return value < 0; };
      if (optimum_.predicted->responses[r].value < 0 &&
          std::ranges::none_of(analysis.sample->measured, is_negative)) {
        notes.push_back(
            fmt::format("The predicted {} is negative, which no run was: the effects don't simply "
                        "add up there.",
                        analysis.response->name));
      }
    }
    if (optimum_.predicted->run != 0) return;
    notes.emplace_back(data_.source == Dataset::Source::design
                           ? "The predicted optimum has not been run. Run it before relying on it."
                           : "The predicted optimum has not been run, and the data don't say which "
                             "settings are valid together.");
  }

  const Dataset& data_;
  Optimum optimum_;
  std::vector<Desirability> scores_;
};

}  // namespace

Outcome outcome_of(const Fit& fit, const doe::Settings& settings) {
  const Transform& transform = fit.sample().transform;
  const Prediction prediction = fit.predict(settings);
  const auto interval = [&](double margin) {
    const double a = transform.inverse(prediction.mean.value - margin);
    const double b = transform.inverse(prediction.mean.value + margin);
    return a <= b ? Interval{a, b} : Interval{b, a};
  };
  return {transform.inverse(prediction.mean.value), interval(prediction.mean.margin()),
          interval(prediction.run_margin)};
}

void require_direction(const Analysis& analysis) {
  const std::string& name = analysis.response->name;
  if (!analysis.sample->data->undirected.contains(name)) return;
  reject("nothing says whether a higher or a lower {} is better; add --goal {} or --goal {}",
         in_quotes(name), in_quotes(name + ":max"), in_quotes(name + ":min"));
}

Desirability::Desirability(const Analysis& analysis) : response_(analysis.response) {
  if (response_->bounds) {
    std::tie(low_, high_) = *response_->bounds;
    return;
  }
  const Sample& sample = *analysis.sample;
  low_ = high_ = response_->target.value_or(sample.measured[sample.runs.front()]);
  for (const std::size_t run : sample.runs) {
    low_ = std::min(low_, sample.measured[run]);
    high_ = std::max(high_, sample.measured[run]);
  }
  const double padding = ramp_padding * (high_ - low_);
  low_ -= padding;
  high_ += padding;
}

double Desirability::ramp(double value) const {
  const double best = response_->goal == Goal::target     ? *response_->target
                      : response_->goal == Goal::maximize ? high_
                                                          : low_;
  if (value == best || low_ == high_) return 1;
  const bool rising =
      response_->goal == Goal::target ? value < best : response_->goal == Goal::maximize;
  const double worst = rising ? low_ : high_;
  return best == worst ? -std::abs(value - best) / (high_ - low_)
                       : (value - worst) / (best - worst);
}

double Desirability::operator()(double value) const {
  const bool is_above = response_->goal == Goal::target && value > *response_->target;
  return std::pow(std::clamp(ramp(value), 0.0, 1.0),
                  is_above ? response_->exponent_above : response_->exponent);
}

double Desirability::shortfall(double value) const { return std::max(-ramp(value), 0.0); }

Optimum optimize(std::vector<const Analysis*> analyses, std::size_t top) {
  return Optimizer(std::move(analyses)).run(top);
}

std::vector<double> run_merits(std::vector<const Analysis*> analyses) {
  const std::size_t runs = analyses.front()->sample->values.size();
  const Optimizer optimizer(std::move(analyses));
  return transformed(indices(runs), [&](std::size_t run) { return optimizer.run_merit(run); });
}

std::vector<Optimum> optimize_each(std::span<const Analysis> analyses, std::size_t top) {
  std::vector<Optimum> optima;
  for (const Analysis& analysis : analyses) {
    if (analysis.fit) optima.push_back(optimize({&analysis}, top));
  }
  return optima;
}

Optimum optimize_together(std::span<const Analysis> analyses, std::size_t top) {
  std::vector<const Analysis*> all;
  for (const Analysis& analysis : analyses) {
    if (!analysis.sample->runs.empty()) all.push_back(&analysis);
  }
  return optimize(std::move(all), top);
}

}  // namespace tilewise::analysis
