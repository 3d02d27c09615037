#include "report/axes.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace tilewise::report {

Frame::Frame(PlotSize size)
    : is_small(size == PlotSize::small),
      width(is_small ? 250 : 490),
      height(is_small ? 200 : 320),
      left(is_small ? 46 : 62),
      right(width - 8),
      bottom(height - 44) {}

std::string Frame::svg(std::string_view description, std::string_view drawing) const {
  return fmt::format(
      R"(<svg class="plot{}" viewBox="0 0 {} {}" role="img" aria-label="{}">{}</svg>)",
      is_small ? " small" : "", width, height, escape_html(description), drawing);
}

Ruler::Ruler(const Axis& axis, std::vector<double> values, double start, double end, double margin)
    : whole_(axis.scale == Axis::Scale::counting), named_(axis.ticks), start_(start), end_(end) {
  values.insert(values.end(), axis.reach.begin(), axis.reach.end());
  const auto [least, most] =
      values.empty() ? std::ranges::minmax_result<double>{0, 1} : std::ranges::minmax(values);
  log_ = least > 0 && (axis.scale == Axis::Scale::log ||
                       (axis.scale == Axis::Scale::automatic && most > 5 * least));
  const double span = warp(most) - warp(least);
  const double size = std::abs(warp(most));
  const double room = span > 1e-9 * size ? margin * span : (size > 0 ? 0.05 * size : 1);
  low_ = warp(least) - room;
  high_ = warp(most) + room;
}

std::vector<Tick> Ruler::ticks() const {
  std::vector<Tick> ticks;
  if (named_.empty()) {
    for (const double value : log_&& high_ - low_ > 0.7 ? log_ticks() : even_ticks())
      ticks.push_back({value, fmt::format("{:g}", value)});
    return ticks;
  }
  constexpr double letter_width = 7.5;
  for (const Tick& tick : named_) {
    const auto letters =
        static_cast<double>(ticks.empty() ? 0 : ticks.back().label.size() + tick.label.size() + 2);
    if (ticks.empty() ||
        std::abs(place(tick.value) - place(ticks.back().value)) >= letter_width * letters / 2)
      ticks.push_back(tick);
  }
  return ticks;
}

/// Up to seven, at multiples of 1, 2 or 5 times a power of ten.
std::vector<double> Ruler::even_ticks() const {
  const double least_step =
      (unwarp(high_) - unwarp(low_)) / (std::abs(end_ - start_) < 220 ? 6 : 7);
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

std::vector<double> Ruler::log_ticks() const {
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

std::string axes_markup(const Frame& frame, const Axis& x, const Ruler& across, const Axis& y,
                        const Ruler& up) {
  std::string svg;
  for (const auto& [tick, label] : up.ticks()) {
    svg +=
        fmt::format(R"(<line class="grid" x1="{0}" x2="{1}" y1="{2:.1f}" y2="{2:.1f}"/>)"
                    R"(<text x="{0}" y="{2:.1f}" dx="-7" dy=".35em" text-anchor="end">{3}</text>)",
                    frame.left, frame.right, up.place(tick), escape_html(label));
  }
  for (const auto& [tick, label] : across.ticks()) {
    svg += fmt::format(R"(<line class="grid" x1="{0:.1f}" x2="{0:.1f}" y1="{1}" y2="{2}"/>)"
                       R"(<text x="{0:.1f}" y="{2}" dy="1.4em" text-anchor="middle">{3}</text>)",
                       across.place(tick), frame.top, frame.bottom, escape_html(label));
  }
  const auto title = [](const Axis& axis, const Ruler& ruler) {
    return escape_html(axis.label) + (ruler.is_log() ? ", log scale" : "");
  };
  return svg +
         fmt::format(
             R"svg(<text x="{}" y="{}" text-anchor="middle">{}</text>)svg"
             R"svg(<text transform="rotate(-90)" x="{}" y="8" text-anchor="middle">{}</text>)svg",
             (frame.left + frame.right) / 2, frame.height - 4, title(x, across),
             -(frame.top + frame.bottom) / 2, title(y, up));
}

}  // namespace tilewise::report
