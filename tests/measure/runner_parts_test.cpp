#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <cmath>
#include <numeric>

#include "measure/command_spec.hpp"
#include "measure/cuda_backend.hpp"
#include "measure/printed_metrics.hpp"
#include "measure/printed_time.hpp"
#include "measure/sampling.hpp"
#include "measure/source_files.hpp"
#include "measure/tuning_spec.hpp"
#include "support/gpu.hpp"
#include "support/support.hpp"

namespace tilewise {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

KernelSpec kernel_of(const TuningSpec& spec, const std::filesystem::path& folder) {
  return read_kernel_spec(spec.root().at("KernelSpecification"), spec.space(), folder);
}

/// Reads a CUDA kernel's section that has these members, over the parameter `block`.
KernelSpec kernel_with(const std::string& members) {
  const TempDir folder;
  folder.write("k.cu", "#pragma unroll loop_unroll_factor\n");
  const TuningSpec spec(R"({"ConfigurationSpace": {"TuningParameters": [
      {"Name": "block", "Type": "int", "Values": "[32, 64]"}]}, "KernelSpecification": {
      "Language": "CUDA", "KernelName": "k", "KernelFile": "k.cu", "LocalSize": {"X": "block"},
      "GlobalSize": {"X": "100"}, )" +
                            members + "}}",
                        "spec.json");
  return kernel_of(spec, folder.path());
}

TEST(Sampling, IntervalUsesTheBinomialRanks) {
  for (const auto& [count, low] :
       {std::pair(1, 1), {6, 1}, {9, 2}, {20, 6}, {100, 40}, {2000, 956}}) {
    std::vector<double> samples(count);
    std::iota(samples.rbegin(), samples.rend(), 1);
    const Estimate estimate = estimate_median(samples);
    EXPECT_EQ(estimate.median, (count + 1) / 2.0);
    EXPECT_EQ(estimate.low, low);
    EXPECT_EQ(estimate.high, count + 1 - low);
  }
}

TEST(Sampling, StopsWhenStableOrLostOrSpent) {
  const Repetition rule{.max_seconds = 0};
  int calls = 0;
  const auto noisy = [&] { return 10.0 + ++calls; };
  EXPECT_EQ(sample_until_stable(rule, {}, [&] { return ++calls == 1 ? 99 : 1; }),
            std::vector(7, 1.0));
  EXPECT_EQ(sample_until_stable(rule, {}, noisy).size(), 100U);
  EXPECT_EQ(sample_until_stable(rule, 5, noisy).size(), 3U);
  EXPECT_EQ(sample_until_stable({.min_repeats = 5, .max_repeats = 5}, 5, noisy).size(), 5U);
}

TEST(Elements, EveryShortFloatSurvivesARoundTrip) {
  for (const char* name : {"half", "bfloat16"}) {
    const ElementType type = ElementType::named(name).value();
    for (unsigned bits = 0; bits < 0x10000; ++bits) {
      const std::string stored{static_cast<char>(bits), static_cast<char>(bits >> 8U)};
      std::string again(2, '\0');
      type.store(again, 0, type.load(stored, 0));
      if (!std::isnan(type.load(stored, 0))) {
        ASSERT_EQ(again, stored) << name << bits;
      }
    }
  }
  EXPECT_EQ(ElementType::named("half")->load("\xff\x7b", 0), 65504);
  EXPECT_EQ(ElementType::named("int16")->load("\xfe\xff", 0), -2);
}

TEST(Elements, ComparesWithinATolerance) {
  const ElementType type = ElementType::named("double").value();
  const auto compare = [&](double got, double wanted, Tolerance tolerance) {
    std::string actual(16, '\0');
    std::string expected(16, '\0');
    for (const std::size_t i : {0, 1}) {
      type.store(actual, i, got);
      type.store(expected, i, wanted);
    }
    return find_mismatch(type, actual, expected, tolerance).value_or("equal");
  };
  EXPECT_EQ(compare(101, 100, {0, 0.02}), "equal");
  EXPECT_EQ(compare(103, 100, {0, 0.02}), "2 of 2 elements differ; [0] is 103, expected 100");
  EXPECT_THAT(compare(101, 100, {1.5, 0, true}), HasSubstr("add up to 2"));
  EXPECT_NE(compare(NAN, 1, {1e9, 1e9}), "equal");
  EXPECT_NE(compare(1, INFINITY, {1, 1}), "equal");
}

