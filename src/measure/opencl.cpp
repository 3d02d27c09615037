#include "measure/opencl.hpp"

#include <array>
#include <map>
#include <utility>

#include "base/error.hpp"
#include "base/shared_library.hpp"

namespace tilewise::opencl {

const Api& api() {
  static const Api loaded = [] {
    std::string why;
    const auto library = SharedLibrary::open("libOpenCL.so.1", &why);
    if (!library) {
      fail("OpenCL is not installed ({}); install your device's driver, or PoCL for the CPU", why);
    }
    Api functions{};
#define TILEWISE_BIND(name) library->bind(functions.name, #name);
    TILEWISE_OPENCL_FUNCTIONS(TILEWISE_BIND)
#undef TILEWISE_BIND
    return functions;
  }();
  return loaded;
}

cl_device_id find_device(int platform, int device) {
  constexpr cl_uint most = 64;
  std::array<cl_platform_id, most> platforms{};
  cl_uint platform_count = 0;
  api().clGetPlatformIDs(most, platforms.data(), &platform_count);
  std::string present;
  for (cl_uint p = 0; p < std::min(platform_count, most); ++p) {
    std::array<cl_device_id, most> devices{};
    cl_uint count = 0;
    api().clGetDeviceIDs(platforms.at(p), CL_DEVICE_TYPE_ALL, most, devices.data(), &count);
    for (cl_uint d = 0; d < std::min(count, most); ++d) {
      if (std::cmp_equal(p, platform) && std::cmp_equal(d, device)) return devices.at(d);
      present += fmt::format("\n  platform {}, device {}: {}", p, d,
                             device_text(devices.at(d), CL_DEVICE_NAME));
    }
  }
  if (present.empty())
    fail("OpenCL has no device; install your device's driver, or PoCL for the CPU");
  reject("OpenCL has no device {} on platform {}; choose one of these:{}", device, platform,
         present);
}

std::string device_text(cl_device_id device, cl_device_info what) {
  std::array<char, 1024> text{};
  api().clGetDeviceInfo(device, what, text.size() - 1, text.data(), nullptr);
  return text.data();
}

std::string error_name(cl_int code) {
#define TILEWISE_NAMED(name) \
  {                          \
    name, #name              \
  }
  static const std::map<cl_int, std::string_view> names{
      TILEWISE_NAMED(CL_MEM_OBJECT_ALLOCATION_FAILURE),
      TILEWISE_NAMED(CL_OUT_OF_RESOURCES),
      TILEWISE_NAMED(CL_OUT_OF_HOST_MEMORY),
      TILEWISE_NAMED(CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST),
      TILEWISE_NAMED(CL_INVALID_VALUE),
      TILEWISE_NAMED(CL_INVALID_COMMAND_QUEUE),
      TILEWISE_NAMED(CL_INVALID_MEM_OBJECT),
      TILEWISE_NAMED(CL_INVALID_BUILD_OPTIONS),
      TILEWISE_NAMED(CL_INVALID_KERNEL_NAME),
      TILEWISE_NAMED(CL_INVALID_ARG_VALUE),
      TILEWISE_NAMED(CL_INVALID_ARG_SIZE),
      TILEWISE_NAMED(CL_INVALID_WORK_GROUP_SIZE),
      TILEWISE_NAMED(CL_INVALID_WORK_ITEM_SIZE),
      TILEWISE_NAMED(CL_INVALID_BUFFER_SIZE),
      TILEWISE_NAMED(CL_INVALID_GLOBAL_WORK_SIZE)};
#undef TILEWISE_NAMED
  const auto found = names.find(code);
  return fmt::format("{} ({})", found == names.end() ? "OpenCL error" : found->second, code);
}

}  // namespace tilewise::opencl
