#pragma once

// What is computed, such as a GEMM. docs/extending.md shows how to add an operation.

#include <any>
#include <memory>

#include "base/table.hpp"
#include "device/description.hpp"
#include "rank/model.hpp"
#include "space/random.hpp"

namespace tilewise::ops {

class Fixture;
class Operation;

/// One problem of any operation, with all that selection depends on. Copies share it.
class Task {
 public:
  /// If the user wrote it otherwise, such as a vector in its other layout: that, to print back.
  std::shared_ptr<const Task> as_written;

  Task(const Operation& operation, std::any workload)
      : operation_(&operation), workload_(std::make_shared<std::any>(std::move(workload))) {}

  /// For the operation and its families, which know the type.
  template <typename Workload>
  const Workload& as() const {
    return std::any_cast<const Workload&>(*workload_);
  }

  const Operation& operation() const { return *operation_; }
  bool is_copy_of(const Task& other) const { return workload_ == other.workload_; }
  std::string cells() const;
  std::string describe() const;

 private:
  const Operation* operation_;
  std::shared_ptr<const std::any> workload_;
};

using Sizes = std::vector<std::int64_t>;

/// Immutable, and safe to use from any thread.
class Operation {
 public:
  /// A problem as the header of a CSV table has it.
  const std::string_view columns;
  /// Those that a table must have. The first counts rows, and the others make up a layer.
  const std::vector<std::string> size_columns;

  Operation(std::string_view columns, std::vector<std::string> size_columns)
      : columns(columns), size_columns(std::move(size_columns)) {}
  virtual ~Operation() = default;

  /// A task for each row, on at most `sms` SMs unless that is 0. Throws InputError, naming the row.
  virtual std::vector<Task> tasks_in(const Table& table, int sms = 0) const = 0;
  virtual std::string cells(const Task& task) const = 0;
  /// One line for people.
  virtual std::string describe(const Task& task) const = 0;
  virtual Sizes sizes(const Task& task) const = 0;
  /// Its floating-point operations. With none, there is nothing to time.
  virtual double operations(const Task& task) const = 0;
  /// Seeds what is drawn for it.
  virtual std::uint64_t hash(const Task& task) const = 0;

  /// The structural ones come first. Models name those that they use, so a feature whose meaning
  /// changes must get a new name.
  virtual std::span<const std::string_view> features(ranking::FeatureSet set) const = 0;
  /// What a ranker must have been trained on to be trusted with it, such as "16-bit inputs".
  virtual std::vector<std::string> traits(const Task& task,
                                          const DeviceDescription& device) const = 0;
  ranking::Profile profile(const Task& task, const DeviceDescription& device) const;

  /// The class that `evaluate --by group` puts it in, such as "bf16 row/col".
  virtual std::string group(const Task& /*task*/) const { return ""; }
  /// Whether the two differ in their sizes at most.
  virtual bool is_of_kind(const Task& /*task*/, const Task& /*kind*/) const { return true; }
  /// A task like `kind`, with the sizes of `task`.
  virtual Task as_kind(const Task& task, const Task& /*kind*/) const { return task; }
  /// A task like `kind`, with these first sizes and the rest at random. None, if it turns out not
  /// to be worth timing.
  virtual std::optional<Task> draw(const Task& kind, const Sizes& first, Random& random) const = 0;

  // Running it.

  /// Null if only another program runs its kernels.
  virtual std::unique_ptr<Fixture> fixture() const;
  /// Fills the cache with the fixture's own kernels, without a GPU.
  virtual void compile_fixture(const std::string& /*architecture*/) const {}
  /// What no kernel can beat at these rates: the longer of its arithmetic and its traffic.
  virtual double least_microseconds(const Task& task, const Rates& rates) const {
    return 1e-6 * operations(task) / rates.tensor_tflops;
  }
};

/// Log-uniform, and then rounded to one of the `multiples`.
std::int64_t draw_size(Random& random, double low, double high, const std::vector<int>& multiples);

inline std::string Task::cells() const { return operation_->cells(*this); }
inline std::string Task::describe() const { return operation_->describe(*this); }

}  // namespace tilewise::ops
