#pragma once

// The part of the CUDA driver's binary interface that Tilewise uses, declared here so that building
// needs no toolkit. tests/cuda/abi_test.cpp checks it against cuda.h.

#include <cstddef>
#include <cstdint>

// CUDA's own tags, so that a cudaStream_t is a StreamHandle.
struct CUctx_st;
struct CUevent_st;
struct CUfunc_st;
struct CUgraph_st;
struct CUgraphExec_st;
struct CUmod_st;
struct CUstream_st;

namespace tilewise::cuda {

static_assert(sizeof(void*) == 8, "device addresses are passed as pointers");

using ContextHandle = CUctx_st*;
using EventHandle = CUevent_st*;
using FunctionHandle = CUfunc_st*;
using GraphHandle = CUgraph_st*;
using GraphExecHandle = CUgraphExec_st*;
using ModuleHandle = CUmod_st*;
using StreamHandle = CUstream_st*;

enum class Result {
  success = 0,
  out_of_memory = 2,
  not_initialized = 3,
  invalid_image = 200,
  no_binary_for_gpu = 209,
  not_found = 500,
  not_ready = 600,
};

enum class DeviceAttribute {
  clock_rate_khz = 13,
  multiprocessor_count = 16,
  memory_clock_rate_khz = 36,
  global_memory_bus_width = 37,
  l2_cache_size = 38,
  max_threads_per_multiprocessor = 39,
  compute_capability_major = 75,
  compute_capability_minor = 76,
  max_shared_memory_per_multiprocessor = 81,
  max_shared_memory_per_block_optin = 97,
};

enum class FunctionAttribute {
  max_threads_per_block = 0,
  shared_size_bytes = 1,
  num_regs = 4,
  max_dynamic_shared_size_bytes = 8,
};

enum class CaptureMode { global, thread_local_only, relaxed };
enum class CaptureStatus { none, active, invalidated };

constexpr unsigned stream_non_blocking = 1;
constexpr unsigned event_record_external = 1;

struct Dim3 {
  unsigned x = 1;
  unsigned y = 1;
  unsigned z = 1;
};

enum class LaunchAttributeId {
  cluster_dimension = 4,
  programmatic_stream_serialization = 6,
};

struct LaunchAttribute {
  LaunchAttributeId id;
  /// A cluster's extents, or a flag, in the first words.
  alignas(8) unsigned value[16];
};

struct LaunchConfig {
  Dim3 grid;
  Dim3 block;
  unsigned shared_bytes = 0;
  StreamHandle stream = nullptr;
  const LaunchAttribute* attributes = nullptr;
  unsigned attribute_count = 0;
};

/// A TMA descriptor. CUDA 12 aligns it to 64 bytes and CUDA 13 to 128.
struct alignas(128) TensorMap {
  std::uint64_t opaque[16];
};

enum class TensorMapType {
  uint8 = 0,
  uint16 = 1,
  uint64 = 4,
  tfloat32 = 11,
};
enum class TensorMapInterleave { none };
enum class TensorMapSwizzle { none, bytes_32, bytes_64, bytes_128 };
enum class TensorMapL2Promotion { none, bytes_64, bytes_128, bytes_256 };
enum class TensorMapFill { zeros };

// X(our name, the symbol, the parameters). Each symbol is the version that CUDA 12.0 calls by the
// plain name; later drivers keep exporting it. A null stream is the legacy default stream.
// clang-format off
#define TILEWISE_DRIVER_FUNCTIONS(X) \
  X(init, cuInit, (unsigned flags)) \
  X(get_error_name, cuGetErrorName, (Result, const char**)) \
  X(get_error_string, cuGetErrorString, (Result, const char**)) \
  X(device_get_count, cuDeviceGetCount, (int*)) \
  X(device_get_name, cuDeviceGetName, (char* name, int size, int device)) \
  X(device_get_pci_bus_id, cuDeviceGetPCIBusId, (char* id, int size, int device)) \
  X(device_get_attribute, cuDeviceGetAttribute, (int*, DeviceAttribute, int device)) \
  X(device_primary_ctx_retain, cuDevicePrimaryCtxRetain, (ContextHandle*, int device)) \
  X(ctx_get_current, cuCtxGetCurrent, (ContextHandle*)) \
  X(ctx_set_current, cuCtxSetCurrent, (ContextHandle)) \
  X(ctx_push_current, cuCtxPushCurrent_v2, (ContextHandle)) \
  X(ctx_pop_current, cuCtxPopCurrent_v2, (ContextHandle*)) \
  X(ctx_get_device, cuCtxGetDevice, (int*)) \
  X(ctx_get_id, cuCtxGetId, (ContextHandle, unsigned long long*)) \
  X(ctx_synchronize, cuCtxSynchronize, ()) \
  X(mem_get_info, cuMemGetInfo_v2, (std::size_t* free, std::size_t* total)) \
  X(mem_alloc, cuMemAlloc_v2, (void**, std::size_t)) \
  X(mem_free, cuMemFree_v2, (void*)) \
  X(memcpy_to_device, cuMemcpyHtoD_v2, (void* to, const void* from, std::size_t)) \
  X(memcpy_to_host, cuMemcpyDtoH_v2, (void* to, const void* from, std::size_t)) \
  X(memset_d8, cuMemsetD8_v2, (void*, std::uint8_t, std::size_t count)) \
  X(memset_d8_async, cuMemsetD8Async, (void*, std::uint8_t, std::size_t count, StreamHandle)) \
  X(stream_create, cuStreamCreate, (StreamHandle*, unsigned flags)) \
  X(stream_destroy, cuStreamDestroy_v2, (StreamHandle)) \
  X(stream_query, cuStreamQuery, (StreamHandle)) \
  X(stream_synchronize, cuStreamSynchronize, (StreamHandle)) \
  X(stream_get_ctx, cuStreamGetCtx, (StreamHandle, ContextHandle*)) \
  X(stream_is_capturing, cuStreamIsCapturing, (StreamHandle, CaptureStatus*)) \
  X(stream_begin_capture, cuStreamBeginCapture_v2, (StreamHandle, CaptureMode)) \
  X(stream_end_capture, cuStreamEndCapture, (StreamHandle, GraphHandle*)) \
  X(thread_exchange_stream_capture_mode, cuThreadExchangeStreamCaptureMode, (CaptureMode*)) \
  X(event_create, cuEventCreate, (EventHandle*, unsigned flags)) \
  X(event_destroy, cuEventDestroy_v2, (EventHandle)) \
  X(event_record_with_flags, cuEventRecordWithFlags, (EventHandle, StreamHandle, unsigned flags)) \
  X(event_synchronize, cuEventSynchronize, (EventHandle)) \
  X(event_elapsed_time, cuEventElapsedTime, (float* ms, EventHandle start, EventHandle end)) \
  X(graph_instantiate, cuGraphInstantiateWithFlags, \
    (GraphExecHandle*, GraphHandle, unsigned long long flags)) \
  X(graph_launch, cuGraphLaunch, (GraphExecHandle, StreamHandle)) \
  X(graph_destroy, cuGraphDestroy, (GraphHandle)) \
  X(graph_exec_destroy, cuGraphExecDestroy, (GraphExecHandle)) \
  X(module_load_data, cuModuleLoadData, (ModuleHandle*, const void* image)) \
  X(module_unload, cuModuleUnload, (ModuleHandle)) \
  X(module_get_function, cuModuleGetFunction, (FunctionHandle*, ModuleHandle, const char* name)) \
  X(module_get_global, cuModuleGetGlobal_v2, \
    (void**, std::size_t* bytes, ModuleHandle, const char* name)) \
  X(func_get_attribute, cuFuncGetAttribute, (int*, FunctionAttribute, FunctionHandle)) \
  X(func_set_attribute, cuFuncSetAttribute, (FunctionHandle, FunctionAttribute, int)) \
  X(occupancy_max_active_blocks, cuOccupancyMaxActiveBlocksPerMultiprocessor, \
    (int*, FunctionHandle, int threads, std::size_t shared_bytes)) \
  X(occupancy_max_active_clusters, cuOccupancyMaxActiveClusters, \
    (int*, FunctionHandle, const LaunchConfig*)) \
  X(launch_kernel_ex, cuLaunchKernelEx, \
    (const LaunchConfig*, FunctionHandle, void** arguments, void** extra)) \
  X(tensor_map_encode_tiled, cuTensorMapEncodeTiled, \
    (TensorMap*, TensorMapType, std::uint32_t rank, const void* address, \
     const std::uint64_t* extents, const std::uint64_t* stride_bytes, const std::uint32_t* box, \
     const std::uint32_t* element_strides, TensorMapInterleave, TensorMapSwizzle, \
     TensorMapL2Promotion, TensorMapFill))
// clang-format on

struct Driver {
// NOLINTNEXTLINE(bugprone-macro-parentheses): the arguments are parts of a declarator.
#define TILEWISE_DECLARE(name, symbol, parameters) Result(*name) parameters;
  TILEWISE_DRIVER_FUNCTIONS(TILEWISE_DECLARE)
#undef TILEWISE_DECLARE
};

}  // namespace tilewise::cuda
