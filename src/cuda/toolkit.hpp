#pragma once

#include <filesystem>
#include <string_view>
#include <vector>

#include "base/shared_library.hpp"

namespace tilewise::cuda {

/// A library of the CUDA toolkit, which NVIDIA also ships as a Python wheel.
struct ToolkitLibrary {
  /// "NVRTC"
  std::string_view title;
  /// "nvrtc", for libnvrtc.so.13.
  std::string_view stem;
  /// The variable that names its file or folder: "TILEWISE_NVRTC".
  const char* variable;
  /// "nvidia-cuda-nvrtc", to which CUDA 12 adds "-cu12".
  std::string_view wheel;
  /// Where CUDA 12's wheel puts it, below nvidia/: "cuda_nvrtc".
  std::string_view wheel_folder;
  /// If given, the search passes over copies that fail this.
  bool (*is_usable)(const SharedLibrary&) = nullptr;
};

/// Where a CUDA toolkit may be installed, in the order of preference.
std::vector<std::filesystem::path> toolkit_roots();

/// The folders that a PATH-like variable lists.
std::vector<std::filesystem::path> paths_in_variable(const char* variable);

/// Where the wheels of the Python environments in reach are unpacked.
std::vector<std::filesystem::path> python_package_folders();

/// Where the library may be, beyond the loader's own path, in the order of preference.
std::vector<std::filesystem::path> toolkit_folders(const ToolkitLibrary& library);

/// Takes what the library's variable names; else a copy that the process has loaded, one on the
/// loader's path, or one in `toolkit_folders`, preferring versions that the driver can run. Throws
/// Error, saying how to install it.
SharedLibrary open_toolkit_library(const ToolkitLibrary& library);

/// Whether `load` gets by without an Error.
bool can_load(void (*load)());

/// Whether the driver can run code from this major version of CUDA; true if there is no driver.
bool driver_supports(int cuda_major);

}  // namespace tilewise::cuda
