#include "doe/analysis/distributions.hpp"

#include <algorithm>
#include <boost/math/distributions/chi_squared.hpp>
#include <boost/math/distributions/fisher_f.hpp>
#include <boost/math/distributions/non_central_f.hpp>
#include <boost/math/distributions/normal.hpp>
#include <boost/math/distributions/students_t.hpp>
#include <cmath>

namespace tilewise::analysis {
namespace {

namespace policies = boost::math::policies;
using QuietPolicy = policies::policy<policies::domain_error<policies::ignore_error>,
                                     policies::overflow_error<policies::ignore_error>,
                                     policies::promote_double<false>>;

}  // namespace

double f_tail(double f, double numerator_df, double denominator_df) {
  const boost::math::fisher_f_distribution<double, QuietPolicy> fisher(numerator_df,
                                                                       denominator_df);
  return cdf(complement(fisher, f));
}

double f_power(double noncentrality, double numerator_df, double denominator_df, double alpha) {
  if (!(std::min(numerator_df, denominator_df) > 0) || !(noncentrality >= 0)) return NAN;
  constexpr double most_noncentrality = 1e8;  // the series takes its square root in terms
  double rest = 0;
  const double share =
      boost::math::ibetac_inv(numerator_df / 2, denominator_df / 2, alpha, &rest, QuietPolicy());
  const double critical = share / rest * denominator_df / numerator_df;
  const boost::math::non_central_f_distribution<double, QuietPolicy> shifted(
      numerator_df, denominator_df, std::min(noncentrality, most_noncentrality));
  return cdf(complement(shifted, critical));
}

double chi_squared_tail(double chi_squared, double df) {
  return cdf(
      complement(boost::math::chi_squared_distribution<double, QuietPolicy>(df), chi_squared));
}

double t_quantile(double probability, double df) {
  return quantile(boost::math::students_t_distribution<double, QuietPolicy>(df), probability);
}

double normal_quantile(double probability) {
  return quantile(boost::math::normal_distribution<double, QuietPolicy>(), probability);
}

}  // namespace tilewise::analysis
