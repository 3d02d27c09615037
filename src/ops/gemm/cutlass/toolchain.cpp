#include "ops/gemm/cutlass/toolchain.hpp"

#include <unistd.h>

#include "base/error.hpp"
#include "base/files.hpp"
#include "base/subprocess.hpp"
#include "base/text.hpp"
#include "cuda/toolkit.hpp"

namespace tilewise::gemm::cutlass {
namespace {

namespace fs = std::filesystem;

/// From the first `marker` to the next comma or the line's end; empty without the marker.
std::string_view word_after(std::string_view text, std::string_view marker) {
  const std::size_t start = text.find(marker);
  if (start == std::string_view::npos) return {};
  text.remove_prefix(start + marker.size());
  return trim(text.substr(0, text.find_first_of(",\n")));
}

/// Of CUTLASS 4 or later, in the folder or its include/. The result still lacks its compiler.
std::optional<Toolchain> cutlass_headers_in(const fs::path& root) {
  for (const fs::path& folder : {root, root / "include"}) {
    const fs::path file = folder / "cutlass/version.h";
    if (::access(file.c_str(), R_OK) != 0) continue;
    const std::string text = read_bytes(file);
    const std::string_view major = word_after(text, "#define CUTLASS_MAJOR");
    if (to_integer(major).value_or(0) < 4) continue;
    return Toolchain{.headers = fs::absolute(folder),
                     .versions = fmt::format("CUTLASS {}.{}.{}", major,
                                             word_after(text, "#define CUTLASS_MINOR"),
                                             word_after(text, "#define CUTLASS_PATCH"))};
  }
  return std::nullopt;
}

Toolchain find_cutlass_headers() {
  if (const auto named = environment_variable("TILEWISE_CUTLASS")) {
    if (auto found = cutlass_headers_in(*named)) return *found;
    reject(
        "TILEWISE_CUTLASS or --cutlass is {}, which has no cutlass/version.h of CUTLASS 4 or "
        "later; name CUTLASS's folder or its include folder",
        *named);
  }
  std::vector<fs::path> roots;
  for (const char* variable : {"CUTLASS_PATH", "CONDA_PREFIX"}) {
    if (const auto root = environment_variable(variable)) roots.emplace_back(*root);
  }
  for (const fs::path& packages : cuda::python_package_folders()) {
    roots.push_back(packages / "cutlass_library/source");
  }
  roots.insert(roots.end(), {"/usr/local", "/usr"});
  for (const fs::path& root : roots) {
    if (auto found = cutlass_headers_in(root)) return *found;
  }
  fail(
      "the headers of CUTLASS 4 or later are not in CUTLASS_PATH, the conda or Python environment, "
      "/usr/local or /usr; run 'pip install --no-deps nvidia-cutlass' or 'conda install -c "
      "conda-forge cutlass', or name their folder with --cutlass or TILEWISE_CUTLASS");
}

fs::path find_nvcc() {
  const auto runs = [](const fs::path& file) {
    std::error_code ignored;
    return fs::is_regular_file(file, ignored) && ::access(file.c_str(), X_OK) == 0;
  };
  if (const auto named = environment_variable("TILEWISE_NVCC")) {
    if (runs(*named)) return fs::absolute(*named);
    reject("TILEWISE_NVCC is {}, which is no program; name nvcc's file, or unset it", *named);
  }
  std::vector<fs::path> folders = cuda::paths_in_variable("PATH");
  for (const fs::path& root : cuda::toolkit_roots()) folders.push_back(root / "bin");
  for (const fs::path& folder : folders) {
    if (runs(folder / "nvcc")) return fs::absolute(folder / "nvcc");
  }
  fail(
      "CUTLASS's kernels need nvcc, which is not on PATH, or in CUDA_HOME or /usr/local/cuda; "
      "install the CUDA toolkit, or set TILEWISE_NVCC");
}

}  // namespace

Toolchain Toolchain::find() {
  const Toolchain found = find_cutlass_headers();
  const fs::path nvcc = find_nvcc();
  const RunResult answer = run_process({{nvcc, "--version"}}, {.timeout_seconds = 60});
  const std::string_view release = word_after(answer.out, "release ");
  const std::int64_t major = to_integer(split(release, '.').front()).value_or(0);
  if (major < 12) {
    fail("{} gives its release as {}; expected CUDA 12.3 or later, so set TILEWISE_NVCC to another",
         nvcc.string(), in_quotes(release));
  }
  return {nvcc, found.headers, fmt::format("{}, nvcc {}", found.versions, release),
          static_cast<int>(major)};
}

}  // namespace tilewise::gemm::cutlass
