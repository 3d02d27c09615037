#pragma once

#include <set>
#include <span>
#include <string>
#include <vector>

#include "doe/study.hpp"

namespace tilewise::doe {

/// The columns of a model that a design is built for, or judged by. A continuous factor has one,
/// and any other has one for each level but the first. A mixture has neither a constant nor
/// squares, since its parts add up to a constant.
class Polynomial {
 public:
  struct Term {
    /// "a", "a:b" or "a^2".
    std::string name;
    /// One factor, or two, which are the same in a square.
    std::vector<std::size_t> factors;
    std::size_t first_column = 0;
    std::size_t width = 1;
  };

  /// `study` must outlive it.
  Polynomial(const Study& study, ModelOrder order);
  /// The main effects, and the products of these pairs of factors, the lesser first.
  Polynomial(const Study& study, const std::set<std::pair<std::size_t, std::size_t>>& products);

  /// Main effects, then interactions, then squares. Any constant comes before them, in column 0.
  const std::vector<Term>& terms() const { return terms_; }
  ModelOrder order() const { return order_; }
  std::size_t width() const { return width_; }
  void fill_row(std::span<const double> settings, std::span<double> row) const;

 private:
  void add_term(std::string name, std::vector<std::size_t> factors, std::size_t width);
  void add_product(std::size_t i, std::size_t j);

  const Study* study_;
  ModelOrder order_;
  std::vector<Term> terms_;
  std::size_t width_;
};

}  // namespace tilewise::doe
