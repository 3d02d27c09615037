#include "doe/analysis/surface.hpp"

#include <fmt/core.h>

#include <Eigen/Eigenvalues>
#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <ranges>

#include "doe/analysis/region.hpp"

namespace tilewise::analysis {
namespace {

constexpr std::size_t most_equation_terms = 256;

struct Monomial {
  std::string name;
  Real weight = 1;
  double reach = 1;
};

std::vector<Monomial> times(const std::vector<Monomial>& left, const std::vector<Monomial>& right) {
  std::vector<Monomial> product;
  for (const Monomial& a : left) {
    for (const Monomial& b : right) {
      const char* colon = a.name.empty() || b.name.empty() ? "" : ":";
      product.push_back({a.name + colon + b.name, a.weight * b.weight, a.reach * b.reach});
    }
  }
  return product;
}

/// ((x - center) / scale)^power, by the binomial theorem.
std::vector<Monomial> expansion(const std::string& name, const Coding& coding, int power) {
  std::vector<Monomial> monomials;
  Real weight = std::pow(coding.scale, -power);
  for (int k = power; k >= 0 && weight != 0; --k) {
    monomials.push_back({k == 0 ? "" : name + (k > 1 ? fmt::format("^{}", k) : ""), weight,
                         std::pow(std::max(-coding.levels.front(), coding.levels.back()), k)});
    weight *= -coding.center * k / (power - k + 1);
  }
  return monomials;
}

/// One of a term's columns as a polynomial in the factors' own units.
std::vector<Monomial> polynomial_of(const Model& model, const Term& term, std::size_t offset) {
  std::vector<Monomial> polynomial{{}};
  for (const Part& part : std::views::reverse(term.parts)) {
    const doe::Factor& factor = model.study().factors[part.factor];
    const Coding& coding = model.codings()[part.factor];
    if (part.by_level()) {
      const std::size_t contrasts = coding.levels.size() - 1;
      const std::string level = factor.text(coding.levels[offset % contrasts + 1]);
      polynomial = times({{fmt::format("{}[{}]", factor.name, level)}}, polynomial);
      offset /= contrasts;
    } else {
      polynomial = times(expansion(factor.name, coding, part.power), polynomial);
    }
  }
  return polynomial;
}

std::vector<Coefficient> scheffe_equation(const Fit& fit) {
  const Model& model = fit.model();
  std::vector<Coefficient> equation;
  for (std::size_t t = 0; t < model.terms().size(); ++t) {
    const Term& term = model.terms()[t];
    const std::size_t first = model.groups()[t].first;
    if (term.kind == Term::Kind::product && fit.has(t)) {
      equation.push_back({model.name(term), fit.estimate({{first, 1}})});
    }
    for (std::size_t f = 0; term.kind == Term::Kind::blend && f < model.codings().size(); ++f) {
      SparseRow pure{{0, 1}};
      if (f > 0) pure.push_back({first + f - 1, 1});
      equation.push_back({model.study().factors[f].name, fit.estimate(pure)});
    }
  }
  return equation;
}

/// The surface as g'x + x'Bx, in the coded factors that have a square.
struct Quadric {
  std::vector<std::size_t> factors;
  Eigen::VectorXd gradient;
  Eigen::MatrixXd curvature;
};

Quadric quadric_of(const Fit& fit) {
  const Model& model = fit.model();
  std::map<std::vector<Part>, double> coefficients;
  Quadric quadric;
  for (std::size_t t = 0; t < model.terms().size(); ++t) {
    const Term& term = model.terms()[t];
    if (term.parts.empty() || !fit.has(t)) continue;
    if (term.degree() > 2) return {};
    coefficients[term.parts] =
        static_cast<double>(fit.solution().estimate({{model.groups()[t].first, 1}}));
    if (term.parts.front().power == 2) quadric.factors.push_back(term.parts.front().factor);
  }
  const auto curvature = [&](Eigen::Index i, Eigen::Index j) {
    const auto [a, b] = std::minmax(quadric.factors[i], quadric.factors[j]);
    return a == b ? coefficients[{{a, 2}}] : coefficients[{{a, 1}, {b, 1}}] / 2;
  };
  const auto slope = [&](Eigen::Index i) { return coefficients[{{quadric.factors[i], 1}}]; };
  const Eigen::Index size = std::ssize(quadric.factors);
  quadric.gradient = Eigen::VectorXd::NullaryExpr(size, slope);
  quadric.curvature = Eigen::MatrixXd::NullaryExpr(size, size, curvature);
  return quadric;
}

}  // namespace

std::vector<Coefficient> equation_of(const Fit& fit) {
  const Model& model = fit.model();
  if (model.study().is_mixture()) return scheffe_equation(fit);
  if (model.width() > most_equation_terms) return {};
  std::vector<Coefficient> equation;
  std::map<std::string, SparseRow> combinations;
  for (std::size_t t = 0; t < model.terms().size(); ++t) {
    const Term& term = model.terms()[t];
    if (term.kind == Term::Kind::blocks || !fit.has(t)) continue;
    if (term.parts.size() > 8) return {};
    for (std::size_t offset = 0; offset < model.groups()[t].count; ++offset) {
      for (auto [name, weight, reach] : polynomial_of(model, term, offset)) {
        if (name.empty()) name = model.name(term.parts.empty() ? term : model.terms().front());
        if (!combinations.contains(name)) equation.push_back({name, {}, reach});
        combinations[name].push_back({model.groups()[t].first + offset, weight});
      }
      if (equation.size() > most_equation_terms) return {};
    }
  }
  for (Coefficient& coefficient : equation)
    coefficient.estimate = fit.estimate(combinations[coefficient.term]);
  return equation;
}

std::string_view name_of(StationaryPoint::Kind kind) {
  static constexpr std::array names{"maximum", "minimum", "saddle point", "ridge"};
  return names.at(static_cast<std::size_t>(kind));
}

std::optional<StationaryPoint> stationary_point(const Fit& fit) {
  using Kind = StationaryPoint::Kind;
  const Quadric quadric = quadric_of(fit);
  if (quadric.factors.empty() || fit.model().study().is_mixture()) return std::nullopt;
  const Eigen::SelfAdjointEigenSolver<Eigen::MatrixXd> solver(quadric.curvature);
  const Eigen::VectorXd& bends = solver.eigenvalues();
  StationaryPoint point{.kind = Kind::ridge,
                        .settings = fit.model().average_run().settings,
                        .eigenvalues = {bends.begin(), bends.end()}};
  const double flat = 1e-9 * std::sqrt(fit.sample().total.mean());
  if (bends.cwiseAbs().minCoeff() <= flat) return point;

  point.kind = bends.maxCoeff() < 0   ? Kind::maximum
               : bends.minCoeff() > 0 ? Kind::minimum
                                      : Kind::saddle;
  const Eigen::MatrixXd& axes = solver.eigenvectors();
  const Eigen::VectorXd slopes = axes.transpose() * quadric.gradient;
  const Eigen::VectorXd coded = axes * slopes.cwiseQuotient(-2 * bends);  // -B⁻¹g / 2
  for (Eigen::Index i = 0; i < coded.size(); ++i) {
    const std::size_t f = quadric.factors[i];
    point.settings[f] = fit.model().codings()[f].setting(coded[i]);
  }
  point.inside =
      Region::explored(*fit.sample().data, std::array{&fit.model()}).contains(point.settings);
  point.value = fit.sample().transform.inverse(fit.value_at(point.settings));
  return point;
}

}  // namespace tilewise::analysis