TEST(KernelSpec, LaunchesInBothDialects) {
  const auto blocks = [](const std::string& members) {
    const KernelSpec spec = kernel_with(members);
    return spec.shape(spec.kernels[0], {{"block", 32}}).blocks;
  };
  EXPECT_THAT(blocks(R"("GlobalSizeType": "CUDA")"), ElementsAre(100, 1, 1));
  EXPECT_THAT(blocks(R"("GlobalSizeType": "OpenCL")"), ElementsAre(4, 1, 1));
  EXPECT_THAT(blocks(R"("ProblemSize": [1000, 7], "GridDivX": ["block", "2"])"),
              ElementsAre(16, 7, 1));
}

TEST(KernelSpec, DefinesParametersAndKeepsLineNumbers) {
  const KernelSpec spec = kernel_with(R"("Constants": {"N": 8})");
  const auto source = [&](int factor) {
    return spec.configured_source(spec.kernels[0], {{"block", 32}, {"loop_unroll_factor", factor}});
  };
  EXPECT_THAT(source(4), testing::AllOf(HasSubstr("#define N 8\n"), HasSubstr("#define block 32\n"),
                                        HasSubstr("#line 1 \"k.cu\"\n#pragma unroll 4\n")));
  EXPECT_THAT(source(0), testing::Not(HasSubstr("#pragma")));
}

TEST(KernelSpec, FaultsGiveTheirPlace) {
  EXPECT_REJECTED(kernel_with(R"("SharedMemory": "4 * blok")"), "KernelSpecification.SharedMemory");
  EXPECT_REJECTED(kernel_with(R"("KernelFile": "gone.cu")"), "KernelFile: there is no file");
  EXPECT_REJECTED(
      kernel_with(R"("Arguments": [{"Type": "float", "MemoryType": "Vector", "Size": "block"}])"),
      "Arguments[0].Size: expected a number that is the same for every configuration");
  EXPECT_REJECTED(kernel_with(R"("ReferenceArguments": [{"TargetName": "x"}])"), "TargetName");
}

TEST(KernelSpec, ReadsThePublicFiles) {
  SKIP_WITHOUT_SHARED("tuning/t1");
  for (const auto& [name, file] : {std::pair("convolution_milo.json", "convolution_milo.cu"),
                                   {"dedispersion_milo.json", "dedisp_milo/dedispersion.cu.hip"},
                                   {"hotspot-CAFF.json", "hotspot_kernel.cu"},
                                   {"nbody-CAFF.json", "nbody.cu"},
                                   {"GEMM-CAFF.json", "gemm.cu"},
                                   {"CoulombSum3dCudaScript.json", "CoulombSum3d.cu"}}) {
    const TempDir folder;
    folder.write(file, "");
    const TuningSpec spec(test::shared_path("tuning/t1") / name);
    const KernelSpec kernel = kernel_of(spec, folder.path());
    EXPECT_GT(kernel.shape(kernel.kernels[0], spec.space().variables(spec.space().at(0))).blocks[0],
              1)
        << name;
  }
}

TEST(KernelSpec, TheCudaExamplesCompile) {
  SKIP_WITHOUT_NVRTC();
  const auto compile = [](const char* name, const Variables& configuration,
                          bool reference = false) {
    const std::filesystem::path folder = std::filesystem::absolute("examples/tune/cuda");
    const KernelSpec spec = kernel_of(TuningSpec(folder / name), folder);
    const KernelProgram& program = reference ? spec.reference.at(0) : spec.kernels[0];
    const std::string source =
        spec.configured_source(program, reference ? spec.reference_configuration : configuration);
    return cuda::compile(compile_request(spec, program, source, "sm_90a"));
  };
  const cuda::CompiledKernel blur =
      compile("blur.json", {{"BLOCK_X", 32}, {"BLOCK_Y", 4}, {"ROWS", 2}, {"USE_SHARED", true}});
  EXPECT_EQ(blur.resources.static_shared_bytes, 4 * 36 * 12);
  EXPECT_NE(blur.cubin.find(std::string("\0weights\0", 9)), std::string::npos);
  EXPECT_THAT(compile("blur.json", {}, true).lowered_name, HasSubstr("plain_blur"));
  EXPECT_THAT(compile("faults.json", {{"BLOCK", 2048}, {"FAULT", "endless_loop"}}).lowered_name,
              HasSubstr("twice"));
  EXPECT_THROW(compile("faults.json", {{"BLOCK", 128}, {"FAULT", "bad_syntax"}}),
               cuda::CompileError);
}

