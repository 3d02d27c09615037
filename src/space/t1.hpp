#pragma once

#include "base/json.hpp"
#include "space/space.hpp"

namespace tilewise {

/// The space in the ConfigurationSpace section of a whole T1 document.
Space read_t1_space(const JsonView& document);

}  // namespace tilewise
