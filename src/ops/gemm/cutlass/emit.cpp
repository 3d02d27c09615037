#include "ops/gemm/cutlass/emit.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/text.hpp"
#include "ops/gemm/names.hpp"

namespace tilewise::gemm::cutlass {
namespace {

constexpr std::string_view includes = R"(#include <cuda_runtime.h>

#include <cute/tensor.hpp>
// CUTLASS's headers need CuTe's first.
#include <cutlass/epilogue/collective/collective_builder.hpp>
#include <cutlass/epilogue/thread/activation.h>
#include <cutlass/gemm/collective/collective_builder.hpp>
#include <cutlass/gemm/device/gemm_universal_adapter.h>
#include <cutlass/gemm/kernel/gemm_universal.hpp>
)";

constexpr std::string_view kernel_template = R"(
namespace {name}_detail {{

using Input = {input};
using Output = {output};
using Tile = cute::Shape<cute::Int<{tile_m}>, cute::Int<{tile_n}>, cute::Int<{tile_k}>>;
using Cluster = cute::Shape<cute::Int<{cluster_m}>, cute::Int<{cluster_n}>, cute::Int<1>>;
constexpr int input_alignment = 16 / sizeof(Input);
constexpr int output_alignment = 16 / sizeof(Output);

using Epilogue = cutlass::epilogue::collective::CollectiveBuilder<
    cutlass::arch::Sm90, cutlass::arch::OpClassTensorOp, Tile, Cluster,
    cutlass::epilogue::collective::EpilogueTileAuto, float, float,
    void, cutlass::layout::{d_layout}, output_alignment,
    Output, cutlass::layout::{d_layout}, output_alignment,
    cutlass::epilogue::{store}{fusion}>::CollectiveOp;

using Mainloop = cutlass::gemm::collective::CollectiveBuilder<
    cutlass::arch::Sm90, cutlass::arch::OpClassTensorOp,
    Input, cutlass::layout::{left_layout}, input_alignment,
    Input, cutlass::layout::{right_layout}, input_alignment,
    float, Tile, Cluster, cutlass::gemm::collective::StageCount<{stages}>,
    cutlass::gemm::KernelTmaWarpSpecialized{schedule}>::CollectiveOp;

using Kernel = cutlass::gemm::kernel::GemmUniversal<cute::Shape<int, int, int, int>, Mainloop,
                                                    Epilogue, {scheduler}>;
using Gemm = cutlass::gemm::device::GemmUniversalAdapter<Kernel>;

// Of a batch of matrices without padding.
template <typename Stride>
Stride packed(int64_t rows, int64_t columns) {{
  Stride stride;
  if constexpr (cute::is_static_v<cute::tuple_element_t<0, Stride>>) {{
    cute::get<1>(stride) = rows;
  }} else {{
    cute::get<0>(stride) = columns;
  }}
  cute::get<2>(stride) = rows * columns;
  return stride;
}}

// All that can change without compiling again.
struct Launch {{
  const void* a;
  const void* b;
  const void* bias;
  void* d;
  int64_t bias_batch_stride;
  int m, n, k, batch;
  float alpha;
  // For a persistent kernel. An `sms` of 0 takes them all.
  int sms, along_n, swizzle, splits;
}};

Gemm::Arguments arguments_for(const Launch& launch) {{
  const int m = launch.{m}, n = launch.{n}, k = launch.k;{swap_note}
  Gemm::Arguments arguments{{}};
  arguments.mode = cutlass::gemm::GemmUniversalMode::kGemm;
  arguments.problem_shape = cute::make_shape(m, n, k, launch.batch);
  arguments.mainloop.ptr_A = static_cast<const Input*>(launch.{left});
  arguments.mainloop.ptr_B = static_cast<const Input*>(launch.{right});
  arguments.mainloop.dA = packed<Kernel::StrideA>(m, k);
  arguments.mainloop.dB = packed<Kernel::StrideB>(n, k);
  arguments.epilogue.ptr_D = static_cast<Output*>(launch.d);
  arguments.epilogue.dC = packed<Kernel::StrideC>(m, n);
  arguments.epilogue.dD = packed<Kernel::StrideD>(m, n);
  arguments.epilogue.thread.alpha = launch.alpha;
  auto& gpu = arguments.hw_info;
  cudaGetDevice(&gpu.device_id);
  gpu.sm_count = cutlass::KernelHardwareInfo::query_device_multiprocessor_count(gpu.device_id);
{settings}  return arguments;
}}

size_t workspace_bytes(const Launch& launch) {{
  return Gemm::get_workspace_size(arguments_for(launch));
}}

int run(const Launch& launch, void* workspace, cudaStream_t stream) {{
  const Gemm::Arguments arguments = arguments_for(launch);
  cutlass::Status status = Gemm::can_implement(arguments);
  if (status == cutlass::Status::kSuccess) status = Gemm().run(arguments, workspace, stream);
  return static_cast<int>(status);
}}

}}  // namespace {name}_detail
)";

