#include <algorithm>
#include <map>
#include <mutex>
#include <unordered_map>

#include "base/log.hpp"
#include "base/text.hpp"
#include "jit/device_state.hpp"
#include "jit/gpu.hpp"
#include "jit/probe.hpp"
#include "ops/gemm/names.hpp"

namespace tilewise {
namespace {

std::vector<Pick> picks_of(const ops::Selection& selection) {
  std::vector<Pick> picks;
  for (const ops::Rated& pick : selection.picks) {
    picks.push_back({gemm::config_of(pick.kernel), pick.microseconds,
                     picks.empty() && !selection.tuned.empty()});
  }
  return picks;
}

Device device_without_context() {
  if (std::optional<DeviceDescription> probed = jit::probe_device_in_child()) {
    return Device(std::make_shared<Device::State>(*std::move(probed)));
  }
  if (const auto name = environment_variable("TILEWISE_DEVICE")) return Device::named(*name);
  note("there is no GPU here, so assuming h100; name a device to select for another");
  return Device::named("h100");
}

/// One thread's picks, so that finding one takes no lock.
class RecentPicks {
 public:
  Pick get(const Problem& problem, const Constraints& constraints, const Device::State& device) {
    const Key key{{problem, constraints}, device.id};
    if (const auto found = picks_.find(key); found != picks_.end()) return found->second;
    constexpr std::size_t most_remembered = 1 << 16;
    if (picks_.size() >= most_remembered) picks_.clear();
    return picks_[key] =
               picks_of(device.select(gemm::Workload::packed(problem, constraints))).front();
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
  if (!cuda::is_driver_unused() && cuda::has_gpu()) return jit::Gpu::current().handle();
  static const Device device = device_without_context();
  return device;
}

std::string Device::name() const { return state_->description.name; }

Pick select(const Problem& problem, const Device& device, const Constraints& constraints) {
  thread_local RecentPicks recent;
  return recent.get(problem, constraints, device.state());
}

std::vector<Pick> rank(const Problem& problem, std::size_t count, const Device& device,
                       const Constraints& constraints) {
  if (count <= 1) return std::vector(count, select(problem, device, constraints));
  return picks_of(device.state().select(gemm::Workload::packed(problem, constraints), count));
}

std::string explain(const Problem& problem, const Device& device, const Constraints& constraints) {
  return device.state().explain(gemm::task_of(gemm::Workload::packed(problem, constraints)));
}

}  // namespace tilewise
