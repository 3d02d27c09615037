#pragma once

// Training on rows of features: the options, the way to sample the rows, and the losses.

#include "rank/model.hpp"
#include "space/random.hpp"

namespace tilewise::ranking {

enum class Loss : std::uint8_t { regression, ranking };

std::string_view loss_name(Loss loss);
Loss parse_loss(std::string_view name);

struct TrainingOptions {
  Kind kind = Kind::mlp;
  Loss loss = Loss::ranking;
  FeatureSet features = FeatureSet::hardware;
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
  /// Above 0, a network's pass visits a problem once for each so many of its leaders, so that many
  /// thinly timed problems don't outweigh the thoroughly timed.
  int visit_size = 0;
  std::uint64_t seed = 1;

  /// The settings of the built-in models.
  static TrainingOptions defaults(Kind kind);
  /// Adds passes, if a network would otherwise take too few steps on so few problems.
  void lengthen_for(std::size_t problems);
  /// Throws InputError for any that is out of range.
  void check() const;
};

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

// Each trainer changes the model that it is given, which may be empty, and returns the largest
// difference between its own scores and our inference's.

double boost_forest(Examples all, const TrainingOptions& options, Forest& forest);
double fit_network(const Examples& all, const TrainingOptions& options, Network& network);

/// Adds a tree that XGBoost has dumped as JSON, over rows of `width` features.
void append_dumped_tree(std::string_view json, std::size_t width, Forest& forest);

/// The largest difference between two lists of scores.
double score_difference(std::span<const float> ours, std::span<const float> theirs);

}  // namespace tilewise::ranking
