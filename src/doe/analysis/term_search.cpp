#include "doe/analysis/term_search.hpp"

#include <Eigen/Core>
#include <algorithm>
#include <cmath>

#include "base/ranges.hpp"
#include "doe/analysis/distributions.hpp"

namespace tilewise::analysis {
namespace {

using Vector = Eigen::VectorXd;

/// Of distinct runs by columns.
constexpr std::size_t most_searched_entries = 500'000;
/// Real terms hide each other while they are all in the residual, so several are tried at once.
constexpr std::size_t most_terms_at_once = 6;
/// First picks to follow up, since a mixture of real terms can look most like one that isn't.
constexpr std::size_t first_picks = 8;
constexpr std::size_t most_discoveries = 32;

/// Each factor's share in the main effects' sums of squares.
Vector factor_shares(const Fit& fit) {
  const Model& model = fit.model();
  Vector shares = Vector::Zero(model.codings().size());
  for (std::size_t t = 0; t < model.terms().size(); ++t) {
    if (model.terms()[t].is_main_effect() && fit.has(t))
      shares[model.terms()[t].parts.front().factor] = fit.solution().explained(t, {}).sum;
  }
  if (shares.sum() > 0) shares /= shares.sum();
  return shares;
}

/// The response and the columns, less all that the columns taken so far explain.
class Remainder {
 public:
  Remainder(const Sample& sample, const Model& model)
      : columns_(Eigen::MatrixXd::Zero(sample.means.size(), model.width())),
        response_(columns_.rows()) {
    SparseRow row;
    for (std::size_t cell = 0; cell < sample.means.size(); ++cell) {
      const double weight = std::sqrt(sample.counts[cell]);
      model.fill(*sample.examples[cell], row);
      for (const auto& [column, value] : row)
        columns_(cell, column) = weight * static_cast<double>(value);
      response_[cell] = weight * static_cast<double>(sample.means[cell]);
    }
    whole_ = columns_.colwise().squaredNorm();
  }

  double misfit() const { return response_.squaredNorm(); }
  /// Whether enough of a column is new to estimate its coefficient.
  bool is_open(std::size_t column, double share = 0.02) const {
    return columns_.col(column).squaredNorm() > share * whole_[column];
  }
  double gain(std::size_t column) const {
    return std::pow(columns_.col(column).normalized().dot(response_), 2);
  }

  void take(std::size_t column) {
    const Vector direction = columns_.col(column).normalized();
    for (auto other : columns_.colwise()) other -= direction.dot(other) * direction;
    response_ -= direction.dot(response_) * direction;
  }

 private:
  Eigen::MatrixXd columns_;
  Vector response_;
  Vector whole_;
};

struct Lead {
  const Term* term;
  std::size_t column;
  /// Its share of the level, where an even share is 1.
  double favour = 1;
};

struct Find {
  std::vector<const Lead*> leads;
  double doubt = 1;
};

class TermSearch {
 public:
  TermSearch(const Fit& fit, const Model& wider)
      : sample_(fit.sample()), rest_(sample_, wider), df_(fit.residual().df) {
    for (std::size_t t = 0; t < wider.terms().size(); ++t) {
      const auto [first, count, divisible] = wider.groups()[t];
      if (std::ranges::count(fit.model().terms(), wider.terms()[t]) == 0) {
        if (count == 1) leads_.push_back({&wider.terms()[t], first});
        continue;
      }
      for (std::size_t column = first; column < first + count; ++column) {
        if (rest_.is_open(column, 1e-10)) rest_.take(column);
      }
    }
    std::erase_if(leads_, [&](const Lead& lead) { return !rest_.is_open(lead.column); });
    favour_heirs(factor_shares(fit));
  }

  std::vector<Discovery> run(double level) {
    std::vector<Discovery> found;
    while (found.size() < most_discoveries) {
      const Find find = best_find();
      if (!(find.doubt < level)) break;
      for (const Lead* lead : find.leads) {
        found.push_back({*lead->term, find.doubt});
        rest_.take(lead->column);
        --df_;
      }
    }
    return found;
  }

 private:
  /// Factors with large effects of their own interact and curve more often than others. Half of the
  /// level is shared out accordingly.
  void favour_heirs(const Vector& shares) {
    double total = 0;
    for (Lead& lead : leads_) {
      for (const Part& part : lead.term->parts) lead.favour *= shares[part.factor] + 1e-3;
      total += lead.favour;
    }
    for (Lead& lead : leads_)
      lead.favour = (1 + lead.favour / total * static_cast<double>(leads_.size())) / 2;
  }

  double error_of(const Remainder& rest, int df) const {
    return std::max(rest.misfit() + sample_.pure_error.sum, sample_.least_variance() * df);
  }

  /// The F test's p-value, times the number of sets of that size and a price for the size.
  double doubt_of(const std::vector<const Lead*>& leads, const Remainder& rest) const {
    const int size = static_cast<int>(leads.size());
    const double error = error_of(rest, df_ - size);
    const double gain = std::max(rest_.misfit() - rest.misfit(), 0.0);
    double doubt =
        f_tail(gain / size / (error / (df_ - size)), size, df_ - size) * size * (size + 1);
    for (int i = 0; i < size; ++i)
      doubt *= static_cast<double>(leads_.size() - i) / (i + 1) / leads[i]->favour;
    return doubt;
  }

  std::vector<const Lead*> ranked_leads(const Remainder& rest) const {
    std::vector<std::pair<double, const Lead*>> gains;
    for (const Lead& lead : leads_) {
      // Between aliases, the favoured one wins.
      if (rest.is_open(lead.column))
        gains.emplace_back(-rest.gain(lead.column) * (1 + 1e-7 * lead.favour), &lead);
    }
    std::ranges::sort(gains);
    return transformed(gains, [](const auto& gain) { return gain.second; });
  }

  Find best_find() const {
    Find best;
    const std::vector<const Lead*> firsts = ranked_leads(rest_);
    for (std::size_t i = 0; i < std::min(firsts.size(), first_picks); ++i) {
      Remainder rest = rest_;
      std::vector<const Lead*> leads;
      for (std::vector<const Lead*> next{firsts[i]}; !next.empty(); next = ranked_leads(rest)) {
        if (leads.size() == most_terms_at_once || std::ssize(leads) + 1 >= df_) break;
        leads.push_back(next.front());
        rest.take(next.front()->column);
        if (const double doubt = doubt_of(leads, rest); doubt < best.doubt) best = {leads, doubt};
      }
    }
    return best;
  }

  const Sample& sample_;
  Remainder rest_;
  int df_;
  std::vector<Lead> leads_;
};

}  // namespace

std::vector<Discovery> search_terms(const Fit& fit, const std::vector<Term>& candidates,
                                    double level) {
  const Model& model = fit.model();
  const std::size_t width = model.width() + candidates.size();
  if (candidates.empty() || fit.is_split() || fit.residual().df < 2 || fit.lack_of_fit().sum == 0 ||
      width * fit.sample().means.size() > most_searched_entries) {
    return {};
  }
  std::vector<Term> terms = model.terms();
  terms.insert(terms.end(), candidates.begin(), candidates.end());
  const Model wider(*fit.sample().data, model.codings(), std::move(terms));
  return TermSearch(fit, wider).run(level);
}

}  // namespace tilewise::analysis
