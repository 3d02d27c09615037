#pragma once

// The expert layer's own kernels: their sources and launches.

#include "cuda/kernel.hpp"
#include "device/description.hpp"
#include "moe/params.cuh"
#include "ops/small/fixed.hpp"
#include "tilewise/moe.hpp"

namespace tilewise::experts {

using kernel::moe::RowParams;
using kernel::moe::SortParams;
using kernel::moe::SumParams;

/// Each has several kernels. These last as long as the program.
std::span<const ops::FixedKernel> modules();
const ops::FixedKernel& layer_module(DType dtype);
const ops::FixedKernel& router_module();

/// Each chunk reads the counts of all, so more would be slower.
constexpr int most_chunks = 64;

/// Of the params, each launch fills in what depends on its grid.
class LayerKernels {
 public:
  LayerKernels(const cuda::SharedModule& module, const DeviceDescription& device);

  /// Also casts the rows of `cast`, if it has any.
  void sort(SortParams params, const RowParams& cast, Stream stream) const;
  void prepare_rows(const RowParams& params, Stream stream) const;
  void sum(const SumParams& params, std::int64_t tokens, Stream stream) const;

 private:
  cuda::Launch launch_of(cuda::Dim3 grid, unsigned threads, Stream stream) const {
    return {.grid = grid, .block = {threads}, .stream = stream, .dependent = are_dependent_};
  }
  unsigned blocks_for(const RowParams& params) const;

  cuda::Kernel sort_;
  cuda::Kernel count_;
  cuda::Kernel place_;
  cuda::Kernel rows_;
  cuda::Kernel sum_;
  unsigned resident_row_blocks_;
  bool are_dependent_;
};

class RouterKernels {
 public:
  RouterKernels(const cuda::SharedModule& module, const DeviceDescription& device);

  void route(const kernel::moe::RouterParams& params, Stream stream) const;

 private:
  /// For 1, 2, 4 and so on experts a lane.
  std::vector<cuda::Kernel> by_share_;
  bool are_dependent_;
};

}  // namespace tilewise::experts
