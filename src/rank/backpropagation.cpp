// Trains the network by AdamW, a few whole problems at a time.

#include <Eigen/Core>
#include <cmath>

#include "base/math.hpp"
#include "base/progress.hpp"
#include "rank/dense.hpp"
#include "rank/training.hpp"

namespace tilewise::ranking {
namespace {

using RowMatrix = Eigen::Matrix<float, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

constexpr std::size_t problems_per_step = 4;
constexpr float weight_decay = 0.05F;

Eigen::Map<Eigen::ArrayXf> as_array(std::vector<float>& values) {
  return {values.data(), static_cast<Eigen::Index>(values.size())};
}

Eigen::Map<const RowMatrix> as_matrix(const std::vector<float>& values, std::size_t width) {
  return {values.data(), static_cast<Eigen::Index>(values.size() / width),
          static_cast<Eigen::Index>(width)};
}

/// A network that has been trained keeps its centres and factors, and only widens its ranges.
void fit_scaling(const Examples& all, Network& network) {
  const bool is_new = network.inputs.empty();
  std::vector<Network::Scaling>& inputs = network.inputs;
  for (std::size_t i = inputs.size(); i < all.width; ++i) {
    inputs.push_back({all.rows[i], all.rows[i]});
  }
  std::vector<double> sums(all.width);
  std::vector<double> squares(all.width);
  for (std::size_t start = 0; start < all.rows.size(); start += all.width) {
    for (std::size_t i = 0; i < all.width; ++i) {
      const float value = all.rows[start + i];
      inputs[i].low = std::min(inputs[i].low, value);
      inputs[i].high = std::max(inputs[i].high, value);
      sums[i] += value;
      squares[i] += static_cast<double>(value) * value;
    }
  }
  for (std::size_t i = 0; is_new && i < all.width; ++i) {
    const double mean = sums[i] / static_cast<double>(all.size());
    const double variance = squares[i] / static_cast<double>(all.size()) - mean * mean;
    const bool varies = inputs[i].low < inputs[i].high;
    inputs[i].centre = varies ? static_cast<float>(mean) : inputs[i].low;
    inputs[i].factor = varies ? static_cast<float>(1 / std::sqrt(variance + 1e-3)) : 1;
  }
}

void initialise_weights(const TrainingOptions& options, Random& random, Network& network) {
  const std::size_t width = options.width;
  std::size_t depth = network.inputs.size();
  for (int level = 0; level < options.depth; ++level) {
    Network::Layer layer{std::vector<float>(depth * width), std::vector<float>(width)};
    for (std::size_t i = 0; i < layer.weights.size(); ++i) {
      // A feature that never varies gets no gradient. Random weights on it would upset fine-tuning.
      const bool is_idle =
          level == 0 && network.inputs[i / width].low == network.inputs[i / width].high;
      layer.weights[i] = is_idle ? 0 : static_cast<float>(random.normal() / std::sqrt(depth));
    }
    network.hidden.push_back(std::move(layer));
    depth = width;
  }
  network.output_weights.resize(depth);
}

/// The optimiser's memory of one array of parameters.
class Moments {
 public:
  void update(std::vector<float>& parameters, std::vector<float>& gradients, int step, float rate,
              float decay) {
    constexpr float mean_memory = 0.9F;
    constexpr float square_memory = 0.99F;
    // This keeps a dead unit's moments from fading into subnormal numbers, which are slow.
    constexpr float dither = 1e-15F;
    means_.resize(parameters.size());
    squares_.resize(parameters.size());
    auto mean = as_array(means_);
    auto square = as_array(squares_);
    const auto gradient = as_array(gradients) + dither;
    mean = mean_memory * mean + (1 - mean_memory) * gradient;
    square = square_memory * square + (1 - square_memory) * gradient.square();
    const auto unbiased_rate = static_cast<float>(
        rate * std::sqrt(1 - std::pow(square_memory, step)) / (1 - std::pow(mean_memory, step)));
    // Eigen's own square root is an approximation that differs between CPUs.
    for (std::size_t i = 0; i < parameters.size(); ++i) {
      parameters[i] -= rate * decay * parameters[i] +
                       unbiased_rate * means_[i] / (std::sqrt(squares_[i]) + 1e-7F);
    }
  }

 private:
  std::vector<float> means_;
  std::vector<float> squares_;
};

class NetworkTrainer {
 public:
  NetworkTrainer(Network& network, Loss loss)
      : network_(&network),
        loss_(loss),
        activations_(network.hidden.size() + 1),
        moments_(2 * network.hidden.size() + 2) {}

  void step(const Examples& batch, float rate) {
    forward(batch);
    loss_slopes(loss_, batch, scores_, slopes_);
    ++steps_;
    update_output(rate);
    for (std::size_t level = network_->hidden.size(); level-- > 0;) update_layer(level, rate);
  }

 private:
  void forward(const Examples& batch) {
    activations_[0] = batch.rows;
    network_->scale(activations_[0]);
    for (std::size_t level = 0; level < network_->hidden.size(); ++level) {
      network_->hidden[level].apply(activations_[level], activations_[level + 1]);
    }
    std::vector<float>& weights = network_->output_weights;
    scores_.resize(batch.size());
    as_array(scores_).matrix().noalias() =
        as_matrix(activations_.back(), weights.size()).lazyProduct(as_array(weights).matrix());
    as_array(scores_) += network_->output_bias;
  }

