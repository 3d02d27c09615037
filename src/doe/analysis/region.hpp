#pragma once

#include <functional>
#include <optional>
#include <set>
#include <span>
#include <vector>

#include "doe/analysis/extent.hpp"
#include "space/random.hpp"

namespace tilewise::analysis {

/// The settings that may be run: within the bounds and constraints, on a level where the factor or
/// a model knows only levels, and not among those that failed in a search.
class Region {
 public:
  Region(const Dataset& data, std::span<const Model* const> models);
  /// Only the part of that which the runs explored.
  static Region explored(const Dataset& data, std::span<const Model* const> models);

  /// Leaves out what lies beyond the settings that are coded -1 and +1.
  void keep_to_cube(std::span<const Coding> codings);

  /// The values that a factor is confined to. None if it can take any between its bounds.
  const std::vector<double>& choices(std::size_t factor) const { return ranges_[factor].choices; }
  double low(std::size_t factor) const { return ranges_[factor].low; }
  double high(std::size_t factor) const { return ranges_[factor].high; }
  std::size_t size() const { return ranges_.size(); }
  bool is_mixture() const { return study_->is_mixture(); }

  /// The nearest value that a factor without choices can take.
  double nearest(std::size_t factor, double setting) const;
  /// A setting that is `unknown` passes.
  bool contains(const doe::Settings& settings) const;
  /// The point itself, or if the runs don't reach so far, one towards their centre.
  doe::Settings pulled_in(doe::Settings settings) const;
  /// Any point within the bounds, whatever the constraints. With `steps`, each range is cut into
  /// that many, and only their ends are drawn.
  doe::Settings draw(Random& random, int steps = 0) const;

 private:
  struct Range {
    double low = 0;
    double high = 0;
    std::vector<double> choices;
  };

  doe::Settings draw_blend(Random& random, int steps) const;

  const doe::Study* study_;
  std::vector<Range> ranges_;
  double blend_rest_ = 0;
  std::set<doe::Settings> failed_;
  std::optional<Extent> extent_;
};

/// NaN where there is no answer.
using Merit = std::function<double(const doe::Settings&)>;

/// The best point of a region. A small discrete one is searched whole; any other by climbing from
/// `starts` and from random points, without derivatives, since desirabilities have corners.
std::optional<doe::Settings> maximize(const Region& region, const Merit& merit,
                                      const std::vector<doe::Settings>& starts);

}  // namespace tilewise::analysis
