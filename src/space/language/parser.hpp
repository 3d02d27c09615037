#pragma once

#include "space/language/syntax.hpp"

namespace tilewise::language {

/// Fills in the rest of `tree` from its text. Throws Fault.
void parse(SyntaxTree& tree);

}  // namespace tilewise::language
