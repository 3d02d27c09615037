#include "cuda/nvrtc.hpp"

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <climits>
#include <mutex>
#include <thread>

#include "base/error.hpp"
#include "base/log.hpp"
#include "base/stopwatch.hpp"
#include "base/text.hpp"
#include "cuda/toolkit.hpp"

namespace tilewise::cuda {
namespace {

constexpr CompilerVersion oldest_nvrtc{12, 3};
constexpr CompilerVersion first_caching_nvrtc{12, 9};

enum class NvrtcStatus { success = 0, invalid_option = 5, compilation = 6 };

struct NvrtcProgram;

CompilerVersion version_of_nvrtc(const SharedLibrary& library) {
  NvrtcStatus (*get_version)(int*, int*) = nullptr;
  library.bind(get_version, "nvrtcVersion");
  CompilerVersion version;
  get_version(&version.major, &version.minor);
  return version;
}

constexpr ToolkitLibrary nvrtc_library{
    "NVRTC",
    "nvrtc",
    "TILEWISE_NVRTC",
    "nvidia-cuda-nvrtc",
    "cuda_nvrtc",
    [](const SharedLibrary& library) { return version_of_nvrtc(library) >= oldest_nvrtc; }};

struct Nvrtc {
  Nvrtc() {
    const SharedLibrary library = open_toolkit_library(nvrtc_library);
    path = library.path();
    version = version_of_nvrtc(library);
    if (version < oldest_nvrtc) {
      fail("{} is NVRTC {}, but Tilewise needs {} or later; set {} to a newer one", path.string(),
           version.text(), oldest_nvrtc.text(), nvrtc_library.variable);
    }
    // NVRTC opens this by name, which fails if its folder isn't on the loader's path.
    SharedLibrary::open(path.parent_path() / ("libnvrtc-builtins.so." + version.text()));
    library.bind(error_string, "nvrtcGetErrorString");
    library.bind(create, "nvrtcCreateProgram");
    library.bind(destroy, "nvrtcDestroyProgram");
    library.bind(add_name, "nvrtcAddNameExpression");
    library.bind(compile, "nvrtcCompileProgram");
    library.bind(lowered_name, "nvrtcGetLoweredName");
    library.bind(log_size, "nvrtcGetProgramLogSize");
    library.bind(log, "nvrtcGetProgramLog");
    library.bind(cubin_size, "nvrtcGetCUBINSize");
    library.bind(cubin, "nvrtcGetCUBIN");
    library.bind(ptx_size, "nvrtcGetPTXSize");
    library.bind(ptx, "nvrtcGetPTX");
  }

  void check(NvrtcStatus status) const {
    if (status != NvrtcStatus::success) fail("{} failed: {}", path.string(), error_string(status));
  }

  std::filesystem::path path;
  CompilerVersion version;
  const char* (*error_string)(NvrtcStatus) = nullptr;
  NvrtcStatus (*create)(NvrtcProgram**, const char* source, const char* name, int header_count,
                        const char* const* contents, const char* const* names) = nullptr;
  NvrtcStatus (*destroy)(NvrtcProgram**) = nullptr;
  NvrtcStatus (*add_name)(NvrtcProgram*, const char*) = nullptr;
  NvrtcStatus (*compile)(NvrtcProgram*, int option_count, const char* const* options) = nullptr;
  NvrtcStatus (*lowered_name)(NvrtcProgram*, const char*, const char**) = nullptr;
  NvrtcStatus (*log_size)(NvrtcProgram*, std::size_t*) = nullptr;
  NvrtcStatus (*log)(NvrtcProgram*, char*) = nullptr;
  NvrtcStatus (*cubin_size)(NvrtcProgram*, std::size_t*) = nullptr;
  NvrtcStatus (*cubin)(NvrtcProgram*, char*) = nullptr;
  NvrtcStatus (*ptx_size)(NvrtcProgram*, std::size_t*) = nullptr;
  NvrtcStatus (*ptx)(NvrtcProgram*, char*) = nullptr;
};

const Nvrtc& nvrtc() {
  // Never destroyed, since a background compile may outlast main().
  static const auto* const api = new Nvrtc;
  return *api;
}

/// Held for a compile. A fork and an exit wait for those in hand, and let no others start: a child
/// would inherit NVRTC's locks, and an exit would destroy its statics under the compile.
class CompilePass {
 public:
  CompilePass() {
    const std::scoped_lock lock(gate);
    ++holders;
  }
  CompilePass(const CompilePass&) = delete;
  CompilePass& operator=(const CompilePass&) = delete;
  ~CompilePass() { --holders; }

