#include "jit/device_state.hpp"

#include "base/log.hpp"
#include "ops/gemm/names.hpp"
#include "ops/gemm/sm90/cover.hpp"

namespace tilewise {

namespace {

void put_first(const gemm::sm90::Winner& winner, const Device::State& device,
               ops::Selection& selection) {
  const ops::Kernel kernel = gemm::kernel_of(winner.config);
  std::erase_if(selection.picks, [&](const ops::Rated& pick) { return pick.kernel == kernel; });
  selection.picks.insert(
      selection.picks.begin(),
      {kernel, device.selector.family->predict(selection.task, kernel, device.description)});
  selection.tuned = fmt::format(
      "none. The pick was tuned, and measured {:.2f} µs. It is saved in {}; --no-tuned ignores it.",
      winner.measured_us, winner.file.string());
}

}  // namespace

ops::Selection Device::State::select(const gemm::Workload& workload, std::size_t count) const {
  const ops::Task task = gemm::task_of(workload);
  if (gemm::is_empty(workload.problem)) return {task, {{gemm::kernel_of({})}}};
  ops::Selection selection = selector.select(task, description, count);
  if (const gemm::sm90::Winner* winner = winners.find(workload, description)) {
    put_first(*winner, *this, selection);
    selection.picks.resize(std::min(count, selection.picks.size()));
  }
  if (debug_enabled()) {
    debug("{} for {}: {}, predicted {:.2f} us", selection.tuned.empty() ? "pick" : "saved winner",
          task.describe(), gemm::describe(first_config(selection)),
          selection.picks[0].microseconds);
  }
  return selection;
}

std::span<const Config> Device::State::kit(const gemm::Workload& workload) const {
  // The portable kernel has only two binaries.
  if (gemm::is_empty(workload.problem) || !gemm::sm90::suits_hopper(workload, description)) {
    return {};
  }
  return kits_.of(workload, description);
}

ops::Selection Device::State::within_kit(ops::Selection free) const {
  if (!free.tuned.empty()) return free;
  const gemm::Workload& workload = gemm::workload_of(free.task);
  const std::span<const Config> binaries = kit(workload);
  const Config wanted = gemm::sm90::compiled_part(first_config(free));
  if (std::ranges::find(binaries, wanted) != binaries.end()) return free;
  ops::Selection held = gemm::sm90::select_compiled(selector, workload, description, binaries, 1);
  return held.picks.empty() ? free : held;
}

}  // namespace tilewise
