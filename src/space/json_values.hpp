#pragma once

#include "base/json.hpp"
#include "space/value.hpp"

namespace tilewise {

/// Any value but an object.
Value read_scalar(const JsonView& json);
/// An object of such values.
Variables read_variables(const JsonView& json);

}  // namespace tilewise
