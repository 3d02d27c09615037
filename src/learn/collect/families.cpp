#include "learn/collect/families.hpp"

#include "base/hash.hpp"
#include "blas/catalog.hpp"
#include "blas/cutlass_kernels.hpp"
#include "blas/gpu.hpp"
#include "measure/worker.hpp"
#include "ops/gemm/cutlass/funnel.hpp"
#include "ops/gemm/cutlass/space.hpp"
#include "ops/gemm/sm90/scoring.hpp"
#include "ops/gemm/sm90/source.hpp"
#include "ops/gemm/sm90/space.hpp"
#include "ops/gemm/tables.hpp"
#include "ops/gemm/triton/listing.hpp"
#include "ops/gemm/triton/model.hpp"

namespace tilewise::learn {
namespace {

std::vector<Timing> native_prospects(const gemm::Workload& workload,
                                     const DeviceDescription& device, Random& random) {
  // Now and then even what the selector rules out, to check that it is right to.
  using gemm::native::Breadth;
  const Breadth breadth = random.chance(0.25) ? Breadth::everything : Breadth::plausible;
  std::vector<Timing> prospects;
  for (const Config& config : gemm::native::all_configs(workload, device, breadth)) {
    const selection::Scored scored = selection::score_in_best_order(workload, config, device);
    prospects.push_back({.config = scored.config(), .microseconds = scored.microseconds()});
  }
  return prospects;
}

std::string native_binary(const gemm::Workload& workload, const Timing& kernel) {
  return gemm::native::kernel_name(gemm::native::binary_of(workload, kernel.config));
}

void vary_native(Config& config, Random& random) {
  if (random.below(4) == 0) {
    const auto& shapes = gemm::native::team_shapes;
    std::tie(config.cluster_m, config.cluster_n) = shapes[random.below(shapes.size())];
  }
  if (random.below(3) == 0) config.raster = static_cast<Raster>(random.below(2));
  if (random.below(3) == 0 && config.persistent) config.swizzle = 1 << random.below(6);
  if (random.below(8) == 0) config.stages = 2 + static_cast<int>(random.below(config.stages - 1));
}

class NativeLoader final : public KernelLoader {
 public:
  std::string versions() const override { return "NVRTC " + cuda::nvrtc_version().text(); }

  std::string source() const override {
    const gemm::native::Binary any = gemm::native::binary_of({}, {});
    return cuda::cache_key(gemm::native::compile_request(any, 90));
  }

  std::string compile(std::span<const Kernel> kernels, int compute_capability,
                      const std::atomic<bool>* /*cancel*/) const override try {
    blas::keep_config(kernels.front().workload, kernels.front().timing.config,
                      {.compute_capability = compute_capability});
    return "";
  } catch (const cuda::CompileError& error) {
    return error.what();
  }

  Launcher load(const Kernel& kernel) const override {
    return blas::Gpu::current().prepare(kernel.workload, kernel.timing.config);
  }
};

/// What the selector would consider, and a sample of the million others.
std::vector<Timing> cutlass_prospects(const gemm::Workload& workload,
                                      const DeviceDescription& device, Random& random) {
  constexpr double sampled_share = 0.002;
  std::vector<selection::cutlass::Rated> all = selection::cutlass::shortlist(workload, device);
  gemm::cutlass::each_candidate(workload, device, [&](const gemm::cutlass::Candidate& candidate) {
    if (!random.chance(sampled_share)) return;
    all.push_back(selection::cutlass::rate(workload, candidate, device));
  });
  std::vector<Timing> prospects;
  for (const selection::cutlass::Rated& rated : all) {
    prospects.push_back({.config = rated.candidate.config,
                         .stream_k = rated.candidate.stream_k,
                         .microseconds = rated.microseconds()});
  }
  return prospects;
}

blas::CutlassKernel as_cutlass(const gemm::Workload& workload, const Timing& kernel) {
  return {workload.problem, {kernel.config, kernel.stream_k}};
}

std::string cutlass_binary(const gemm::Workload& workload, const Timing& kernel) {
  return as_cutlass(workload, kernel).binary_name();
}

void vary_cutlass(Config& config, Random& random) {
  if (!config.persistent) return;
  if (random.below(3) == 0) config.raster = static_cast<Raster>(random.below(2));
  if (random.below(3) == 0) config.swizzle = random.pick(gemm::cutlass::swizzles);
}

class CutlassLoader final : public KernelLoader {
 public:
  std::string versions() const override { return compiler_.toolchain().versions; }
  std::string source() const override { return digest(gemm::cutlass::source_includes()); }

  std::string compile(std::span<const Kernel> kernels, int /*compute_capability*/,
                      const std::atomic<bool>* cancel) const override {
    std::vector<blas::CutlassKernel> all;
    for (const Kernel& kernel : kernels) all.push_back(as_cutlass(kernel.workload, kernel.timing));
    return compiler_.compile(all, {.threads = 1, .cancel = cancel}).front();
  }

  Launcher load(const Kernel& kernel) const override {
    return compiler_.prepare(kernel.workload, as_cutlass(kernel.workload, kernel.timing).candidate);
  }

 private:
  blas::CutlassCompiler compiler_;
};

std::vector<Timing> triton_prospects(const gemm::Workload& workload,
                                     const DeviceDescription& device, Random& /*random*/) {
  const Problem& problem = workload.problem;
  std::vector<Timing> prospects;
  // The generic GEMM only multiplies.
  if (problem.epilogue != Epilogue{} || problem.scaling != Scaling::none) return prospects;
  for (const auto& [name, candidate] : gemm::triton::built_in_candidates(problem.dtype)) {
    if (gemm::triton::objection(workload, candidate, device) != nullptr) continue;
    const double predicted = selection::triton::rate(workload, candidate, device).microseconds();
    prospects.push_back(Timing::of(candidate, predicted));
  }
  return prospects;
}

std::string triton_binary(const gemm::Workload& workload, const Timing& kernel) {
  Problem kind = workload.problem;
  kind.m = kind.n = kind.k = kind.batch = 1;
  const gemm::triton::Candidate one = kernel.as_triton();
  return fmt::format("{} {} {} {}x{}x{} {} {} {}", gemm::csv_cells(kind), workload.aligned_inputs(),
                     workload.aligned_output, one.tile_m, one.tile_n, one.tile_k, one.warps,
                     one.stages, one.shares_k());
}

std::vector<std::string> triton_worker() {
  return python_invocation("tilewise.triton._worker").arguments;
}

template <typename Loader>
std::unique_ptr<KernelLoader> make_loader() {
  return std::make_unique<Loader>();
}

}  // namespace

const CollectedFamily& collected(Family family) {
  static constexpr CollectedFamily native{.prospects = native_prospects,
                                          .binary = native_binary,
                                          .vary = vary_native,
                                          .loader = make_loader<NativeLoader>};
  static constexpr CollectedFamily cutlass{
      .prospects = cutlass_prospects,
      .binary = cutlass_binary,
      .vary = vary_cutlass,
      .most_per_compile = blas::CutlassCompileOptions{}.most_per_file,
      .most_compilers = blas::affordable_compilers,
      .loader = make_loader<CutlassLoader>};
  static constexpr CollectedFamily triton{
      .prospects = triton_prospects, .binary = triton_binary, .worker_command = triton_worker};
  if (family == Family::triton) return triton;
  return family == Family::native ? native : cutlass;
}

}  // namespace tilewise::learn
