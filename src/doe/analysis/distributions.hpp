#pragma once

/// Each of these gives NaN for NaN, and without degrees of freedom.
namespace tilewise::analysis {

/// The chance that Fisher's F exceeds `f`.
double f_tail(double f, double numerator_df, double denominator_df);
/// The chance that an F test at the level `alpha` finds an effect of this noncentrality.
double f_power(double noncentrality, double numerator_df, double denominator_df, double alpha);
double chi_squared_tail(double chi_squared, double df);
double t_quantile(double probability, double df);
double normal_quantile(double probability);

}  // namespace tilewise::analysis
