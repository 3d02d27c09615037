#pragma once

#include <span>
#include <string>

#include "doe/analysis/inquiry.hpp"
#include "report/study/tables.hpp"

/// The analysis of an experiment, for each of its readers.
namespace tilewise::report {

/// For a terminal.
std::string analysis_summary(const analysis::Inquiry& inquiry);
std::string optimum_summary(std::span<const analysis::Optimum> optima);

/// For programs: every table, the stationary points and the notes.
std::string analysis_json(const analysis::Inquiry& inquiry);

/// One HTML file with the findings, the design, the plots and the trade-off.
std::string study_page(const analysis::Inquiry& inquiry);

}  // namespace tilewise::report
