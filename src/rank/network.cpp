#include "rank/network.hpp"

#include <algorithm>
#include <numeric>

#include "base/avx2.hpp"
#include "rank/dense.hpp"

namespace tilewise::ranking {

void Network::Layer::apply(std::span<const float> in, std::vector<float>& out) const {
  const std::size_t depth = weights.size() / width();
  const std::size_t rows = in.size() / depth;
  out.resize(rows * width());
  for (std::size_t row = 0; row < rows; ++row) std::ranges::copy(biases, &out[row * width()]);
  multiply_add({in.data(), rows, depth, depth}, weights.data(), width(), out.data());
  with_avx2_if_present([&] {
    for (float& value : out) value = value > 0 ? value : 0;
  });
}

void Network::scale(std::span<float> rows) const {
  const std::size_t width = inputs.size();
  // A row of each member, so that the loop below needs no shuffles.
  std::vector<float> members(4 * width);
  for (std::size_t i = 0; i < width; ++i) {
    members[i] = inputs[i].low;
    members[width + i] = inputs[i].high;
    members[2 * width + i] = inputs[i].centre;
    members[3 * width + i] = inputs[i].factor;
  }
  with_avx2_if_present([&] {
    for (std::size_t start = 0; start < rows.size(); start += width) {
      for (std::size_t i = 0; i < width; ++i) {
        const float value = std::min(std::max(rows[start + i], members[i]), members[width + i]);
        rows[start + i] = (value - members[2 * width + i]) * members[3 * width + i];
      }
    }
  });
}

void Network::score(std::span<const float> rows, std::span<float> scores) const {
  constexpr std::size_t rows_in_cache = 32;
  std::vector<float> in;
  std::vector<float> out;
  for (std::size_t first = 0; first < scores.size(); first += rows_in_cache) {
    const std::size_t count = std::min(rows_in_cache, scores.size() - first);
    const auto batch = rows.subspan(first * inputs.size(), count * inputs.size());
    in.assign(batch.begin(), batch.end());
    scale(in);
    for (const Layer& layer : hidden) {
      layer.apply(in, out);
      in.swap(out);
    }
    for (std::size_t row = 0; row < count; ++row) {
      scores[first + row] = std::inner_product(output_weights.begin(), output_weights.end(),
                                               &in[row * output_weights.size()], output_bias);
    }
  }
}

}  // namespace tilewise::ranking
