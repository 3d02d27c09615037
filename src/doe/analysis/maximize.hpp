#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "doe/analysis/region.hpp"

namespace tilewise::analysis {

/// NaN where there is no answer.
using Merit = std::function<double(const doe::Settings&)>;

/// The best point of a region. A small discrete one is searched whole; any other by climbing from
/// `starts` and from random points, without derivatives, since desirabilities have corners.
std::optional<doe::Settings> maximize(const Region& region, const Merit& merit,
                                      const std::vector<doe::Settings>& starts);

}  // namespace tilewise::analysis
