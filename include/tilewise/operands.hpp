#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "tilewise/export.h"

namespace tilewise {

/// FP32 scales in device memory, as a matrix with a row for each row of A or each column of B:
///
///     Scaling   a_scales          b_scales
///     tensor    1 × 1             1 × 1
///     row       m × 1             n × 1
///     block     m × ⌈k / 128⌉     ⌈n / 128⌉ × ⌈k / 128⌉
///
/// `Problem::scale_blocks` can change those 128s, and the type that `data` really points to. A
/// packed B has n × 1 if it is NVFP4 or FP8, and otherwise none.
struct Scales {
  const float* data = nullptr;
  std::int64_t rows = 1;
  std::int64_t columns = 1;
  /// Any strides will do. By default the scales are packed, row after row.
  std::optional<std::int64_t> row_stride;
  std::int64_t column_stride = 1;
  std::optional<std::int64_t> batch_stride;
};

/// No call uses more.
constexpr std::size_t most_workspace_bytes = std::size_t{32} << 20;

/// Where a problem's matrices are in device memory. Strides count elements. D must not overlap
/// anything else, except that C may be D.
struct Operands {
  const void* a = nullptr;
  const void* b = nullptr;
  void* d = nullptr;
  /// Row-major like D. It is not read if `beta` is 0.
  const void* c = nullptr;
  float alpha = 1;
  float beta = 0;

  /// Leading dimensions; 0 for a packed matrix.
  std::int64_t lda = 0;
  std::int64_t ldb = 0;
  std::int64_t ldd = 0;
  std::int64_t ldc = 0;

  /// From one matrix of a batch to the next. By default they are adjacent; 0 shares one.
  std::optional<std::int64_t> a_batch_stride;
  std::optional<std::int64_t> b_batch_stride;
  std::optional<std::int64_t> d_batch_stride;
  std::optional<std::int64_t> c_batch_stride;

  /// n values of the output type, by default the same for all of a batch.
  const void* bias = nullptr;
  std::int64_t bias_batch_stride = 0;

  Scales a_scales;
  Scales b_scales;

  /// Contiguous groups: the group of each of the m rows, or −1 for padding. Masked groups: each
  /// group's count of real rows. Rows of D that aren't real are zero in the first case and
  /// undefined in the second. A value out of range can't be reported, but does no harm: a count is
  /// clamped, and a row is padding. Unpadded groups, and those along k: where each group ends. Rows
  /// after the last group are left as they are.
  const std::int32_t* group_rows = nullptr;

  /// Promises that no work that is still running writes B, as with a model's weights. The kernel
  /// then starts loading B before the previous kernel ends.
  bool constant_b = false;

  /// Optional scratch memory, which need not be cleared. With it, a small result with a long k gets
  /// the whole GPU. Calls that may run at the same time each need their own.
  void* workspace = nullptr;
  std::size_t workspace_bytes = 0;

  /// If B is packed, `b` points to its codes and this to its groups' scales. A batch's lie
  /// adjacent.
  const void* b_group_scales = nullptr;
  /// Written if the epilogue quantises: m × ⌈n / 256⌉, one for each 128 columns of D.
  Scales d_scales;

  /// If the problem gathers: for each of its m rows, which of A's `a_row_count` rows that is. A's
  /// scales go by those rows too. An index out of range takes the last row.
  const std::int32_t* a_rows = nullptr;
  std::int64_t a_row_count = 0;
  /// Promises the same of `group_rows` as `constant_b` does of B, which groups need to start early.
  /// It holds if another GEMM has run since they were written.
  bool constant_groups = false;

  /// Memory that the next kernels will read, such as the next layer's weights. Its start is brought
  /// into L2 as this kernel's loads end, which keeps DRAM busy in between. With `constant_b`, a few
  /// rows get the kernel that suits such a chain, which may round differently.
  const void* read_next = nullptr;
  std::size_t read_next_bytes = 0;
};

/// Where the groups of a contiguous grouped problem go in A and D.
struct PaddedGroups {
  std::vector<std::int64_t> first_rows;
  /// To be copied to the device, as `Operands::group_rows`. Its size is the problem's m.
  std::vector<std::int32_t> group_rows;
};

/// Lays out groups with these counts of real rows, for `Constraints::group_alignment`.
TILEWISE_API PaddedGroups pad_groups(std::span<const std::int64_t> rows, int alignment = 128);

}  // namespace tilewise
