#pragma once

#include <optional>

#include "learn/timings.hpp"
#include "ops/learned/ranker.hpp"
#include "ops/learned/ranker_model.hpp"

namespace tilewise::learn {

enum class Loss : std::uint8_t { regression, ranking };

std::string_view loss_name(Loss loss);
Loss parse_loss(std::string_view name);

struct TrainingOptions {
  selection::RankerKind kind = selection::RankerKind::mlp;
  Loss loss = Loss::ranking;
  selection::FeatureSet features = selection::FeatureSet::hardware;
  /// Trees, or passes over the problems.
  int rounds = 0;
  /// A tree's levels, or the network's hidden layers.
  int depth = 0;
  /// Of the hidden layers.
  int width = 0;
  double learning_rate = 0;
  /// So many of a problem's fastest kernels are always learned from, and the i-th fastest with a
  /// chance of `leaders` / i: once for a forest, and anew in each pass for a network.
  int leaders = 0;
  std::uint64_t seed = 1;

  /// The settings of the built-in models.
  static TrainingOptions defaults(selection::RankerKind kind);
  /// For going on from a model, whose kind, loss, features and shape must stay.
  static TrainingOptions for_fine_tuning(const selection::Ranker& start);
  /// The same for timings of `family`. Another family's model has as much to learn as a new one.
  static TrainingOptions for_fine_tuning(const selection::Ranker& start, Family family);

  /// Adds passes, if a network would otherwise take too few steps on so few problems.
  void lengthen_for(std::size_t problems);
};

struct Trained {
  selection::RankerModel model;
  /// The largest difference between the trainer's scores and our own inference's, on training rows.
  double inference_error = 0;
};

/// The same timings and options give the same model. With `start`, a network's weights are trained
/// further, and a forest gains trees. Throws InputError for options out of range.
Trained train(const Timings& timings, const TrainingOptions& options,
              const selection::Ranker* start = nullptr);

/// The built-in "mlp" or "gbdt", or else a file. Throws InputError if the family has no such model.
selection::Ranker find_ranker(const std::string& name_or_file, Family family);

/// As `find_ranker`, or for Triton's timings the built-in "cutlass-mlp" or "cutlass-gbdt".
selection::Ranker find_start(const std::string& name_or_file, Family family);

/// Whether XGBoost's library can be loaded. Only training a forest needs it.
bool has_xgboost();

}  // namespace tilewise::learn
