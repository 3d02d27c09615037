#pragma once

namespace tilewise {

enum class Schedule : unsigned char {
  warp_specialized,  ///< one warpgroup multiplies
  pingpong,          ///< two take turns at whole tiles
  cooperative,       ///< two share each tile, or three a tile of 192 rows
  portable,          ///< mma.sync without TMA, for any alignment and any GPU from sm_80
  scalar,            ///< no tensor cores: a block sums `tile_n` elements of D, one by one
};

enum class StoreMethod : unsigned char { tma, direct };

/// The axis along which consecutive tiles run.
enum class Raster : unsigned char { m, n };

/// One way to run a GEMM. With `swap_ab` the kernel computes Dᵀ = Bᵀ·Aᵀ, and every `m` here then
/// runs along the problem's n, and every `n` along its m.
struct Config {
  bool swap_ab = false;
  int tile_m = 0;
  int tile_n = 0;
  int tile_k = 0;
  int stages = 0;
  Schedule schedule = Schedule::warp_specialized;
  /// Neighbouring tiles that load their common operand once.
  int cluster_m = 1;
  int cluster_n = 1;
  /// Blocks that share a tile's k. More than 8, or than 1 in a portable or scalar kernel, need a
  /// workspace.
  int split_k = 1;
  bool persistent = false;
  StoreMethod store = StoreMethod::tma;
  Raster raster = Raster::m;
  /// The width of the bands in which tiles are taken, in clusters.
  int swizzle = 1;

  bool operator==(const Config&) const = default;
};

}  // namespace tilewise
