#pragma once

#include <vector>

#include "doe/analysis/optimum.hpp"
#include "report/html.hpp"

/// The plots of an analysis that has a fit. A list is empty where there is nothing to show.
namespace tilewise::report {

/// Each term's share of the variation, the largest first.
Html pareto_chart(const analysis::Analysis& analysis);
/// The sizes of the effects that have one degree of freedom, against those that noise would give.
std::vector<Html> half_normal_plots(const analysis::Analysis& analysis);
/// Small, on one scale.
std::vector<Html> main_effect_plots(const analysis::Analysis& analysis);
/// Small, for the strongest two-factor interactions.
std::vector<Html> interaction_plots(const analysis::Analysis& analysis);
/// Small: against the fitted values, the order of running and the normal distribution.
std::vector<Html> residual_plots(const analysis::Analysis& analysis);
/// A contour plot and a surface for each of the strongest pairs of numeric factors.
std::vector<Html> response_surface_plots(const analysis::Analysis& analysis);
/// The runs by the first response and each of the others.
std::vector<Html> trade_off_plots(const analysis::Optimum& compromise);

}  // namespace tilewise::report
