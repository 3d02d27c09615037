#include "learn/collect/planner.hpp"

#include <algorithm>
#include <cmath>

namespace tilewise::learn {
namespace {

constexpr std::size_t prospects_per_kernel = 40;
constexpr std::size_t unvaried_leaders = 4;

}  // namespace

struct Planner::Prospect {
  Timing timing;
  std::string binary;
  /// Gumbel noise: to take the least of noisy keys is to sample without replacement.
  double luck = 0;
  bool is_compiled = false;
  ops::Score score;
  double log_time = std::log(timing.microseconds);
};

TimedProblem Planner::plan(const Task& task) {
  TimedProblem planned{family_, task, options_.device};
  if (task.operation().operations(task) == 0) return planned;
  Random random(Random::scramble(options_.seed) ^ task.operation().hash(task));
  std::vector<Prospect> prospects = prospects_for(task, random);
  const bool is_free = options_.candidates.empty();

  for (std::span left(prospects); !left.empty() && std::ssize(planned.timings) < options_.kernels;
       left = left.subspan(1)) {
    const std::size_t turn = planned.timings.size();
    std::swap(left.front(), draw(left, turn));
    const Prospect& drawn = left.front();
    Kernel kernel = drawn.timing.kernel;
    // A model's favourites are timed just as it would pick them.
    if (is_free && turn >= unvaried_leaders && !options_.model) {
      const Kernel varied = family_->varied(kernel, random);
      if (family_->objection(task, varied, options_.device) == nullptr) kernel = varied;
    }
    if (std::ranges::count(planned.timings, kernel, &Timing::kernel) != 0) continue;
    planned.timings.push_back({kernel, drawn.timing.microseconds});
    if (!binaries_.insert(drawn.binary).second) continue;
    for (Prospect& other : left) other.is_compiled |= other.binary == drawn.binary;
    if (family_->facts.most_per_compile > 1 && is_free) carried_.push_back({"", kernel, task});
  }
  return planned;
}

std::vector<Planner::Prospect> Planner::prospects_for(const Task& task, Random& random) const {
  const DeviceDescription& device = options_.device;
  const bool is_free = options_.candidates.empty();
  std::vector<ops::Rated> all;
  if (is_free) all = family_->prospects(task, device, random);
  for (const ops::Listed& listed : is_free ? carried_ : options_.candidates) {
    if (!listed.serves(task) || family_->objection(task, listed.kernel, device) != nullptr)
      continue;
    all.push_back(family_->rate(task, listed.kernel, device));
  }
  // A model's worst mistakes are among the kernels that the analytical one thinks little of.
  const bool keeps_all = options_.model || family_->facts.most_per_compile > 1;
  keep_fastest(all, keeps_all ? all.size() : prospects_per_kernel * options_.kernels);

  std::vector<ops::Score> scores(all.size());
  if (options_.model) scores = options_.model->scores(task, ops::kernels_of(all), device);
  std::vector<Prospect> prospects;
  for (const ops::Rated& one : all) {
    const std::string binary = family_->binary(task, one.kernel);
    const double luck = -std::log(1e-18 - std::log(1 - random.uniform()));
    prospects.push_back({{one.kernel, one.microseconds},
                         binary,
                         luck,
                         binaries_.contains(binary),
                         scores[prospects.size()]});
  }
  return prospects;
}

/// With a model, three kinds take turns: what it scores highest, guard or no guard; what looks
/// fast and is unfamiliar to it; and what looks fast although it has passed it over.
Planner::Prospect& Planner::draw(std::span<Prospect> prospects, std::size_t turn) const {
  if (options_.model && turn % 3 == 0) {
    return *std::ranges::max_element(prospects, {},
                                     [](const Prospect& one) { return one.score.log_speed; });
  }
  const bool wants_unfamiliar = options_.model && turn % 3 == 1;
  const double compile_handicap = family_->facts.most_per_compile > 1 ? 12 : 3;
  const double temperature =
      options_.spread * static_cast<double>(turn) / static_cast<double>(options_.kernels);
  return *std::ranges::min_element(prospects, {}, [&](const Prospect& one) {
    const double handicap = one.is_compiled ? 0 : compile_handicap;
    return std::pair(wants_unfamiliar && one.score.familiar,
                     one.log_time + temperature * (handicap - one.luck));
  });
}

}  // namespace tilewise::learn
