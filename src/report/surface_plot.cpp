#include "report/surface_plot.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "report/axes.hpp"

namespace tilewise::report {
namespace {

constexpr int band_count = 12;

using Polygon = std::vector<SurfacePoint>;

struct Spot {
  double x;
  double y;
};

/// From deep blue through green to yellow, growing steadily lighter, so that it reads in grey too.
std::string height_colour(double share) {
  static constexpr std::array<std::array<double, 3>, 5> stops{
      {{40, 42, 120}, {37, 99, 190}, {24, 160, 160}, {120, 205, 120}, {250, 230, 100}}};
  const double place = std::clamp(share, 0.0, 0.9999) * (stops.size() - 1);
  const auto i = static_cast<std::size_t>(place);
  const auto mix = [&](int channel) {
    return std::lround(
        std::lerp(stops[i][channel], stops[i + 1][channel], place - static_cast<double>(i)));
  };
  return fmt::format("#{:02x}{:02x}{:02x}", mix(0), mix(1), mix(2));
}

std::string band_colour(int band) { return height_colour(band / (band_count - 1.0)); }

std::vector<double> mesh_values(const Surface& surface, double SurfacePoint::* which) {
  std::vector<double> values;
  for (const Polygon& row : surface.mesh) {
    for (const SurfacePoint& point : row) {
      if (std::isfinite(point.*which)) values.push_back(point.*which);
    }
  }
  return values.empty() ? std::vector{0.0} : values;
}

Polygon mesh_cell(const Surface& surface, std::size_t row, std::size_t from, std::size_t to) {
  return {surface.mesh[row][from], surface.mesh[row][to], surface.mesh[row + 1][to],
          surface.mesh[row + 1][from]};
}

bool has_hole(const Polygon& cell) {
  return std::ranges::any_of(cell, [](const SurfacePoint& point) { return std::isnan(point.z); });
}

/// The part of a cell that is at least so high.
Polygon part_above(const Polygon& cell, double height) {
  Polygon part;
  for (std::size_t i = 0; i < cell.size() && !has_hole(cell); ++i) {
    const SurfacePoint& a = cell[i];
    const SurfacePoint& b = cell[(i + 1) % cell.size()];
    if (a.z >= height) part.push_back(a);
    if ((a.z >= height) == (b.z >= height)) continue;
    const double t = (height - a.z) / (b.z - a.z);
    part.push_back({std::lerp(a.x, b.x, t), std::lerp(a.y, b.y, t), height});
  }
  return part;
}

template <typename Project>
std::string outline(const Polygon& polygon, const Project& project) {
  std::string path;
  for (const SurfacePoint& point : polygon) {
    const Spot spot = project(point);
    path += fmt::format("{}{:.1f} {:.1f}", path.empty() ? 'M' : ' ', spot.x, spot.y);
  }
  return path.empty() ? path : path + 'Z';
}

/// Everything at least so high, with each stretch of whole cells as one piece.
template <typename Project>
std::string region_above(const Surface& surface, double height, const Project& project) {
  const auto is_high = [&](const SurfacePoint& point) { return point.z >= height; };
  std::string path;
  for (std::size_t row = 0; row + 1 < surface.mesh.size(); ++row) {
    const std::size_t cells = surface.mesh[row].size() - 1;
    for (std::size_t from = 0, to = 0; from < cells; from = to) {
      while (to < cells && std::ranges::all_of(mesh_cell(surface, row, to, to + 1), is_high)) ++to;
      if (to == from) ++to;
      path += outline(part_above(mesh_cell(surface, row, from, to), height), project);
    }
  }
  return path;
}

std::string run_dot(Spot spot, const Surface::Mark& mark) {
  return fmt::format(
      R"(<circle class="run" cx="{:.1f}" cy="{:.1f}" r="3.2"><title>{}</title></circle>)", spot.x,
      spot.y, escape_html(mark.tip));
}

std::string text_at(Spot spot, std::string_view anchor, std::string_view text) {
  return fmt::format(R"(<text x="{:.1f}" y="{:.1f}" dy=".35em" text-anchor="{}">{}</text>)", spot.x,
                     spot.y, anchor, escape_html(text));
}

std::string line_between(Spot a, Spot b, std::string_view style) {
  return fmt::format(R"(<line class="{}" x1="{:.1f}" y1="{:.1f}" x2="{:.1f}" y2="{:.1f}"/>)", style,
                     a.x, a.y, b.x, b.y);
}

std::string height_legend(const Surface& surface) {
  const auto [low, high] = std::ranges::minmax(mesh_values(surface, &SurfacePoint::z));
  std::string bands;
  for (int band = 0; band < band_count; ++band)
    bands += fmt::format(R"(<b style="color:{}"></b>)", band_colour(band));
  return fmt::format(
      R"(<p class="legend"><span>{}</span><span class="scale">{}&ensp;{}&ensp;{}</span></p>)",
      escape_html(surface.z.label), display(low), bands, display(high));
}

/// Looks down on the unit cube from beyond its corner at the origin.
class Perspective {
 public:
  explicit Perspective(const Surface& surface)
      : surface_(surface),
        x_(floor_ruler(surface, surface.x, &SurfacePoint::x)),
        y_(floor_ruler(surface, surface.y, &SurfacePoint::y)),
        z_(surface.z, heights(surface), 0, side) {}

