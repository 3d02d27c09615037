#include "rank/dense.hpp"

#include <cstring>

namespace tilewise::ranking {
namespace {

using Floats4 = float __attribute__((vector_size(16)));
using Floats8 = float __attribute__((vector_size(32)));
using Floats16 = float __attribute__((vector_size(64)));

/// `Rows` rows of the product, two vectors of columns at a time, summed in registers.
template <typename Vector, std::size_t Rows>
[[gnu::always_inline]] inline void multiply_rows(const StridedMatrix& a, std::size_t first,
                                                 const float* b, std::size_t width, float* out) {
  constexpr std::size_t lanes = sizeof(Vector) / sizeof(float);
  for (std::size_t column = 0; column < width; column += 2 * lanes) {
    float* corner = out + first * width + column;
    Vector left[Rows];
    Vector right[Rows];
#pragma GCC unroll 4
    for (std::size_t row = 0; row < Rows; ++row) {
      std::memcpy(&left[row], corner + row * width, sizeof(Vector));
      std::memcpy(&right[row], corner + row * width + lanes, sizeof(Vector));
    }
    for (std::size_t k = 0; k < a.columns; ++k) {
      Vector b_left;
      Vector b_right;
      std::memcpy(&b_left, b + k * width + column, sizeof(Vector));
      std::memcpy(&b_right, b + k * width + column + lanes, sizeof(Vector));
#pragma GCC unroll 4
      for (std::size_t row = 0; row < Rows; ++row) {
        const float factor = a.data[(first + row) * a.row_stride + k * a.column_stride];
        left[row] += factor * b_left;
        right[row] += factor * b_right;
      }
    }
#pragma GCC unroll 4
    for (std::size_t row = 0; row < Rows; ++row) {
      std::memcpy(corner + row * width, &left[row], sizeof(Vector));
      std::memcpy(corner + row * width + lanes, &right[row], sizeof(Vector));
    }
  }
}

template <typename Vector>
[[gnu::always_inline]] inline void multiply_with(const StridedMatrix& a, const float* b,
                                                 std::size_t width, float* out) {
  std::size_t row = 0;
  for (; row + 4 <= a.rows; row += 4) multiply_rows<Vector, 4>(a, row, b, width, out);
  for (; row < a.rows; ++row) multiply_rows<Vector, 1>(a, row, b, width, out);
}

#ifdef __x86_64__
[[gnu::target("avx512f")]] void multiply_avx512(const StridedMatrix& a, const float* b,
                                                std::size_t width, float* out) {
  multiply_with<Floats16>(a, b, width, out);
}

[[gnu::target("avx")]] void multiply_avx(const StridedMatrix& a, const float* b, std::size_t width,
                                         float* out) {
  multiply_with<Floats8>(a, b, width, out);
}
#endif

}  // namespace

void multiply_add(const StridedMatrix& a, const float* b, std::size_t width, float* out) {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx512f")) return multiply_avx512(a, b, width, out);
  if (__builtin_cpu_supports("avx")) return multiply_avx(a, b, width, out);
#endif
  multiply_with<Floats4>(a, b, width, out);
}

}  // namespace tilewise::ranking
