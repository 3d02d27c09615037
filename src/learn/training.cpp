#include "learn/training.hpp"

#include <cmath>

#include "base/error.hpp"

namespace tilewise::learn {
namespace {

using ranking::Forest;
using ranking::Kind;
using ranking::Model;
using ranking::Network;

/// Scores are about 1, and sums in another order differ by far less than this.
constexpr double most_inference_error = 1e-3;

void check_start(const ops::Ranker& start, const Family& family, const TrainingOptions& options) {
  if (&start.family.facts.operation != &family.facts.operation) {
    reject("{} ranks {} kernels, but the timings are of {} ones", start.origin, start.model.family,
           family.facts.name);
  }
  const TrainingOptions kept = fine_tuning_options(start, family);
  const auto keep = [&](const char* name, bool is_kept) {
    if (!is_kept) reject("fine-tuning can't change the {0} of {1}; drop --{0}", name, start.origin);
  };
  keep("ranker", options.kind == kept.kind);
  keep("loss", options.loss == kept.loss);
  keep("features", options.features == kept.features);
  keep("depth", options.depth == kept.depth);
  keep("width", options.width == kept.width);
}

Model blank_model(const Family& family, const TrainingOptions& options) {
  const auto names = family.facts.operation.features(options.features);
  Model model{.loss = std::string(loss_name(options.loss)),
              .features = {names.begin(), names.end()}};
  if (options.kind == Kind::mlp) model.scorer = Network{};
  return model;
}

/// Also adds the timings to what the model covers.
ranking::Examples examples_for(const Timings& timings, Model& model) {
  const Family& family = timings.family();
  const std::vector<std::size_t> columns = ops::Ranker{family, model, "the model"}.columns;
  ranking::Examples all{.width = columns.size()};
  all.rows.reserve(timings.count() * all.width);
  for (const TimedProblem& timed : timings.problems) {
    if (timed.timings.empty()) continue;
    const ranking::Rows rows =
        family.rows(timed.task, ops::kernels_of(timed.timings), timed.device, columns);
    model.problems.add(family.facts.operation.profile(timed.task, timed.device),
                       timed.device.product);
    for (const ranking::CoarseSettings& settings : rows.settings) model.kernels.add(settings);
    all.rows.insert(all.rows.end(), rows.features.begin(), rows.features.end());
    for (const Timing& timing : timed.timings) {
      all.slowdowns.push_back(std::log(timing.microseconds / timed.timings.front().microseconds));
    }
    all.bounds.push_back(all.size());
  }
  return all;
}

}  // namespace

TrainingOptions fine_tuning_options(const ops::Ranker& start, const Family& family) {
  const Model& model = start.model;
  TrainingOptions options = TrainingOptions::defaults(model.kind());
  options.loss = ranking::parse_loss(model.loss);
  constexpr auto structural = ranking::FeatureSet::structural;
  if (model.features.size() <= family.facts.operation.features(structural).size())
    options.features = structural;
  const bool is_own = model.family == family.facts.name;
  if (const auto* network = std::get_if<Network>(&model.scorer)) {
    options.depth = static_cast<int>(network->hidden.size());
    options.width = static_cast<int>(network->output_weights.size());
    if (is_own) options.rounds = 30;
    if (is_own) options.learning_rate = 0.001;
  } else {
    options.depth = std::get<Forest>(model.scorer).depth;
    if (is_own) options.rounds = 100;
  }
  return options;
}

ops::Ranker::Shared find_start(const std::string& name_or_file, const Family& family) {
  for (const Family* other : ops::families()) {
    for (const std::string kind : {"mlp", "gbdt"}) {
      if (name_or_file == fmt::format("{}-{}", other->facts.name, kind))
        return ops::Ranker::named(*other, kind);
    }
  }
  return ops::Ranker::named(family, name_or_file);
}

Trained train(const Timings& timings, const TrainingOptions& options, const ops::Ranker* start) {
  options.check();
  if (timings.problems.empty()) reject("there are no timings to train on");
  const Family& family = timings.family();
  if (start != nullptr) check_start(*start, family, options);

  Trained trained{start != nullptr ? start->model : blank_model(family, options)};
  Model& model = trained.model;
  if (model.family != family.facts.name) {
    // What was measured of one family vouches for nothing in another.
    model.family = family.facts.name;
    model.problems = {};
    model.kernels = {};
  }
  ranking::Examples all = examples_for(timings, model);
  trained.inference_error =
      options.kind == Kind::gbdt
          ? boost_forest(std::move(all), options, std::get<Forest>(model.scorer))
          : fit_network(all, options, std::get<Network>(model.scorer));
  if (std::isnan(trained.inference_error) || trained.inference_error > most_inference_error) {
    fail("the model's scores differ from the trainer's by {:g}; try a lower --learning-rate",
         trained.inference_error);
  }
  model.history.push_back(
      {timings.origins, timings.digest(), static_cast<std::int64_t>(timings.problems.size()),
       static_cast<std::int64_t>(timings.count()),
       fmt::format(
           "--rounds {} --learning-rate {} --leaders {} --seed {}{}", options.rounds,
           options.learning_rate, options.leaders, options.seed,
           options.visit_size > 0 ? fmt::format(" --visit-size {}", options.visit_size) : "")});
  return trained;
}

}  // namespace tilewise::learn
