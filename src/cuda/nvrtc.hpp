#pragma once

#include <compare>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "tilewise/error.hpp"

namespace tilewise::cuda {

struct Header {
  /// As the source includes it.
  std::string name;
  std::string content;
};

struct CompileRequest {
  /// What messages call the source. It is no part of the cache's key.
  std::string name = "kernel.cu";
  std::string source;
  std::vector<Header> headers;
  /// NVRTC's options, such as "-std=c++20" and "-DTILE=64".
  std::vector<std::string> flags;
  /// A real architecture, such as "sm_90a".
  std::string architecture;
  /// The kernel wanted, as C++ names it: "gemm<128, 64>". A source with one kernel needs none.
  std::string name_expression;
  /// Folders of headers on disk. The cache's key holds no path, and the cache reads no header: it
  /// knows them by `include_version`, which must change whenever they do.
  std::vector<std::filesystem::path> include_folders;
  std::string include_version;
  /// Whether the result's `cubin` holds PTX instead.
  bool stops_at_ptx = false;
};

struct KernelResources {
  int registers = 0;
  /// Stored and loaded, added together.
  int spill_bytes = 0;
  int stack_bytes = 0;
  int static_shared_bytes = 0;
};

struct CompiledKernel {
  std::string cubin;
  /// NVRTC's warnings and ptxas's report.
  std::string log;
  /// The kernel's symbol; empty if the source has several and the request named none.
  std::string lowered_name;
  KernelResources resources;
};

/// The compiler refused the source or a flag. The message holds the start of the log.
class CompileError : public Error {
 public:
  CompileError(const std::string& name, std::string log);
  const std::string& log() const { return log_; }

 private:
  std::string log_;
};

struct CompilerVersion {
  int major = 0;
  int minor = 0;

  auto operator<=>(const CompilerVersion&) const = default;
  /// "13.0"
  std::string text() const;
};

/// Whether NVRTC can be loaded. Without it, the next three throw Error, saying how to install it.
bool has_nvrtc();
CompilerVersion nvrtc_version();
std::filesystem::path nvrtc_path();

/// Compiles without the cache and without a GPU. Many threads may call it at once.
CompiledKernel compile(const CompileRequest& request);

/// Reads `ptxas -v`'s report on one kernel, or with no name the largest figures of all.
KernelResources parse_resources(std::string_view log, std::string_view lowered_name);

}  // namespace tilewise::cuda
