#pragma once

#include "moe/params.cuh"
#include "tilewise/moe.hpp"

namespace tilewise::experts {

/// Both throw InputError.
void validate(const RouterProblem& problem);
kernel::moe::RouterParams params_of(const RouterProblem& problem, const RouterOperands& operands);

}  // namespace tilewise::experts