  /// Exit handlers run in reverse order, so this must come after NVRTC has made its statics.
  static void guard_fork_and_exit() {
    const auto reopen = [] { gate.unlock(); };
    ::pthread_atfork(close_gate, reopen, reopen);
    std::atexit(close_gate);
  }

 private:
  static void close_gate() {
    gate.lock();
    while (holders > 0) std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }

  static inline std::mutex gate;
  static inline std::atomic<int> holders = 0;
};

class Compilation {
 public:
  explicit Compilation(const CompileRequest& request) {
    std::vector<const char*> names;
    std::vector<const char*> contents;
    for (const Header& header : request.headers) {
      names.push_back(header.name.c_str());
      contents.push_back(header.content.c_str());
    }
    api_.check(api_.create(&program_, request.source.c_str(), request.name.c_str(),
                           static_cast<int>(names.size()), contents.data(), names.data()));
  }
  Compilation(const Compilation&) = delete;
  Compilation& operator=(const Compilation&) = delete;
  ~Compilation() { api_.destroy(&program_); }

  NvrtcStatus run(const std::vector<std::string>& options, const std::string& expression) {
    if (!expression.empty()) api_.check(api_.add_name(program_, expression.c_str()));
    std::vector<const char*> pointers(options.size());
    std::ranges::transform(options, pointers.begin(),
                           [](const auto& text) { return text.c_str(); });
    return api_.compile(program_, static_cast<int>(pointers.size()), pointers.data());
  }

  std::string log() const {
    std::string text = fetch(api_.log_size, api_.log);
    std::erase(text, '\0');
    return text;
  }

  std::string cubin() const { return fetch(api_.cubin_size, api_.cubin); }
  std::string ptx() const { return fetch(api_.ptx_size, api_.ptx); }

  std::string lowered_name(const std::string& expression) const {
    const char* name = nullptr;
    api_.check(api_.lowered_name(program_, expression.c_str(), &name));
    return name;
  }

 private:
  std::string fetch(decltype(Nvrtc::log_size) get_size, decltype(Nvrtc::log) get) const {
    std::size_t size = 0;
    api_.check(get_size(program_, &size));
    std::string bytes(size, '\0');
    if (size > 0) api_.check(get(program_, bytes.data()));
    return bytes;
  }

