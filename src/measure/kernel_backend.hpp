#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>

#include "measure/kernel_spec.hpp"
#include "measure/runner.hpp"

namespace tilewise {

/// The device refused or spoilt one configuration. Another may do better.
class LaunchFailure : public Error {
 public:
  LaunchFailure(Status status, const std::string& message) : Error(message), status_(status) {}
  Status status() const { return status_; }

 private:
  Status status_;
};

/// One of the kernels that a configuration launches.
struct KernelStage {
  const KernelProgram* kernel;
  const Binary* binary;
  LaunchShape shape;
};

/// What differs between CUDA, OpenCL and the host. The methods are called in the order below, and
/// those from `load` on again for each configuration.
class KernelBackend {
 public:
  struct Device {
    std::string name;
    std::string versions;
    bool is_cpu = false;
    /// Empty unless NVML may know the device.
    std::string pci_address;
    /// The devices that its number chooses among.
    int count = 1;
  };

  virtual ~KernelBackend() = default;

  virtual Device device() const = 0;
  /// Takes nothing from a cache without reading the headers, which is how they come to be known.
  /// `scratch` is an empty folder.
  virtual Build compile(const KernelProgram& program, const std::string& source,
                        const LaunchShape& shape, const std::filesystem::path& scratch) = 0;
  virtual void allocate() = 0;

  /// Readies the kernels, and gives each argument its content afresh.
  virtual void load(std::span<const KernelStage> stages, std::span<const std::string> contents) = 0;
  /// Launches them in turn `count` times, and waits.
  virtual void launch(int count) = 0;
  virtual std::string download(std::size_t argument) = 0;
  /// A function that times them once more, in milliseconds. Valid until the next `load`.
  virtual std::function<double()> timer(bool cold_cache) = 0;
  /// The share of a multiprocessor's warps that they can fill at least, if the driver tells.
  virtual std::optional<double> occupancy() { return std::nullopt; }
};

// `spec` must outlive the backend.

/// With the name or file of a GPU's description, it needs no GPU, and can only compile.
std::unique_ptr<KernelBackend> make_cuda_backend(const KernelSpec& spec,
                                                 const std::string& described_gpu);
std::unique_ptr<KernelBackend> make_host_backend(const KernelSpec& spec);
std::unique_ptr<KernelBackend> make_opencl_backend(const KernelSpec& spec);

}  // namespace tilewise
