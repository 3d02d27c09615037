#pragma once

#include <cstddef>

namespace tilewise::ranking {

constexpr std::size_t dense_width_multiple = 32;

/// A matrix that is read an element at a time, so that transposing it only swaps the strides.
struct StridedMatrix {
  const float* data = nullptr;
  std::size_t rows = 0;
  std::size_t columns = 0;
  std::size_t row_stride = 0;
  std::size_t column_stride = 1;

  StridedMatrix transposed() const { return {data, columns, rows, column_stride, row_stride}; }
};

/// out += a · b, where `b` and `out` are row-major and `width` wide: a multiple of
/// `dense_width_multiple`. It uses the widest vectors that the CPU has, which a portable build of
/// Eigen can't, and gives the same bits with any of them.
void multiply_add(const StridedMatrix& a, const float* b, std::size_t width, float* out);

}  // namespace tilewise::ranking
