#pragma once

#include "learn/timings.hpp"
#include "ops/ranker.hpp"
#include "rank/training.hpp"

namespace tilewise::learn {

using ranking::TrainingOptions;

/// For going on from a model, whose kind, loss, features and shape must stay. One of another family
/// than the timings' has as much to learn as a new one.
TrainingOptions fine_tuning_options(const ops::Ranker& start, const Family& family);

struct Trained {
  ranking::Model model;
  /// The largest difference between the trainer's scores and our own inference's, on training rows.
  double inference_error = 0;
};

/// The same timings and options give the same model. With `start`, a network's weights are trained
/// further, and a forest gains trees. Throws InputError for options out of range.
Trained train(const Timings& timings, const TrainingOptions& options,
              const ops::Ranker* start = nullptr);

/// As `Ranker::named`, or another family's built-in model, such as "cutlass-mlp".
ops::Ranker::Shared find_start(const std::string& name_or_file, const Family& family);

}  // namespace tilewise::learn
