#pragma once

#include <optional>

#include "space/space.hpp"
#include "tune/sizes/size_process.hpp"

namespace tilewise::search {

/// How configurations cut a problem into blocks, as far as their parameters' names tell: BLOCK_M,
/// tile_m or BM tiles the size M. Tiles of K are the steps of a loop, which SPLIT_K shares out.
class Tiling {
 public:
  Tiling(const Space& space, std::span<const Variables> sizes);

  /// Only for a GPU that is known by this name can waves be counted.
  void set_device(std::string_view product);

  /// How many values `describe` adds to a row's `shape`, and to its `waste`. None without tiles.
  std::size_t shapes() const { return cuts_.empty() ? 0 : cuts_.size() + 2; }
  std::size_t wastes() const { return cuts_.empty() ? 0 : cuts_.size() + 1; }
  void describe(const Variables& size, const Configuration& configuration, SizedRows& rows) const;

  /// Whether it is cut as a matrix product is, on a known GPU.
  bool has_forecast() const;
  /// If so, a rough time: the work of whole waves of whole tiles, and the loads of small tiles.
  double forecast(const Variables& size, const Configuration& configuration) const;

 private:
  struct Cut {
    std::string size;
    bool is_loop = false;
    /// Parameters' places.
    std::size_t tile = 0;
    std::optional<std::size_t> split;

    double tiles(const Variables& sizes, const Configuration& configuration) const;
    double parts(const Configuration& configuration) const;
  };

  double waves(const Variables& size, const Configuration& configuration) const;

  std::vector<Cut> cuts_;
  std::optional<int> sms_;
};

bool may_be_a_tile(const Parameter& parameter);

/// How many times the work doubles, up to `most`, if a count of tiles or waves is rounded up.
double wasted_doublings(double count, double most);

}  // namespace tilewise::search
