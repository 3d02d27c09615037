#include "measure/cuda_backend.hpp"

#include <algorithm>
#include <limits>
#include <numeric>

#include "base/math.hpp"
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

void require_within(std::int64_t needed, std::int64_t limit, std::string_view what) {
  if (needed <= limit) return;
  throw LaunchFailure(Status::invalid,
                      fmt::format("it needs {} {}, and can have {}", needed, what, limit));
}

cuda::Dim3 dimensions(const std::array<std::int64_t, 3>& sizes,
                      const std::array<std::int64_t, 3>& limits, std::string_view what) {
  for (std::size_t i = 0; i < sizes.size(); ++i) {
    require_within(sizes.at(i), limits.at(i), fmt::format("{} along {}", what, "xyz"[i]));
  }
  return {static_cast<unsigned>(sizes[0]), static_cast<unsigned>(sizes[1]),
          static_cast<unsigned>(sizes[2])};
}

class CudaBackend final : public KernelBackend {
 public:
  explicit CudaBackend(const KernelSpec& spec) : spec_(spec) {
    if (const int count = cuda::device_count(); spec.device < 0 || spec.device >= count) {
      reject("there is no CUDA device {}; choose one from 0 to {}", spec.device, count - 1);
    }
  }

  Device device() const override {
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

  Build compile(const KernelProgram& program, const std::string& source) override {
    try {
      cuda::CompiledKernel compiled = cuda::compile(
          compile_request(spec_, program, source, cuda::device_architecture(spec_.device)));
      return {.binary = std::move(compiled.cubin), .entry = std::move(compiled.lowered_name)};
    } catch (const cuda::CompileError& error) {
      return {Status::compile_error, error.log()};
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

  void load(const Build& build, const LaunchShape& shape,
            std::span<const std::string> contents) override {
    blaming_configuration([&] {
      burst_.reset();
      kernel_.emplace(build.binary, build.entry);
      set_shape(shape);
      set_arguments(contents);
    });
  }

  void launch(int count) override {
    blaming_configuration([&] {
      for (int i = 0; i < count; ++i) kernel_->launch_with(launch_, arguments_);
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
    const auto enqueue = [this](cuda::StreamHandle, int) {
      kernel_->launch_with(launch_, arguments_);
    };
    // All launches share their operands, so only the first of a burst would find the cache cold.
    burst_ = blaming_configuration([&] {
      return cold_cache ? timer_->capture(enqueue, {.launches = 1, .cold_l2 = true})
                        : timer_->capture_sized(enqueue, {.cold_l2 = false});
    });
    return [this] { return blaming_configuration([&] { return burst_->replay() * 1e-3; }); };
  }

  std::optional<double> occupancy() override {
    constexpr int warp_size = 32;
    return blaming_configuration([&] {
      const auto threads = static_cast<int>(launch_.block.x * launch_.block.y * launch_.block.z);
      const int blocks = kernel_->resident_blocks_per_sm(threads, launch_.shared_bytes);
      return static_cast<double>(blocks * round_up(threads, warp_size)) /
             cuda::device_attribute(spec_.device,
                                    cuda::DeviceAttribute::max_threads_per_multiprocessor);
    });
  }

 private:
  void set_shape(const LaunchShape& shape) {
    using Attribute = cuda::FunctionAttribute;
    launch_ = {
        .grid = dimensions(shape.blocks, {std::numeric_limits<int>::max(), 65535, 65535}, "blocks"),
        .block = dimensions(shape.threads, {1024, 1024, 64}, "threads"),
        .stream = timer_->stream().get()};
    require_within(shape.threads[0] * shape.threads[1] * shape.threads[2],
                   kernel_->attribute(Attribute::max_threads_per_block), "threads in a block");

    const std::int64_t dynamic =
        std::reduce(shape.local_bytes.begin(), shape.local_bytes.end(), shape.shared_bytes);
    const std::int64_t fixed = kernel_->attribute(Attribute::shared_size_bytes);
    require_within(fixed + dynamic,
                   cuda::device_attribute(spec_.device,
                                          cuda::DeviceAttribute::max_shared_memory_per_block_optin),
                   "bytes of shared memory");
    launch_.shared_bytes = static_cast<unsigned>(dynamic);
    if (dynamic == 0) return;
    cuda::check(cuda::driver().func_set_attribute(kernel_->function(),
                                                  Attribute::max_dynamic_shared_size_bytes,
                                                  static_cast<int>(dynamic)),
                "asking for shared memory");
  }

  void set_arguments(std::span<const std::string> contents) {
    arguments_.clear();
    for (std::size_t i = 0; i < contents.size(); ++i) {
      const KernelArgument& argument = spec_.arguments[i];
      if (argument.fills_symbol) fill_symbol(argument, contents[i]);
      if (argument.memory == KernelArgument::Memory::scalar)
        arguments_.push_back(contents[i].data());
      if (argument.memory == KernelArgument::Memory::vector) {
        buffers_[i].upload(std::as_bytes(std::span(contents[i])));
        arguments_.push_back(static_cast<const void*>(&addresses_[i]));
      }
    }
    arguments_.resize(arguments_.size() + spare_argument_slots);
    cuda::synchronize();
  }

  void fill_symbol(const KernelArgument& argument, const std::string& content) const {
    void* address = nullptr;
    std::size_t bytes = 0;
    const cuda::Result found = cuda::driver().module_get_global(&address, &bytes, kernel_->module(),
                                                                argument.name.c_str());
    // One that is passed as well may be what this configuration uses instead of the symbol.
    if (found == cuda::Result::not_found && argument.memory != KernelArgument::Memory::symbol)
      return;
    cuda::check(found, fmt::format("finding the symbol '{}'", argument.name));
    cuda::check(
        cuda::driver().memcpy_to_device(address, content.data(), std::min(bytes, content.size())),
        fmt::format("filling the symbol '{}'", argument.name));
  }

  const KernelSpec& spec_;
  std::optional<measure::GpuTimer> timer_;
  std::vector<cuda::DeviceBuffer> buffers_;
  std::vector<void*> addresses_;
  std::optional<cuda::Kernel> kernel_;
  cuda::Launch launch_;
  std::vector<const void*> arguments_;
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
  return request;
}

std::unique_ptr<KernelBackend> make_cuda_backend(const KernelSpec& spec) {
  return std::make_unique<CudaBackend>(spec);
}

}  // namespace tilewise
