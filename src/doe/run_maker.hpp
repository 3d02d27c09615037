#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>

#include "doe/execute.hpp"

namespace tilewise::doe {

/// Leaves a run's result in the study's folder. Making one checks that every run can be tried.
class RunMaker {
 public:
  virtual ~RunMaker() = default;

  virtual std::string describe(const Run& run) const = 0;
  /// Called once, before the first run.
  virtual void start() {}
  /// What the runs are made on, once started. Empty if there is no telling.
  virtual std::string device() const { return {}; }
  /// What went wrong, if anything. Throws Cancelled, or any error that would stop every run alike.
  virtual std::optional<std::string> make(const Run& run) = 0;
};

// Their arguments must outlive them.
std::unique_ptr<RunMaker> script_run_maker(const Study& study, const ExecuteOptions& options);
/// `runs` are those that will be made, in order.
std::unique_ptr<RunMaker> specification_run_maker(const Study& study, std::span<const Run> runs,
                                                  const ExecuteOptions& options);

}  // namespace tilewise::doe
