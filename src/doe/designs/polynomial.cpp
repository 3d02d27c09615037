#include "doe/designs/polynomial.hpp"

#include <algorithm>

#include "doe/designs/layout.hpp"

namespace tilewise::doe {
namespace {

void fill_main_effect(const Factor& factor, double setting, bool mixture,
                      std::span<double> columns) {
  if (factor.continuous()) {
    const double share = (setting - factor.low()) / (factor.high() - factor.low());
    const double direction = factor.numbers.front() < factor.numbers.back() ? 1 : -1;
    columns[0] = mixture ? share : direction * (2 * share - 1);
    return;
  }
  for (std::size_t i = 0; i < columns.size(); ++i) {
    columns[i] =
        (setting == factor.setting(i + 1) ? 1 : 0) - (setting == factor.setting(0) ? 1 : 0);
  }
}

}  // namespace

Polynomial::Polynomial(const Study& study, ModelOrder order)
    : study_(&study), order_(order), width_(study.is_mixture() ? 0 : 1) {
  const std::vector<Factor>& factors = study.factors;
  for (std::size_t i = 0; i < factors.size(); ++i) {
    add_term(factors[i].name, {i}, factors[i].continuous() ? 1 : factors[i].levels.size() - 1);
  }
  if (order == ModelOrder::linear) return;
  for (std::size_t i = 0; i < factors.size(); ++i) {
    for (std::size_t j = i + 1; j < factors.size(); ++j) add_product(i, j);
  }
  if (order == ModelOrder::interactions) return;
  for (std::size_t i = 0; i < factors.size(); ++i) add_product(i, i);
}

Polynomial::Polynomial(const Study& study,
                       const std::set<std::pair<std::size_t, std::size_t>>& products)
    : Polynomial(study, ModelOrder::linear) {
  for (const auto& [i, j] : products) {
    add_product(i, j);
    order_ = std::max(order_, i == j ? ModelOrder::quadratic : ModelOrder::interactions);
  }
}

void Polynomial::add_product(std::size_t i, std::size_t j) {
  const Factor& factor = study_->factors[i];
  if (i != j) {
    add_term(factor.name + ":" + study_->factors[j].name, {i, j},
             terms_[i].width * terms_[j].width);
  } else if (factor.continuous() && has_middle(factor) && !study_->is_mixture()) {
    add_term(factor.name + "^2", {i, i}, 1);
  }
}

void Polynomial::add_term(std::string name, std::vector<std::size_t> factors, std::size_t width) {
  terms_.push_back({std::move(name), std::move(factors), width_, width});
  width_ += width;
}

void Polynomial::fill_row(std::span<const double> settings, std::span<double> row) const {
  const auto columns_of = [&](const Term& term) {
    return row.subspan(term.first_column, term.width);
  };
  const bool mixture = study_->is_mixture();
  row[0] = 1;
  for (const Term& term : terms_) {
    const std::size_t first = term.factors.front();
    if (term.factors.size() == 1) {
      fill_main_effect(study_->factors[first], settings[first], mixture, columns_of(term));
      continue;
    }
    auto product = columns_of(term).begin();
    for (const double a : columns_of(terms_[first])) {
      for (const double b : columns_of(terms_[term.factors.back()])) *product++ = a * b;
    }
  }
}

}  // namespace tilewise::doe
