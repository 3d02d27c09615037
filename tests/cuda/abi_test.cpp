// Checks our declarations of CUDA's interfaces against NVIDIA's headers, where those are installed.

#include <gtest/gtest.h>

#include <type_traits>

#include "cuda/cublaslt_api.hpp"
#include "cuda/driver_api.hpp"

#if __has_include(<cuda.h>) && __has_include(<cublasLt.h>)
#include <cublasLt.h>
#include <cuda.h>

namespace tilewise::cuda {
namespace {

template <typename Ours, typename Theirs>
constexpr bool is_passed_alike = sizeof(Ours) == sizeof(Theirs) &&
                                 std::is_floating_point_v<Ours> == std::is_floating_point_v<Theirs>;

template <typename OurResult, typename... Ours, typename TheirResult, typename... Theirs>
constexpr bool is_called_alike(OurResult (*)(Ours...), TheirResult (*)(Theirs...)) {
  return is_passed_alike<OurResult, TheirResult> && (is_passed_alike<Ours, Theirs> && ...);
}

TEST(Abi, FunctionsTakeTheSameArguments) {
#define CHECK_FUNCTION(name, symbol, parameters) \
  static_assert(is_called_alike(decltype(Table::name){}, decltype(&(symbol)){}));
  {
    using Table = Driver;
    TILEWISE_DRIVER_FUNCTIONS(CHECK_FUNCTION)
  }
  using Table = lt::Api;
  TILEWISE_CUBLASLT_FUNCTIONS(CHECK_FUNCTION)
#undef CHECK_FUNCTION
}

#define SAME_OFFSET(Ours, member, Theirs, their_member) \
  static_assert(offsetof(Ours, member) == offsetof(Theirs, their_member))

TEST(Abi, StructsHaveTheSameLayout) {
  static_assert(std::is_same_v<StreamHandle, CUstream>);
  static_assert(sizeof(TensorMap) == sizeof(CUtensorMap));
  static_assert(alignof(TensorMap) >= alignof(CUtensorMap));
  static_assert(sizeof(LaunchAttribute) == sizeof(CUlaunchAttribute));
  SAME_OFFSET(LaunchAttribute, value, CUlaunchAttribute, value);
  static_assert(sizeof(LaunchConfig) == sizeof(CUlaunchConfig));
  SAME_OFFSET(LaunchConfig, block, CUlaunchConfig, blockDimX);
  SAME_OFFSET(LaunchConfig, shared_bytes, CUlaunchConfig, sharedMemBytes);
  SAME_OFFSET(LaunchConfig, stream, CUlaunchConfig, hStream);
  SAME_OFFSET(LaunchConfig, attributes, CUlaunchConfig, attrs);
  SAME_OFFSET(LaunchConfig, attribute_count, CUlaunchConfig, numAttrs);
  static_assert(sizeof(lt::HeuristicResult) == sizeof(cublasLtMatmulHeuristicResult_t));
  SAME_OFFSET(lt::HeuristicResult, workspace_bytes, cublasLtMatmulHeuristicResult_t, workspaceSize);
  SAME_OFFSET(lt::HeuristicResult, state, cublasLtMatmulHeuristicResult_t, state);
}

#define SAME(ours, theirs) static_assert(static_cast<int>(ours) == static_cast<int>(theirs))

TEST(Abi, ConstantsHaveTheSameValues) {
  SAME(Result::success, CUDA_SUCCESS);
  SAME(Result::out_of_memory, CUDA_ERROR_OUT_OF_MEMORY);
  SAME(Result::invalid_image, CUDA_ERROR_INVALID_IMAGE);
  SAME(Result::no_binary_for_gpu, CUDA_ERROR_NO_BINARY_FOR_GPU);
  SAME(Result::not_initialized, CUDA_ERROR_NOT_INITIALIZED);
  SAME(Result::not_found, CUDA_ERROR_NOT_FOUND);
  SAME(Result::not_ready, CUDA_ERROR_NOT_READY);
  SAME(DeviceAttribute::clock_rate_khz, CU_DEVICE_ATTRIBUTE_CLOCK_RATE);
  SAME(DeviceAttribute::multiprocessor_count, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
  SAME(DeviceAttribute::memory_clock_rate_khz, CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE);
  SAME(DeviceAttribute::global_memory_bus_width, CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH);
  SAME(DeviceAttribute::l2_cache_size, CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE);
  SAME(DeviceAttribute::max_threads_per_multiprocessor,
       CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR);
  SAME(DeviceAttribute::compute_capability_major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
  SAME(DeviceAttribute::compute_capability_minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
  SAME(DeviceAttribute::max_shared_memory_per_multiprocessor,
       CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR);
  SAME(DeviceAttribute::max_shared_memory_per_block_optin,
       CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
  SAME(FunctionAttribute::max_threads_per_block, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK);
  SAME(FunctionAttribute::shared_size_bytes, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES);
  SAME(FunctionAttribute::num_regs, CU_FUNC_ATTRIBUTE_NUM_REGS);
  SAME(FunctionAttribute::max_dynamic_shared_size_bytes,
       CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);
  SAME(CaptureMode::global, CU_STREAM_CAPTURE_MODE_GLOBAL);
  SAME(CaptureMode::thread_local_only, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
  SAME(CaptureMode::relaxed, CU_STREAM_CAPTURE_MODE_RELAXED);
  SAME(CaptureStatus::none, CU_STREAM_CAPTURE_STATUS_NONE);
  SAME(CaptureStatus::active, CU_STREAM_CAPTURE_STATUS_ACTIVE);
  SAME(CaptureStatus::invalidated, CU_STREAM_CAPTURE_STATUS_INVALIDATED);
  SAME(LaunchAttributeId::cluster_dimension, CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION);
  SAME(LaunchAttributeId::programmatic_stream_serialization,
       CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION);
  SAME(TensorMapType::uint8, CU_TENSOR_MAP_DATA_TYPE_UINT8);
  SAME(TensorMapType::uint16, CU_TENSOR_MAP_DATA_TYPE_UINT16);
  SAME(TensorMapType::tfloat32, CU_TENSOR_MAP_DATA_TYPE_TFLOAT32);
  SAME(TensorMapInterleave::none, CU_TENSOR_MAP_INTERLEAVE_NONE);
  SAME(TensorMapSwizzle::none, CU_TENSOR_MAP_SWIZZLE_NONE);
  SAME(TensorMapSwizzle::bytes_32, CU_TENSOR_MAP_SWIZZLE_32B);
  SAME(TensorMapSwizzle::bytes_64, CU_TENSOR_MAP_SWIZZLE_64B);
  SAME(TensorMapSwizzle::bytes_128, CU_TENSOR_MAP_SWIZZLE_128B);
  SAME(TensorMapL2Promotion::none, CU_TENSOR_MAP_L2_PROMOTION_NONE);
  SAME(TensorMapL2Promotion::bytes_64, CU_TENSOR_MAP_L2_PROMOTION_L2_64B);
  SAME(TensorMapL2Promotion::bytes_128, CU_TENSOR_MAP_L2_PROMOTION_L2_128B);
  SAME(TensorMapL2Promotion::bytes_256, CU_TENSOR_MAP_L2_PROMOTION_L2_256B);
  SAME(TensorMapFill::zeros, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  SAME(stream_non_blocking, CU_STREAM_NON_BLOCKING);
  SAME(event_record_external, CU_EVENT_RECORD_EXTERNAL);
  SAME(lt::Status::success, CUBLAS_STATUS_SUCCESS);
  SAME(lt::Status::invalid_value, CUBLAS_STATUS_INVALID_VALUE);
  SAME(lt::Status::execution_failed, CUBLAS_STATUS_EXECUTION_FAILED);
  SAME(lt::Status::not_supported, CUBLAS_STATUS_NOT_SUPPORTED);
  SAME(lt::DataType::f32, CUDA_R_32F);
  SAME(lt::DataType::f16, CUDA_R_16F);
  SAME(lt::DataType::bf16, CUDA_R_16BF);
  SAME(lt::DataType::e4m3, CUDA_R_8F_E4M3);
  SAME(lt::DataType::e5m2, CUDA_R_8F_E5M2);
  SAME(lt::ComputeType::f32, CUBLAS_COMPUTE_32F);
  SAME(lt::ComputeType::tf32, CUBLAS_COMPUTE_32F_FAST_TF32);
  SAME(lt::LayoutAttribute::batch_count, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT);
  SAME(lt::LayoutAttribute::batch_stride, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET);
  SAME(lt::Activation::relu, CUBLASLT_EPILOGUE_RELU);
  SAME(lt::Activation::gelu, CUBLASLT_EPILOGUE_GELU);
  SAME(lt::bias_epilogue, CUBLASLT_EPILOGUE_BIAS);
  SAME(lt::OperationAttribute::epilogue, CUBLASLT_MATMUL_DESC_EPILOGUE);
  SAME(lt::OperationAttribute::bias, CUBLASLT_MATMUL_DESC_BIAS_POINTER);
  SAME(lt::OperationAttribute::a_scale, CUBLASLT_MATMUL_DESC_A_SCALE_POINTER);
  SAME(lt::OperationAttribute::b_scale, CUBLASLT_MATMUL_DESC_B_SCALE_POINTER);
  SAME(lt::OperationAttribute::fast_accumulation, CUBLASLT_MATMUL_DESC_FAST_ACCUM);
#if CUDA_VERSION >= 12090
  SAME(lt::OperationAttribute::a_scale_mode, CUBLASLT_MATMUL_DESC_A_SCALE_MODE);
  SAME(lt::OperationAttribute::b_scale_mode, CUBLASLT_MATMUL_DESC_B_SCALE_MODE);
  SAME(lt::ScaleMode::outer_vector, CUBLASLT_MATMUL_MATRIX_SCALE_OUTER_VEC_32F);
  SAME(lt::ScaleMode::vector_128, CUBLASLT_MATMUL_MATRIX_SCALE_VEC128_32F);
  SAME(lt::ScaleMode::block_128x128, CUBLASLT_MATMUL_MATRIX_SCALE_BLK128x128_32F);
#endif
  SAME(lt::OperationAttribute::transpose_a, CUBLASLT_MATMUL_DESC_TRANSA);
  SAME(lt::OperationAttribute::transpose_b, CUBLASLT_MATMUL_DESC_TRANSB);
  SAME(lt::PreferenceAttribute::max_workspace_bytes, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES);
  SAME(lt::PreferenceAttribute::reduction_schemes, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK);
  SAME(lt::reduction_in_compute_type, CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE);
  SAME(lt::PreferenceAttribute::min_alignment_a, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES);
  SAME(lt::PreferenceAttribute::min_alignment_b, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES);
  SAME(lt::PreferenceAttribute::min_alignment_c, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES);
  SAME(lt::PreferenceAttribute::min_alignment_d, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES);
}

}  // namespace
}  // namespace tilewise::cuda

#else
TEST(Abi, MatchesTheHeaders) { GTEST_SKIP() << "needs the CUDA toolkit's headers"; }
#endif