constexpr std::string_view bias_settings =
    R"(  arguments.epilogue.thread.bias_ptr = static_cast<const Output*>(launch.bias);
  cute::get<2>(arguments.epilogue.thread.dBias) = launch.bias_batch_stride;
)";

constexpr std::string_view persistent_settings =
    R"(  if (launch.sms > 0 && launch.sms < gpu.sm_count) gpu.sm_count = launch.sms;
  using Raster = decltype(arguments.scheduler.raster_order);
  arguments.scheduler.raster_order = launch.along_n ? Raster::AlongN : Raster::AlongM;
  arguments.scheduler.max_swizzle_size = launch.swizzle;
)";

constexpr std::string_view cluster_settings =
    R"(  // Left to itself, CUTLASS guesses too few clusters of 4 or 8.
  thread_local int asked_device = -1, resident_clusters = 0;
  if (std::exchange(asked_device, gpu.device_id) != gpu.device_id) {
    resident_clusters = cutlass::KernelHardwareInfo::query_device_max_active_clusters<Kernel>();
  }
  gpu.max_active_clusters = std::min<int>(resident_clusters, gpu.sm_count / cute::size(Cluster{}));
)";

constexpr std::string_view stream_k_settings =
    R"(  using Mode = decltype(arguments.scheduler.decomposition_mode);
  arguments.scheduler.decomposition_mode = launch.splits > 1 ? Mode::SplitK : Mode::StreamK;
  arguments.scheduler.splits = launch.splits;
)";

constexpr std::string_view file_template = R"(// Picked by Tilewise for {problem}:
// {description}
//
//   nvcc -std=c++17 -O3 -DNDEBUG -gencode arch=compute_90a,code=sm_90a --expt-relaxed-constexpr \
//        -I CUTLASS/include -shared -Xcompiler -fPIC {name}.cu -o lib{name}.so -lcuda

{includes}{kernel}
// The bytes of device memory that a launch needs as `workspace`. May be 0.
extern "C" size_t {name}_workspace_bytes(int m, int n, int k, int batch) {{
  return {name}_detail::workspace_bytes(
      {{nullptr, nullptr, nullptr, nullptr, 0, m, n, k, batch, 1,
       {picked}}});
}}

// Row-major d[m,n] = {formula}, for each matrix of a batch.
// a is {a_layout}-major and b {b_layout}-major, without padding. All pointers are to the current
// device's memory, and aligned to 16 bytes. {bias_note}
// Returns a cutlass::Status: 0 once the kernel is launched.
extern "C" int {name}(const void* a, const void* b, const void* bias, void* d,
    int m, int n, int k, int batch, float alpha, void* workspace, cudaStream_t stream) {{
  return {name}_detail::run(
      {{a, b, bias, d, 0, m, n, k, batch, alpha,
       {picked}}},
      workspace, stream);
}}
)";

constexpr std::string_view loadable_template = R"({kernel}
static_assert(sizeof({name}_detail::Launch) == {launch_bytes});
#pragma GCC visibility push(default)
extern "C" size_t {name}_workspace_bytes(const void* launch) {{
  return {name}_detail::workspace_bytes(*static_cast<const {name}_detail::Launch*>(launch));
}}
extern "C" int {name}(const void* launch, void* workspace, cudaStream_t stream) {{
  return {name}_detail::run(*static_cast<const {name}_detail::Launch*>(launch), workspace, stream);
}}
#pragma GCC visibility pop
)";

std::string_view element_type(DType type) {
  constexpr std::array in_order{"cutlass::bfloat16_t",   "cutlass::half_t",
                                "cutlass::float_e4m3_t", "cutlass::float_e5m2_t",
                                "cutlass::tfloat32_t",   "float"};
  return in_order.at(static_cast<std::size_t>(type));
}

