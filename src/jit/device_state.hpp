#pragma once

#include <atomic>

#include "ops/gemm/sm90/kit.hpp"
#include "ops/gemm/sm90/winners.hpp"
#include "ops/selector.hpp"
#include "tilewise/select.hpp"

namespace tilewise {

struct Device::State {
  explicit State(DeviceDescription device, ops::Selector selector = {&gemm::sm90::family()})
      : description(std::move(device)),
        selector(std::move(selector)),
        winners(description.product) {}

  /// Whether it selects what `matmul` runs. Only those kernels have winners and kits.
  bool is_native() const { return selector.family == &gemm::sm90::family(); }

  /// Up to `count` free picks, after a saved winner if there is one.
  ops::Selection select(const ops::Task& task, std::size_t count = 1) const;
  ops::Selection select(const gemm::Workload& workload, std::size_t count = 1) const {
    return select(gemm::task_of(workload), count);
  }
  std::string explain(const ops::Task& task) const;

  /// What `Compile::automatic` runs in place of the `free` selection's first pick.
  ops::Selection within_kit(ops::Selection free) const;

  /// The binaries that `within_kit` keeps to. None if it has no need to.
  std::span<const Config> kit(const gemm::Workload& workload) const;

  DeviceDescription description;
  ops::Selector selector;
  gemm::sm90::Winners winners;
  /// Unlike an address, it is never reused, so remembered picks can be keyed on it.
  std::uint64_t id = next_id++;

 private:
  gemm::sm90::Kits kits_;
  static inline std::atomic<std::uint64_t> next_id = 1;
};

inline Config first_config(const ops::Selection& selection) {
  return gemm::config_of(selection.picks.front().kernel);
}

}  // namespace tilewise
