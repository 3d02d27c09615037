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
  selection.picks.insert(selection.picks.begin(),
                         device.selector.family->rate(selection.task, kernel, device.description));
  selection.tuned = fmt::format(
      "none. The pick was tuned, and measured {:.2f} µs. It is saved in {}; --no-tuned ignores it.",
      winner.measured_us, winner.file.string());
}

}  // namespace

ops::Selection Device::State::select(const ops::Task& task, std::size_t count) const {
  if (!is_native()) return selector.select(task, description, count);
  const gemm::Workload& workload = gemm::workload_of(task);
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

std::string Device::State::explain(const ops::Task& task) const {
  const ops::Selection free = select(task, selector.family->facts.explained_picks);
  if (free.picks.front().microseconds == 0)
    return task.describe() + " is empty, so nothing is launched\n";
  std::string text = selector.explain(free, description);
  if (const ops::Kernel held = within_kit(free).picks.front().kernel;
      held != free.picks.front().kernel) {
    text += ops::labelled("by default",
                          "matmul keeps to its kit, and runs " + selector.family->describe(held));
  }
  if (is_native() && !gemm::sm90::runs_on(description)) {
    text +=
        "  This GPU is not Hopper, so matmul uses cuBLASLt where it can, and this kernel "
        "otherwise.\n";
  }
  return text;
}

std::span<const Config> Device::State::kit(const gemm::Workload& workload) const {
  // The second family alone has few binaries.
  if (gemm::is_empty(workload.problem) || !gemm::sm90::suits_hopper(workload, description)) {
    return {};
  }
  return kits_.of(workload, description);
}

ops::Selection Device::State::within_kit(ops::Selection free) const {
  if (!is_native() || !free.tuned.empty()) return free;
  const gemm::Workload& workload = gemm::workload_of(free.task);
  const std::span<const Config> binaries = kit(workload);
  const Config wanted = gemm::sm90::compiled_part(first_config(free));
  if (std::ranges::find(binaries, wanted) != binaries.end()) return free;
  ops::Selection held = gemm::sm90::select_compiled(selector, workload, description, binaries, 1);
  return held.picks.empty() ? free : held;
}

}  // namespace tilewise
