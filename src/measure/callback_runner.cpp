#include "measure/callback_runner.hpp"

namespace tilewise {

Measurement CallbackRunner::run(const Trial& trial, const Build& /*build*/) {
  try {
    return Measurement::of(function_(trial.configuration));
  } catch (const Cancelled&) {
    throw;
  } catch (const std::exception& error) {
    return Measurement::failure(Status::runtime_error, error.what());
  }
}

}  // namespace tilewise