/// Whether the kernel's A, B and D are row-major. A swap transposes all three.
std::array<bool, 3> row_majors(const Problem& problem, bool swap_ab) {
  return {is_k_major(problem, swap_ab), !is_k_major(problem, !swap_ab), !swap_ab};
}

std::string_view layout_type(bool row_major) { return row_major ? "RowMajor" : "ColumnMajor"; }

std::string_view schedule_suffix(Schedule schedule) {
  if (schedule == Schedule::pingpong) return "Pingpong";
  return schedule == Schedule::cooperative ? "Cooperative" : "";
}

std::string_view store_type(const Config& config) {
  if (config.store == StoreMethod::direct) return "NoSmemWarpSpecialized";
  return config.schedule == Schedule::cooperative ? "TmaWarpSpecializedCooperative"
                                                  : "TmaWarpSpecialized";
}

/// The epilogue builder's last argument, if it needs one.
std::string fusion_argument(const Epilogue& epilogue, bool swap_ab) {
  if (epilogue == Epilogue{}) return "";
  const std::string_view bias = swap_ab ? "PerRowBias" : "PerColBias";
  return fmt::format(
      ",\n    cutlass::epilogue::fusion::LinComb{}EltAct<\n"
      "        cutlass::epilogue::thread::{}, Output, float>",
      epilogue.bias ? bias : "", kernel::facts_of(epilogue.activation).cutlass);
}

std::string formula(const Epilogue& epilogue) {
  std::string sum = fmt::format("alpha * a[m,k] * b[k,n]{}", epilogue.bias ? " + bias[n]" : "");
  if (epilogue.activation == Activation::none) return sum;
  return fmt::format("{}({})", name_of(epilogue.activation), sum);
}

/// The statements for the arguments that only some kernels have.
std::string optional_settings(const Problem& problem, const Candidate& candidate) {
  const Config& config = candidate.config;
  std::string lines;
  if (problem.epilogue.bias) lines += bias_settings;
  // The interval must be a multiple of a step's instructions, each of which takes 32 of k.
  if (resources_of(problem, config).promotes) {
    lines += fmt::format("  arguments.mainloop.mma_promotion_interval = {};\n",
                         std::max(4, config.tile_k / 32));
  }
  if (config.persistent) lines += persistent_settings;
  if (config.persistent && config.cluster_m * config.cluster_n > 1) lines += cluster_settings;
  if (candidate.stream_k) lines += stream_k_settings;
  return lines;
}

void check_identifier(std::string_view name) {
  constexpr std::string_view allowed =
      "0123456789_abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
  constexpr std::size_t digits = 10;
  if (name.empty() || name.find_first_not_of(allowed) != std::string_view::npos ||
      allowed.find(name.front()) < digits) {
    reject("the function's name is {}; expected letters, digits and underscores, such as my_gemm",
           in_quotes(name));
  }
}

std::string kernel_definition(const Problem& problem, const Candidate& candidate,
                              std::string_view name) {
  using fmt::arg;
  check_identifier(name);
  const Config& config = candidate.config;
  const auto [left, right, result] = row_majors(problem, config.swap_ab);
  const bool swap = config.swap_ab;
  return fmt::format(
      fmt::runtime(kernel_template), arg("name", name), arg("input", element_type(problem.dtype)),
      arg("output", element_type(output_type(problem))), arg("tile_m", config.tile_m),
      arg("tile_n", config.tile_n), arg("tile_k", config.tile_k),
      arg("cluster_m", config.cluster_m), arg("cluster_n", config.cluster_n),
      arg("stages", config.stages), arg("left_layout", layout_type(left)),
      arg("right_layout", layout_type(right)), arg("d_layout", layout_type(result)),
      arg("store", store_type(config)), arg("fusion", fusion_argument(problem.epilogue, swap)),
      arg("schedule", fmt::format("{}{}", schedule_suffix(config.schedule),
                                  problem.fast_accumulation ? "FP8FastAccum" : "")),
      arg("scheduler", candidate.stream_k ? "cutlass::gemm::StreamKScheduler" : "void"),
      arg("settings", optional_settings(problem, candidate)),
      arg("swap_note", swap ? "  // The caller's problem, transposed." : ""),
      arg("m", swap ? "n" : "m"), arg("n", swap ? "m" : "n"), arg("left", swap ? "b" : "a"),
      arg("right", swap ? "a" : "b"));
}

}  // namespace

