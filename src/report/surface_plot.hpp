#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "report/plot.hpp"

namespace tilewise::report {

struct SurfacePoint {
  double x = 0;
  double y = 0;
  /// NaN leaves a hole.
  double z = 0;
};

/// A height over a plane, and the measurements that it was fitted to.
struct Surface {
  struct Mark {
    SurfacePoint point;
    /// The surface's own height there.
    double fitted = 0;
    std::string tip;
  };

  Axis x;
  Axis y;
  Axis z;
  /// Rows of equal length, each with one y. Both coordinates rise.
  std::vector<std::vector<SurfacePoint>> mesh;
  std::vector<Mark> marks;
  /// If the mesh is a mixture's triangle: the names of its left, right and top corners.
  std::vector<std::string> corners;
};

/// Bands of equal height, seen from above.
Html contour_plot(const Surface& surface);
/// The surface in three dimensions, with a stem to each mark.
Html surface_plot(const Surface& surface);

}  // namespace tilewise::report
