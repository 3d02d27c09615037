#include "cuda/toolkit.hpp"

#include <dlfcn.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/log.hpp"
#include "base/text.hpp"
#include "cuda/driver.hpp"

namespace tilewise::cuda {
namespace {

using Paths = std::vector<std::filesystem::path>;

constexpr int cuda_majors[] = {13, 12};

/// The folder of the executable or shared library that holds this code.
std::filesystem::path own_folder() {
  Dl_info info{};
  const bool in_library = ::dladdr(cuda_majors, &info) != 0 &&
                          std::string_view(info.dli_fname).find(".so") != std::string_view::npos;
  std::error_code ignored;
  return std::filesystem::canonical(in_library ? info.dli_fname : "/proc/self/exe", ignored)
      .parent_path();
}

Paths python_prefixes() {
  Paths prefixes;
  for (const char* variable : {"VIRTUAL_ENV", "CONDA_PREFIX"}) {
    if (const auto prefix = environment_variable(variable)) prefixes.emplace_back(*prefix);
  }
  prefixes.push_back(own_folder().parent_path() / ".venv");  // Where scripts/setup installs.
  for (const auto& folder : paths_in_variable("PATH")) {
    std::error_code ignored;
    if (std::filesystem::exists(folder / "python3", ignored)) prefixes.push_back(folder / "..");
  }
  if (const auto home = environment_variable("HOME")) prefixes.emplace_back(*home + "/.local");
  prefixes.emplace_back("/usr/local");
  return prefixes;
}

std::string library_file(const ToolkitLibrary& library, int major) {
  return fmt::format("lib{}.so.{}", library.stem, major);
}

SharedLibrary open_override(const ToolkitLibrary& library, const std::filesystem::path& named) {
  std::string why;
  if (std::filesystem::is_directory(named)) {
    for (const int major : cuda_majors) {
      if (auto found = SharedLibrary::open(named / library_file(library, major), &why)) {
        return *found;
      }
    }
  } else if (auto found = SharedLibrary::open(named, &why)) {
    return *found;
  }
  fail("{} is {}, where {} can't be loaded ({}); name lib{}.so or its folder, or unset it",
       library.variable, named.string(), library.title, why, library.stem);
}

std::optional<SharedLibrary> search_for(const ToolkitLibrary& library, bool supported) {
  std::vector<std::string> files;
  for (const int major : cuda_majors) {
    if (driver_supports(major) == supported) files.push_back(library_file(library, major));
  }
  const auto suits = [&](const std::optional<SharedLibrary>& found) {
    return found && (library.is_usable == nullptr || library.is_usable(*found));
  };
  for (const std::string& file : files) {
    if (auto found = SharedLibrary::already_loaded(file); suits(found)) return found;
  }
  for (const std::string& file : files) {
    if (auto found = SharedLibrary::open(file); suits(found)) return found;
  }
  for (const auto& folder : toolkit_folders(library)) {
    for (const std::string& file : files) {
      if (auto found = SharedLibrary::open(folder / file); suits(found)) return found;
    }
  }
  return std::nullopt;
}

}  // namespace

bool can_load(void (*load)()) {
  try {
    load();
    return true;
  } catch (const Error& error) {
    debug("{}", error.what());
    return false;
  }
}

bool driver_supports(int cuda_major) {
  const auto version = driver_version();
  return !version || cuda_major <= *version / 1000;
}

Paths paths_in_variable(const char* variable) {
  const std::string value = environment_variable(variable).value_or("");
  Paths paths;
  for (const std::string_view piece : split(value, ':')) {
    if (!piece.empty()) paths.emplace_back(piece);
  }
  return paths;
}

Paths python_package_folders() {
  Paths folders = paths_in_variable("PYTHONPATH");
  folders.push_back(own_folder().parent_path());  // We may be in a Python package ourselves.
  for (const auto& prefix : python_prefixes()) {
    std::error_code ignored;
    for (const auto& entry : std::filesystem::directory_iterator(prefix / "lib", ignored)) {
      if (!entry.path().filename().native().starts_with("python3")) continue;
      folders.push_back(entry.path() / "site-packages");
      folders.push_back(entry.path() / "dist-packages");
    }
  }
  return folders;
}

Paths toolkit_roots() {
  Paths roots;
  for (const char* variable : {"CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX"}) {
    if (const auto root = environment_variable(variable)) roots.emplace_back(*root);
  }
  roots.emplace_back("/usr/local/cuda");
  return roots;
}

Paths toolkit_folders(const ToolkitLibrary& library) {
  Paths roots = toolkit_roots();
  for (const auto& packages : python_package_folders()) {
    roots.push_back(packages / "nvidia/cu13");
    roots.push_back(packages / "nvidia" / library.wheel_folder);
  }
  Paths folders;
  for (const auto& root : roots) {
    for (const char* name : {"lib64", "lib"}) {
      std::error_code ignored;
      if (std::filesystem::is_directory(root / name, ignored)) folders.push_back(root / name);
    }
  }
  return folders;
}

SharedLibrary open_toolkit_library(const ToolkitLibrary& library) {
  if (const auto named = environment_variable(library.variable)) {
    return open_override(library, *named);
  }
  // A version too new for this driver can still compile for another machine.
  for (const bool supported : {true, false}) {
    if (auto found = search_for(library, supported)) return *found;
  }
  fail(
      "{} (lib{}.so, of CUDA 12.3 or later) is not on the loader's path, in CUDA_HOME or "
      "/usr/local/cuda, or in the Python environment; install the CUDA toolkit, run "
      "'pip install {}{}', or set {}",
      library.title, library.stem, library.wheel, driver_supports(13) ? "" : "-cu12",
      library.variable);
}

}  // namespace tilewise::cuda
