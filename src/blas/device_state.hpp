#pragma once

#include <atomic>

#include "select/scoring.hpp"
#include "select/winners.hpp"
#include "tilewise/select.hpp"

namespace tilewise {

struct Device::State {
  explicit State(DeviceDescription device)
      : description(std::move(device)), winners(description.product) {}

  /// A saved winner, or else the selector's pick.
  Pick pick(const gemm::Workload& workload) const;

  DeviceDescription description;
  selection::Winners winners;
  /// Unlike an address, it is never reused, so remembered picks can be keyed on it.
  std::uint64_t id = next_id++;

 private:
  static inline std::atomic<std::uint64_t> next_id = 1;
};

}  // namespace tilewise