  std::string draw() const { return walls() + labels() + solids(); }

 private:
  /// The cube's edge, about as long as it is drawn, which tells a ruler how many ticks fit.
  static constexpr double side = 170;

  /// Runs the way in which the surface rises. One that fell away would be seen edge on.
  static Ruler floor_ruler(const Surface& surface, const Axis& axis, double SurfacePoint::* which) {
    const std::vector<double> places = mesh_values(surface, which);
    const double middle = std::midpoint(std::ranges::min(places), std::ranges::max(places));
    double rise = 0;
    for (const Polygon& row : surface.mesh) {
      for (const SurfacePoint& point : row)
        rise += std::isnan(point.z) ? 0 : (point.*which - middle) * point.z;
    }
    const bool is_reversed = rise < 0 && surface.corners.empty();
    return {axis, places, is_reversed ? side : 0, is_reversed ? 0 : side, 0};
  }

  static std::vector<double> heights(const Surface& surface) {
    std::vector<double> values = mesh_values(surface, &SurfacePoint::z);
    for (const Surface::Mark& mark : surface.marks) values.push_back(mark.point.z);
    return values;
  }

  /// A mesh fine enough for contours has more facets than the eye wants.
  static std::size_t stride_for(std::size_t nodes) { return nodes > 24 && nodes % 2 == 1 ? 2 : 1; }

  static Spot view(const SurfacePoint& p) {
    return {225 + (215 * p.x - 165 * p.y) / side, 282 - (52 * p.x + 70 * p.y + 152 * p.z) / side};
  }
  static Spot beside(const SurfacePoint& p, double dx, double dy) {
    return {view(p).x + dx, view(p).y + dy};
  }
  SurfacePoint in_cube(const SurfacePoint& p) const {
    return {x_.place(p.x), y_.place(p.y), z_.place(p.z)};
  }
  double depth(const SurfacePoint& p) const { return 165 * x_.place(p.x) + 215 * y_.place(p.y); }

  std::string walls() const {
    const Polygon floor = surface_.corners.empty()
                              ? Polygon{{0, 0}, {side, 0}, {side, side}, {0, side}}
                              : Polygon{{0, 0}, {side, 0}, {side / 2, side}};
    std::string svg = fmt::format(R"(<path class="floor" d="{}"/>)", outline(floor, view));
    for (const auto& [value, label] : z_.ticks()) {
      const double z = z_.place(value);
      svg += line_between(view({0, side, z}), view({side, side, z}), "grid") +
             line_between(view({side, side, z}), view({side, 0, z}), "grid") +
             text_at(beside({0, side, z}, -6, 0), "end", label);
    }
    return svg + line_between(view({side, side, 0}), view({side, side, side}), "grid");
  }

  std::string labels() const {
    if (!surface_.corners.empty()) {
      return text_at(beside({0, 0}, 0, 14), "middle", surface_.corners[0]) +
             text_at(beside({side, 0}, 20, 22), "end", surface_.corners[1]) +
             text_at(beside({side / 2, side}, -8, 0), "end", surface_.corners[2]);
    }
    std::string svg;
    for (const auto& [value, label] : x_.ticks())
      svg += text_at(beside({x_.place(value), 0}, 4, 12), "start", label);
    for (const auto& [value, label] : y_.ticks())
      svg += text_at(beside({0, y_.place(value)}, -5, 12), "end", label);
    return svg + text_at(beside({side * 0.65, 0}, 20, 48), "middle", surface_.x.label) +
           text_at(beside({0, side * 0.65}, -25, 58), "middle", surface_.y.label);
  }

