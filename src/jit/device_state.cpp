#include "jit/device_state.hpp"

#include "base/log.hpp"
#include "ops/gemm/names.hpp"

namespace tilewise {

Pick Device::State::pick(const gemm::Workload& workload) const {
  if (gemm::is_empty(workload.problem)) return {};
  const selection::Winner* winner = winners.find(workload, description);
  Pick chosen;
  if (winner != nullptr) {
    chosen = {winner->config,
              selection::score(workload, winner->config, description).microseconds(), true};
  } else {
    const selection::Choice choice = chooser.choose(workload, description, 1).front();
    chosen = {choice.scored.config(), choice.microseconds};
  }
  if (debug_enabled()) {
    debug("{} for {}: {}, predicted {:.2f} us", chosen.tuned ? "saved winner" : "pick",
          gemm::describe(workload.problem), gemm::describe(chosen.config), chosen.predicted_us);
  }
  return chosen;
}

}  // namespace tilewise
