#include "learn/training.hpp"

#include <cmath>

#include "base/error.hpp"
#include "base/math.hpp"
#include "base/text.hpp"
#include "learn/examples.hpp"
#include "ops/learned/dense.hpp"

namespace tilewise::learn {
namespace {

using selection::Forest;
using selection::Network;
using selection::RankerKind;
using selection::RankerModel;

/// Scores are about 1, and sums in another order differ by far less than this.
constexpr double most_inference_error = 1e-3;

void check_options(const TrainingOptions& options) {
  const auto within = [](const char* name, double value, double low, double high) {
    if (value >= low && value <= high) return;
    reject("{}: expected {:g} to {:g}, got {:g}", name, low, high, value);
  };
  within("--rounds", options.rounds, 1, 20'000);
  within("--depth", options.depth, 1, Forest::max_depth);
  within("--learning-rate", options.learning_rate, 1e-6, 1);
  within("--leaders", options.leaders, 2, 1e9);
  if (options.kind == RankerKind::gbdt) return;
  within("--width", options.width, 32, 1024);
  if (options.width % selection::dense_width_multiple != 0) {
    reject("--width: expected a multiple of 32, got {}", options.width);
  }
}

void check_start(const selection::Ranker& start, Family family, const TrainingOptions& options) {
  const bool transfers = family == Family::triton && start.model().family == "cutlass";
  if (start.model().family != family_name(family) && !transfers) {
    reject("{} ranks {} kernels, but the timings are of {} ones", start.origin(),
           start.model().family, family_name(family));
  }
  const TrainingOptions kept = TrainingOptions::for_fine_tuning(start);
  const auto keep = [&](const char* name, bool is_kept) {
    if (!is_kept)
      reject("fine-tuning can't change the {0} of {1}; drop --{0}", name, start.origin());
  };
  keep("ranker", options.kind == kept.kind);
  keep("loss", options.loss == kept.loss);
  keep("features", options.features == kept.features);
  keep("depth", options.depth == kept.depth);
  keep("width", options.width == kept.width);
}

RankerModel blank_model(Family family, const TrainingOptions& options) {
  const auto names = selection::feature_names(options.features);
  RankerModel model{.family = std::string(family_name(family)),
                    .loss = std::string(loss_name(options.loss)),
                    .features = {names.begin(), names.end()}};
  if (options.kind == RankerKind::mlp) model.scorer = Network{};
  return model;
}

/// Also adds the timings to what the model covers.
Examples examples_for(const Timings& timings, RankerModel& model) {
  const std::vector<std::size_t> columns = selection::feature_columns(model.features, "the model");
  Examples all{.width = columns.size()};
  all.rows.reserve(timings.count() * all.width);
  for (const TimedProblem& timed : timings.problems) {
    if (timed.timings.empty()) continue;
    const std::vector<selection::RankerInput> inputs = timed.inputs();
    model.problems.add(timed.workload, timed.device);
    for (const auto& input : inputs) model.kernels.add(timed.workload.problem, input);
    const std::vector<float> rows = feature_rows(timed.workload, timed.device, inputs, columns);
    all.rows.insert(all.rows.end(), rows.begin(), rows.end());
    for (const Timing& timing : timed.timings) {
      all.slowdowns.push_back(std::log(timing.microseconds / timed.timings.front().microseconds));
    }
    all.bounds.push_back(all.size());
  }
  return all;
}

}  // namespace

std::string_view loss_name(Loss loss) { return loss == Loss::ranking ? "ranking" : "regression"; }

Loss parse_loss(std::string_view name) {
  if (name == "ranking") return Loss::ranking;
  if (name == "regression") return Loss::regression;
  reject("expected the loss ranking or regression, got {}", in_quotes(name));
}

TrainingOptions TrainingOptions::defaults(RankerKind kind) {
  if (kind == RankerKind::gbdt) {
    return {.kind = kind, .rounds = 600, .depth = 6, .learning_rate = 0.4, .leaders = 32};
  }
  return {
      .kind = kind, .rounds = 40, .depth = 3, .width = 128, .learning_rate = 0.004, .leaders = 80};
}

TrainingOptions TrainingOptions::for_fine_tuning(const selection::Ranker& start) {
  const RankerModel& model = start.model();
  TrainingOptions options = defaults(start.kind());
  options.loss = parse_loss(model.loss);
  if (model.features.size() <= feature_names(selection::FeatureSet::structural).size()) {
    options.features = selection::FeatureSet::structural;
  }
  if (const auto* network = std::get_if<Network>(&model.scorer)) {
    options.depth = static_cast<int>(network->hidden.size());
    options.width = static_cast<int>(network->output_weights.size());
    options.rounds = 30;
    options.learning_rate = 0.001;
  } else {
    options.depth = std::get<Forest>(model.scorer).depth;
    options.rounds = 100;
  }
  return options;
}

TrainingOptions TrainingOptions::for_fine_tuning(const selection::Ranker& start, Family family) {
  TrainingOptions options = for_fine_tuning(start);
  if (start.model().family != family_name(family)) {
    options.rounds = defaults(options.kind).rounds;
    options.learning_rate = defaults(options.kind).learning_rate;
  }
  return options;
}

void TrainingOptions::lengthen_for(std::size_t problems) {
  constexpr std::size_t fewest_visits = 1000;
  if (kind == RankerKind::mlp) rounds = std::max<int>(rounds, ceil_div(fewest_visits, problems));
}

selection::Ranker find_ranker(const std::string& name_or_file, Family family) {
  for (const RankerKind kind : {RankerKind::mlp, RankerKind::gbdt}) {
    if (name_or_file != kind_name(kind)) continue;
    if (const auto* ranker = selection::Ranker::embedded(family_name(family), kind)) return *ranker;
    reject("there is no built-in {} model for {} kernels; name a file from 'tilewise train'",
           name_or_file, family_name(family));
  }
  return selection::Ranker::load(name_or_file, family_name(family));
}

selection::Ranker find_start(const std::string& name_or_file, Family family) {
  if (name_or_file == "cutlass-mlp") return find_ranker("mlp", Family::cutlass);
  if (name_or_file == "cutlass-gbdt") return find_ranker("gbdt", Family::cutlass);
  return find_ranker(name_or_file, family);
}

Trained train(const Timings& timings, const TrainingOptions& options,
              const selection::Ranker* start) {
  check_options(options);
  if (timings.problems.empty()) reject("there are no timings to train on");
  const Family family = timings.problems.front().family;
  if (start != nullptr) check_start(*start, family, options);

  Trained trained{start != nullptr ? start->model() : blank_model(family, options)};
  RankerModel& model = trained.model;
  if (model.family != family_name(family)) {
    // What was measured of one family vouches for nothing in another.
    model.family = family_name(family);
    model.problems = {};
    model.kernels = {};
  }
  Examples all = examples_for(timings, model);
  trained.inference_error =
      options.kind == RankerKind::gbdt
          ? boost_forest(std::move(all), options, std::get<Forest>(model.scorer))
          : fit_network(all, options, std::get<Network>(model.scorer));
  if (std::isnan(trained.inference_error) || trained.inference_error > most_inference_error) {
    fail("the model's scores differ from the trainer's by {:g}; try a lower --learning-rate",
         trained.inference_error);
  }
  model.history.push_back(
      {timings.origins, timings.digest(), static_cast<std::int64_t>(timings.problems.size()),
       static_cast<std::int64_t>(timings.count()),
       fmt::format("--rounds {} --learning-rate {} --leaders {} --seed {}", options.rounds,
                   options.learning_rate, options.leaders, options.seed)});
  return trained;
}

}  // namespace tilewise::learn
