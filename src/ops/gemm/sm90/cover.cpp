#include "ops/gemm/sm90/cover.hpp"

#include <algorithm>
#include <numeric>

#include "base/error.hpp"
#include "base/math.hpp"
#include "ops/gemm/sm90/funnel.hpp"
#include "ops/gemm/sm90/rules.hpp"

namespace tilewise::selection {
namespace {

constexpr std::size_t most_binaries = 16;
/// Another binary must take this much off the mean loss.
constexpr double least_gain = 0.002;
/// The loss that is charged where no chosen binary is legal.
constexpr double unserved = 1e3;

/// Steps of about 6%, with both sides of each multiple of 8, where a tile count can change, and
/// with it the alignment of an A whose lines run along m.
std::vector<std::int64_t> sample_range(std::int64_t low, std::int64_t high, std::int64_t multiple,
                                       bool is_along_m) {
  std::vector<std::int64_t> sample{round_up(low, multiple), high / multiple * multiple};
  for (std::int64_t m = low; m < high; m += std::max<std::int64_t>(m / 16, 1)) {
    sample.push_back(round_up(m, multiple));
    if (m < 256 || is_along_m) sample.push_back(round_up(m, std::lcm<std::int64_t>(multiple, 8)));
    if (is_along_m) sample.push_back(round_up(m | 1, multiple));
  }
  std::erase_if(sample, [&](std::int64_t m) { return m < low || m > high; });
  std::ranges::sort(sample);
  sample.erase(std::unique(sample.begin(), sample.end()), sample.end());
  return sample;
}

/// What one binary loses at each sampled m.
struct Offer {
  gemm::Workload workload;
  Config config;
  std::vector<double> losses;

  /// A column-major A takes other binaries where m is 1, and where it is no multiple of 8.
  bool suits(const gemm::Workload& other) const {
    return gemm::native::binary_of(other, config) == gemm::native::binary_of(workload, config);
  }
};

std::vector<Offer> make_offers(const std::vector<gemm::Workload>& workloads,
                               const DeviceDescription& device) {
  std::vector<Offer> offers;
  std::vector<double> free_times;
  for (const gemm::Workload& workload : workloads) {
    const Scored pick = rank(workload, device, 1).front();
    free_times.push_back(pick.microseconds());
    const Config config = gemm::native::compiled_part(pick.config());
    const auto is_it = [&](const Offer& offer) {
      return offer.config == config && offer.suits(workload);
    };
    if (std::ranges::none_of(offers, is_it)) offers.push_back({workload, config});
  }
  for (Offer& offer : offers) {
    for (std::size_t i = 0; i < workloads.size(); ++i) {
      const std::vector<Scored> held =
          offer.suits(workloads[i]) ? rank_compiled(workloads[i], device, {&offer.config, 1}, 1)
                                    : std::vector<Scored>();
      offer.losses.push_back(
          held.empty() ? unserved : std::max(0.0, held.front().microseconds() / free_times[i] - 1));
    }
  }
  return offers;
}

}  // namespace

Cover cover_range(Problem problem, const Constraints& constraints, const DeviceDescription& device,
                  std::int64_t low, std::int64_t high) {
  if (low < 0 || high < low || high > gemm::max_extent) {
    reject("the range of m is {}:{}; expected LOW:HIGH with 0 <= LOW <= HIGH", low, high);
  }
  const std::int64_t multiple =
      problem.grouping == Grouping::contiguous ? constraints.group_alignment : 1;
  std::vector<gemm::Workload> workloads;
  for (const std::int64_t m : sample_range(std::max<std::int64_t>(low, 1), high, multiple,
                                           problem.a_layout == Layout::col)) {
    problem.m = m;
    if (!gemm::is_empty(problem)) workloads.push_back(gemm::Workload::packed(problem, constraints));
  }
  if (workloads.empty()) return {};

  const std::vector<Offer> offers = make_offers(workloads, device);
  std::vector<double> losses(workloads.size(), unserved);
  const auto mean_with = [&](const Offer& offer) {
    const auto lesser = [](double a, double b) { return std::min(a, b); };
    return std::transform_reduce(losses.begin(), losses.end(), offer.losses.begin(), 0.0,
                                 std::plus(), lesser) /
           static_cast<double>(losses.size());
  };
  Cover cover{.mean_loss = unserved, .worst_loss = unserved};
  while (cover.kernels.size() < most_binaries || cover.worst_loss == unserved) {
    const Offer& best = *std::ranges::min_element(offers, {}, mean_with);
    if (cover.mean_loss - mean_with(best) < least_gain) break;
    cover.kernels.emplace_back(best.workload, best.config);
    cover.mean_loss = mean_with(best);
    std::ranges::transform(losses, best.losses, losses.begin(), std::ranges::min);
    cover.worst_loss = std::ranges::max(losses);
  }
  return cover;
}

}  // namespace tilewise::selection
