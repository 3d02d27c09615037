#include "report/plot.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "base/text.hpp"
#include "report/axes.hpp"

namespace tilewise::report {
namespace {

bool is_drawable(const PlotPoint& point) {
  return std::isfinite(point.x) && std::isfinite(point.y);
}

std::vector<double> coordinates(const std::vector<Series>& all, double PlotPoint::* which) {
  std::vector<double> values;
  for (const Series& series : all) {
    for (const PlotPoint& point : series.points) {
      if (is_drawable(point)) values.push_back(point.*which);
    }
  }
  return values;
}

/// Lets "a:b" wrap after its colon.
std::string breakable(std::string_view label) {
  return join(split(escape_html(label), ':'), ":<wbr>");
}

std::string series_markup(const Series& series, const Ruler& across, const Ruler& up) {
  const double radius = series.points.size() > 500 ? 1.8 : 3.4;
  std::string marks;
  for (const PlotPoint& point : series.points) {
    if (!is_drawable(point)) continue;
    const double x = across.place(point.x);
    const double y = up.place(point.y);
    if (series.mark == Series::Mark::dots) {
      marks += fmt::format(R"(<circle cx="{:.1f}" cy="{:.1f}" r="{}"><title>{}</title></circle>)",
                           x, y, radius, escape_html(point.tip));
      if (point.caption.empty()) continue;
      marks += fmt::format(R"(<text x="{:.1f}" y="{:.1f}" text-anchor="end">{}</text>)", x - 8,
                           y + 4, escape_html(point.caption));
    } else if (series.mark == Series::Mark::steps && !marks.empty()) {
      marks += fmt::format("H{:.1f}V{:.1f}", x, y);
    } else {
      marks += fmt::format("{}{:.1f} {:.1f}", marks.empty() ? 'M' : 'L', x, y);
    }
  }
  if (series.mark != Series::Mark::dots) marks = fmt::format(R"(<path d="{}"/>)", marks);
  return fmt::format("\n<g class=\"c{}\">{}</g>", static_cast<int>(series.colour), marks);
}

}  // namespace

Html xy_plot(const Axis& x, const Axis& y, const std::vector<Series>& series, PlotSize size) {
  const Frame frame(size);
  const Ruler across(x, coordinates(series, &PlotPoint::x), frame.left, frame.right);
  const Ruler up(y, coordinates(series, &PlotPoint::y), frame.bottom, frame.top);
  std::string svg = axes_markup(frame, x, across, y, up);
  std::string legend;
  for (const Series& each : series) {
    svg += series_markup(each, across, up);
    if (each.label.empty()) continue;
    legend += fmt::format(R"(<span><i class="c{}"></i>{}</span>)", static_cast<int>(each.colour),
                          escape_html(each.label));
  }
  return {frame.svg(y.label + " against " + x.label, svg) +
          fmt::format(R"(<p class="legend">{}</p>)", legend)};
}

Html bar_chart(const std::vector<Bar>& bars) {
  double longest = 0;
  for (const Bar& bar : bars) longest = std::max(longest, bar.length);
  std::string markup = R"(<div class="bars">)";
  for (const Bar& bar : bars) {
    markup +=
        fmt::format(R"(<span>{}</span><svg class="c{}"><rect width="{:.1f}%" height="100%"/></svg>)"
                    R"(<span class="number">{}</span>)",
                    breakable(bar.label), static_cast<int>(bar.colour),
                    bar.length > 0 ? 100 * bar.length / longest : 0, escape_html(bar.text));
  }
  return {markup + "</div>"};
}

}  // namespace tilewise::report
