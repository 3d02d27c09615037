#include "base/parallel.hpp"
#include "cuda/compile_cache.hpp"
#include "cuda/toolkit.hpp"
#include "support/gpu.hpp"
#include "support/support.hpp"

namespace tilewise::cuda {
namespace {

using testing::HasSubstr;

CompileRequest scale_request() {
  return {.name = "scale.cu",
          .source = R"(#include "factor.cuh"
template <int N> __global__ void scale(float* x) {
  __shared__ float staged[N];
  staged[threadIdx.x] = x[threadIdx.x];
  __syncthreads();
  x[threadIdx.x] = factor * staged[N - 1 - threadIdx.x];
})",
          .headers = {{"factor.cuh", "constexpr float factor = FACTOR;"}},
          .flags = {"-DFACTOR=2"},
          .architecture = "sm_90a",
          .name_expression = "scale<64>"};
}

TEST(Nvrtc, CompilesATemplateWithHeadersInMemory) {
  SKIP_WITHOUT_NVRTC();
  const CompiledKernel kernel = compile(scale_request());
  EXPECT_EQ(kernel.cubin.substr(1, 3), "ELF");
  EXPECT_EQ(kernel.lowered_name, "_Z5scaleILi64EEvPf");
  EXPECT_GT(kernel.resources.registers, 0);
  EXPECT_EQ(kernel.resources.static_shared_bytes, 256);
}

TEST(Nvrtc, ErrorsInTheSourceOrFlagsAreCompileErrors) {
  SKIP_WITHOUT_NVRTC();
  CompileRequest request = scale_request();
  const auto message = [&] { return test::error_of<CompileError>([&] { compile(request); }); };
  request.flags = {};
  EXPECT_THAT(message(), HasSubstr("factor.cuh(1): error"));
  request.flags = {"--no-such-flag"};
  EXPECT_THAT(message(), HasSubstr("--no-such-flag"));
  request.architecture = "hopper";
  EXPECT_REJECTED(compile(request), "such as sm_90a");
}

TEST(Nvrtc, ReadsEachKernelsResources) {
  const std::string_view log = R"(ptxas info    : Compiling entry function 'big' for 'sm_90a'
    24 bytes stack frame, 16 bytes spill stores, 20 bytes spill loads
ptxas info    : Used 255 registers, used 1 barriers, 1024 bytes smem
ptxas info    : Compiling entry function 'small' for 'sm_90a'
    0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads
ptxas info    : Used 12 registers, used 0 barriers)";
  EXPECT_THAT(parse_resources(log, "small"), testing::FieldsAre(12, 0, 0, 0));
  EXPECT_THAT(parse_resources(log, ""), testing::FieldsAre(255, 36, 24, 1024));
}

TEST(Toolkit, FindsWheelsAndSaysHowToInstallThem) {
  const ToolkitLibrary library{"Demo", "demo", "TILEWISE_DEMO", "nvidia-demo", "demo"};
  const auto message = [&] {
    return test::error_of<Error>([&] { open_toolkit_library(library); });
  };
  EXPECT_THAT(message(), HasSubstr("pip install nvidia-demo"));

  const TempDir environment;
  const auto folder = environment / "lib/python3.12/site-packages/nvidia/demo/lib";
  std::filesystem::create_directories(folder);
  std::filesystem::create_symlink(SharedLibrary::open("libm.so.6").value().path(),
                                  folder / "libdemo.so.12");
  const test::ScopedVariable active("VIRTUAL_ENV", environment.path());
  EXPECT_NE(open_toolkit_library(library).find("cbrt"), nullptr);

  const test::ScopedVariable named("TILEWISE_DEMO", "/absent/libdemo.so");
  EXPECT_THAT(message(), HasSubstr("TILEWISE_DEMO is /absent/libdemo.so"));
}

TEST(Driver, SaysWhatIsMissing) {
  if (has_gpu()) GTEST_SKIP() << "needs a machine without a GPU";
  EXPECT_THAT(test::error_of<Error>([] { driver(); }), HasSubstr("needs an NVIDIA GPU"));
}

TEST(CacheKey, CoversTheCodeAndNoPath) {
  const auto key_after = [](void (*change)(CompileRequest&)) {
    CompileRequest request = scale_request();
    change(request);
    return cache_key(request);
  };
  const std::string key = cache_key(scale_request());
  EXPECT_EQ(key_after([](CompileRequest& r) { r.name = "/elsewhere/scale.cu"; }), key);
  EXPECT_EQ(key_after([](CompileRequest& r) { r.include_folders = {"/opt/include"}; }), key);
  EXPECT_NE(key_after([](CompileRequest& r) { r.source += ' '; }), key);
  EXPECT_NE(key_after([](CompileRequest& r) { r.headers[0].content += ' '; }), key);
  EXPECT_NE(key_after([](CompileRequest& r) { r.flags[0] += '0'; }), key);
  EXPECT_NE(key_after([](CompileRequest& r) { r.architecture = "sm_80"; }), key);
  EXPECT_NE(key_after([](CompileRequest& r) { r.name_expression = "scale<32>"; }), key);
  EXPECT_NE(key_after([](CompileRequest& r) { r.include_version = "4.3"; }), key);
}

