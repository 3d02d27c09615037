#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "report/html.hpp"

/// Plots in SVG, for a Page, whose style gives them their colours.
namespace tilewise::report {

enum class Colour : std::uint8_t { blue, grey, orange, teal, purple, red };

/// A small plot is one of several in a `gallery`.
enum class PlotSize : std::uint8_t { normal, small };

struct Tick {
  double value = 0;
  std::string label;
};

struct Axis {
  enum class Scale : std::uint8_t {
    linear,
    counting,  // linear, with whole ticks
    log,       // linear after all unless every value is positive
    automatic  // log if the values span more than a factor of five
  };

  std::string label;
  Scale scale = Scale::linear;
  /// Instead of round numbers, in rising order.
  std::vector<Tick> ticks;
  /// Values that it spans besides the data's, so that plots can share a scale.
  std::vector<double> reach;
};

struct PlotPoint {
  double x = 0;
  double y = 0;
  /// Shown when a dot is pointed at.
  std::string tip;
  /// Written to the left of a dot.
  std::string caption;
};

struct Series {
  enum class Mark : std::uint8_t { dots, line, steps };

  /// Without one, it is left out of the legend.
  std::string label;
  Mark mark = Mark::dots;
  Colour colour = Colour::blue;
  /// Those that are not finite are left out.
  std::vector<PlotPoint> points;
};

/// Later series are drawn over earlier ones.
Html xy_plot(const Axis& x, const Axis& y, const std::vector<Series>& series,
             PlotSize size = PlotSize::normal);

struct Bar {
  std::string label;
  double length = 0;
  std::string text;
  Colour colour = Colour::blue;
};

/// Horizontal bars, scaled so that the longest fills its row.
Html bar_chart(const std::vector<Bar>& bars);

}  // namespace tilewise::report
