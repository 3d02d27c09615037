#include <algorithm>
#include <cmath>
#include <unordered_set>

#include "tune/strategies/resource_model.hpp"
#include "tune/strategies/technique.hpp"

namespace tilewise::search {
namespace {

constexpr std::size_t opening_runs = 6;
/// The model sees no more runs than this, so a suggestion's cost stops growing.
constexpr std::size_t max_modelled_runs = 160;
constexpr std::size_t max_modelled_pending = 32;

/// How far a result must beat the best, in standard deviations, to count as an improvement.
/// Without a margin the search polishes its first good find for too long.
constexpr double improvement_margin = 0.25;
/// After this many runs, every third suggestion goes to polishing all the same.
constexpr std::size_t runs_before_polishing = 60;
constexpr double confidence_deviations = 2.5;
/// Below 1, this spreads out the best ranks and presses the worst together.
constexpr double rank_exponent = 0.75;

/// The guide is two trends whose slopes are learnt, so a misleading one is soon discounted. What
/// is bad on one GPU tends to be bad on another, but the order of the best seldom carries over.
constexpr Feature guide_warning = {.weight = 0, .slope = 1.5, .slope_spread = 0.7};
constexpr Feature guide_order = {.weight = 0, .slope = 0, .slope_spread = 0.7};
/// The warning is the same for all of this best share.
constexpr double unwarned_share = 0.4;
/// A ranking was made for this very GPU and size.
constexpr double ranking_order_slope = 0.7;

class BayesianOptimisation : public Technique {
 public:
  BayesianOptimisation(const Context& context, Model model, Acquisition acquisition)
      : Technique(context), encoder_(history_.space()), model_(model), acquisition_(acquisition) {
    make_surrogate();
  }

  std::optional<Point> propose() override {
    if (history_.runs() < opening_runs) return history_.fresh();
    fit();
    considered_.clear();
    candidates_.clear();
    consider(first_candidates());
    // Climb the acquisition function from its highest points so far.
    for (int round = 0; round < 2; ++round) {
      std::vector<Point> around;
      for (std::size_t i = 0; i < std::min<std::size_t>(candidates_.size(), 3); ++i)
        add_neighbours(candidates_[i].point, around);
      consider(std::move(around));
    }
    if (candidates_.empty()) return history_.fresh();
    return candidates_.front().point;
  }

 private:
  struct Candidate {
    Point point;
    double promise;
  };

  void make_surrogate() {
    std::vector<Feature> features = encoder_.features();
    if (resources_) {
      std::ranges::copy(resources_->features(features.back().family + 1),
                        std::back_inserter(features));
    }
    if (!guide_.empty()) {
      const std::size_t family = features.back().family + 1;
      for (const Feature& trend : {guide_warning, guide_order}) {
        features.push_back(trend);
        features.back().family = family;
      }
      if (guide_.has_ranking()) features.back().slope = ranking_order_slope;
    }
    width_ = features.size();
    surrogate_ =
        model_ == Model::forest ? make_forest() : make_gaussian_process(std::move(features));
  }

  FeatureRows describe(std::span<const Point> points) const {
    FeatureRows rows{width_};
    const FeatureRows resources = resources_ ? resources_->predict(points) : FeatureRows{};
    for (std::size_t i = 0; i < points.size(); ++i) {
      encoder_.append(points[i], rows.values);
      const auto encoded = std::span(rows.values).last(encoder_.features().size());
      const double expectation = guide_.empty() ? 0 : guide_.expectation(points[i], encoded);
      std::ranges::copy(resources[i], std::back_inserter(rows.values));
      if (guide_.empty()) continue;
      rows.values.push_back(static_cast<float>(std::pow(std::max(expectation, unwarned_share), 2)));
      rows.values.push_back(static_cast<float>(std::sqrt(expectation)));
    }
    return rows;
  }

  /// All runs while they are few. Later the best, the latest and a random share of the rest.
  std::vector<Run> modelled_runs() {
    std::vector<Run> runs = history_.leaders(history_.runs());
    if (runs.size() <= max_modelled_runs) return runs;
    const auto rest = std::span(runs).subspan(max_modelled_runs * 3 / 8);
    history_.random().shuffle(rest);
    std::ranges::stable_partition(
        rest, [&](Run run) { return run + (max_modelled_runs / 4) >= history_.runs(); });
    runs.resize(max_modelled_runs);
    return runs;
  }

