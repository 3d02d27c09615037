#pragma once

#include <string>
#include <vector>

#include "doe/analysis/columns.hpp"

namespace tilewise::analysis {

/// Removes the columns whose values show that they are not factors, whatever their names: counters,
/// point types, coded copies, labels and other responses. Returns a sentence about each.
std::vector<std::string> remove_impostors(std::vector<FactorColumn>& columns);

}  // namespace tilewise::analysis
