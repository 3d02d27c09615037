#include "cuda/kernel.hpp"

#include "base/error.hpp"

namespace tilewise::cuda {
namespace {

LaunchAttribute cluster_attribute(Dim3 cluster) {
  return {LaunchAttributeId::cluster_dimension, {cluster.x, cluster.y, cluster.z}};
}

/// Graphs gained dependent edges in CUDA 12.3. Before it, kernels launch the ordinary way.
bool captures_dependent_launch() {
  static const bool captures = driver_version() >= 12030;
  return captures;
}

std::string describe_extents(Dim3 extents) {
  return fmt::format("{}x{}x{}", extents.x, extents.y, extents.z);
}

}  // namespace

SharedModule load_module(const char* cubin, std::string_view name) {
  const auto module = std::make_shared<Owned<ModuleHandle, &Driver::module_unload>>();
  ModuleHandle* const handle = module->receive();
  const ScopedRelaxedCapture relaxed;
  const Result loaded = driver().module_load_data(handle, cubin);
  const bool foreign = loaded == Result::invalid_image || loaded == Result::no_binary_for_gpu;
  check(loaded, fmt::format("loading {}{}", name,
                            foreign ? ", built for another GPU or a newer driver," : ""));
  return module;
}

Kernel::Kernel(SharedModule module, std::string name, const KernelOptions& options)
    : module_(std::move(module)), name_(std::move(name)) {
  const Driver& api = driver();
  const ScopedRelaxedCapture relaxed;
  check(api.module_get_function(&function_, module_->get(), name_.c_str()),
        fmt::format("finding the kernel '{}'", name_));
  if (options.shared_bytes > 0) {
    check(api.func_set_attribute(function_, FunctionAttribute::max_dynamic_shared_size_bytes,
                                 static_cast<int>(options.shared_bytes)),
          fmt::format("giving {} {} bytes of shared memory", name_, options.shared_bytes));
  }
}

void Kernel::launch_with(const Launch& launch, std::span<const void* const> arguments) const {
  LaunchAttribute attributes[2];
  unsigned count = 0;
  if (launch.cluster.x * launch.cluster.y * launch.cluster.z != 1) {
    attributes[count++] = cluster_attribute(launch.cluster);
  }
  if (launch.dependent && captures_dependent_launch()) {
    attributes[count++] = {LaunchAttributeId::programmatic_stream_serialization, {1}};
  }
  const LaunchConfig config{launch.grid,   launch.block, launch.shared_bytes,
                            launch.stream, attributes,   count};
  const Result result =
      driver().launch_kernel_ex(&config, function_, const_cast<void**>(arguments.data()), nullptr);
  if (result == Result::success) return;
  throw_driver_error(
      result, fmt::format("launching {} (grid {}, block {}, cluster {}, {} bytes of shared memory)",
                          name_, describe_extents(launch.grid), describe_extents(launch.block),
                          describe_extents(launch.cluster), launch.shared_bytes));
}

int Kernel::attribute(FunctionAttribute which) const {
  int value = 0;
  check(driver().func_get_attribute(&value, which, function_), "reading a kernel's attribute");
  return value;
}

int Kernel::resident_blocks_per_sm(int threads, unsigned shared_bytes) const {
  int blocks = 0;
  check(driver().occupancy_max_active_blocks(&blocks, function_, threads, shared_bytes),
        "counting a kernel's resident blocks");
  return blocks;
}

int Kernel::resident_clusters(const Launch& launch) const {
  const LaunchAttribute cluster = cluster_attribute(launch.cluster);
  const LaunchConfig config{launch.cluster, launch.block, launch.shared_bytes,
                            nullptr,        &cluster,     1};
  int clusters = 0;
  check(driver().occupancy_max_active_clusters(&clusters, function_, &config),
        "counting a kernel's resident clusters");
  return clusters;
}

}  // namespace tilewise::cuda
