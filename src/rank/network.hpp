#pragma once

#include <span>
#include <vector>

namespace tilewise::ranking {

/// A multilayer perceptron with ReLU, and one linear output.
struct Network {
  /// An input is clamped to the range that training saw, so the network never extrapolates.
  struct Scaling {
    float low = 0;
    float high = 0;
    float centre = 0;
    float factor = 1;

    bool operator==(const Scaling&) const = default;
  };

  struct Layer {
    /// A row for each input.
    std::vector<float> weights;
    /// A multiple of `dense_width_multiple` of them.
    std::vector<float> biases;

    std::size_t width() const { return biases.size(); }
    /// `in` and `out` have a row for each example.
    void apply(std::span<const float> in, std::vector<float>& out) const;
    bool operator==(const Layer&) const = default;
  };

  std::vector<Scaling> inputs;
  std::vector<Layer> hidden;
  std::vector<float> output_weights;
  float output_bias = 0;

  void scale(std::span<float> rows) const;
  /// `rows` has a row of features for each score.
  void score(std::span<const float> rows, std::span<float> scores) const;
  bool operator==(const Network&) const = default;
};

}  // namespace tilewise::ranking
