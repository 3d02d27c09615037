#pragma once

#include <string>
#include <vector>

#include "doe/analysis/optimum.hpp"

/// An analysis in plain words.
namespace tilewise::report {

/// What moves a response, what doesn't, and how well the model fits.
std::vector<std::string> findings(const analysis::Analysis& analysis);
/// The best run, and what the model expects to be best.
std::string optimum_finding(const analysis::Optimum& optimum);
/// What the equation gives, and what its terms stand for.
std::string equation_coding(const analysis::Analysis& analysis);
/// "higher is better".
std::string goal_text(const doe::Response& response);
/// "16 runs, 4 factors, from runs.csv".
std::string dataset_text(const analysis::Dataset& data);

}  // namespace tilewise::report
