#pragma once

#include <string_view>

#include "measure/tuning_spec.hpp"
#include "tune/search.hpp"

namespace tilewise {

/// What a T1 file's Search, Budget, Objectives, Metrics and Timing ask for.
SearchOptions read_search_options(const TuningSpec& spec);

/// Reads "NAME=FORMULA".
DerivedMetric parse_derived_metric(std::string_view text);

/// Checks that the objectives and formulas name what will be measured, as far as can be known
/// beforehand. Returns whether any of them needs the energy meter.
bool check_metrics(const TuningSpec& spec, const SearchOptions& options);

}  // namespace tilewise
