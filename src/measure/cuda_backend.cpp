#include "measure/cuda_backend.hpp"

#include <algorithm>
#include <array>

#include "base/math.hpp"
#include "device/description.hpp"
#include "measure/cuda_limits.hpp"
#include "measure/gpu_timer.hpp"
#include "measure/kernel_backend.hpp"

namespace tilewise {
namespace {

// If the kernel has more parameters than are listed, the driver meets null, not the heap.
constexpr std::size_t spare_argument_slots = 64;

/// Runs `action`, and blames the configuration for what the driver refuses.
template <typename Action>
auto blaming_configuration(const Action& action) {
  try {
    return action();
  } catch (const cuda::DriverError& error) {
    throw LaunchFailure(Status::runtime_error, error.what());
  }
}

cuda::Dim3 dimensions(const std::array<std::int64_t, 3>& sizes) {
  return {static_cast<unsigned>(sizes[0]), static_cast<unsigned>(sizes[1]),
          static_cast<unsigned>(sizes[2])};
}

/// Kernels that were written for nvcc include these, which NVRTC lacks. It has their functions.
std::vector<cuda::Header> host_header_stand_ins(std::span<const std::filesystem::path> folders) {
  std::vector<cuda::Header> headers;
  for (const char* name :
       {"assert.h", "math.h", "stdio.h", "stdlib.h", "cassert", "cmath", "cstdio"}) {
    const auto has_it = [&](const auto& folder) { return exists(folder / name); };
    if (std::ranges::none_of(folders, has_it)) headers.push_back({name, ""});
  }
  return headers;
}

class CudaBackend final : public KernelBackend {
 public:
  CudaBackend(const KernelSpec& spec, const std::string& described_gpu) : spec_(spec) {
    if (described_gpu == any_gpu ? !cuda::has_gpu() : !described_gpu.empty()) {
      const DeviceDescription description =
          find_device(described_gpu == any_gpu ? "h100" : described_gpu);
      described_ = {.name = description.product,
                    .versions = "NVRTC " + cuda::nvrtc_version().text()};
      limits_ = {description.compute_capability, description.shared_bytes_per_sm};
      return;
    }
    if (const int count = cuda::device_count(); spec.device < 0 || spec.device >= count) {
      reject("there is no CUDA device {}; choose one from 0 to {}", spec.device, count - 1);
    }
    limits_ = {cuda::compute_capability(spec.device),
               cuda::device_attribute(spec.device,
                                      cuda::DeviceAttribute::max_shared_memory_per_multiprocessor)};
  }

  Device device() const override {
    if (described_) return *described_;
    std::array<char, 32> address{};
    cuda::check(cuda::driver().device_get_pci_bus_id(address.data(), address.size(), spec_.device),
                "reading the GPU's address");
    const int driver = cuda::driver_version().value_or(0);
    return {.name = cuda::device_name(spec_.device),
            .versions = fmt::format("CUDA driver {}.{}, NVRTC {}", driver / 1000,
                                    driver % 1000 / 10, cuda::nvrtc_version().text()),
            .pci_address = address.data(),
            .count = cuda::device_count()};
  }

  Build compile(const KernelProgram& program, const std::string& source, const LaunchShape& shape,
                const std::filesystem::path& /*scratch*/) override {
    const auto dropped = [](const std::string& why) {
      return Build{Status::invalid, std::string(dropped_mark) + why};
    };
    if (const auto why = limits_.obstacle(shape)) return dropped(*why);
    try {
      cuda::CompiledKernel compiled =
          cuda::compile(compile_request(spec_, program, source, limits_.architecture()));
      const auto why = limits_.obstacle(shape, compiled.resources);
      Build build = why ? dropped(*why) : Build{};
      build.binaries = {{std::move(compiled.cubin), std::move(compiled.lowered_name)}};
      build.resources = limits_.resources(shape, compiled.resources);
      return build;
    } catch (const cuda::CompileError& error) {
      const bool is_past_limit = error.log().find("too much shared data") != std::string::npos;
      return is_past_limit ? dropped(gist(error.log())) : Build{Status::compile_error, error.log()};
    }
  }

  void allocate() override {
    cuda::use_device(spec_.device);
    timer_.emplace();
    for (const KernelArgument& argument : spec_.arguments) {
      const bool on_device = argument.memory == KernelArgument::Memory::vector;
      buffers_.push_back(on_device ? cuda::DeviceBuffer(argument.bytes()) : cuda::DeviceBuffer());
      addresses_.push_back(buffers_.back().data());
    }
  }

  void load(std::span<const KernelStage> stages, std::span<const std::string> contents) override {
    blaming_configuration([&] {
      burst_.reset();
      loaded_.clear();
      for (const KernelStage& stage : stages) loaded_.push_back(load_kernel(stage, contents));
      for (std::size_t i = 0; i < contents.size(); ++i) {
        if (spec_.arguments[i].fills_symbol) fill_symbol(spec_.arguments[i], contents[i]);
        if (addresses_[i] != nullptr) buffers_[i].upload(std::as_bytes(std::span(contents[i])));
      }
      cuda::synchronize();
    });
  }

  void launch(int count) override {
    blaming_configuration([&] {
      for (int i = 0; i < count; ++i) enqueue();
      timer_->stream().synchronize();
    });
  }

  std::string download(std::size_t argument) override {
    std::string content(buffers_[argument].size(), '\0');
    blaming_configuration(
        [&] { buffers_[argument].download(std::as_writable_bytes(std::span(content))); });
    return content;
  }

