/* A C entry point that stands in for cublasGemmEx. */
#pragma once

#include "tilewise/export.h"

#ifdef __cplusplus
extern "C" {
#endif

struct CUstream_st;

/* Column-major C = alpha · op(A) · op(B) + beta · C. It takes cublasGemmEx's arguments and enums,
 * with a stream in the handle's place, and returns a cublasStatus_t. `alpha` and `beta` are floats
 * in host memory, and `algorithm` is ignored.
 *
 * A and B are both CUDA_R_16BF or CUDA_R_16F, with CUBLAS_COMPUTE_32F or CUDA_R_32F; or both
 * CUDA_R_32F, with CUBLAS_COMPUTE_32F_FAST_TF32, A transposed and B not. C is any of those three
 * types. Anything else gives CUBLAS_STATUS_NOT_SUPPORTED. */
TILEWISE_API int tilewise_gemm_ex(struct CUstream_st* stream, int transpose_a, int transpose_b,
                                  int m, int n, int k, const void* alpha, const void* a, int a_type,
                                  int lda, const void* b, int b_type, int ldb, const void* beta,
                                  void* c, int c_type, int ldc, int compute_type, int algorithm);

/* Why this thread's last failed call failed. It lasts until the next failure. */
TILEWISE_API const char* tilewise_last_error(void);

#ifdef __cplusplus
}
#endif