  const Nvrtc& api_ = nvrtc();
  NvrtcProgram* program_ = nullptr;
};

std::vector<std::string> nvrtc_options(const CompileRequest& request) {
  const std::string target =
      request.stops_at_ptx ? "compute" + request.architecture.substr(2) : request.architecture;
  std::vector<std::string> options{"--gpu-architecture=" + target, "--ptxas-options=-v"};
  // NVRTC's own cache would initialise the driver, and skip ptxas along with its report.
  if (nvrtc_version() >= first_caching_nvrtc) options.emplace_back("--no-cache");
  for (const auto& folder : request.include_folders) {
    options.push_back("--include-path=" + folder.string());
  }
  options.insert(options.end(), request.flags.begin(), request.flags.end());
  return options;
}

/// The name in "ptxas info : Compiling entry function 'name' for 'sm_90a'", or "".
std::string_view entry_named_in(std::string_view line) {
  if (line.find("Compiling entry function '") == std::string_view::npos) return {};
  return split(line, '\'')[1];
}

std::string only_entry(std::string_view log) {
  std::vector<std::string_view> entries;
  for (const std::string_view line : split(log, '\n')) {
    if (const auto name = entry_named_in(line); !name.empty()) entries.push_back(name);
  }
  return std::string(entries.size() == 1 ? entries.front() : "");
}

int number_before(std::string_view line, std::string_view unit) {
  const std::size_t end = line.find(unit);
  if (end == std::string_view::npos) return 0;
  const std::string_view before = line.substr(0, end);
  return static_cast<int>(to_integer(before.substr(before.rfind(' ') + 1)).value_or(0));
}

std::string compile_error_message(const std::string& name, std::string_view log) {
  constexpr std::size_t shown = 4000;
  return fmt::format("{} does not compile:\n{}{}", name, trim(log.substr(0, shown)),
                     log.size() > shown ? "\n..." : "");
}

}  // namespace

CompileError::CompileError(const std::string& name, std::string log)
    : Error(compile_error_message(name, log)), log_(std::move(log)) {}

std::string CompilerVersion::text() const { return fmt::format("{}.{}", major, minor); }

bool has_nvrtc() {
  static const bool found = can_load([] { nvrtc(); });
  return found;
}

CompilerVersion nvrtc_version() { return nvrtc().version; }

std::filesystem::path nvrtc_path() { return nvrtc().path; }

CompiledKernel compile(const CompileRequest& request) {
  if (!request.architecture.starts_with("sm_")) {
    reject("cannot compile for {}; expected an architecture such as sm_90a",
           in_quotes(request.architecture));
  }
  static std::once_flag guarded;
  std::call_once(guarded, [&] {
    const CompileRequest first{.source = "__global__ void nothing() {}", .architecture = "sm_80"};
    Compilation(first).run(nvrtc_options(first), "");
    CompilePass::guard_fork_and_exit();
  });
  const CompilePass pass;
  const Stopwatch stopwatch;
  Compilation compilation(request);
  const NvrtcStatus status = compilation.run(nvrtc_options(request), request.name_expression);
  CompiledKernel result{.log = compilation.log()};
  if (status == NvrtcStatus::compilation || status == NvrtcStatus::invalid_option) {
    throw CompileError(request.name, result.log);
  }
  if (status != NvrtcStatus::success) {
    fail("{} failed: {}\n{}", nvrtc_path().string(), nvrtc().error_string(status), result.log);
  }
  result.cubin = request.stops_at_ptx ? compilation.ptx() : compilation.cubin();
  if (result.cubin.empty()) throw CompileError(request.name, "its flags leave no machine code");
  result.lowered_name = request.name_expression.empty()
                            ? only_entry(result.log)
                            : compilation.lowered_name(request.name_expression);
  result.resources = parse_resources(result.log, result.lowered_name);
  debug("compiled {} for {} with NVRTC {} in {:.2f} s: {} registers, {} bytes spilt", request.name,
        request.architecture, nvrtc_version().text(), stopwatch.seconds(),
        result.resources.registers, result.resources.spill_bytes);
  return result;
}

KernelResources parse_resources(std::string_view log, std::string_view lowered_name) {
  KernelResources most;
  bool wanted = false;
  for (const std::string_view line : split(log, '\n')) {
    if (const auto name = entry_named_in(line); !name.empty()) {
      wanted = lowered_name.empty() || name == lowered_name;
    }
    if (!wanted) continue;
    const std::int64_t spilt = std::int64_t{number_before(line, " bytes spill stores")} +
                               number_before(line, " bytes spill loads");
    most.spill_bytes = static_cast<int>(std::clamp<std::int64_t>(spilt, most.spill_bytes, INT_MAX));
    most.stack_bytes = std::max(most.stack_bytes, number_before(line, " bytes stack frame"));
    if (line.find(": Used ") == std::string_view::npos) continue;
    most.registers = std::max(most.registers, number_before(line, " registers"));
    most.static_shared_bytes =
        std::max(most.static_shared_bytes, number_before(line, " bytes smem"));
  }
  return most;
}

}  // namespace tilewise::cuda
