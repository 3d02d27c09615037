#include "report/plot.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace tilewise::report {
namespace {

constexpr double plot_width = 490;
constexpr double plot_height = 320;
constexpr double plot_left = 62;
constexpr double plot_right = plot_width - 8;
constexpr double plot_top = 8;
constexpr double plot_bottom = plot_height - 44;

bool is_drawable(const PlotPoint& point) {
  return std::isfinite(point.x) && std::isfinite(point.y);
}

/// Places the values of one axis between two coordinates.
class Ruler {
 public:
  Ruler(Axis::Scale scale, const std::vector<double>& values, double start, double end)
      : whole_(scale == Axis::Scale::counting), start_(start), end_(end) {
    const auto [least, most] =
        values.empty() ? std::ranges::minmax_result<double>{0, 1} : std::ranges::minmax(values);
    log_ = least > 0 &&
           (scale == Axis::Scale::log || (scale == Axis::Scale::automatic && most > 5 * least));
    const double span = warp(most) - warp(least);
    const double size = std::abs(warp(most));
    const double margin = span > 1e-9 * size ? 0.04 * span : (size > 0 ? 0.05 * size : 1);
    low_ = warp(least) - margin;
    high_ = warp(most) + margin;
  }

  bool is_log() const { return log_; }
  double place(double value) const {
    return std::lerp(start_, end_, (warp(value) - low_) / (high_ - low_));
  }
  std::vector<double> ticks() const {
    return log_ && high_ - low_ > 0.7 ? log_ticks() : even_ticks();
  }

 private:
  double warp(double value) const { return log_ ? std::log10(value) : value; }
  double unwarp(double warped) const { return log_ ? std::pow(10, warped) : warped; }

  /// Three to seven, at multiples of 1, 2 or 5 times a power of ten.
  std::vector<double> even_ticks() const {
    const double least_step = (unwarp(high_) - unwarp(low_)) / 7;
    if (!std::isnormal(least_step)) return {};
    const double unit = std::pow(10, std::floor(std::log10(least_step)));
    double step = 10 * unit;
    for (const double multiple : {5, 2, 1}) {
      if (multiple * unit >= least_step) step = multiple * unit;
    }
    if (whole_) step = std::max(step, 1.0);
    std::vector<double> ticks;
    for (auto i = std::llround(std::ceil(unwarp(low_) / step));
         static_cast<double>(i) * step <= unwarp(high_); ++i) {
      ticks.push_back(static_cast<double>(i) * step);
    }
    return ticks;
  }

  std::vector<double> log_ticks() const {
    const double decades = high_ - low_;
    const int stride = static_cast<int>(decades / 7) + 1;
    std::vector<double> ticks;
    for (int power = static_cast<int>(std::floor(low_)); power <= high_; power += stride) {
      for (const double multiple : {1, 2, 5}) {
        const double warped = power + std::log10(multiple);
        if (warped >= low_ && warped <= high_ && (multiple == 1 || decades < 3))
          ticks.push_back(unwarp(warped));
      }
    }
    return ticks;
  }

  bool log_ = false;
  bool whole_;
  double start_;
  double end_;
  double low_ = 0;
  double high_ = 0;
};

std::vector<double> coordinates(const std::vector<Series>& all, double PlotPoint::* which) {
  std::vector<double> values;
  for (const Series& series : all) {
    for (const PlotPoint& point : series.points) {
      if (is_drawable(point)) values.push_back(point.*which);
    }
  }
  return values;
}

std::string axes_markup(const Axis& x, const Ruler& across, const Axis& y, const Ruler& up) {
  std::string svg;
  for (const double tick : up.ticks()) {
    svg += fmt::format(
        R"(<line class="grid" x1="{0}" x2="{1}" y1="{2:.1f}" y2="{2:.1f}"/>)"
        R"(<text x="{0}" y="{2:.1f}" dx="-7" dy=".35em" text-anchor="end">{3:g}</text>)",
        plot_left, plot_right, up.place(tick), tick);
  }
  for (const double tick : across.ticks()) {
    svg += fmt::format(R"(<line class="grid" x1="{0:.1f}" x2="{0:.1f}" y1="{1}" y2="{2}"/>)"
                       R"(<text x="{0:.1f}" y="{2}" dy="1.4em" text-anchor="middle">{3:g}</text>)",
                       across.place(tick), plot_top, plot_bottom, tick);
  }
  const auto title = [](const Axis& axis, const Ruler& ruler) {
    return escape_html(axis.label) + (ruler.is_log() ? ", log scale" : "");
  };
  return svg +
         fmt::format(
             R"svg(<text x="{}" y="{}" text-anchor="middle">{}</text>)svg"
             R"svg(<text transform="rotate(-90)" x="{}" y="8" text-anchor="middle">{}</text>)svg",
             (plot_left + plot_right) / 2, plot_height - 4, title(x, across),
             -(plot_top + plot_bottom) / 2, title(y, up));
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

Html xy_plot(const Axis& x, const Axis& y, const std::vector<Series>& series) {
  const Ruler across(x.scale, coordinates(series, &PlotPoint::x), plot_left, plot_right);
  const Ruler up(y.scale, coordinates(series, &PlotPoint::y), plot_bottom, plot_top);
  std::string svg = axes_markup(x, across, y, up);
  std::string legend;
  for (const Series& each : series) {
    svg += series_markup(each, across, up);
    if (each.label.empty()) continue;
    legend += fmt::format(R"(<span><i class="c{}"></i>{}</span>)", static_cast<int>(each.colour),
                          escape_html(each.label));
  }
  return {fmt::format(
      R"(<svg class="plot" viewBox="0 0 {} {}" role="img" aria-label="{} against {}">)"
      R"({}</svg><p class="legend">{}</p>)",
      plot_width, plot_height, escape_html(y.label), escape_html(x.label), svg, legend)};
}

Html bar_chart(const std::vector<Bar>& bars) {
  double longest = 0;
  for (const Bar& bar : bars) longest = std::max(longest, bar.length);
  std::string markup = R"(<div class="bars">)";
  for (const Bar& bar : bars) {
    markup +=
        fmt::format(R"(<span>{}</span><svg class="c{}"><rect width="{:.1f}%" height="100%"/></svg>)"
                    R"(<span class="number">{}</span>)",
                    escape_html(bar.label), static_cast<int>(bar.colour),
                    bar.length > 0 ? 100 * bar.length / longest : 0, escape_html(bar.text));
  }
  return {markup + "</div>"};
}

}  // namespace tilewise::report
