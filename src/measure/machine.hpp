#pragma once

#include <span>
#include <string>
#include <vector>

/// The names by which results and tables know the hardware that they were measured on.
namespace tilewise {

std::string cpu_name();

/// The CPU and any NVIDIA GPUs, for work of which there is no telling what it uses.
std::string machine_name();

/// The names that this machine answers to: its own, its CPU's, its current CUDA device's and its
/// OpenCL devices'. Loading a driver is slow, so the list ends at the first of `sought`.
std::vector<std::string> local_devices(std::span<const std::string> sought);

}  // namespace tilewise