TEST(SourceFiles, TheHashFollowsIncludes) {
  const TempDir folder;
  const auto hash = [&] {
    return hash_files(with_includes({folder / "k.cu"}, std::vector{folder / "inc"}));
  };
  folder.write("k.cu", "#include <absent.h>\n # include \"a.h\"");
  folder.write("inc/a.h", "#include \"b.h\"");
  folder.write("inc/b.h", "#include \"a.h\"");
  const std::string before = hash();
  folder.write("inc/b.h", "int b;");
  EXPECT_NE(hash(), before);
}

TEST(PrintedMetrics, ReadsLinesObjectsAndPatterns) {
  EXPECT_EQ(
      printed_metrics(
          "loss = 9\r\ntime: 1.5 s\n{\"loss\": 2, \"tag\": \"x\"}\nat: 12:30\nn: 1,234\n{oops"),
      (Metrics{{"time", 1500}, {"loss", 2}}));
  EXPECT_EQ(matched_metric("took ([0-9.]+)", "took 1\nit took 2.5 s\nbye"), 2.5);
  EXPECT_REJECTED(check_metric_pattern("took [0-9]+", "here"), "has no group");
}

TEST(PrintedTime, IsReadAsProgramsPrintIt) {
  const std::map<std::string_view, double> times{
      {"Time: 250 ms", 250},
      {"TIME=3", 3},
      {"CUDA Runtime: 12.4\nKernel time: 3 ms", 3},
      {"elapsed 3", 3},
      {"GPU time (us) 3000", 3},
      {R"({"time": 2, "unit": "s"})", 2000},
      {"Elapsed time (s) = 2.5", 2500},
      {"[INFO] Kernel execution time: 120 \u00b5s", 0.12},
      {"time: 1.5e-3 seconds", 1.5},
      {"time: 1,5 ms", 1.5},
      {"\x1b[32mDone in 1m2.5s\x1b[0m", 62500},
      {"Time for 10 runs: 3 ms \u00b1 0.1 ms", 3},
      {R"({"n": 7, "time_us": 3000})", 3},
      {"n=1024 time=4ms gflops=812", 4},
      {"compile time: 9 s\nrun time: 5 ms\nrun time: 4 ms", 4},
      {"total time: 9 s\ntime: 4 ms", 4}};
  for (const auto& [output, milliseconds] : times) {
    EXPECT_DOUBLE_EQ(printed_time(output).milliseconds.value_or(0), milliseconds) << output;
  }
  EXPECT_EQ(printed_time("ok", "Elapsed: 2 s").milliseconds, 2000);
  EXPECT_EQ(matched_metric("took ([0-9]+)", "took 2 s", true), 2000);
}

TEST(PrintedTime, IsInDoubtOrAbsentOtherwise) {
  for (const char* output :
       {"time: 5 cycles", "CUDA Runtime: 12.4", "Time = 0.5\nExecutionTime = 3 s",
        "size time\n8 2.5", "time: 1,234 ms", "n,time_ms\n1,2.5", "CPU time: 9 ms\nGPU time: 1 ms",
        "compile time: 3 s"}) {
    EXPECT_NE(printed_time(output).doubt, "") << output;
  }
  for (const char* output : {"", "loss: 0.3", "took 3 steps", "OpenCL runtime 3.0",
                             "time steps: 100", "timeout: 5 s", "812 GB/s"}) {
    const PrintedTime printed = printed_time(output);
    EXPECT_TRUE(!printed.milliseconds && printed.doubt.empty()) << output;
  }
  EXPECT_TRUE(printed_time("time: nan").is_void);
}

RC_GTEST_PROP(PrintedTime, IsFiniteWhateverIsPrinted, ()) {
  const std::vector<std::string> pieces{"time", ": ", " ", "1", "9e308", ".",    ",", "-",
                                        "+",    "e",  "m", "s", "(",     "\x1b", "=", "\n"};
  const auto chosen = *rc::gen::container<std::vector<std::string>>(rc::gen::elementOf(pieces));
  const std::string output = std::accumulate(chosen.begin(), chosen.end(), std::string());
  RC_ASSERT(std::isfinite(printed_time(output).milliseconds.value_or(0)));
}

RC_GTEST_PROP(CommandSpec, AValueStaysTextInTheShell, ()) {
  const auto value =
      *rc::gen::container<std::string>(rc::gen::elementOf(std::string("a '\"$`\\(){};*\n")));
  const CommandSpec spec{.run = {{R"(printf '[%s]' x{v} "{v}" '{v}' {{v}})"}, true}};
  const RunResult result = run_process(spec.invocation(spec.run, {{"v", value}}, {}));
  RC_ASSERT(result.out == fmt::format("[x{0}][{0}][{0}][{{v}}]", value));
}

}  // namespace
}  // namespace tilewise
