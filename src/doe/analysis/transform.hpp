#pragma once

#include <string>
#include <string_view>
#include <utility>

namespace tilewise::analysis {

/// The scale on which a response is modelled: as it is, its logarithm, or a power.
class Transform {
 public:
  Transform() = default;
  static Transform logarithm() { return {0, 1}; }
  /// A power of 0 is the logarithm.
  static Transform of_power(double power) { return {power, 1}; }

  /// Splits "log(y)", "sqrt(y)", "1/y" or "y^0.5" into the transform and "y". Any other text, and
  /// whatever is in backquotes, is a name.
  static std::pair<Transform, std::string> parse(std::string_view text);

  double power() const { return power_; }
  bool is_identity() const { return power_ == 1; }
  /// Not finite where the value is outside its domain.
  double operator()(double value) const;
  double inverse(double value) const;
  /// "log(y)".
  std::string name(std::string_view response) const;

 private:
  Transform(double power, double log_base) : power_(power), log_base_(log_base) {}

  /// 0 stands for the logarithm, which is divided by `log_base_`.
  double power_ = 1;
  double log_base_ = 1;
};

}  // namespace tilewise::analysis
