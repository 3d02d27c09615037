#include <algorithm>
#include <string>

#include "base/error.hpp"
#include "cuda/cublaslt_api.hpp"
#include "tilewise/blas.h"
#include "tilewise/matmul.hpp"

namespace tilewise {
namespace {

namespace lt = cuda::lt;

thread_local std::string last_c_error;

int failure(lt::Status status, const char* message) {
  last_c_error = message;
  return static_cast<int>(status);
}

std::optional<DType> output_dtype(int type) {
  if (type == static_cast<int>(lt::DataType::bf16)) return DType::bf16;
  if (type == static_cast<int>(lt::DataType::f16)) return DType::f16;
  if (type == static_cast<int>(lt::DataType::f32)) return DType::f32;
  return std::nullopt;
}

std::optional<DType> input_dtype(int type, int compute_type) {
  const std::optional<DType> dtype = output_dtype(type);
  const bool wide = dtype == DType::f32;
  // As in cuBLAS, the compute type may be given as a data type.
  if (compute_type == static_cast<int>(lt::DataType::f32)) {
    compute_type = static_cast<int>(lt::ComputeType::f32);
  }
  if (compute_type != static_cast<int>(wide ? lt::ComputeType::tf32 : lt::ComputeType::f32))
    return std::nullopt;
  return wide ? DType::tf32 : dtype;
}

/// A transposed operand's layout, once the whole product is transposed.
Layout layout_of(int transpose, char name) {
  if (transpose < 0 || transpose > 2) {
    reject("the operation on {} is {}; expected CUBLAS_OP_N, CUBLAS_OP_T or CUBLAS_OP_C", name,
           transpose);
  }
  return transpose == 0 ? Layout::row : Layout::col;
}

void check_leading_dimension(const char* name, int given, int rows) {
  if (given < std::max(rows, 1))
    reject("{} is {}; expected at least {}", name, given, std::max(rows, 1));
}

}  // namespace
}  // namespace tilewise

int tilewise_gemm_ex(CUstream_st* stream, int transpose_a, int transpose_b, int m, int n, int k,
                     const void* alpha, const void* a, int a_type, int lda, const void* b,
                     int b_type, int ldb, const void* beta, void* c, int c_type, int ldc,
                     int compute_type, int /*algorithm*/) try {
  using namespace tilewise;
  const std::optional<DType> input = input_dtype(a_type, compute_type);
  const std::optional<DType> output = output_dtype(c_type);
  if (!input || !output || b_type != a_type ||
      (input == DType::tf32 && (transpose_a == 0 || transpose_b != 0))) {
    return failure(lt::Status::not_supported,
                   "these types are not supported; tilewise/blas.h lists those that are");
  }
  if (m < 0 || n < 0 || k < 0) reject("m, n and k are {}, {} and {}; expected 0 or more", m, n, k);
  if (alpha == nullptr || beta == nullptr) reject("alpha and beta must point to floats");
  check_leading_dimension("lda", lda, transpose_a == 0 ? m : k);
  check_leading_dimension("ldb", ldb, transpose_b == 0 ? k : n);
  check_leading_dimension("ldc", ldc, m);

  // Column-major C = A·B is row-major Cᵀ = Bᵀ·Aᵀ. As in BLAS, A and B aren't read if alpha is 0.
  const float scale = *static_cast<const float*>(alpha);
  matmul({.m = n,
          .n = m,
          .k = scale == 0 ? 0 : k,
          .dtype = *input,
          .a_layout = layout_of(transpose_b, 'B'),
          .b_layout = layout_of(transpose_a, 'A'),
          .out_dtype = output},
         {.a = b,
          .b = a,
          .d = c,
          .c = c,
          .alpha = scale,
          .beta = *static_cast<const float*>(beta),
          .lda = ldb,
          .ldb = lda,
          .ldd = ldc,
          .ldc = ldc},
         stream);
  return 0;
} catch (const tilewise::InputError& error) {
  return tilewise::failure(tilewise::lt::Status::invalid_value, error.what());
} catch (const std::exception& error) {
  return tilewise::failure(tilewise::lt::Status::execution_failed, error.what());
}

const char* tilewise_last_error() { return tilewise::last_c_error.c_str(); }
