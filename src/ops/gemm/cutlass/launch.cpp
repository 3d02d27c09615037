#include "base/error.hpp"
#include "base/files.hpp"
#include "base/hash.hpp"
#include "base/log.hpp"
#include "base/shared_library.hpp"
#include "base/subprocess.hpp"
#include "base/text.hpp"
#include "cuda/compile_cache.hpp"
#include "cuda/toolkit.hpp"
#include "ops/gemm/cutlass/emit.hpp"
#include "ops/gemm/cutlass/model.hpp"
#include "ops/gemm/cutlass/toolchain.hpp"
#include "ops/gemm/fixture.hpp"

namespace tilewise::gemm::cutlass {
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

class NvccBackend final : public ops::Backend {
 public:
  explicit NvccBackend(const ops::Family& family) : Backend(family) {
    const std::filesystem::path cache = cuda::default_cache_folder();
    if (cache.empty()) fail("CUTLASS kernels need a cache; set TILEWISE_CACHE_DIR to a folder");
    Hasher hasher;
    hasher.add(toolchain_.versions).add(nvcc_flags).add(source_includes());
    folder_ = std::filesystem::absolute(cache) / cutlass_folder / hasher.hex();
  }

  std::string versions() const override { return toolchain_.versions; }
  std::string source() const override { return digest(source_includes()); }
  bool has(const ops::Job& job) const override { return library_of(job).has_value(); }

  /// Kernels that share a file share the time for CUTLASS's headers, and more if their tiles match.
  std::string compile(std::span<const ops::Job> jobs, int /*compute_capability*/,
                      const std::atomic<bool>* cancel) const override {
    std::string text(source_includes());
    for (const ops::Job& job : jobs) {
      text += loadable_kernel(problem_of(job.task), candidate_of(job.kernel), name_of(job));
    }
    const TempDir scratch;
    scratch.write("kernels.cu", text);
    Invocation nvcc{{toolchain_.nvcc, "kernels.cu", "-o", "kernels.so", "-I", toolchain_.headers},
                    {{"TMPDIR", scratch.path()}},
                    scratch.path()};
    for (const std::string_view flag : split(nvcc_flags, ' ')) nvcc.arguments.emplace_back(flag);
    const RunResult result = run_process(nvcc, {.cancel = cancel});
    if (result.cancelled) return "compiling was stopped";
    if (!result.succeeded()) return first_compile_error(result);
    debug("nvcc took {:.0f} s for {} CUTLASS kernels", result.seconds, jobs.size());
    const std::string library = read_bytes(scratch / "kernels.so");
    const std::string checksum = digest(library);
    write_file(folder_ / (checksum + ".so"), library, {.durable = false});
    for (const ops::Job& job : jobs)
      write_file(folder_ / name_of(job), checksum, {.durable = false});
    return "";
  }

  /// A fixture's operands have no padding, as these kernels need. Copies of the result share a
  /// workspace, so their launches must not overlap.
  ops::Launch load(const Kernel& kernel, const ops::Fixture& any) const override {
    const Fixture& fixture = Fixture::from(any);
    const ops::Job job{task_of(fixture.workload()), kernel};
    const SharedLibrary library = open(job);
    LaunchFunction* run = nullptr;
    WorkspaceFunction* workspace_bytes = nullptr;
    library.bind(run, name_of(job).c_str());
    library.bind(workspace_bytes, (name_of(job) + "_workspace_bytes").c_str());
    const Launch settings = launch_of(fixture.workload(), candidate_of(kernel));
    const auto workspace = std::make_shared<cuda::DeviceBuffer>(workspace_bytes(&settings));
    return fixture.launch_with([=](const Call& call, cuda::StreamHandle stream) {
      Launch launch = settings;
      launch.a = call.params.a.data;
      launch.b = call.params.b.data;
      launch.d = call.params.d.data;
      launch.bias = call.params.bias.data;
      launch.bias_batch_stride = call.params.bias.batch_stride;
      launch.alpha = call.params.alpha;
      if (const int status = run(&launch, workspace->data(), stream); status != 0) {
        fail("launching a CUTLASS kernel on {} gave cutlass::Status {}", job.task.describe(),
             status);
      }
    });
  }

 private:
  std::string name_of(const ops::Job& job) const { return family.binary(job.task, job.kernel); }

  std::optional<std::filesystem::path> library_of(const ops::Job& job) const try {
    const std::string checksum = read_bytes(folder_ / name_of(job));
    std::filesystem::path library = folder_ / (checksum + ".so");
    if (digest(read_bytes(library)) == checksum) return library;
    debug("{} is damaged", library.string());
    return std::nullopt;
  } catch (const InputError&) {
    return std::nullopt;
  }

  SharedLibrary open(const ops::Job& job) const {
    if (!cuda::driver_supports(toolchain_.cuda_major)) {
      fail("the driver can't run what {} (CUDA {}) compiles; set TILEWISE_NVCC to an older one",
           toolchain_.nvcc.string(), toolchain_.cuda_major);
    }
    std::optional<std::filesystem::path> path = library_of(job);
    if (!path) {
      const std::string fault = compile({&job, 1}, 90, nullptr);
      path = library_of(job);
      if (!path) fail("CUTLASS's {} was not compiled: {}", family.describe(job.kernel), fault);
    }
    std::string why;
    const std::optional<SharedLibrary> library = SharedLibrary::open(*path, &why);
    if (!library) fail("{}; delete that file to compile it again on this machine", why);
    return *library;
  }

  Toolchain toolchain_ = Toolchain::find();
  std::filesystem::path folder_;
};

}  // namespace

std::unique_ptr<ops::Backend> make_backend(const ops::Family& family) {
  return std::make_unique<NvccBackend>(family);
}

}  // namespace tilewise::gemm::cutlass
