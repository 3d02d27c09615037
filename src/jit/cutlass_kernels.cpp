#include "jit/cutlass_kernels.hpp"

#include <unistd.h>

#include <algorithm>
#include <map>

#include "base/error.hpp"
#include "base/files.hpp"
#include "base/hash.hpp"
#include "base/log.hpp"
#include "base/math.hpp"
#include "base/parallel.hpp"
#include "base/progress.hpp"
#include "base/shared_library.hpp"
#include "base/subprocess.hpp"
#include "base/text.hpp"
#include "cuda/toolkit.hpp"
#include "jit/gpu.hpp"
#include "ops/gemm/cutlass/listing.hpp"
#include "ops/gemm/names.hpp"

namespace tilewise::jit {
namespace {

// A kernel's entry holds the checksum of its library, which is also that library's name. A new
// format gets a new folder.
constexpr std::string_view cutlass_folder = "cutlass-v1";

// The host's code only fills in arguments, so it is not worth optimising. Hidden symbols keep one
// library's CUDA runtime and templates from standing in for another's.
constexpr std::string_view nvcc_flags =
    "-std=c++17 -DNDEBUG -gencode arch=compute_90a,code=sm_90a --expt-relaxed-constexpr -w -shared "
    "-Xcompiler -fPIC,-fvisibility=hidden -Xlinker -s -lcuda";

/// A template's error comes with pages of context, in lines of many kilobytes.
std::string first_compile_error(const RunResult& result) {
  constexpr std::size_t longest = 400;
  const std::string log = result.err + result.out;
  debug("nvcc: {}", log);
  for (const std::string_view line : split(log, '\n')) {
    if (line.find("error") != std::string_view::npos ||
        line.find("fatal") != std::string_view::npos) {
      return fmt::format("nvcc failed: {}", line.substr(0, longest));
    }
  }
  return fmt::format("nvcc {}", result.status.describe());
}

bool is_packed(const kernel::Matrix& matrix, std::int64_t run, std::int64_t runs,
               std::int64_t batch) {
  return (runs == 1 || matrix.stride == run) && (batch == 1 || matrix.batch_stride == run * runs);
}

bool has_packed_operands(const Call& call) {
  const Problem& problem = call.workload.problem;
  const auto [m, n, k, batch] = std::tuple(problem.m, problem.n, problem.k, problem.batch);
  const bool a_rows = problem.a_layout == Layout::row;
  const bool b_rows = problem.b_layout == Layout::row;
  return call.workload.aligned_inputs() && call.workload.aligned_output &&
         is_packed(call.params.a, a_rows ? k : m, a_rows ? m : k, batch) &&
         is_packed(call.params.b, b_rows ? n : k, b_rows ? k : n, batch) &&
         is_packed(call.params.d, n, m, batch);
}

}  // namespace

int affordable_compilers(int per_file) {
  // nvcc takes about 1.5 GiB, and as much again for each kernel of a file.
  const double memory = static_cast<double>(::sysconf(_SC_PHYS_PAGES) * ::sysconf(_SC_PAGESIZE));
  const double each = 0x1.8p30 * (std::max(per_file, 1) + 1);
  return std::clamp(static_cast<int>(0.75 * memory / each), 1, available_cores());
}

std::string CutlassKernel::binary_name() const {
  return "gemm_" + digest(loadable_kernel(problem, candidate, "gemm")).substr(0, 16);
}

void CutlassLauncher::operator()(const Call& call, cuda::StreamHandle stream) const {
  if (call.workload.problem != problem_) {
    reject("this CUTLASS kernel was prepared for {}, not {}", gemm::describe(problem_),
           gemm::describe(call.workload.problem));
  }
  if (!has_packed_operands(call)) {
    reject("CUTLASS kernels take operands without padding, aligned to 16 bytes");
  }
  gemm::cutlass::Launch launch = settings_;
  launch.a = call.params.a.data;
  launch.b = call.params.b.data;
  launch.d = call.params.d.data;
  launch.bias = call.params.bias.data;
  launch.bias_batch_stride = call.params.bias.batch_stride;
  launch.alpha = call.params.alpha;
  if (const int status = launch_(&launch, workspace_->data(), stream); status != 0) {
    fail("launching a CUTLASS kernel on {} gave cutlass::Status {}", gemm::describe(problem_),
         status);
  }
}

CutlassCompiler::CutlassCompiler(CutlassToolchain toolchain, const std::filesystem::path& cache)
    : toolchain_(std::move(toolchain)) {
  if (cache.empty()) fail("CUTLASS kernels need a cache; set TILEWISE_CACHE_DIR to a folder");
  Hasher hasher;
  hasher.add(toolchain_.versions).add(nvcc_flags).add(gemm::cutlass::source_includes());
  folder_ = std::filesystem::absolute(cache) / cutlass_folder / hasher.hex();
}

std::optional<std::filesystem::path> CutlassCompiler::library_of(
    const CutlassKernel& kernel) const {
  try {
    const std::string checksum = read_bytes(folder_ / kernel.binary_name());
    std::filesystem::path library = folder_ / (checksum + ".so");
    if (digest(read_bytes(library)) == checksum) return library;
    debug("{} is damaged", library.string());
    return std::nullopt;
  } catch (const InputError&) {
    return std::nullopt;
  }
}

std::string CutlassCompiler::compile_file(std::span<const CutlassKernel> kernels,
                                          const std::atomic<bool>* cancel) const {
  constexpr const char* cancelled = "compiling was stopped";
  if (cancel != nullptr && *cancel) return cancelled;
  std::string source(gemm::cutlass::source_includes());
  for (const CutlassKernel& kernel : kernels) {
    source += loadable_kernel(kernel.problem, kernel.candidate, kernel.binary_name());
  }
  const TempDir scratch;
  scratch.write("kernels.cu", source);
  Invocation nvcc{{toolchain_.nvcc, "kernels.cu", "-o", "kernels.so", "-I", toolchain_.headers},
                  {{"TMPDIR", scratch.path()}},
                  scratch.path()};
  for (const std::string_view flag : split(nvcc_flags, ' ')) nvcc.arguments.emplace_back(flag);
  const RunResult result = run_process(nvcc, {.cancel = cancel});
  if (result.cancelled) return cancelled;
  if (!result.succeeded()) return first_compile_error(result);
  debug("nvcc took {:.0f} s for {} CUTLASS kernels", result.seconds, kernels.size());
  const std::string library = read_bytes(scratch / "kernels.so");
  const std::string checksum = digest(library);
  write_file(folder_ / (checksum + ".so"), library, {.durable = false});
  for (const CutlassKernel& kernel : kernels) {
    write_file(folder_ / kernel.binary_name(), checksum, {.durable = false});
  }
  return "";
}

std::vector<std::string> CutlassCompiler::compile(std::span<const CutlassKernel> kernels,
                                                  const CutlassCompileOptions& options) const {
  std::map<std::string, std::string> faults;
  std::vector<CutlassKernel> missing;
  for (const CutlassKernel& kernel : kernels) {
    if (faults.emplace(kernel.binary_name(), "").second && !has(kernel)) missing.push_back(kernel);
  }
  const int threads =
      options.threads > 0 ? options.threads : affordable_compilers(options.most_per_file);
  const auto per_file = static_cast<std::size_t>(std::clamp<std::int64_t>(
      ceil_div(std::ssize(missing), threads), 1, std::max(1, options.most_per_file)));
  std::optional<Progress> progress;
  if (options.show_progress) progress.emplace("compiling with nvcc", std::ssize(missing));
  const auto compile_share = [&](std::size_t file) {
    const auto rest = std::span(missing).subspan(file * per_file);
    const auto share = rest.first(std::min(per_file, rest.size()));
    if (const std::string fault = compile_file(share, options.cancel); !fault.empty()) {
      for (const CutlassKernel& kernel : share) {
        faults.at(kernel.binary_name()) =
            share.size() == 1 ? fault : compile_file({&kernel, 1}, options.cancel);
      }
    }
    if (progress) progress->advance(std::ssize(share));
  };
  parallel_for((missing.size() + per_file - 1) / per_file, compile_share, threads);
  std::vector<std::string> each;
  each.reserve(kernels.size());
  for (const CutlassKernel& kernel : kernels) each.push_back(faults.at(kernel.binary_name()));
  return each;
}

CutlassLauncher CutlassCompiler::prepare(const gemm::Workload& workload,
                                         const gemm::cutlass::Candidate& candidate) const {
  if (const char* reason = objection(workload, candidate, Gpu::current().device())) {
    reject("CUTLASS's {} can't run {}: {}", describe(candidate), gemm::describe(workload.problem),
           reason);
  }
  if (!cuda::driver_supports(toolchain_.cuda_major)) {
    fail("the driver can't run what {} (CUDA {}) compiles; set TILEWISE_NVCC to an older one",
         toolchain_.nvcc.string(), toolchain_.cuda_major);
  }
  const CutlassKernel kernel{workload.problem, candidate};
  std::optional<std::filesystem::path> path = library_of(kernel);
  if (!path) {
    const std::string fault = compile_file({&kernel, 1}, nullptr);
    path = library_of(kernel);
    if (!path) fail("CUTLASS's {} was not compiled: {}", describe(candidate), fault);
  }
  std::string why;
  const std::optional<SharedLibrary> library = SharedLibrary::open(*path, &why);
  if (!library) fail("{}; delete that file to compile it again on this machine", why);

  CutlassLauncher launcher;
  launcher.problem_ = workload.problem;
  launcher.settings_ = launch_of(workload, candidate);
  const std::string name = kernel.binary_name();
  gemm::cutlass::WorkspaceFunction* workspace_bytes = nullptr;
  library->bind(launcher.launch_, name.c_str());
  library->bind(workspace_bytes, (name + "_workspace_bytes").c_str());
  launcher.workspace_ = std::make_shared<cuda::DeviceBuffer>(workspace_bytes(&launcher.settings_));
  return launcher;
}

}  // namespace tilewise::jit