  void update_output(float rate) {
    std::vector<float>& weights = network_->output_weights;
    const StridedMatrix slopes{slopes_.gradients.data(), scores_.size(), 1, 1};
    errors_.assign(activations_.back().size(), 0);
    multiply_add(slopes, weights.data(), weights.size(), errors_.data());
    gradients_.assign(weights.size(), 0);
    multiply_add(slopes.transposed(), activations_.back().data(), weights.size(),
                 gradients_.data());
    moments_[0].update(weights, gradients_, steps_, rate, weight_decay);

    std::vector<float> bias{network_->output_bias};
    gradients_ = {loss_ == Loss::ranking ? 0 : as_array(slopes_.gradients).sum()};
    moments_[1].update(bias, gradients_, steps_, rate, 0);
    network_->output_bias = bias.front();
  }

  /// Takes `errors_` by the layer's outputs, and leaves them by its inputs.
  void update_layer(std::size_t level, float rate) {
    Network::Layer& layer = network_->hidden[level];
    const std::size_t rows = scores_.size();
    const std::size_t width = layer.width();
    const std::size_t depth = layer.weights.size() / width;
    const std::vector<float>& outputs = activations_[level + 1];
    for (std::size_t i = 0; i < errors_.size(); ++i) {
      const float error = errors_[i];
      errors_[i] = outputs[i] > 0 ? error : 0;
    }
    if (level > 0) {
      const RowMatrix transposed = as_matrix(layer.weights, width).transpose();
      earlier_errors_.assign(rows * depth, 0);
      multiply_add({errors_.data(), rows, width, width}, transposed.data(), depth,
                   earlier_errors_.data());
    }

    // A block of rows at a time stays in the first-level cache.
    constexpr std::size_t block = 32;
    gradients_.assign(layer.weights.size(), 0);
    for (std::size_t row = 0; row < rows; row += block) {
      const StridedMatrix in{&activations_[level][row * depth], std::min(block, rows - row), depth,
                             depth};
      multiply_add(in.transposed(), &errors_[row * width], width, gradients_.data());
    }
    moments_[2 * level + 2].update(layer.weights, gradients_, steps_, rate, weight_decay);

    constexpr float one = 1;
    gradients_.assign(width, 0);
    multiply_add({&one, 1, rows, 0, 0}, errors_.data(), width, gradients_.data());
    moments_[2 * level + 3].update(layer.biases, gradients_, steps_, rate, 0);
    errors_.swap(earlier_errors_);
  }

  Network* network_;
  Loss loss_;
  int steps_ = 0;
  /// The scaled inputs, then each layer's outputs.
  std::vector<std::vector<float>> activations_;
  std::vector<Moments> moments_;
  std::vector<float> scores_;
  Slopes slopes_;
  std::vector<float> errors_;
  std::vector<float> earlier_errors_;
  std::vector<float> gradients_;
};

/// Against the network written out in Eigen's products, which share nothing with inference's.
double inference_error(const Network& network, const Examples& batch) {
  std::vector<float> scaled = batch.rows;
  network.scale(scaled);
  RowMatrix values = as_matrix(scaled, batch.width);
  for (const Network::Layer& layer : network.hidden) {
    RowMatrix next = values.lazyProduct(as_matrix(layer.weights, layer.width()));
    next.rowwise() += as_matrix(layer.biases, layer.width()).row(0);
    values = next.cwiseMax(0.0F);
  }
  RowMatrix expected = values.lazyProduct(as_matrix(network.output_weights, 1));
  expected.array() += network.output_bias;
  std::vector<float> ours(batch.size());
  network.score(batch.rows, ours);
  return score_difference(ours, {expected.data(), batch.size()});
}

}  // namespace

double fit_network(const Examples& all, const TrainingOptions& options, Network& network) {
  Random random(options.seed);
  fit_scaling(all, network);
  if (network.hidden.empty()) initialise_weights(options, random, network);

  NetworkTrainer trainer(network, options.loss);
  std::vector<std::size_t> order;
  for (std::size_t problem = 0; problem < all.problems(); ++problem) {
    const int leaders =
        std::min<int>(all.bounds[problem + 1] - all.bounds[problem], options.leaders);
    const int visits = options.visit_size > 0 ? leaders / options.visit_size : 1;
    order.insert(order.end(), std::max(visits, 1), problem);
  }
  const auto steps =
      static_cast<double>(options.rounds * ceil_div(order.size(), problems_per_step));
  double step = 0;
  Examples batch{.width = all.width};
  Progress progress("Training the network", options.rounds);
  for (int round = 0; round < options.rounds; ++round, progress.advance()) {
    random.shuffle(order);
    for (std::size_t first = 0; first < order.size(); first += problems_per_step) {
      batch.clear();
      for (std::size_t i = first; i < std::min(first + problems_per_step, order.size()); ++i) {
        batch.draw(all, order[i], options.leaders, random);
      }
      // The rate rises for a twentieth of the run, then falls to nothing.
      const double done = (step++ + 0.5) / steps;
      trainer.step(batch,
                   static_cast<float>(options.learning_rate * std::min(20 * done, 1 - done)));
    }
  }
  return inference_error(network, batch);
}

}  // namespace tilewise::ranking
