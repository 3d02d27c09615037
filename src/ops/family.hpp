#pragma once

// A set of kernels for one operation, such as CUTLASS's GEMMs. docs/extending.md shows how to add
// a family.

#include <cstring>
#include <numeric>

#include "ops/operation.hpp"
#include "ops/prediction.hpp"

namespace tilewise::ops {

class Backend;

/// A kernel's settings, in an order that only its family knows. Stored digests depend on it.
using Kernel = std::array<std::int32_t, 14>;

/// A row of a table of candidates.
struct Listed {
  /// The `candidate` cell, or the row's number from 0 where there is no such column.
  std::string name;
  Kernel kernel;
  /// If it was compiled for one kind of task only. The sizes mean nothing.
  std::optional<Task> kind;

  bool serves(const Task& task) const { return !kind || task.operation().is_of_kind(task, *kind); }
};

/// A legal kernel, with what the analytical model says of it.
struct Rated {
  Kernel kernel;
  Prediction prediction;
  /// The prediction's total, unless a ranker has corrected it.
  double microseconds = prediction.total();
  /// Its row, if it is from a list.
  const Listed* listed = nullptr;
};

/// A row of a vendor's profiler.
struct Profiled {
  /// Why it is no timing of a kernel that the family knows, if it has no task.
  std::string fault;
  std::optional<Task> task;
  Kernel kernel{};
  double microseconds = 0;
};

/// A constant of an analytical model.
struct Cost {
  std::string_view name;
  double value = 0;
};
using CostValues = std::span<const double>;

/// Immutable, and safe to use from any thread. All but the tables and the rules take only tasks and
/// kernels that the rules allow.
class Family {
 public:
  struct Facts {
    const Operation& operation;
    /// As --family, the built-in models' files, and the store have it.
    std::string_view name;
    std::string_view stored_name;
    /// A kernel as the header of a CSV table has it, and any column that no earlier family has.
    std::string_view columns;
    std::string_view telltale_column;
    bool takes_candidates = true;

    /// The ranker's weight against the analytical model's, in ordering a shortlist.
    double learned_share = 1;
    /// Whether that blend is a better prediction of the time too.
    bool corrects_times = false;
    /// Whether `collect` times it after an ordinary kernel, since its launches never come in a row.
    bool is_timed_spaced = false;
    /// The most picks that may be asked for, and how many reach past the first's own variants.
    std::size_t most_picks = SIZE_MAX;
    std::size_t explained_picks = 400;
    /// Above 1, a compile is so slow that several share it, and `collect` reuses their kernels.
    int most_per_compile = 1;
    /// The memory that such a compile takes, if that may be scarcer than cores.
    double compile_bytes = 0;
    /// For a family without a backend: the Python module that is `collect`'s worker.
    const char* python_worker = nullptr;
    /// All that `specialty` may give.
    std::vector<std::string_view> specialties;
    /// Those of its analytical model, as they were fitted.
    std::vector<Cost> costs;
  };
  const Facts facts;

  explicit Family(Facts facts) : facts(std::move(facts)) {}
  virtual ~Family() = default;

  /// Names the built-in ranker that has data of the task's kind, unless that is the main one.
  virtual std::string_view specialty(const Task& /*task*/) const { return ""; }

  // Tables. These throw InputError, naming the row.

  virtual std::vector<Kernel> kernels_in(const Table& table) const = 0;
  virtual std::string cells(const Kernel& kernel) const = 0;
  /// The header and cells that `select` and `bench` print, if they have more than the above.
  virtual std::string printed_columns() const { return std::string(facts.columns); }
  virtual std::string printed_cells(const Kernel& kernel) const { return cells(kernel); }
  /// Named, and checked as far as can be without a task.
  virtual std::vector<Listed> candidates_in(const Table& table) const;
  /// Empty unless the table is from the family's own profiler.
  virtual std::vector<Profiled> profiled_in(const Table& /*table*/) const { return {}; }

  // Rules. These say why the family, or one kernel, can't run the task. They are null if it can.

  virtual const char* refusal(const Task& /*task*/, const DeviceDescription& /*device*/) const {
    return nullptr;
  }
  virtual const char* objection(const Task& task, const Kernel& kernel,
                                const DeviceDescription& device) const = 0;

  // Selection. A family has either a built-in list, or a space with a shortlist and a scan.

  using Familiar = const ranking::KernelCoverage*;

