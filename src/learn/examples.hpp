#pragma once

// What the two trainers share: rows of features, the way to sample them, and the losses.

#include <span>
#include <vector>

#include "learn/training.hpp"
#include "space/random.hpp"

namespace tilewise::learn {

/// Kernels of some problems, each problem's together and fastest first.
struct Examples {
  std::size_t width = 0;
  std::vector<float> rows;
  /// The logarithm of a kernel's time over that of its problem's fastest.
  std::vector<float> slowdowns;
  /// Problem i has the rows from `bounds[i]` up to `bounds[i + 1]`.
  std::vector<std::size_t> bounds{0};

  std::size_t size() const { return slowdowns.size(); }
  std::size_t problems() const { return bounds.size() - 1; }

  /// Appends a sample of one of `all`'s problems, as TrainingOptions::leaders describes.
  void draw(const Examples& all, std::size_t problem, int leaders, Random& random);
  void clear();
};

/// The loss's first and second derivatives by each score.
struct Slopes {
  std::vector<float> gradients;
  std::vector<float> curvatures;
};

void loss_slopes(Loss loss, const Examples& examples, std::span<const float> scores,
                 Slopes& slopes);

// Each trainer changes the model that it is given, which may be empty, and returns
// Trained::inference_error.

double boost_forest(Examples all, const TrainingOptions& options, selection::Forest& forest);
double fit_network(const Examples& all, const TrainingOptions& options,
                   selection::Network& network);

/// The largest difference between two lists of scores.
double score_difference(std::span<const float> ours, std::span<const float> theirs);

}  // namespace tilewise::learn
