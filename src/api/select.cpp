#include <algorithm>
#include <map>
#include <mutex>
#include <unordered_map>

#include "base/log.hpp"
#include "base/text.hpp"
#include "jit/device_state.hpp"
#include "jit/gpu.hpp"
#include "ops/gemm/explain.hpp"
#include "ops/gemm/names.hpp"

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

}  // namespace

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
  if (cuda::has_gpu()) return jit::Gpu::current().handle();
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
  const Device::State& state = device.state();
  for (const auto& [scored, microseconds] : state.chooser.choose(
           gemm::Workload::packed(problem, constraints), state.description, count)) {
    if (picks.size() < count && !(first.tuned && scored.config() == first.config)) {
      picks.push_back({scored.config(), microseconds});
    }
  }
  return picks;
}

std::string explain(const Problem& problem, const Device& device, const Constraints& constraints) {
  const gemm::Workload workload = gemm::Workload::packed(problem, constraints);
  if (gemm::is_empty(problem))
    return gemm::describe(problem) + " is empty, so nothing is launched\n";
  const DeviceDescription& description = device.state().description;
  const selection::Chooser& chooser = device.state().chooser;
  const Pick pick = select(problem, device, constraints);
  const Config& config = pick.config;
  std::vector<selection::Contender> contenders{
      {selection::score(workload, config, description), gemm::describe(config)}};
  // A few hundred ranks reach past the pick's own variants to other tiles.
  for (const selection::Choice& rival : chooser.choose(workload, description, 400))
    contenders.push_back({rival.scored, gemm::describe(rival.scored.config())});

  const selection::Winner* winner = device.state().winners.find(workload, description);
  std::string text = selection::explain_pick(workload, description, contenders.front());
  if (winner == nullptr) {
    const selection::Judge judge = chooser.judge(workload, description);
    const std::string deed =
        fmt::format(", which corrects the prediction to {:.2f} µs", pick.predicted_us);
    text += selection::labelled("selector", judge.account(judge.ranker() != nullptr ? deed : ""));
  }
  text += selection::explain_rivals(contenders);
  if (winner != nullptr) {
    text += fmt::format(
        "  The pick was tuned, and measured {:.2f} µs. It is saved in {}; --no-tuned ignores it.\n",
        winner->measured_us, winner->file.string());
  }
  if (description.compute_capability != 90) {
    text +=
        "  This GPU is not Hopper, so matmul uses cuBLASLt where it can, and this kernel "
        "otherwise.\n";
  } else if (const char* reason = gemm::native::hopper_objection(workload, description)) {
    text += fmt::format("  The Hopper kernel can't run it: {}.\n", reason);
  }
  return text;
}

}  // namespace tilewise
