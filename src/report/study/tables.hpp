#pragma once

#include <span>
#include <string>

#include "doe/analysis/optimum.hpp"
#include "report/table.hpp"

namespace tilewise::report {

using Analyses = std::span<const analysis::Analysis>;

/// Programs get a `response` column, stable keys and every digit. People get one response at a
/// time, under headings.
enum class Reader : std::uint8_t { person, program };

/// For programs: response, term, effect, std_error, p_value, pct_ss.
ResultTable effects_table(Analyses analyses, Reader reader);
ResultTable anova_table(Analyses analyses, Reader reader);
ResultTable levels_table(Analyses analyses, Reader reader);
ResultTable equation_table(Analyses analyses, Reader reader);
/// R² and its kin.
ResultTable goodness_table(Analyses analyses, Reader reader);
/// The runs that would let the terms that were left out be estimated.
ResultTable further_runs_table(Analyses analyses, Reader reader);

ResultTable factors_table(const analysis::Dataset& data);
ResultTable runs_table(const analysis::Dataset& data, std::size_t most);

/// The best runs, for people.
ResultTable best_runs_table(const analysis::Optimum& optimum);
/// Each response at the candidate: its interval, its desirability and what it gives up.
ResultTable candidate_table(const analysis::Optimum& optimum, const analysis::Candidate& candidate);
/// For programs: a row for each response of each candidate.
ResultTable optima_table(std::span<const analysis::Optimum> optima);

/// Empty for NaN.
Cell figure_cell(double value);
/// A number where the factor has numbers.
Cell level_cell(const doe::Factor& factor, double setting);
/// A setting for people, who don't want every digit of an optimum.
std::string setting_text(const doe::Factor& factor, double setting);
/// "block=128, precision=fp32", without the settings that are unknown.
std::string run_text(const doe::Study& study, const doe::Settings& settings);
/// "gflops (GFLOPS)".
std::string with_unit(const std::string& name, const std::string& unit);
/// The same for what a model fits, which has no unit once it is transformed.
std::string fitted_label(const analysis::Analysis& analysis);

}  // namespace tilewise::report
