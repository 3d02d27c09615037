#pragma once

#include <compare>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "doe/analysis/dataset.hpp"
#include "doe/analysis/least_squares.hpp"

namespace tilewise::analysis {

inline constexpr std::size_t most_coefficients = 2000;

/// One factor's place in a term.
struct Part {
  std::size_t factor = 0;
  /// Of the coded setting. With 0, each level has a mean of its own.
  int power = 1;

  bool by_level() const { return power == 0; }
  auto operator<=>(const Part&) const = default;
};

struct Term {
  /// In the order in which they enter a model.
  enum class Kind : std::uint8_t {
    intercept,
    blocks,
    blend,  // the linear part of a mixture model, which can only be tested as a whole
    product,
    curvature,  // the centre points against the corners
    whole_plots,
  };

  Kind kind = Kind::product;
  /// A product's, in order of factor.
  std::vector<Part> parts;

  int degree() const;
  bool is_main_effect() const { return parts.size() == 1 && parts.front().power <= 1; }
  /// Whether it is an interaction of `other` with something more.
  bool contains(const Term& other) const;
  bool operator==(const Term&) const = default;
};

/// How a factor's settings become numbers in the model.
struct Coding {
  /// The settings that were observed, rising, centre points aside.
  std::vector<double> levels;
  /// The settings that are coded -1 and +1, or for a part of a mixture 0 and 1.
  double from = 0;
  double to = 1;
  Real center = 0;
  Real scale = 1;

  Real coded(double setting) const { return (setting - center) / scale; }
  double setting(double coded) const { return static_cast<double>(center + coded * scale); }
  /// The position among `levels`, or their count if it is not one of them.
  std::size_t level(double setting) const;
};

/// One for each factor, from the given runs.
std::vector<Coding> codings_of(const Dataset& data, std::span<const std::size_t> runs);

/// Turns runs into rows of a model matrix. Levels get contrasts that sum to zero.
class Model {
 public:
  /// Sorts the terms, and adds the intercept and any blocks. Of a set of aliases the first stays,
  /// so those that are `deferred` come last.
  Model(const Dataset& data, std::vector<Coding> codings, std::vector<Term> terms,
        std::span<const Term> deferred = {});

  const doe::Study& study() const { return data_->study; }
  const std::vector<Coding>& codings() const { return codings_; }
  const std::vector<Term>& terms() const { return terms_; }
  /// One for each term.
  const std::vector<ColumnGroup>& groups() const { return groups_; }
  std::size_t width() const { return groups_.back().first + groups_.back().count; }

  /// "a", "a:b", "a^2".
  std::string name(const Term& term) const;
  /// The positions of the terms that contain it.
  std::vector<std::size_t> relatives_of(const Term& term) const;
  std::size_t term_of(std::size_t column) const;
  /// Whether a term has the factor, and whether one takes it level by level.
  bool uses(std::size_t factor) const { return used_[factor]; }
  bool by_level(std::size_t factor) const { return by_level_[factor]; }
  /// Whether it changes only from one whole plot to the next.
  bool is_whole_plot(const Term& term) const;

  /// A setting that is `unknown`, and block 0, stand for the average over levels, or else for the
  /// centre. False if the run has a level that was never observed.
  bool fill(const doe::Run& run, SparseRow& row) const;
  /// Appends one term's entries.
  bool append(std::size_t term, const doe::Run& run, SparseRow& row) const;
  /// A run in which everything is averaged.
  doe::Run average_run() const;

 private:
  std::size_t width_of(const Term& term) const;
  bool append_product(const Term& term, std::size_t first, const doe::Run& run,
                      SparseRow& row) const;

  const Dataset* data_;
  std::vector<Coding> codings_;
  std::vector<Term> terms_;
  std::vector<ColumnGroup> groups_;
  std::vector<bool> used_;
  std::vector<bool> by_level_;
  int blocks_ = 1;
  int whole_plots_ = 0;
};

}  // namespace tilewise::analysis
