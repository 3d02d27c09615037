#include <algorithm>
#include <random>

#include "base/files.hpp"
#include "base/text.hpp"
#include "measure/kernel_backend.hpp"
#include "measure/opencl.hpp"

namespace tilewise {
namespace {

// Drivers often give the size of the first cache rather than the last.
constexpr cl_ulong least_flush_bytes = 128 * mebibyte;

void check_opencl(cl_int code, std::string_view what) {
  if (code == CL_SUCCESS) return;
  const bool past_limit = code == CL_INVALID_WORK_GROUP_SIZE || code == CL_INVALID_WORK_ITEM_SIZE;
  throw LaunchFailure(past_limit ? Status::invalid : Status::runtime_error,
                      fmt::format("{} failed: {}", what, opencl::error_name(code)));
}

/// Calls one of the functions that return an object, and their error through a last argument.
template <typename Object, typename Function, typename... Arguments>
Object create_opencl(std::string_view what, Function function, Arguments... arguments) {
  cl_int code = CL_SUCCESS;
  Object object(function(arguments..., &code));
  check_opencl(code, what);
  return object;
}

class OpenClBackend final : public KernelBackend {
 public:
  explicit OpenClBackend(const KernelSpec& spec)
      : spec_(spec),
        device_(opencl::find_device(spec.platform, spec.device)),
        context_(create_opencl<opencl::Context>("opening the device", cl_.clCreateContext, nullptr,
                                                1, &device_, nullptr, nullptr)) {}

  Device device() const override {
    return {
        .name = opencl::device_text(device_, CL_DEVICE_NAME),
        .versions = fmt::format("{}, driver {}", opencl::device_text(device_, CL_DEVICE_VERSION),
                                opencl::device_text(device_, CL_DRIVER_VERSION)),
        .is_cpu = (device_number(CL_DEVICE_TYPE) & CL_DEVICE_TYPE_CPU) != 0,
        .count = devices_on_platform()};
  }

  Build compile(const KernelProgram& program, const std::string& source,
                const LaunchShape& /*shape*/, const std::filesystem::path& /*scratch*/) override {
    // The comment keeps a driver's own cache from overlooking a changed header.
    const std::string text = fmt::format("{}// {}\n", source, std::random_device()());
    const char* start = text.c_str();
    const auto built = create_opencl<opencl::Program>(
        "reading the source", cl_.clCreateProgramWithSource, context_.get(), 1, &start, nullptr);

    // Drivers disagree on how to quote a path with spaces, so the kernel's folder goes unnamed.
    std::filesystem::current_path(program.file.parent_path());
    const cl_int code = build_program(built);
    if (code == CL_SUCCESS) return {.binaries = {{binary_of(built), program.name}}};
    const std::string log = log_of(built);
    return {Status::compile_error, log.empty() ? opencl::error_name(code) : log};
  }

  void allocate() override {
    queue_ = create_opencl<opencl::Queue>("making a queue", cl_.clCreateCommandQueue,
                                          context_.get(), device_, CL_QUEUE_PROFILING_ENABLE);
    for (const KernelArgument& argument : spec_.arguments) {
      const bool on_device = argument.memory == KernelArgument::Memory::vector;
      buffers_.push_back(on_device ? buffer(argument.bytes(), argument.name) : nullptr);
    }
  }

  void load(std::span<const KernelStage> stages, std::span<const std::string> contents) override {
    loaded_.clear();
    for (const KernelStage& stage : stages) loaded_.push_back(load_kernel(stage, contents));
    for (std::size_t i = 0; i < contents.size(); ++i) {
      if (!buffers_[i]) continue;
      check_opencl(
          cl_.clEnqueueWriteBuffer(queue_.get(), buffers_[i].get(), CL_TRUE, 0, contents[i].size(),
                                   contents[i].data(), 0, nullptr, nullptr),
          "writing " + spec_.arguments[i].name);
    }
  }

  void launch(int count) override {
    for (int i = 0; i < count; ++i) time_launch();
  }