std::string source_file(const Workload& workload, const Candidate& candidate,
                        std::string_view name) {
  using fmt::arg;
  const Problem& problem = workload.problem;
  const Launch launch = launch_of(workload, candidate);
  const std::string picked =
      fmt::format("/*sms=*/{}, /*along_n=*/{}, /*swizzle=*/{}, /*splits=*/{}", launch.sms,
                  launch.along_n, launch.swizzle, launch.splits);
  return fmt::format(
      fmt::runtime(file_template), arg("name", name), arg("problem", gemm::describe(problem)),
      arg("description", describe(candidate)), arg("includes", includes),
      arg("kernel", kernel_definition(problem, candidate, name)), arg("picked", picked),
      arg("formula", formula(problem.epilogue)),
      arg("a_layout", problem.a_layout == Layout::row ? "row" : "column"),
      arg("b_layout", problem.b_layout == Layout::row ? "row" : "column"),
      arg("bias_note", problem.epilogue.bias ? "The bias has d's type." : "`bias` is not read."));
}

Launch launch_of(const Workload& workload, const Candidate& candidate) {
  const Problem& problem = workload.problem;
  return {.m = static_cast<int>(problem.m),
          .n = static_cast<int>(problem.n),
          .k = static_cast<int>(problem.k),
          .batch = static_cast<int>(problem.batch),
          .sms = workload.constraints.sms,
          .along_n = candidate.config.raster == Raster::n ? 1 : 0,
          .swizzle = candidate.config.swizzle,
          .splits = candidate.config.split_k};
}

std::string_view source_includes() { return includes; }

std::string loadable_kernel(const Problem& problem, const Candidate& candidate,
                            std::string_view name) {
  return fmt::format(fmt::runtime(loadable_template), fmt::arg("name", name),
                     fmt::arg("kernel", kernel_definition(problem, candidate, name)),
                     fmt::arg("launch_bytes", sizeof(Launch)));
}

std::string library_name(const Problem& problem, const Candidate& candidate) {
  if (problem.epilogue != Epilogue{}) {
    reject("cutlass_profiler has no kernel with the epilogue {}; emit a source file instead",
           epilogue_text(problem.epilogue));
  }
  const Config& config = candidate.config;
  const auto [left, right, result] = row_majors(problem, config.swap_ab);
  const auto letter = [](bool transposed) { return transposed ? 't' : 'n'; };
  const bool plain = config.schedule == Schedule::warp_specialized;
  // The library gives every kernel as many stages as fit, which its names write as 0.
  return fmt::format(
      "cutlass3x_sm90_tensorop_gemm_{0}_{0}_f32_void_{1}_{2}x{3}x{4}_{5}x{6}x1_0_{7}{8}{9}"
      "_align{10}{11}_warpspecialized{12}{13}{14}_epi_{15}",
      name_of(problem.dtype), name_of(output_type(problem)), config.tile_m, config.tile_n,
      config.tile_k, config.cluster_m, config.cluster_n, letter(left), letter(right),
      letter(result), row_alignment / multiplied_bytes(problem),
      candidate.stream_k ? "_stream_k" : "", plain ? "" : "_",
      plain ? "" : name_of(config.schedule), problem.fast_accumulation ? "_fp8_fastaccum" : "",
      config.store == StoreMethod::tma ? "tma" : "nosmem");
}

std::string profiler_command(const Problem& problem, const Candidate& candidate) {
  const Config& config = candidate.config;
  std::string command =
      fmt::format("cutlass_profiler --operation=gemm --kernels={} --m={} --n={} --k={}",
                  library_name(problem, candidate), config.swap_ab ? problem.n : problem.m,
                  config.swap_ab ? problem.m : problem.n, problem.k);
  if (problem.batch > 1) command += fmt::format(" --batch_count={}", problem.batch);
  if (config.persistent) {
    command += fmt::format(" --raster_order=along_{} --swizzle_size={}", name_of(config.raster),
                           config.swizzle);
  }
  if (candidate.stream_k) command += fmt::format(" --split_k_slices={}", config.split_k);
  return command;
}

const char* library_objection(const Candidate& candidate) {
  const Config& config = candidate.config;
  if (!config.swap_ab)
    return "CUTLASS's library has only column-major results, so only swapped kernels";
  if (config.schedule == Schedule::warp_specialized && config.store == StoreMethod::tma) {
    return "CUTLASS's library has no warp_specialized kernel with the TMA store";
  }
  return nullptr;
}

}  // namespace tilewise::gemm::cutlass