  std::function<double()> timer(bool cold_cache) override {
    const auto launcher = [this](cuda::StreamHandle, int) { enqueue(); };
    // All launches share their operands, so only the first of a burst would find the cache cold.
    burst_ = blaming_configuration([&] {
      return cold_cache ? timer_->capture(launcher, {.launches = 1, .cold_l2 = true})
                        : timer_->capture_sized(launcher, {.cold_l2 = false});
    });
    return [this] { return blaming_configuration([&] { return burst_->replay() * 1e-3; }); };
  }

  std::optional<double> occupancy() override {
    constexpr int warp_size = 32;
    int resident =
        cuda::device_attribute(spec_.device, cuda::DeviceAttribute::max_threads_per_multiprocessor);
    const double capacity = resident;
    for (const Loaded& loaded : loaded_) {
      const cuda::Dim3& block = loaded.launch.block;
      const auto threads = static_cast<int>(block.x * block.y * block.z);
      const int blocks = blaming_configuration([&] {
        return loaded.kernel.resident_blocks_per_sm(threads, loaded.launch.shared_bytes);
      });
      resident = std::min(resident, blocks * round_up(threads, warp_size));
    }
    return resident / capacity;
  }

 private:
  struct Loaded {
    cuda::Kernel kernel;
    cuda::Launch launch;
    std::vector<const void*> arguments;
  };

  void enqueue() const {
    for (const Loaded& loaded : loaded_) loaded.kernel.launch_with(loaded.launch, loaded.arguments);
  }

  Loaded load_kernel(const KernelStage& stage, std::span<const std::string> contents) const {
    const LaunchShape& shape = stage.shape;
    const auto shared_bytes = static_cast<unsigned>(dynamic_shared_bytes(shape));
    Loaded loaded{{stage.binary->code, stage.binary->entry},
                  {.grid = dimensions(shape.blocks),
                   .block = dimensions(shape.threads),
                   .shared_bytes = shared_bytes,
                   .stream = timer_->stream().get()}};
    // The compiler's report doesn't show __launch_bounds__.
    const int allowed = loaded.kernel.attribute(cuda::FunctionAttribute::max_threads_per_block);
    if (const auto threads = shape.threads[0] * shape.threads[1] * shape.threads[2];
        threads > allowed) {
      throw LaunchFailure(Status::invalid,
                          fmt::format("{}it needs {} threads in a block, and can have {}",
                                      dropped_mark, threads, allowed));
    }
    if (shared_bytes > 0) {
      cuda::check(
          cuda::driver().func_set_attribute(loaded.kernel.function(),
                                            cuda::FunctionAttribute::max_dynamic_shared_size_bytes,
                                            static_cast<int>(shared_bytes)),
          "asking for shared memory");
    }
    for (const std::size_t place : stage.kernel->arguments) {
      const KernelArgument::Memory memory = spec_.arguments[place].memory;
      if (memory == KernelArgument::Memory::scalar) {
        loaded.arguments.push_back(contents[place].data());
      } else if (memory == KernelArgument::Memory::vector) {
        loaded.arguments.push_back(static_cast<const void*>(&addresses_[place]));
      }
    }
    loaded.arguments.resize(loaded.arguments.size() + spare_argument_slots);
    return loaded;
  }

  /// In each kernel's code that has it.
  void fill_symbol(const KernelArgument& argument, const std::string& content) const {
    // One that is passed as well may be what this configuration uses instead of the symbol.
    bool is_placed = argument.memory != KernelArgument::Memory::symbol;
    for (const Loaded& loaded : loaded_) {
      void* address = nullptr;
      std::size_t bytes = 0;
      const cuda::Result found = cuda::driver().module_get_global(
          &address, &bytes, loaded.kernel.module(), argument.name.c_str());
      if (found == cuda::Result::not_found && (is_placed || &loaded != &loaded_.back())) continue;
      cuda::check(found, fmt::format("finding the symbol '{}'", argument.name));
      cuda::check(
          cuda::driver().memcpy_to_device(address, content.data(), std::min(bytes, content.size())),
          fmt::format("filling the symbol '{}'", argument.name));
      is_placed = true;
    }
  }

  const KernelSpec& spec_;
  std::optional<Device> described_;
  CudaLimits limits_;
  std::optional<measure::GpuTimer> timer_;
  std::vector<cuda::DeviceBuffer> buffers_;
  std::vector<void*> addresses_;
  std::vector<Loaded> loaded_;
  std::optional<measure::Burst> burst_;
};

}  // namespace

cuda::CompileRequest compile_request(const KernelSpec& spec, const KernelProgram& program,
                                     const std::string& source, const std::string& architecture) {
  cuda::CompileRequest request{.name = program.file.filename().string(),
                               .source = source,
                               .flags = spec.compiler_options,
                               .architecture = architecture,
                               .name_expression = program.name,
                               .include_folders = {program.file.parent_path()}};
  std::erase(request.flags, "-O3");  // a habit from nvcc: NVRTC always optimises, and refuses it
  std::ranges::copy(spec.include_folders, std::back_inserter(request.include_folders));
  // For cuda_fp16.h and the like, in a wheel or a toolkit.
  const std::filesystem::path home = cuda::nvrtc_path().parent_path().parent_path();
  for (const auto& folder :
       {home / "include", home / "include/cccl", home.parent_path() / "cuda_runtime/include"}) {
    if (std::filesystem::is_directory(folder)) request.include_folders.push_back(folder);
  }
  request.headers = host_header_stand_ins(request.include_folders);
  return request;
}

std::unique_ptr<KernelBackend> make_cuda_backend(const KernelSpec& spec,
                                                 const std::string& described_gpu) {
  return std::make_unique<CudaBackend>(spec, described_gpu);
}

}  // namespace tilewise
