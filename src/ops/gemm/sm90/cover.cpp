#include "ops/gemm/sm90/cover.hpp"

#include <algorithm>
#include <numeric>

#include "base/error.hpp"
#include "base/math.hpp"
#include "ops/gemm/sm90/companions.hpp"
#include "ops/gemm/sm90/funnel.hpp"
#include "ops/gemm/sm90/rules.hpp"

namespace tilewise::gemm::sm90 {
namespace {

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

/// A binary, and what it loses on each workload.
struct Offer {
  Workload workload;
  Config config;
  std::vector<double> losses;

  /// A column-major A takes other binaries where m is 1, and where it is no multiple of 8.
  bool suits(const Workload& other) const {
    return binary_of(other, config) == binary_of(workload, config);
  }
};

/// A ranker's times can be compared only within a selection.
std::vector<double> times_on_one_scale(const ops::Selector& selector, const Workload& workload,
                                       const DeviceDescription& device,
                                       std::vector<Rated> launches) {
  for (Rated& launch : launches) launch = {launch.kernel, launch.prediction};
  const std::vector<Rated> picks = selector.select_among(task_of(workload), device, launches).picks;
  std::vector<double> times(launches.size());
  std::ranges::transform(launches, times.begin(), [&](const Rated& launch) {
    return std::ranges::find(picks, launch.kernel, &Rated::kernel)->microseconds;
  });
  return times;
}

void add_losses(const ops::Selector& selector, const Workload& workload, const Rated& free_pick,
                const DeviceDescription& device, std::span<Offer> offers) {
  std::vector<Rated> launches{free_pick};
  std::vector<Offer*> owners{nullptr};
  for (Offer& offer : offers) {
    offer.losses.push_back(unserved);
    if (!offer.suits(workload)) continue;
    for (const Rated& best : rank_compiled(workload, device, {&offer.config, 1}, 1)) {
      launches.push_back(best);
      owners.push_back(&offer);
    }
  }
  const std::vector<double> times = times_on_one_scale(selector, workload, device, launches);
  for (std::size_t i = 1; i < launches.size(); ++i) {
    const bool is_free_pick = owners[i]->config == compiled_part(config_of(free_pick.kernel));
    double& loss = owners[i]->losses.back();
    loss = is_free_pick ? 0 : std::clamp(times[i] / times[0] - 1, 0.0, loss);
  }
}

/// The binaries of the workloads' free picks.
std::vector<Offer> make_offers(std::span<const Workload> workloads,
                               const DeviceDescription& device) {
  const ops::Selector selector{&family()};
  std::vector<Offer> offers;
  std::vector<Rated> free_picks;
  for (const Workload& workload : workloads) {
    free_picks.push_back(selector.select(task_of(workload), device, 1).picks.front());
    const Config config = compiled_part(config_of(free_picks.back().kernel));
    const auto is_it = [&](const Offer& offer) {
      return offer.config == config && offer.suits(workload);
    };
    if (std::ranges::none_of(offers, is_it)) offers.push_back({workload, config});
  }
  for (std::size_t i = 0; i < workloads.size(); ++i) {
    add_losses(selector, workloads[i], free_picks[i], device, offers);
  }
  return offers;
}

}  // namespace

ops::Selection select_compiled(const ops::Selector& selector, const Workload& workload,
                               const DeviceDescription& device, std::span<const Config> binaries,
                               std::size_t count) {
  // On odd shapes the model's leaders are often all wrong alike. A model's layers have none.
  const std::size_t for_the_ranker = family().specialty(task_of(workload)).empty() ? 32 : 12;
  std::vector<Rated> best =
      rank_compiled(workload, device, binaries, std::max(count, for_the_ranker));
  if (best.empty()) return {task_of(workload)};
  ops::Selection selection = selector.select_among(task_of(workload), device, std::move(best));
  selection.picks.resize(std::min(count, selection.picks.size()));
  return selection;
}

double slowdown_of(const ops::Selector& selector, const Workload& workload,
                   const DeviceDescription& device, const Rated& held) {
  const Rated free = selector.select(task_of(workload), device, 1).picks.front();
  const std::vector<double> times = times_on_one_scale(selector, workload, device, {free, held});
  return times[1] / times[0];
}

Cover cover(std::span<const Workload> workloads, const DeviceDescription& device, std::size_t most,
            double least_gain) {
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
  while (cover.kernels.size() < most || cover.worst_loss == unserved) {
    const Offer& best = *std::ranges::min_element(offers, {}, mean_with);
    if (cover.mean_loss - mean_with(best) < least_gain) break;
    cover.kernels.emplace_back(best.workload, best.config);
    cover.mean_loss = mean_with(best);
    std::ranges::transform(losses, best.losses, losses.begin(), std::ranges::min);
    cover.worst_loss = std::ranges::max(losses);
  }
  return cover;
}

std::vector<Config> cover_own(std::vector<Workload> workloads, const DeviceDescription& device,
                              std::size_t most, double least_gain) {
  const ops::Selector selector{&family()};
  std::erase_if(workloads, [&](const Workload& workload) {
    return is_companion(
        config_of(selector.select(task_of(workload), device, 1).picks.front().kernel));
  });
  std::vector<Config> binaries;
  for (const auto& [workload, config] : cover(workloads, device, most, least_gain).kernels)
    binaries.push_back(config);
  return binaries;
}

Cover cover_range(Problem problem, const Constraints& constraints, const DeviceDescription& device,
                  std::int64_t low, std::int64_t high) {
  if (low < 0 || high < low || high > max_extent) {
    reject("the range of m is {}:{}; expected LOW:HIGH with 0 <= LOW <= HIGH", low, high);
  }
  const std::int64_t multiple =
      problem.grouping == Grouping::contiguous ? constraints.group_alignment : 1;
  std::vector<Workload> workloads;
  for (const std::int64_t m : sample_range(std::max<std::int64_t>(low, 1), high, multiple,
                                           problem.a_layout == Layout::col)) {
    problem.m = m;
    if (!is_empty(problem)) workloads.push_back(Workload::packed(problem, constraints));
  }
  return cover(workloads, device, /*most=*/16, /*least_gain=*/0.002);
}

}  // namespace tilewise::gemm::sm90