  /// The model learns ranks, so that neither the costs' scale nor a failure can distort it.
  void fit() {
    if (!resources_ && history_.resources().size() >= opening_runs) {
      resources_.emplace(history_, encoder_);
      make_surrogate();
    }
    if (resources_) resources_->fit(history_.random());
    std::vector<Point> points;
    std::vector<double> costs;
    for (const Run run : modelled_runs()) {
      points.push_back(history_.point(run));
      costs.push_back(history_.costs()[run]);
    }
    const std::span pending(history_.pending());
    std::ranges::copy(pending.last(std::min(pending.size(), max_modelled_pending)),
                      std::back_inserter(points));
    std::vector<double> targets = quantiles(costs);
    for (double& target : targets) target = std::pow(target, rank_exponent);
    standardise(targets);
    incumbent_ = targets.front();
    surrogate_->fit(describe(points), targets, history_.random());
  }

  void add_neighbours(const Point& point, std::vector<Point>& points) {
    constexpr std::size_t most = 80;
    std::vector<Point> around = history_.space().neighbours(point);
    if (around.size() > most) {
      history_.random().shuffle(around);
      around.resize(most);
    }
    // Constraints may allow no change to one parameter alone.
    while (around.size() < 4) around.push_back(history_.mutated(point));
    std::ranges::move(around, std::back_inserter(points));
  }

  std::vector<Point> first_candidates() {
    std::vector<Point> points;
    for (const Run run : history_.leaders(3)) add_neighbours(history_.point(run), points);
    for (int i = 0; i < 60; ++i)
      points.push_back(history_.mutated(history_.mutated(history_.point(history_.best()))));
    // Sampling an unlisted space may take a search of its own.
    const int draws = history_.space().listed() || history_.space().constraints().empty() ? 80 : 8;
    for (int i = 0; i < draws; ++i)
      points.push_back(history_.space().sample_point(history_.random()));
    const auto favourites = guide_.favourites();
    for (int i = 0; i < 50 && !favourites.empty(); ++i) {
      const double place =
          std::pow(static_cast<double>(favourites.size()), history_.random().uniform());
      points.push_back(favourites[static_cast<std::size_t>(place) - 1]);
    }
    return points;
  }

  double promise(const Prediction& prediction) const {
    const std::size_t turn = history_.runs() + history_.pending().size();
    if (turn > runs_before_polishing && turn % 3 == 0) return -prediction.mean;
    const double bar = incumbent_ - improvement_margin;
    if (acquisition_ == Acquisition::confidence_bound)
      return bar - prediction.mean + (confidence_deviations * prediction.deviation);
    return expected_improvement(prediction, bar);
  }

  /// Scores the new ones among `points`, and keeps the candidates in order of promise.
  void consider(std::vector<Point> points) {
    std::erase_if(points, [&](const Point& point) {
      return history_.seen(point) || !considered_.insert(PointHash()(point)).second;
    });
    if (points.empty()) return;
    const std::vector<Prediction> predictions = surrogate_->predict(describe(points));
    for (std::size_t i = 0; i < points.size(); ++i) {
      candidates_.push_back({std::move(points[i]), promise(predictions[i])});
    }
    std::ranges::stable_sort(candidates_, std::greater(), &Candidate::promise);
  }

  const Guide& guide_ = context_.guide;
  Encoder encoder_;
  Model model_;
  Acquisition acquisition_;
  std::optional<ResourceModel> resources_;
  std::size_t width_ = 0;
  std::unique_ptr<Surrogate> surrogate_;
  double incumbent_ = 0;
  std::unordered_set<std::size_t> considered_;
  std::vector<Candidate> candidates_;
};

}  // namespace

TechniquePointer bayesian_optimisation(const Context& context, Model model,
                                       Acquisition acquisition) {
  return std::make_unique<BayesianOptimisation>(context, model, acquisition);
}

}  // namespace tilewise::search
