#include "doe/analysis/model.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/error.hpp"
#include "base/text.hpp"
#include "doe/analysis/columns.hpp"

namespace tilewise::analysis {
namespace {

/// Whether a table's column is in coded units already, as a central composite design's often is.
bool is_precoded(const Coding& coding) {
  return coding.levels.size() == 5 && coding.levels[1] == -1 && coding.levels[2] == 0 &&
         coding.levels[3] == 1 && coding.levels[0] == -coding.levels[4];
}

void set_ends(Coding& coding, const doe::Factor& factor, Dataset::Source source) {
  const bool two_levels = factor.levels.size() == 2;
  coding.from = two_levels ? factor.setting(0) : factor.low();
  coding.to = two_levels ? factor.setting(1) : factor.high();
  if (source == Dataset::Source::table && is_precoded(coding)) coding.from = -(coding.to = 1);
  coding.center = (Real{coding.from} + coding.to) / 2;
  coding.scale = (Real{coding.to} - coding.from) / 2;
}

/// Pseudo-components: shares of what is left of the whole once each part has its least.
void code_as_shares(std::vector<Coding>& codings, const Dataset& data) {
  Real rest = 0;
  for (const doe::Run& run : data.runs)
    rest += std::reduce(run.settings.begin(), run.settings.end());
  rest /= static_cast<Real>(data.runs.size());
  for (const doe::Factor& factor : data.study.factors) rest -= factor.low();
  for (std::size_t f = 0; f < codings.size(); ++f) {
    codings[f].center = codings[f].from = data.study.factors[f].low();
    codings[f].scale = rest;
    codings[f].to = codings[f].setting(1);
  }
}

/// Multiplies the entries from `start` on by a level's contrasts. The first level is -1 in all.
void cross_with_level(SparseRow& row, std::size_t start, std::size_t level, std::size_t contrasts) {
  if (level > 0) {
    for (Entry& entry : std::span(row).subspan(start))
      entry.column = entry.column * contrasts + level - 1;
    return;
  }
  const std::size_t count = row.size() - start;
  row.resize(start + count * contrasts);
  for (std::size_t i = contrasts > 0 ? count : 0; i-- > 0;) {
    const Entry entry = row[start + i];
    for (std::size_t c = 0; c < contrasts; ++c)
      row[start + i * contrasts + c] = {entry.column * contrasts + c, -entry.value};
  }
}

}  // namespace

int Term::degree() const {
  int total = 0;
  for (const Part& part : parts) total += std::max(part.power, 1);
  return total;
}

bool Term::contains(const Term& other) const {
  if (other.kind == Kind::blend) return kind == Kind::product;
  return other.kind == Kind::product && parts.size() > other.parts.size() &&
         std::ranges::includes(parts, other.parts);
}

std::size_t Coding::level(double setting) const {
  const std::size_t place = position_among(levels, setting);
  return place < levels.size() && levels[place] == setting ? place : levels.size();
}

std::vector<Coding> codings_of(const Dataset& data, std::span<const std::size_t> runs) {
  std::vector<Coding> codings(data.study.factors.size());
  for (std::size_t f = 0; f < codings.size(); ++f) {
    const doe::Factor& factor = data.study.factors[f];
    std::vector<double>& levels = codings[f].levels;
    for (const std::size_t i : runs) {
      const double setting = data.runs[i].settings[f];
      const bool is_centre =
          data.runs[i].center && setting > factor.low() && setting < factor.high();
      if (!is_centre || !factor.numeric()) levels.push_back(setting);
    }
    levels = distinct_values(std::move(levels));
    set_ends(codings[f], factor, data.source);
  }
  if (data.study.is_mixture()) code_as_shares(codings, data);
  return codings;
}

Model::Model(const Dataset& data, std::vector<Coding> codings, std::vector<Term> terms,
             std::span<const Term> deferred)
    : data_(&data),
      codings_(std::move(codings)),
      terms_(std::move(terms)),
      used_(codings_.size(), data.study.is_mixture()),
      by_level_(codings_.size()) {
  for (const doe::Run& run : data.runs) {
    blocks_ = std::max(blocks_, run.block);
    whole_plots_ = std::max(whole_plots_, run.whole_plot);
  }
  terms_.push_back({Term::Kind::intercept});
  if (blocks_ > 1) terms_.push_back({Term::Kind::blocks});
  std::ranges::sort(terms_, [](const Term& a, const Term& b) {
    const auto rank = [](const Term& term) {
      return std::tuple(term.kind, term.degree(), term.parts.size() == 1);
    };
    return rank(a) != rank(b) ? rank(a) < rank(b) : a.parts < b.parts;
  });
  terms_.erase(std::unique(terms_.begin(), terms_.end()), terms_.end());
  std::ranges::stable_partition(
      terms_, [&](const Term& term) { return std::ranges::count(deferred, term) == 0; });

  std::size_t next = 0;
  for (const Term& term : terms_) {
    const bool divisible = term.kind != Term::Kind::product || term.is_main_effect();
    groups_.push_back({next, width_of(term), divisible});
    next += groups_.back().count;
    if (next > most_coefficients) {
      reject(
          "the model has more than {} coefficients by the term {}; name fewer terms with --model",
          most_coefficients, in_quotes(name(term)));
    }
    for (const Part& part : term.parts) {
      used_[part.factor] = true;
      if (part.by_level()) by_level_[part.factor] = true;
    }
  }
}

std::size_t Model::width_of(const Term& term) const {
  if (term.kind == Term::Kind::blocks) return blocks_ - 1;
  if (term.kind == Term::Kind::blend) return codings_.size() - 1;
  if (term.kind == Term::Kind::whole_plots) return whole_plots_;
  std::size_t width = 1;
  for (const Part& part : term.parts) {
    const std::size_t levels = std::max<std::size_t>(codings_[part.factor].levels.size(), 1);
    if (part.by_level()) width = std::min(width * (levels - 1), most_coefficients + 1);
  }
  return width;
}

std::string Model::name(const Term& term) const {
  switch (term.kind) {
    case Term::Kind::intercept: return "(intercept)";
    case Term::Kind::blocks: return "(blocks)";
    case Term::Kind::blend: return "(linear blend)";
    case Term::Kind::curvature: return "(curvature)";
    case Term::Kind::whole_plots: return "(whole plots)";
    case Term::Kind::product: break;
  }
  std::vector<std::string> names;
  for (const auto& [factor, power] : term.parts) {
    names.push_back(study().factors[factor].name + (power > 1 ? fmt::format("^{}", power) : ""));
  }
  return join(names, ":");
}

std::vector<std::size_t> Model::relatives_of(const Term& term) const {
  std::vector<std::size_t> relatives;
  for (std::size_t other = 0; other < terms_.size(); ++other) {
    if (terms_[other].contains(term)) relatives.push_back(other);
  }
  return relatives;
}

std::size_t Model::term_of(std::size_t column) const {
  return std::ranges::upper_bound(groups_, column, {}, &ColumnGroup::first) - groups_.begin() - 1;
}

bool Model::is_whole_plot(const Term& term) const {
  if (whole_plots_ == 0 || term.kind == Term::Kind::curvature) return false;
  return std::ranges::all_of(
      term.parts, [&](const Part& part) { return study().factors[part.factor].whole_plot; });
}

doe::Run Model::average_run() const {
  return {.settings = doe::Settings(codings_.size(), unknown), .block = 0};
}

bool Model::fill(const doe::Run& run, SparseRow& row) const {
  row.clear();
  for (std::size_t term = 0; term < terms_.size(); ++term) {
    if (!append(term, run, row)) return false;
  }
  return true;
}

bool Model::append(std::size_t term, const doe::Run& run, SparseRow& row) const {
  const std::size_t first = groups_[term].first;
  switch (terms_[term].kind) {
    case Term::Kind::intercept:
    case Term::Kind::product: return append_product(terms_[term], first, run, row);
    case Term::Kind::blocks:
      for (int block = 2; block <= blocks_; ++block) {
        if (run.block == 1 || run.block == block)
          row.push_back({first + block - 2, run.block == 1 ? -1.0L : 1.0L});
      }
      break;
    case Term::Kind::blend:  // the intercept stands in for the first part
      for (std::size_t f = 1; f < codings_.size(); ++f)
        row.push_back({first + f - 1, codings_[f].coded(run.settings[f])});
      break;
    case Term::Kind::curvature:
      if (run.center) row.push_back({first, 1});
      break;
    case Term::Kind::whole_plots:
      if (run.whole_plot > 0) row.push_back({first + run.whole_plot - 1, 1});
      break;
  }
  return true;
}

bool Model::append_product(const Term& term, std::size_t first, const doe::Run& run,
                           SparseRow& row) const {
  Real product = 1;
  bool has_levels = false;
  for (const auto& [factor, power] : term.parts) {
    if (std::isnan(run.settings[factor])) return true;
    has_levels |= power == 0;
    for (int i = 0; i < power; ++i) product *= codings_[factor].coded(run.settings[factor]);
  }
  const std::size_t start = row.size();
  Entry& entry = row.emplace_back();
  entry.column = has_levels ? 0 : first;
  entry.value = product;
  if (!has_levels) return true;
  for (const Part& part : term.parts) {
    if (!part.by_level()) continue;
    const Coding& coding = codings_[part.factor];
    const std::size_t level = coding.level(run.settings[part.factor]);
    if (level == coding.levels.size()) {
      row.resize(start);
      return run.center;  // midway between the two levels, every contrast is zero
    }
    cross_with_level(row, start, level, coding.levels.size() - 1);
  }
  for (std::size_t i = start; i < row.size(); ++i) row[i].column += first;
  return true;
}

}  // namespace tilewise::analysis
