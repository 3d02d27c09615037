#pragma once

#include <atomic>

#include "ops/gemm/choice.hpp"
#include "ops/gemm/sm90/winners.hpp"
#include "tilewise/select.hpp"

namespace tilewise {

struct Device::State {
  explicit State(DeviceDescription device,
                 selection::Chooser chooser = selection::Chooser::automatic())
      : description(std::move(device)), chooser(std::move(chooser)), winners(description.product) {}

  /// A saved winner, or else the selector's pick.
  Pick pick(const gemm::Workload& workload) const;

  DeviceDescription description;
  selection::Chooser chooser;
  selection::Winners winners;
  /// Unlike an address, it is never reused, so remembered picks can be keyed on it.
  std::uint64_t id = next_id++;

 private:
  static inline std::atomic<std::uint64_t> next_id = 1;
};

}  // namespace tilewise
