#pragma once

// The part of cuBLASLt's binary interface that Tilewise uses, which is the same in CUDA 12 and 13.
// tests/cuda/abi_test.cpp checks it against cublasLt.h.

#include "cuda/driver_api.hpp"

namespace tilewise::cuda::lt {

struct Library;
struct Operation;
struct Layout;
struct Preference;

enum class Status { success = 0, invalid_value = 7, execution_failed = 13, not_supported = 15 };
enum class DataType { f32 = 0, f16 = 2, bf16 = 14, e4m3 = 28, e5m2 = 29 };
enum class ComputeType { f32 = 68, tf32 = 77 };
enum class LayoutAttribute { batch_count = 5, batch_stride = 6 };
enum class Activation { none = 0, relu = 2, gelu = 32 };
constexpr std::uint32_t bias_epilogue = 4;
constexpr std::uint32_t reduction_in_compute_type = 2;

/// All but `scalar` need CUDA 12.9.
enum class ScaleMode { scalar = 0, outer_vector = 3, vector_128 = 4, block_128x128 = 5 };

enum class OperationAttribute {
  transpose_a = 3,
  transpose_b = 4,
  epilogue = 7,
  bias = 8,
  a_scale = 17,
  b_scale = 18,
  fast_accumulation = 25,
  a_scale_mode = 31,
  b_scale_mode = 32,
};

enum class PreferenceAttribute {
  max_workspace_bytes = 1,
  reduction_schemes = 3,
  min_alignment_a = 5,
  min_alignment_b = 6,
  min_alignment_c = 7,
  min_alignment_d = 8,
};

struct Algorithm {
  std::uint64_t opaque[8];
};

struct HeuristicResult {
  Algorithm algorithm;
  std::size_t workspace_bytes;
  Status state;
  float waves;
  int reserved[4];
};

// X(our name, the symbol, the parameters)
// clang-format off
#define TILEWISE_CUBLASLT_FUNCTIONS(X) \
  X(create, cublasLtCreate, (Library**)) \
  X(operation_create, cublasLtMatmulDescCreate, (Operation**, ComputeType, DataType scale)) \
  X(operation_set, cublasLtMatmulDescSetAttribute, \
    (Operation*, OperationAttribute, const void*, std::size_t)) \
  X(operation_destroy, cublasLtMatmulDescDestroy, (Operation*)) \
  X(layout_create, cublasLtMatrixLayoutCreate, \
    (Layout**, DataType, std::uint64_t rows, std::uint64_t columns, std::int64_t ld)) \
  X(layout_set, cublasLtMatrixLayoutSetAttribute, \
    (Layout*, LayoutAttribute, const void*, std::size_t)) \
  X(layout_destroy, cublasLtMatrixLayoutDestroy, (Layout*)) \
  X(preference_create, cublasLtMatmulPreferenceCreate, (Preference**)) \
  X(preference_set, cublasLtMatmulPreferenceSetAttribute, \
    (Preference*, PreferenceAttribute, const void*, std::size_t)) \
  X(preference_destroy, cublasLtMatmulPreferenceDestroy, (Preference*)) \
  X(get_heuristic, cublasLtMatmulAlgoGetHeuristic, \
    (Library*, Operation*, Layout* a, Layout* b, Layout* c, Layout* d, Preference*, int wanted, \
     HeuristicResult*, int* found)) \
  X(matmul, cublasLtMatmul, \
    (Library*, Operation*, const void* alpha, const void* a, Layout*, const void* b, Layout*, \
     const void* beta, const void* c, Layout*, void* d, Layout*, const Algorithm*, \
     void* workspace, std::size_t workspace_bytes, StreamHandle))
// clang-format on

struct Api {
// NOLINTNEXTLINE(bugprone-macro-parentheses): the arguments are parts of a declarator.
#define TILEWISE_DECLARE(name, symbol, parameters) Status(*name) parameters;
  TILEWISE_CUBLASLT_FUNCTIONS(TILEWISE_DECLARE)
#undef TILEWISE_DECLARE
  const char* (*status_string)(Status);
  std::size_t (*version)();
};

}  // namespace tilewise::cuda::lt
