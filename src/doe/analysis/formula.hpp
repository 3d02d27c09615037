#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "doe/analysis/model.hpp"
#include "doe/analysis/transform.hpp"

namespace tilewise::analysis {

/// A model as a user writes it: `log(y) ~ (a + b + c)^2 + a^2 + C(d) - b:c`, or the name of a
/// standard one.
class Formula {
 public:
  /// Throws InputError for bad syntax.
  explicit Formula(std::string text);

  /// Empty if it is meant for every response.
  const std::string& response() const { return response_; }
  Transform transform() const { return transform_; }
  /// The factors that it names. None if it takes them all.
  const std::vector<std::string>& factors() const { return factors_; }
  /// The part after the tilde.
  std::string right_side() const { return text_.substr(start_); }
  /// "default", "main", "interactions", "linear" or "quadratic" if it is that word, and else empty.
  std::string_view standard() const;

  /// Throws InputError for an unknown factor, or a power of one that isn't a number.
  std::vector<Term> terms(const doe::Study& study) const;

 private:
  std::string text_;
  std::size_t start_ = 0;  // of the right-hand side
  std::string response_;
  Transform transform_;
  std::vector<std::string> factors_;
};

/// The last of the formulas that names a response, or else the last that names none, or else null.
const Formula* formula_for(std::span<const Formula> formulas, std::string_view response);

/// The terms of the standard models, given how each factor enters.
std::vector<Term> main_effects(std::span<const Part> parts);
std::vector<Term> with_interactions(std::vector<Term> terms, std::span<const Part> parts);

}  // namespace tilewise::analysis