  std::string download(std::size_t argument) override {
    std::string content(spec_.arguments[argument].bytes(), '\0');
    check_opencl(cl_.clEnqueueReadBuffer(queue_.get(), buffers_[argument].get(), CL_TRUE, 0,
                                         content.size(), content.data(), 0, nullptr, nullptr),
                 "reading an output");
    return content;
  }

  std::function<double()> timer(bool cold_cache) override {
    return [this, cold_cache] {
      if (cold_cache) flush_cache();
      return time_launch();
    };
  }

 private:
  struct Loaded {
    opencl::Kernel kernel;
    std::array<std::size_t, 3> global{};
    std::array<std::size_t, 3> local{};
  };

  Loaded load_kernel(const KernelStage& stage, std::span<const std::string> contents) const {
    const auto& [code, entry] = *stage.binary;
    const auto* binary = reinterpret_cast<const unsigned char*>(code.data());
    const std::size_t size = code.size();
    const auto program =
        create_opencl<opencl::Program>("loading the program", cl_.clCreateProgramWithBinary,
                                       context_.get(), 1, &device_, &size, &binary, nullptr);
    check_opencl(build_program(program), "loading the program");
    Loaded loaded{create_opencl<opencl::Kernel>(fmt::format("finding the kernel '{}'", entry),
                                                cl_.clCreateKernel, program.get(), entry.c_str())};
    set_arguments(loaded.kernel.get(), stage, contents);
    check_local_memory(loaded.kernel.get());
    for (std::size_t i = 0; i < loaded.local.size(); ++i) {
      loaded.local.at(i) = stage.shape.threads.at(i);
      loaded.global.at(i) = loaded.local.at(i) * stage.shape.blocks.at(i);
    }
    return loaded;
  }

  int devices_on_platform() const {
    std::array<cl_platform_id, 1> platform{};
    cl_.clGetDeviceInfo(device_, CL_DEVICE_PLATFORM, sizeof platform, platform.data(), nullptr);
    cl_uint count = 1;
    cl_.clGetDeviceIDs(platform.front(), CL_DEVICE_TYPE_ALL, 0, nullptr, &count);
    return static_cast<int>(count);
  }

  cl_ulong device_number(cl_device_info what) const {
    cl_ulong number = 0;
    cl_.clGetDeviceInfo(device_, what, sizeof number, &number, nullptr);
    return number;
  }

  opencl::Buffer buffer(std::size_t bytes, std::string_view name) const {
    return create_opencl<opencl::Buffer>(fmt::format("allocating {} bytes for {}", bytes, name),
                                         cl_.clCreateBuffer, context_.get(), CL_MEM_READ_WRITE,
                                         bytes, nullptr);
  }

  /// A binary needs the options too: NVIDIA's is PTX, which is compiled only now.
  cl_int build_program(const opencl::Program& program) const {
    std::vector<std::string> options = spec_.compiler_options;
    // Files written for CUDA first often keep this.
    std::erase_if(options,
                  [](const std::string& option) { return option.starts_with("-std=c++"); });
    options.emplace_back("-I.");
    for (const auto& folder : spec_.include_folders) {
      options.push_back("-I" + std::filesystem::proximate(folder).string());
    }
    return cl_.clBuildProgram(program.get(), 1, &device_, join(options, " ").c_str(), nullptr,
                              nullptr);
  }

  std::string log_of(const opencl::Program& program) const {
    std::size_t size = 0;
    cl_.clGetProgramBuildInfo(program.get(), device_, CL_PROGRAM_BUILD_LOG, 0, nullptr, &size);
    std::string log(size, '\0');
    cl_.clGetProgramBuildInfo(program.get(), device_, CL_PROGRAM_BUILD_LOG, size, log.data(),
                              nullptr);
    return std::string(trim(log.substr(0, log.find('\0'))));
  }

  std::string binary_of(const opencl::Program& program) const {
    std::size_t size = 0;
    cl_.clGetProgramInfo(program.get(), CL_PROGRAM_BINARY_SIZES, sizeof size, &size, nullptr);
    std::string binary(size, '\0');
    char* start = binary.data();
    check_opencl(cl_.clGetProgramInfo(program.get(), CL_PROGRAM_BINARIES, sizeof start,
                                      static_cast<void*>(&start), nullptr),
                 "fetching the compiled program");
    return binary;
  }

