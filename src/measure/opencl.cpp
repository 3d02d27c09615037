#include "measure/opencl.hpp"

#include <array>
#include <map>
#include <utility>

#include "base/error.hpp"
#include "base/ranges.hpp"
#include "base/shared_library.hpp"
#include "cuda/toolkit.hpp"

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

namespace {

/// Each platform's.
std::vector<std::vector<cl_device_id>> all_devices() {
  constexpr cl_uint most = 64;
  std::vector<cl_platform_id> platforms(most);
  cl_uint count = 0;
  api().clGetPlatformIDs(most, platforms.data(), &count);
  platforms.resize(std::min(count, most));
  return transformed(platforms, [](cl_platform_id platform) {
    std::vector<cl_device_id> devices(most);
    cl_uint found = 0;
    api().clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, most, devices.data(), &found);
    devices.resize(std::min(found, cl_uint{most}));
    return devices;
  });
}

}  // namespace

cl_device_id find_device(int platform, int device) {
  const std::vector<std::vector<cl_device_id>> devices = all_devices();
  std::string present;
  for (std::size_t p = 0; p < devices.size(); ++p) {
    for (std::size_t d = 0; d < devices[p].size(); ++d) {
      if (std::cmp_equal(p, platform) && std::cmp_equal(d, device)) return devices[p][d];
      present += fmt::format("\n  platform {}, device {}: {}", p, d,
                             device_text(devices[p][d], CL_DEVICE_NAME));
    }
  }
  if (present.empty())
    fail("OpenCL has no device; install your device's driver, or PoCL for the CPU");
  reject("OpenCL has no device {} on platform {}; choose one of these:{}", device, platform,
         present);
}

std::vector<std::string> device_names() {
  std::vector<std::string> names;
  if (!cuda::can_load([] { api(); })) return names;
  for (const std::vector<cl_device_id>& platform : all_devices()) {
    for (cl_device_id device : platform) names.push_back(device_text(device, CL_DEVICE_NAME));
  }
  return names;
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
