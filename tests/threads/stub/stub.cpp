// Stands in for the driver, NVRTC and cuBLASLt on a machine with two H100s and an A100. It takes no
// lock, since that would order its callers and hide their races from the thread sanitizer.

#include <algorithm>
#include <atomic>
#include <string>
#include <thread>
#include <utility>

#include "cuda/cublaslt_api.hpp"

using tilewise::cuda::DeviceAttribute;
using tilewise::cuda::LaunchConfig;
using tilewise::cuda::Result;
namespace lt = tilewise::cuda::lt;

struct CUctx_st {
  int device;
};

struct CUfunc_st {
  CUctx_st* context;
  std::string name;
  CUfunc_st* next = nullptr;
};

/// What it compiles to is its source.
struct CUmod_st {
  std::string image;
  CUctx_st* context;
  std::atomic<CUfunc_st*> functions = nullptr;
};

namespace {

constexpr Result invalid_value{1};
constexpr Result invalid_context{201};

constexpr int ampere = 2;
CUctx_st contexts[] = {{0}, {1}, {ampere}};
std::atomic<int> compiles = 0;
thread_local CUctx_st* current = nullptr;
thread_local const char* last_launch = "";

template <typename T, typename U>
Result give(T* answer, U value) {
  *answer = value;
  return Result::success;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): NVIDIA's names
extern "C" {

/// The name of the kernel that this thread launched last, or "cuBLASLt".
const char* stub_last_launch() { return last_launch; }
int stub_compiles() { return compiles.load(std::memory_order_relaxed); }

Result cuDriverGetVersion(int* version) { return give(version, 13000); }
Result cuDeviceGetCount(int* count) { return give(count, std::size(contexts)); }
Result cuDevicePrimaryCtxRetain(CUctx_st** context, int device) {
  return give(context, &contexts[device]);
}
Result cuCtxGetCurrent(CUctx_st** context) { return give(context, current); }
Result cuCtxSetCurrent(CUctx_st* context) { return give(&current, context); }
Result cuCtxGetDevice(int* device) { return give(device, current->device); }
Result cuCtxGetId(CUctx_st* context, unsigned long long* id) {
  return give(id, context->device + 1);
}

Result cuDeviceGetName(char* name, int size, int device) {
  const std::string_view text =
      device == ampere ? "NVIDIA A100-SXM4-80GB" : "NVIDIA H100 80GB HBM3";
  name[text.copy(name, size - 1)] = '\0';
  return Result::success;
}

Result cuDeviceGetAttribute(int* value, DeviceAttribute attribute, int device) {
  using enum DeviceAttribute;
  switch (attribute) {
    case compute_capability_major: return give(value, device == ampere ? 8 : 9);
    case compute_capability_minor: return give(value, 0);
    case multiprocessor_count: return give(value, device == ampere ? 108 : 132);
    case max_shared_memory_per_multiprocessor:
      return give(value, (device == ampere ? 164 : 228) << 10);
    case l2_cache_size: return give(value, 40 << 20);
    case global_memory_bus_width: return give(value, 5120);
    case clock_rate_khz:
    case memory_clock_rate_khz: return give(value, 1'500'000);
    default: return invalid_value;
  }
}

Result cuOccupancyMaxActiveClusters(int* clusters, CUfunc_st* /*function*/,
                                    const LaunchConfig* launch) {
  return give(clusters, (launch->shared_bytes > 114 << 10 ? 120 : 240) / launch->grid.x);
}

Result cuModuleLoadData(CUmod_st** module, const char* image) {
  return give(module, new CUmod_st{image, current});
}

Result cuModuleUnload(CUmod_st* module) {
  for (CUfunc_st* function = module->functions; function != nullptr;)
    delete std::exchange(function, function->next);
  delete module;
  return Result::success;
}

Result cuModuleGetFunction(CUfunc_st** function, CUmod_st* module, const char* name) {
  const bool is_built_in = module->image.starts_with("\177ELF");
  if (!is_built_in && module->image.find(name) == std::string::npos) return Result::not_found;
  auto* const found = new CUfunc_st{module->context, name};
  found->next = module->functions.exchange(found, std::memory_order_relaxed);
  return give(function, found);
}

Result cuLaunchKernelEx(const LaunchConfig* /*launch*/, CUfunc_st* function, void** /*arguments*/,
                        void** /*extra*/) {
  if (function->context != current) return invalid_context;
  return give(&last_launch, function->name.c_str());
}

Result nvrtcVersion(int* major, int* minor) {
  *minor = 0;
  return give(major, 13);
}

Result nvrtcCreateProgram(std::string** program, const char* source) {
  return give(program, new std::string(source));
}

Result nvrtcDestroyProgram(std::string** program) {
  delete *program;
  return Result::success;
}

Result nvrtcCompileProgram() {
  // Long enough for other threads to want the same kernel.
  std::this_thread::sleep_for(std::chrono::milliseconds(5));
  compiles.fetch_add(1, std::memory_order_relaxed);
  return Result::success;
}

Result nvrtcGetCUBINSize(std::string* program, std::size_t* size) {
  return give(size, program->size());
}

Result nvrtcGetCUBIN(std::string* program, char* cubin) {
  std::ranges::copy(*program, cubin);
  return Result::success;
}

Result nvrtcGetProgramLogSize(std::string* /*program*/, std::size_t* size) { return give(size, 0); }
Result nvrtcGetPTXSize() { return invalid_value; }
Result nvrtcGetPTX() { return invalid_value; }
Result nvrtcGetProgramLog() { return invalid_value; }
Result nvrtcAddNameExpression() { return invalid_value; }
Result nvrtcGetLoweredName() { return invalid_value; }
const char* nvrtcGetErrorString() { return "the stub can't do that"; }

Result cublasLtMatmulAlgoGetHeuristic(lt::Library*, lt::Operation*, lt::Layout*, lt::Layout*,
                                      lt::Layout*, lt::Layout*, lt::Preference*, int,
                                      lt::HeuristicResult* results, int* found) {
  *results = {};
  return give(found, 1);
}

Result cublasLtMatmul() { return give(&last_launch, "cuBLASLt"); }
const char* cublasLtGetStatusString() { return "the stub can't do that"; }
std::size_t cublasLtGetVersion() { return 130000; }
}
// NOLINTEND(readability-identifier-naming)