  void set_arguments(cl_kernel kernel, const KernelStage& stage,
                     std::span<const std::string> contents) const {
    const std::vector<std::size_t>& places = stage.kernel->arguments;
    cl_uint count = 0;
    cl_.clGetKernelInfo(kernel, CL_KERNEL_NUM_ARGS, sizeof count, &count, nullptr);
    if (count != places.size()) {
      throw LaunchFailure(Status::runtime_error,
                          fmt::format("the kernel takes {} arguments, and Arguments lists {}",
                                      count, places.size()));
    }
    auto local_bytes = stage.shape.local_bytes.begin();
    for (cl_uint i = 0; i < count; ++i) {
      const std::size_t place = places[i];
      const auto set = [&](std::size_t size, const void* value) {
        check_opencl(cl_.clSetKernelArg(kernel, i, size, value),
                     "passing " + spec_.arguments[place].name);
      };
      if (cl_mem memory = buffers_[place].get()) {
        set(sizeof(cl_mem), static_cast<const void*>(&memory));
      } else if (spec_.arguments[place].local_count) {
        set(*local_bytes++, nullptr);
      } else {
        set(contents[place].size(), contents[place].data());
      }
    }
  }

  void check_local_memory(cl_kernel kernel) const {
    cl_ulong needed = 0;
    cl_.clGetKernelWorkGroupInfo(kernel, device_, CL_KERNEL_LOCAL_MEM_SIZE, sizeof needed, &needed,
                                 nullptr);
    if (const cl_ulong present = device_number(CL_DEVICE_LOCAL_MEM_SIZE); needed > present) {
      throw LaunchFailure(
          Status::invalid,
          fmt::format("it needs {} bytes of local memory, and the device has {}", needed, present));
    }
  }

  void flush_cache() {
    const cl_ulong bytes =
        std::min(std::max(2 * device_number(CL_DEVICE_GLOBAL_MEM_CACHE_SIZE), least_flush_bytes),
                 device_number(CL_DEVICE_MAX_MEM_ALLOC_SIZE)) &
        ~cl_ulong{3};
    if (!flush_) flush_ = buffer(bytes, "emptying the cache");
    const cl_uint pattern = 0x01020304;  // no memset, which may bypass the cache
    check_opencl(cl_.clEnqueueFillBuffer(queue_.get(), flush_.get(), &pattern, sizeof pattern, 0,
                                         bytes, 0, nullptr, nullptr),
                 "emptying the cache");
  }

  double time_launch() const {
    double milliseconds = 0;
    for (const Loaded& loaded : loaded_) milliseconds += time_kernel(loaded);
    return milliseconds;
  }

  double time_kernel(const Loaded& loaded) const {
    cl_event event = nullptr;
    check_opencl(
        cl_.clEnqueueNDRangeKernel(queue_.get(), loaded.kernel.get(), 3, nullptr,
                                   loaded.global.data(), loaded.local.data(), 0, nullptr, &event),
        "the launch");
    const opencl::Event owned(event);
    check_opencl(cl_.clWaitForEvents(1, &event), "the kernel");
    const auto nanoseconds = [&](cl_profiling_info moment) {
      cl_ulong time = 0;
      check_opencl(cl_.clGetEventProfilingInfo(event, moment, sizeof time, &time, nullptr),
                   "reading the kernel's time");
      return time;
    };
    return 1e-6 * static_cast<double>(nanoseconds(CL_PROFILING_COMMAND_END) -
                                      nanoseconds(CL_PROFILING_COMMAND_START));
  }

  const opencl::Api& cl_ = opencl::api();
  const KernelSpec& spec_;
  cl_device_id device_;
  opencl::Context context_;
  opencl::Queue queue_;
  std::vector<opencl::Buffer> buffers_;
  opencl::Buffer flush_;
  std::vector<Loaded> loaded_;
};

}  // namespace

std::unique_ptr<KernelBackend> make_opencl_backend(const KernelSpec& spec) {
  return std::make_unique<OpenClBackend>(spec);
}

}  // namespace tilewise
