#pragma once

#include <functional>

#include "measure/runner.hpp"

namespace tilewise {

/// Measures by calling a function in this process, on the searching thread. An exception from it
/// is that configuration's runtime error, unless it is Cancelled.
class CallbackRunner final : public Runner {
 public:
  using Function = std::function<Metrics(const Variables&)>;

  CallbackRunner(Experiment experiment, Function function)
      : experiment_(std::move(experiment)), function_(std::move(function)) {}

  RunnerTraits describe() override { return {.experiment = experiment_}; }

  Measurement run(const Trial& trial, const Build& /*build*/) override try {
    return Measurement::of(function_(trial.configuration));
  } catch (const Cancelled&) {
    throw;
  } catch (const std::exception& error) {
    return Measurement::failure(Status::runtime_error, error.what());
  }

 private:
  Experiment experiment_;
  Function function_;
};

}  // namespace tilewise