  /// The facets and marks, from the farthest to the nearest.
  std::string solids() const {
    const auto project = [&](const SurfacePoint& point) { return view(in_cube(point)); };
    const auto [low, high] = std::ranges::minmax(mesh_values(surface_, &SurfacePoint::z));
    const std::size_t stride = stride_for(surface_.mesh.size());
    std::vector<std::pair<double, std::string>> solids;
    for (std::size_t row = 0; row + stride < surface_.mesh.size(); row += stride) {
      const Polygon& near = surface_.mesh[row];
      const Polygon& far = surface_.mesh[row + stride];
      const std::size_t step = stride_for(near.size());
      for (std::size_t i = 0; i + step < near.size(); i += step) {
        const Polygon cell{near[i], near[i + step], far[i + step], far[i]};
        if (has_hole(cell)) continue;
        const double height = (cell[0].z + cell[1].z + cell[2].z + cell[3].z) / 4;
        solids.emplace_back(
            -(depth(cell[0]) + depth(cell[2])) / 2,
            fmt::format(R"(<path class="facet" color="{}" d="{}"/>)",
                        height_colour(high > low ? (height - low) / (high - low) : 0.5),
                        outline(cell, project)));
      }
    }
    std::ranges::sort(solids);
    std::string svg;
    for (const auto& [distance, markup] : solids) svg += markup;
    // A mark behind the surface shows through faintly, rather than not at all.
    for (const Surface::Mark& mark : surface_.marks) {
      if (std::isnan(mark.fitted)) continue;
      svg += fmt::format(R"(<g opacity="{}">{}{}</g>)", mark.point.z < mark.fitted ? 0.55 : 1,
                         line_between(project(mark.point),
                                      project({mark.point.x, mark.point.y, mark.fitted}), "stem"),
                         run_dot(project(mark.point), mark));
    }
    return svg;
  }

  const Surface& surface_;
  Ruler x_;
  Ruler y_;
  Ruler z_;
};

std::string surface_description(const Surface& surface) {
  return fmt::format("{} over {} and {}", surface.z.label, surface.x.label, surface.y.label);
}

}  // namespace

Html contour_plot(const Surface& surface) {
  const Frame frame(PlotSize::normal);
  const bool is_triangle = !surface.corners.empty();
  const Ruler across(surface.x, mesh_values(surface, &SurfacePoint::x),
                     is_triangle ? 95 : frame.left, is_triangle ? 395 : frame.right, 0);
  const Ruler up(surface.y, mesh_values(surface, &SurfacePoint::y),
                 frame.bottom + (is_triangle ? 12 : 0), is_triangle ? 28 : frame.top, 0);
  const auto project = [&](const SurfacePoint& point) {
    return Spot{across.place(point.x), up.place(point.y)};
  };
  std::string svg = is_triangle ? text_at({95, 306}, "middle", surface.corners[0]) +
                                      text_at({395, 306}, "middle", surface.corners[1]) +
                                      text_at({245, 10}, "middle", surface.corners[2])
                                : axes_markup(frame, surface.x, across, surface.y, up);
  const auto [low, high] = std::ranges::minmax(mesh_values(surface, &SurfacePoint::z));
  for (int band = 0; band < (high > low ? band_count : 1); ++band) {
    svg += fmt::format(R"(<path class="band" color="{}" d="{}"/>)", band_colour(band),
                       region_above(surface, low + (high - low) * band / band_count, project));
  }
  for (const Surface::Mark& mark : surface.marks) svg += run_dot(project(mark.point), mark);
  return {frame.svg("contours of " + surface_description(surface), svg) + height_legend(surface)};
}

Html surface_plot(const Surface& surface) {
  return {Frame(PlotSize::normal)
              .svg("surface of " + surface_description(surface), Perspective(surface).draw()) +
          height_legend(surface)};
}

}  // namespace tilewise::report
