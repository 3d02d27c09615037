#pragma once

#include <string>
#include <string_view>

#include "doe/study.hpp"

// Each throws InputError rather than let `output` be overwritten.
namespace tilewise::cli {

/// If it is the study's configuration, its script, or in its results.
void protect_inputs(const doe::Study& study, const std::string& output);

/// Unless it is a worksheet that has no result, and no column, that `replacement` lacks.
void protect_worksheet(const doe::Study& study, const std::string& output,
                       std::string_view replacement);

/// Unless each of its lines is also in one of the `known` texts.
void protect_lines(const std::string& output, const std::vector<std::string>& known);

/// If it holds measurements, unless it has the `start` of the table that will replace it.
void protect_table(const std::string& output, std::string_view start);

/// Unless it is a script that was generated too.
void protect_script(const std::string& output);

}  // namespace tilewise::cli
