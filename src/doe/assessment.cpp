#include "doe/assessment.hpp"

#include <Eigen/Core>
#include <algorithm>
#include <array>
#include <bitset>
#include <cmath>
#include <map>
#include <set>
#include <utility>

#include "doe/designs/orthonormal.hpp"
#include "doe/designs/polynomial.hpp"

namespace tilewise::doe {
namespace {

constexpr double most_matrix_cells = 1e7;
constexpr double most_rank_steps = 2e9;
constexpr double assessment_tolerance = 1e-7;

/// The distinct settings of each block. A block that repeats another shows nothing new, and is left
/// out.
using DistinctBlocks = std::map<std::set<Settings>, int>;

DistinctBlocks distinct_blocks(const Design& design) {
  std::map<int, std::set<Settings>> by_number;
  for (const Run& run : design.runs) by_number[run.block].insert(run.settings);
  DistinctBlocks blocks;
  for (auto& [number, points] : by_number) blocks.try_emplace(std::move(points), number);
  return blocks;
}

/// A column for each block but one, and then the model's.
std::optional<Eigen::MatrixXd> model_matrix(const Polynomial& model, const DistinctBlocks& blocks) {
  std::size_t rows = 0;
  for (const auto& [points, number] : blocks) rows += points.size();
  const std::size_t columns = blocks.size() - 1 + model.width();
  if (static_cast<double>(rows * columns) > most_matrix_cells) return std::nullopt;
  Eigen::MatrixXd matrix = Eigen::MatrixXd::Zero(rows, columns);
  Eigen::RowVectorXd row(model.width());
  for (Eigen::Index i = 0, block = -1; const auto& [points, number] : blocks) {
    for (const Settings& point : points) {
      if (block >= 0) matrix(i, block) = 1;
      model.fill_row(point, std::span(row.data(), model.width()));
      matrix.row(i++).tail(row.size()) = row;
    }
    ++block;
  }
  return matrix;
}

ModelCoverage coverage_of(const Polynomial& model, Eigen::MatrixXd matrix, const Design& design) {
  std::vector<bool> independent = orthonormalize(matrix, matrix.rows());
  independent.erase(independent.begin(),
                    independent.end() - static_cast<std::ptrdiff_t>(model.width()));
  ModelCoverage coverage{
      .coefficients = model.width(),
      .rank = static_cast<std::size_t>(std::count(independent.begin(), independent.end(), true))};
  coverage.error_degrees = design.runs.size() - coverage.rank - (design.runs.back().block - 1);
  for (const Polynomial::Term& term : model.terms()) {
    const auto first = independent.begin() + static_cast<std::ptrdiff_t>(term.first_column);
    const auto last = first + static_cast<std::ptrdiff_t>(term.width);
    if (std::find(first, last, false) != last) coverage.lost_terms.push_back(term.name);
  }
  return coverage;
}

std::vector<std::vector<std::string>> alias_sets(const Study& study, const Polynomial& model,
                                                 const Eigen::MatrixXd& matrix) {
  struct Set {
    std::size_t position;
    bool negative;
  };
  std::map<std::vector<int>, Set> by_direction;
  std::vector<std::vector<std::string>> sets;
  const auto add = [&](const std::string& name, std::size_t index) {
    const auto column = matrix.col(static_cast<Eigen::Index>(index));
    const auto lead = std::find_if(column.begin(), column.end(),
                                   [](double x) { return std::abs(x) > assessment_tolerance; });
    if (lead == column.end()) return;
    const double scale = std::copysign(1e6 / column.cwiseAbs().maxCoeff(), *lead);
    std::vector<int> direction;
    for (const double x : column) direction.push_back(static_cast<int>(std::lround(x * scale)));
    const auto [entry, fresh] =
        by_direction.try_emplace(std::move(direction), Set{sets.size(), *lead < 0});
    if (fresh) sets.emplace_back();
    sets[entry->second.position].push_back(entry->second.negative == (*lead < 0) ? name
                                                                                 : "-" + name);
  };
  if (!study.is_mixture()) add("mean", 0);
  for (const Polynomial::Term& term : model.terms()) {
    if (term.width == 1) add(term.name, term.first_column);
  }
  std::erase_if(sets, [](const auto& set) { return set.size() < 2; });
  return sets;
}

double greatest_partial_alias(const Polynomial& model, Eigen::MatrixXd matrix) {
  for (auto column : matrix.colwise()) {
    column.array() -= column.mean();
    column *= column.norm() > assessment_tolerance ? 1 / column.norm() : 0;
  }
  double greatest = 0;
  for (const Polynomial::Term& main : model.terms()) {
    if (main.factors.size() != 1 || main.width != 1) continue;
    for (const Polynomial::Term& pair : model.terms()) {
      if (pair.factors.front() == pair.factors.back() || pair.width != 1) continue;
      const double correlation =
          std::abs(matrix.col(main.first_column).dot(matrix.col(pair.first_column)));
      if (correlation > assessment_tolerance && correlation < 1 - assessment_tolerance)
        greatest = std::max(greatest, correlation);
    }
  }
  return greatest;
}

/// The runs of the distinct blocks as bits, if they are all at the corners or the centre.
std::vector<std::bitset<128>> corner_runs(const Study& study, const Design& design,
                                          const DistinctBlocks& blocks) {
  std::set<int> numbers;
  for (const auto& [points, number] : blocks) numbers.insert(number);
  std::vector<std::bitset<128>> corners;
  for (const Run& run : design.runs) {
    if (run.center || !numbers.contains(run.block)) continue;
    std::bitset<128>& corner = corners.emplace_back();
    for (std::size_t i = 0; i < run.settings.size(); ++i) {
      corner[i] = run.settings[i] == study.factors[i].high();
      if (!corner[i] && run.settings[i] != study.factors[i].low()) return {};
    }
  }
  return corners;
}

/// By MacWilliams' identity, the words of each length follow from the distances between runs.
std::optional<int> resolution_of(const Study& study, const std::vector<std::bitset<128>>& corners) {
  constexpr std::size_t most_corners = 8192;
  constexpr int longest_word = 13;
  if (corners.size() > most_corners || study.is_mixture()) return std::nullopt;
  const auto factors = static_cast<int>(study.factors.size());
  std::vector<std::int64_t> pairs(factors + 1);
  for (const auto& a : corners) {
    for (const auto& b : corners) ++pairs[(a ^ b).count()];
  }
  std::array<__int128_t, longest_word + 1> words{};
  for (int distance = 0; distance <= factors; ++distance) {
    // The coefficients of (1 − z)^distance (1 + z)^(factors − distance).
    std::array<__int128_t, longest_word + 1> terms{pairs[distance]};
    for (int i = 0; i < factors; ++i) {
      for (int j = longest_word; j > 0; --j)
        terms[j] += i < distance ? -terms[j - 1] : terms[j - 1];
    }
    for (int j = 1; j <= longest_word; ++j) words[j] += terms[j];
  }
  const auto length =
      std::ranges::find_if(words, [](auto count) { return count != 0; }) - words.begin();
  return length >= 3 && length <= longest_word ? std::optional<int>(length) : std::nullopt;
}

}  // namespace

Assessment assess(const Study& study, const Design& design) {
  std::set<Settings> points;
  for (const Run& run : design.runs) points.insert(run.settings);
  const DistinctBlocks blocks = distinct_blocks(design);
  Assessment assessment{.distinct_runs = points.size(),
                        .resolution = resolution_of(study, corner_runs(study, design, blocks))};
  std::size_t last_width = 0;
  for (const ModelOrder order :
       {ModelOrder::linear, ModelOrder::interactions, ModelOrder::quadratic}) {
    const Polynomial model(study, order);
    if (std::exchange(last_width, model.width()) == model.width()) continue;
    const std::optional<Eigen::MatrixXd> matrix = model_matrix(model, blocks);
    if (!matrix) break;
    if (static_cast<double>(matrix->size() * std::min(matrix->rows(), matrix->cols())) >
        most_rank_steps)
      break;
    assessment.models.push_back(coverage_of(model, *matrix, design));
    assessment.models.back().order = order;
    const Eigen::MatrixXd terms = matrix->rightCols(model.width());
    assessment.aliases = alias_sets(study, model, terms);
    if (!study.is_mixture()) assessment.partial_aliasing = greatest_partial_alias(model, terms);
  }
  return assessment;
}

}  // namespace tilewise::doe
