#pragma once

#include <array>
#include <functional>
#include <string>
#include <vector>

#include "cuda/buffer.hpp"
#include "cuda/kernel.hpp"
#include "ops/gemm/call.hpp"

namespace tilewise::gemm {

/// How a testbed lays a problem out, where that isn't packed and aligned.
struct Placement {
  /// Elements added to each leading dimension.
  int input_padding = 0;
  int output_padding = 0;
  /// Elements added to each address.
  int input_offset = 0;
  int output_offset = 0;
  /// What `Operands::group_rows` holds. By default padded groups are even, and others are what a
  /// router gives, which has favourites in half of all problems.
  std::vector<std::int32_t> group_rows;
  int group_alignment = 128;
};

struct Verdict {
  /// Empty if all is well.
  std::string fault;
  /// Of the real results' bits and places.
  std::uint64_t checksum = 0;
};

/// Random operands in the current context's memory, and a check of what a kernel makes of them.
class Testbed {
 public:
  Testbed();

  /// So many sets of operands, none overlapping another. They last until the next call. Where the
  /// problem has a residual, beta is 1.
  std::vector<Operands> lay_out(const Problem& problem, int sets = 1,
                                const Placement& placement = {});

  /// Poisons D, the memory around it and the workspace, calls `run`, and compares D with a plain
  /// reference: all of it, or a sample if that would take more than `budget` multiplications. All
  /// of D is checked for having been written, and nothing else.
  Verdict check(const Problem& problem, const Operands& operands, cuda::StreamHandle stream,
                const std::function<void()>& run, double budget = 0x1p27) const;

 private:
  /// Memory that grows on demand, and is handed out from its start.
  struct Pool {
    cuda::DeviceBuffer buffer;
    std::size_t used = 0;

    void* take(std::int64_t elements, int element_bytes, int offset = 0);
    /// Makes room for all that was taken, and starts again. Returns whether the memory is new.
    bool restart();
  };

  explicit Testbed(const std::string& cubin);
  Operands carve(const Problem& problem, const Placement& placement);
  void carve_scales(const Problem& problem, Operands& operands);
  void carve_packed_b(const Problem& problem, Operands& operands);
  void route(const Problem& problem, const Placement& placement);
  void fill_coded(const Problem& problem);
  Pool& random_pool(DType type) { return random_[static_cast<std::size_t>(type)]; }
  void grow(Pool& pool, DType type, float mean, float deviation) const;

  cuda::Kernel fill_;
  cuda::Kernel fill_codes_;
  cuda::Kernel fill_entries_;
  cuda::Kernel compare_;
  cuda::Kernel scan_;
  cuda::DeviceBuffer counts_;
  cuda::DeviceBuffer workspace_{most_workspace_bytes};
  std::array<Pool, 6> random_;
  Pool scales_;
  Pool outputs_;
  Pool codes_;
  Pool entries_;
  Pool powers_;
  cuda::DeviceBuffer group_rows_;
  cuda::DeviceBuffer a_rows_;
};

}  // namespace tilewise::gemm
