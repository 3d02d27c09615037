#include <algorithm>
#include <limits>
#include <map>
#include <mutex>
#include <unordered_map>

#include "base/log.hpp"
#include "base/text.hpp"
#include "blas/device_state.hpp"
#include "blas/gpu.hpp"
#include "gemm/names.hpp"
#include "select/explain.hpp"
#include "select/selector.hpp"

namespace tilewise {
namespace {

/// One thread's picks, so that finding one takes no lock.
class RecentPicks {
 public:
  Pick get(const Problem& problem, const Constraints& constraints, const Device::State& device) {
    const Key key{{problem, constraints}, device.id};
    if (const auto found = picks_.find(key); found != picks_.end()) return found->second;
    constexpr std::size_t most_remembered = 1 << 16;
    if (picks_.size() >= most_remembered) picks_.clear();
    return picks_[key] = device.pick(gemm::Workload::packed(problem, constraints));
  }

 private:
  using Key = std::pair<gemm::Workload, std::uint64_t>;
  struct Hash {
    std::size_t operator()(const Key& key) const { return key.first.hash(); }
  };

  std::unordered_map<Key, Pick, Hash> picks_;
};

/// The funnel's pick, and then the candidates that are predicted to be no faster. A long list is
/// drawn from all candidates, of which a few may be a shade ahead of the pick.
std::vector<selection::Scored> ranking_from_pick(const gemm::Workload& workload,
                                                 const DeviceDescription& device,
                                                 std::size_t count) {
  if (count <= selection::funnel_ranks) return selection::rank(workload, device, count);
  std::vector<selection::Scored> ranking = selection::rank(workload, device, 1);
  const selection::Scored pick = ranking.front();
  constexpr std::size_t every = std::numeric_limits<std::size_t>::max() / 2;
  for (const selection::Scored& scored : selection::rank(workload, device, every)) {
    if (ranking.size() == count) break;
    if (scored.microseconds() >= pick.microseconds() && scored.config() != pick.config())
      ranking.push_back(scored);
  }
  return ranking;
}

}  // namespace

Pick Device::State::pick(const gemm::Workload& workload) const {
  if (gemm::is_empty(workload.problem)) return {};
  const selection::Winner* winner = winners.find(workload, description);
  const selection::Scored scored = winner != nullptr
                                       ? selection::score(workload, winner->config, description)
                                       : selection::rank(workload, description, 1).front();
  if (debug_enabled()) {
    debug("{} for {}: {}, predicted {:.2f} us", winner != nullptr ? "saved winner" : "pick",
          gemm::describe(workload.problem), gemm::describe(scored.config()), scored.microseconds());
  }
  return {scored.config(), scored.microseconds(), winner != nullptr};
}

Device Device::named(std::string_view name_or_file) {
  const auto known = std::ranges::find(known_devices(), name_or_file, &DeviceDescription::name);
  if (known == known_devices().end())
    return Device(std::make_shared<State>(find_device(name_or_file)));

  static std::mutex mutex;
  static std::map<std::string_view, std::shared_ptr<const State>> states;
  const std::scoped_lock lock(mutex);
  std::shared_ptr<const State>& state = states[known->name];
  if (!state) state = std::make_shared<State>(*known);
  return Device(state);
}

Device Device::local() {
  if (cuda::has_gpu()) return blas::Gpu::current().handle();
  static const Device assumed = [] {
    if (const auto name = environment_variable("TILEWISE_DEVICE")) return named(*name);
    note("there is no GPU here, so assuming h100; name a device to select for another");
    return named("h100");
  }();
  return assumed;
}

std::string Device::name() const { return state_->description.name; }

Pick select(const Problem& problem, const Device& device, const Constraints& constraints) {
  thread_local RecentPicks recent;
  return recent.get(problem, constraints, device.state());
}

std::vector<Pick> rank(const Problem& problem, std::size_t count, const Device& device,
                       const Constraints& constraints) {
  const Pick first = select(problem, device, constraints);
  if (count <= 1 || gemm::is_empty(problem))
    return std::vector(std::min<std::size_t>(count, 1), first);
  std::vector<Pick> picks;
  if (first.tuned) picks.push_back(first);
  for (const selection::Scored& scored : ranking_from_pick(
           gemm::Workload::packed(problem, constraints), device.state().description, count)) {
    if (picks.size() < count && !(first.tuned && scored.config() == first.config)) {
      picks.push_back({scored.config(), scored.microseconds()});
    }
  }
  return picks;
}

std::string explain(const Problem& problem, const Device& device, const Constraints& constraints) {
  const gemm::Workload workload = gemm::Workload::packed(problem, constraints);
  if (gemm::is_empty(problem))
    return gemm::describe(problem) + " is empty, so nothing is launched\n";
  const DeviceDescription& description = device.state().description;
  const Config config = select(problem, device, constraints).config;
  const selection::Scored pick = selection::score(workload, config, description);

  // A few hundred ranks reach past the pick's own variants to other tiles.
  const std::vector<selection::Scored> rivals = ranking_from_pick(workload, description, 400);
  const selection::Winner* winner = device.state().winners.find(workload, description);
  std::string text = selection::explain(workload, description, pick, rivals);
  if (winner != nullptr) {
    text += fmt::format(
        "  The pick was tuned, and measured {:.2f} µs. It is saved in {}; --no-tuned ignores it.\n",
        winner->measured_us, winner->file.string());
  }
  if (description.compute_capability != 90) {
    text +=
        "  This GPU is not Hopper, so matmul uses cuBLASLt where it can, and this kernel "
        "otherwise.\n";
  } else if (config.schedule == Schedule::portable) {
    text +=
        "  The Hopper kernels need k > 0, and rows of A and B that start on multiples of 16 "
        "bytes.\n";
  }
  return text;
}

}  // namespace tilewise
