#pragma once

#include "ops/small/arena.hpp"
#include "ops/small/family.hpp"

namespace tilewise::ops {

/// Sets of operands in an arena.
template <typename Workload, typename Operands, typename Launcher>
class ArenaFixture : public SmallFixture {
 public:
  void lay_out(const Task& task, const Options& options) override {
    problem = task.as<Workload>().problem;
    sets.resize(options.sets);
    arena.lay_out(problem.dtype, [&] { std::ranges::generate(sets, [&] { return carve(); }); });
  }

  Task task() const final { return task_of(Workload{problem}); }

  Launch launch(const Kernel& kernel, const cuda::SharedModule& module,
                const DeviceDescription& device) const final {
    return [this, launcher = Launcher({task(), kernel}, module, device)](cuda::StreamHandle stream,
                                                                         int number) {
      launcher(problem, sets[number % sets.size()], stream);
    };
  }

 protected:
  /// Takes one set from the arena.
  virtual Operands carve() = 0;

  decltype(Workload::problem) problem;
  std::vector<Operands> sets;
  Arena arena;
};

}  // namespace tilewise::ops