TEST(CacheFolder, FollowsTheEnvironment) {
  const test::ScopedVariable home("HOME", "/home/u");
  const test::ScopedVariable no_xdg("XDG_CACHE_HOME", "");
  const test::ScopedVariable no_override("TILEWISE_CACHE_DIR", "");
  EXPECT_EQ(default_cache_folder(), "/home/u/.cache/tilewise");
  const test::ScopedVariable xdg("XDG_CACHE_HOME", "/xdg");
  EXPECT_EQ(default_cache_folder(), "/xdg/tilewise");
  const test::ScopedVariable chosen("TILEWISE_CACHE_DIR", "/chosen");
  EXPECT_EQ(default_cache_folder(), "/chosen");
}

class Cache : public testing::Test {
 protected:
  void SetUp() override { SKIP_WITHOUT_NVRTC(); }

  std::filesystem::path entry() const {
    return folder / "kernels-v1" / cache_key(request) / ("nvrtc-" + nvrtc_version().text());
  }

  const TempDir folder;
  const CompileCache cache{folder.path()};
  const CompileRequest request = scale_request();
};

TEST_F(Cache, LookupNeverCompiles) {
  EXPECT_FALSE(cache.contains(request));
  EXPECT_FALSE(cache.find(request));
  const CompiledKernel compiled = cache.get(request);
  EXPECT_TRUE(cache.contains(request));
  const CompiledKernel found = cache.find(request).value();
  EXPECT_EQ(found.cubin, compiled.cubin);
  EXPECT_EQ(found.lowered_name, compiled.lowered_name);
  EXPECT_EQ(found.resources.registers, compiled.resources.registers);
}

TEST_F(Cache, ACopyFromAnotherCompilerIsFound) {
  const std::string cubin = cache.get(request).cubin;
  std::filesystem::rename(entry(), entry().replace_filename("nvrtc-12.0"));
  const TempDir elsewhere;
  std::filesystem::copy(folder.path(), elsewhere.path(), std::filesystem::copy_options::recursive);
  EXPECT_EQ(CompileCache(elsewhere.path()).find(request).value().cubin, cubin);
  cache.get(request);
  EXPECT_TRUE(std::filesystem::exists(entry()));
}

TEST_F(Cache, RebuildsADamagedEntry) {
  const std::string cubin = cache.get(request).cubin;
  const std::string sound = read_bytes(entry());
  std::string flipped = sound;
  flipped[sound.size() / 2] ^= 1;
  for (const std::string& damaged : {flipped, sound.substr(0, sound.size() - 1), std::string()}) {
    write_file(entry(), damaged);
    EXPECT_FALSE(cache.find(request));
    EXPECT_EQ(cache.get(request).cubin, cubin);
    EXPECT_TRUE(cache.find(request));
  }
}

TEST_F(Cache, AnUnwritableFolderStillGivesKernelsAndWarnsOnce) {
  const CompileCache unwritable(folder.write("file", "") / "cache");
  testing::internal::CaptureStderr();
  EXPECT_EQ(unwritable.get(request).cubin, unwritable.get(request).cubin);
  const std::string warnings = testing::internal::GetCapturedStderr();
  EXPECT_THAT(warnings, HasSubstr("set TILEWISE_CACHE_DIR"));
  EXPECT_EQ(warnings.find("warning"), warnings.rfind("warning"));
}

/// Also what the child processes below run.
TEST(CacheUser, GetsAKernel) {
  if (!environment_variable("TILEWISE_NVRTC")) SKIP_WITHOUT_NVRTC();
  EXPECT_EQ(compile_cache().get(scale_request()).resources.static_shared_bytes, 256);
}

RunResult run_cache_user(const std::map<std::string, std::string>& environment) {
  return run_process({{executable_path(), "--gtest_filter=CacheUser.*"}, environment},
                     {.timeout_seconds = 120});
}

TEST_F(Cache, ManyProcessesCompileAKernelOnce) {
  constexpr int processes = 32;
  std::atomic<int> compiles = 0;
  const auto use_cache = [&](std::size_t /*index*/) {
    const RunResult result =
        run_cache_user({{"TILEWISE_CACHE_DIR", folder.path()}, {"TILEWISE_DEBUG", "1"}});
    EXPECT_TRUE(result.succeeded()) << result.out;
    if (result.err.find("compiled scale.cu") != std::string::npos) ++compiles;
  };
  parallel_for(processes, use_cache, processes);
  EXPECT_EQ(compiles, 1);
}

TEST_F(Cache, AMachineWithoutNvrtcUsesWhatIsThere) {
  const std::map<std::string, std::string> environment{{"TILEWISE_CACHE_DIR", folder.path()},
                                                       {"TILEWISE_NVRTC", "/absent"}};
  EXPECT_THAT(run_cache_user(environment).out, HasSubstr("NVRTC can't be loaded"));
  cache.get(request);
  EXPECT_TRUE(run_cache_user(environment).succeeded());
}

}  // namespace
}  // namespace tilewise::cuda
