#include "ops/triton_ir/choice.hpp"

#include <cmath>

#include "base/error.hpp"

namespace tilewise::triton_ir {
namespace {

/// A smaller setback isn't worth another compile.
constexpr double harmless_setback = 1.05;
/// The power of one configuration's error in registers that a kernel's others share.
constexpr double shared_error = 0.7;

bool are_alike(const Configuration& a, const Configuration& b) {
  return a.counts == b.counts && a.warps == b.warps && a.ctas == b.ctas &&
         a.register_limit == b.register_limit;
}

}  // namespace

const Plan& Code::plan(int warps, int stages, const DeviceDescription& device) const {
  if (warps < 1 || warps > 1024) reject("num_warps is {}; expected a power of two up to 32", warps);
  const std::scoped_lock lock(mutex_);
  const std::array key{warps, stages, device.compute_capability};
  return plans_.try_emplace(key, tracer.program(), warps, stages, device).first->second;
}

void even_out_footprints(std::span<Configuration> all) {
  if (all.empty()) return;
  for (double Counts::* member : {&Counts::read_footprint, &Counts::written_footprint}) {
    const auto size = [&](std::size_t place) { return all[place].counts.*member; };
    const double median = size(ops::places_by(all.size(), size)[all.size() / 2]);
    for (Configuration& one : all) {
      if (std::abs(one.counts.*member - median) <= 0.25 * median) one.counts.*member = median;
    }
  }
}

Choice::Choice(std::vector<Configuration> configurations, DeviceDescription device,
               ops::Ranker::Shared ranker)
    : configurations_(std::move(configurations)),
      device_(std::move(device)),
      selector_{&family(), std::move(ranker)} {
  if (configurations_.empty()) reject("there is no configuration to choose");
  even_out_footprints(configurations_);
  rank();
  for (auto one = order_.begin(); one != order_.end(); ++one) {
    const auto is_alike = [&](std::size_t other) { return are_alike(at(other), at(*one)); };
    if (std::any_of(order_.begin(), one, is_alike)) repeats_.insert(*one);
  }
  defer();
}

void Choice::defer() {
  std::ranges::stable_sort(order_, {}, [&](std::size_t place) {
    return std::pair(!seems_to_fit(place), repeats_.contains(place));
  });
}

void Choice::rank() {
  const ops::Task task = task_of({}, configurations_);
  std::vector<ops::Rated> all;
  for (const ops::Listed& one : family().built_in(task))
    all.push_back(family().rate(task, one.kernel, device_));
  const ops::Selection selection = selector_.select_among(task, device_, std::move(all));
  order_.clear();
  for (const ops::Rated& pick : selection.picks) order_.push_back(place_of(pick.kernel));
  defer();
  account_ = selection.ranker != nullptr ? selection.ranker->origin : "the analytical model";
  if (!selection.doubt.empty()) {
    account_ +=
        fmt::format(", as a fallback from {}: {}", selector_.ranker->origin, selection.doubt);
  }
}

double Choice::slowdown(std::size_t place) const {
  double least = microseconds(place);
  for (const std::size_t rival : order_) {
    if (seems_to_fit(rival)) least = std::min(least, microseconds(rival));
  }
  return microseconds(place) / least;
}

bool Choice::correct(std::size_t place, double registers, double spilled_registers) {
  const double before = slowdown(place);
  Configuration& compiled = configurations_[place];
  const double needed = registers + spilled_registers;
  // Fewer than 32 make no difference, and the compiler doesn't try to save them.
  const double error = std::max(needed, 32.0) / std::max(compiled.counts.registers, 32.0);
  const double factor = std::pow(std::clamp(error, 0.5, 2.0), shared_error);
  compiled_.insert(place);
  for (const std::size_t other : order_) {
    if (!compiled_.contains(other)) configurations_[other].counts.registers *= factor;
  }
  compiled.counts.registers = needed;
  if (spilled_registers > 0) compiled.register_limit = static_cast<int>(std::max(registers, 1.0));
  if (slowdown(place) <= harmless_setback * before) return false;
  rank();
  return true;
}

std::vector<std::string> Choice::table_rows(Labels labels) const {
  return triton_ir::table_rows(task_of(std::move(labels), configurations_));
}

}  // namespace tilewise::triton_ir
