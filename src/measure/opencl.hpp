#pragma once

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include <memory>
#include <string>
#include <type_traits>
#include <vector>

namespace tilewise::opencl {

// clang-format off
#define TILEWISE_OPENCL_FUNCTIONS(X) \
  X(clGetPlatformIDs) X(clGetDeviceIDs) X(clGetDeviceInfo) \
  X(clCreateContext) X(clReleaseContext) X(clCreateCommandQueue) X(clReleaseCommandQueue) \
  X(clCreateProgramWithSource) X(clCreateProgramWithBinary) X(clBuildProgram) \
  X(clGetProgramBuildInfo) X(clGetProgramInfo) X(clReleaseProgram) \
  X(clCreateKernel) X(clGetKernelInfo) X(clGetKernelWorkGroupInfo) X(clSetKernelArg) \
  X(clReleaseKernel) X(clCreateBuffer) X(clReleaseMemObject) X(clEnqueueWriteBuffer) \
  X(clEnqueueReadBuffer) X(clEnqueueFillBuffer) X(clEnqueueNDRangeKernel) \
  X(clWaitForEvents) X(clGetEventProfilingInfo) X(clReleaseEvent)
// clang-format on

struct Api {
// NOLINTNEXTLINE(bugprone-macro-parentheses): the argument is a declarator.
#define TILEWISE_DECLARE(name) decltype(&::name) name;
  TILEWISE_OPENCL_FUNCTIONS(TILEWISE_DECLARE)
#undef TILEWISE_DECLARE
};

/// OpenCL's loader, opened at the first call. Throws Error if it is not installed.
const Api& api();

/// Throws InputError, listing the devices that there are, if this one is not among them.
cl_device_id find_device(int platform, int device);
/// Of all platforms' devices. Empty if OpenCL is not installed.
std::vector<std::string> device_names();
std::string device_text(cl_device_id device, cl_device_info what);

/// "CL_OUT_OF_RESOURCES (-5)".
std::string error_name(cl_int code);

template <typename Handle, auto release>
struct Releaser {
  void operator()(Handle handle) const { (api().*release)(handle); }
};
template <typename Handle, auto release>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Releaser<Handle, release>>;

using Buffer = Owned<cl_mem, &Api::clReleaseMemObject>;
using Context = Owned<cl_context, &Api::clReleaseContext>;
using Event = Owned<cl_event, &Api::clReleaseEvent>;
using Kernel = Owned<cl_kernel, &Api::clReleaseKernel>;
using Program = Owned<cl_program, &Api::clReleaseProgram>;
using Queue = Owned<cl_command_queue, &Api::clReleaseCommandQueue>;

}  // namespace tilewise::opencl