  /// With the fitted costs, or else with these values for all of them.
  virtual Prediction predict(const Task& task, const Kernel& kernel,
                             const DeviceDescription& device, CostValues costs) const = 0;
  Rated rate(const Task& task, const Kernel& kernel, const DeviceDescription& device) const {
    return {kernel, predict(task, kernel, device, {})};
  }
  virtual std::span<const Listed> built_in(const Task& /*task*/) const { return {}; }
  /// The few kernels that are worth ranking. It may keep to those that are `familiar`. If nothing
  /// is legal, it is empty or throws InputError, saying why.
  virtual std::vector<Rated> shortlist(const Task& /*task*/, const DeviceDescription& /*device*/,
                                       Familiar /*familiar*/) const {
    return {};
  }
  /// The same, but the `count` that the model predicts to be fastest of the whole space, in order.
  virtual std::vector<Rated> scan(const Task& /*task*/, const DeviceDescription& /*device*/,
                                  Familiar /*familiar*/, std::size_t /*count*/) const {
    return {};
  }

  // Rankers.

  /// Whether it is so unlike the rest that a ranker can't score it without having seen its like. It
  /// then keeps the model's time, so the family must correct times.
  virtual bool is_kind_apart(const Kernel& /*kernel*/) const { return false; }
  /// With those `columns` of the operation's features. None may read the model's fitted costs.
  virtual ranking::Rows rows(const Task& task, std::span<const Kernel> kernels,
                             const DeviceDescription& device,
                             std::span<const std::size_t> columns) const = 0;
  /// How the task, or the model's `favourite` of a list, lies outside a ranker's data. Or "".
  virtual std::string doubt(const ranking::Model& model, const Task& task,
                            const DeviceDescription& device, const Kernel* favourite) const;

  // Explanations.

  /// One line for people.
  virtual std::string describe(const Kernel& kernel) const = 0;
  /// `labelled` lines on what the kernel makes the hardware do.
  virtual std::string explain(const Task& task, const Kernel& kernel,
                              const DeviceDescription& device) const = 0;
  /// Whether the two cut the work up alike, so that only one is worth explaining.
  virtual bool is_variant(const Kernel& a, const Kernel& b) const { return a == b; }

  // Running kernels, and collecting their timings.

  /// Null if its kernels launch only from Python. Throws Error if its compiler is missing.
  virtual std::unique_ptr<Backend> backend() const;
  /// Legal kernels to draw from. By default, those of the built-in list or the shortlist.
  virtual std::vector<Rated> prospects(const Task& task, const DeviceDescription& device,
                                       Random& random) const;
  /// May change what selection sets by rule and no compile depends on, so that a ranker sees those
  /// rules' effects. The result need not be legal.
  virtual Kernel varied(const Kernel& kernel, Random& /*random*/) const { return kernel; }
  /// The same for exactly those kernels that one compile serves.
  virtual std::string binary(const Task& task, const Kernel& kernel) const = 0;
};

// A family lists its costs once, as X(name, value). These make of that list a struct's members and
// `Facts::costs`, and the function gives the struct that `predict` is to use.
#define TILEWISE_COST_MEMBER(name, value) double name = value;
#define TILEWISE_COST_ENTRY(name, value) {#name, value},
template <typename Costs>
Costs costs_from(CostValues values, Costs costs = {}) {
  if (!values.empty()) std::memcpy(static_cast<void*>(&costs), values.data(), sizeof(costs));
  return costs;
}

/// A line of an explanation.
std::string labelled(std::string_view label, std::string_view content);

/// The `kernel` of each.
template <typename Range>
std::vector<Kernel> kernels_of(const Range& range) {
  std::vector<Kernel> kernels;
  kernels.reserve(range.size());
  for (const auto& one : range) kernels.push_back(one.kernel);
  return kernels;
}

/// The places from 0 to `count`, in the order of their keys. Ties keep theirs.
template <typename Key>
std::vector<std::size_t> places_by(std::size_t count, const Key& key) {
  std::vector<std::size_t> places(count);
  std::iota(places.begin(), places.end(), 0);
  std::ranges::sort(places, {}, [&](std::size_t place) { return std::pair(key(place), place); });
  return places;
}

/// Leaves at most `count`, fastest first. Ties keep their order.
void keep_fastest(std::vector<Rated>& all, std::size_t count);

/// The name in a `candidate` cell. pandas writes the number 12 as 12.0 once a column has a gap.
std::string_view candidate_name(std::string_view cell);

}  // namespace tilewise::ops
