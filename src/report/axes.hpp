#pragma once

#include <cmath>
#include <string>
#include <vector>

#include "report/plot.hpp"

/// What the kinds of plot share.
namespace tilewise::report {

/// A plot's size, and where its data go, in SVG's units.
struct Frame {
  explicit Frame(PlotSize size);

  /// Wraps a drawing in its <svg>. `description` is for those who cannot see it.
  std::string svg(std::string_view description, std::string_view drawing) const;

  bool is_small;
  double width;
  double height;
  double left;
  double right;
  double top = 8;
  double bottom;
};

/// Places the values of one axis between two coordinates.
class Ruler {
 public:
  /// `margin` is the room left at each end, as a share of the values' span.
  Ruler(const Axis& axis, std::vector<double> values, double start, double end,
        double margin = 0.04);

  bool is_log() const { return log_; }
  double place(double value) const {
    return std::lerp(start_, end_, (warp(value) - low_) / (high_ - low_));
  }
  /// The axis's own, thinned out to fit, or else round numbers.
  std::vector<Tick> ticks() const;

 private:
  double warp(double value) const { return log_ ? std::log10(value) : value; }
  double unwarp(double warped) const { return log_ ? std::pow(10, warped) : warped; }
  std::vector<double> even_ticks() const;
  std::vector<double> log_ticks() const;

  bool log_ = false;
  bool whole_;
  std::vector<Tick> named_;
  double start_;
  double end_;
  double low_ = 0;
  double high_ = 0;
};

/// The grid, the ticks' labels and the titles.
std::string axes_markup(const Frame& frame, const Axis& x, const Ruler& across, const Axis& y,
                        const Ruler& up);

}  // namespace tilewise::report
