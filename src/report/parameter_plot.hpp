#pragma once

#include "report/html.hpp"
#include "store/results.hpp"

namespace tilewise::report {

/// For each parameter that varied, a small plot of the first objective and the failures by its
/// value. Some configuration must have worked.
std::vector<Html> parameter_plots(const Results& results);

}  // namespace tilewise::report
