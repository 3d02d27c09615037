#pragma once

// A trained model and its file. docs/rankers.md gives the format.

#include <algorithm>
#include <cmath>
#include <string>
#include <variant>
#include <vector>

#include "rank/coverage.hpp"
#include "rank/forest.hpp"
#include "rank/network.hpp"

namespace tilewise::ranking {

enum class Kind : unsigned char { mlp, gbdt };

inline std::string_view kind_name(Kind kind) { return kind == Kind::gbdt ? "gbdt" : "mlp"; }

/// `structural` is the problem and the kernel as written. `hardware` adds the estimates.
enum class FeatureSet : unsigned char { structural, hardware };

/// All that a model sees of some kernels on one problem.
struct Rows {
  /// A row for each kernel. All values are finite.
  std::vector<float> features;
  std::vector<CoarseSettings> settings;
};

/// One run of training, for the record.
struct TrainingRun {
  /// The names of the files.
  std::vector<std::string> data;
  /// Of the problems, kernels and times in them.
  std::string digest;
  std::int64_t problems = 0;
  std::int64_t timings = 0;
  std::string settings;

  bool operator==(const TrainingRun&) const = default;
};

struct Model {
  static constexpr int format_version = 1;

  std::string family;
  /// "regression" or "ranking", which gives the scores their scale.
  std::string loss;
  /// The scorer's inputs, in order.
  std::vector<std::string> features;
  /// The first, then each fine-tuning.
  std::vector<TrainingRun> history;
  ProblemCoverage problems;
  KernelCoverage kernels;
  std::variant<Forest, Network> scorer;

  Kind kind() const { return std::holds_alternative<Forest>(scorer) ? Kind::gbdt : Kind::mlp; }
  /// `rows` has a row of `features` for each score.
  void score(std::span<const float> rows, std::span<float> scores) const {
    std::visit([&](const auto& chosen) { chosen.score(rows, scores); }, scorer);
  }
  /// A score as the logarithm of a speed, but for a constant that all of a problem's kernels share.
  float log_speed(float score) const {
    return loss == "regression" ? std::log(std::max(score, 0.01F)) : score;
  }
  bool operator==(const Model&) const = default;
};

std::string model_bytes(const Model& model);

/// Throws InputError, starting with `origin`, if the bytes are not a whole model that this release
/// can read.
Model parse_model(std::string_view bytes, const std::string& origin);

}  // namespace tilewise::ranking
