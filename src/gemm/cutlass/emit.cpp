#include "gemm/cutlass/emit.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/text.hpp"
#include "gemm/cutlass/listing.hpp"
#include "gemm/names.hpp"
#include "gemm/spec.cuh"

namespace tilewise::gemm::cutlass {
namespace {

constexpr std::string_view file_template = R"(// Picked by Tilewise for {problem}:
// {kernel}
//
//   nvcc -std=c++17 -O3 -DNDEBUG -gencode arch=compute_90a,code=sm_90a --expt-relaxed-constexpr \
//        -I CUTLASS/include -shared -Xcompiler -fPIC {name}.cu -o lib{name}.so -lcuda

#include <cuda_runtime.h>

#include <cute/tensor.hpp>
// CUTLASS's headers need CuTe's first.
#include <cutlass/epilogue/collective/collective_builder.hpp>
#include <cutlass/epilogue/thread/activation.h>
#include <cutlass/gemm/collective/collective_builder.hpp>
#include <cutlass/gemm/device/gemm_universal_adapter.h>
#include <cutlass/gemm/kernel/gemm_universal.hpp>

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

// The kernel's own problem{swap_note}.
Gemm::Arguments arguments_for(int m, int n, int k, int batch) {{
  Gemm::Arguments arguments{{}};
  arguments.mode = cutlass::gemm::GemmUniversalMode::kGemm;
  arguments.problem_shape = cute::make_shape(m, n, k, batch);
  arguments.mainloop.dA = packed<Kernel::StrideA>(m, k);
  arguments.mainloop.dB = packed<Kernel::StrideB>(n, k);
  arguments.epilogue.dC = packed<Kernel::StrideC>(m, n);
  arguments.epilogue.dD = packed<Kernel::StrideD>(m, n);
  auto& gpu = arguments.hw_info;
  cudaGetDevice(&gpu.device_id);
  gpu.sm_count = cutlass::KernelHardwareInfo::query_device_multiprocessor_count(gpu.device_id);
{settings}  return arguments;
}}

}}  // namespace {name}_detail

// The bytes of device memory that a launch needs as `workspace`. May be 0.
extern "C" size_t {name}_workspace_bytes(int m, int n, int k, int batch) {{
  using namespace {name}_detail;
  return Gemm::get_workspace_size(arguments_for({sizes}, k, batch));
}}

// Row-major d[m,n] = {formula}, for each matrix of a batch.
// a is {a_layout}-major and b {b_layout}-major, without padding. All pointers are to the current
// device's memory, and aligned to 16 bytes. {bias_note}
// Returns a cutlass::Status: 0 once the kernel is launched.
extern "C" int {name}(const void* a, const void* b, [[maybe_unused]] const void* bias, void* d,
    int m, int n, int k, int batch, float alpha, void* workspace, cudaStream_t stream) {{
  using namespace {name}_detail;
  Gemm::Arguments arguments = arguments_for({sizes}, k, batch);
  arguments.mainloop.ptr_A = static_cast<const Input*>({left});
  arguments.mainloop.ptr_B = static_cast<const Input*>({right});
  arguments.epilogue.ptr_D = static_cast<Output*>(d);
  arguments.epilogue.thread.alpha = alpha;
{bias}  cutlass::Status status = Gemm::can_implement(arguments);
  if (status == cutlass::Status::kSuccess) status = Gemm().run(arguments, workspace, stream);
  return static_cast<int>(status);
}}
)";

std::string_view element_type(DType type) {
  switch (type) {
    case DType::bf16: return "cutlass::bfloat16_t";
    case DType::f16: return "cutlass::half_t";
    case DType::e4m3: return "cutlass::float_e4m3_t";
    case DType::e5m2: return "cutlass::float_e5m2_t";
    case DType::tf32: return "cutlass::tfloat32_t";
    case DType::f32: break;
  }
  return "float";
}

/// Whether the kernel's A, B and D are row-major. A swap transposes all three.
struct RowMajors {
  RowMajors(const Problem& problem, const Config& config)
      : left(config.swap_ab ? problem.b_layout == Layout::col : problem.a_layout == Layout::row),
        right(config.swap_ab ? problem.a_layout == Layout::col : problem.b_layout == Layout::row),
        result(!config.swap_ab) {}

  bool left;
  bool right;
  bool result;
};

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
  std::string_view activation = "Identity";
  if (epilogue.activation == Activation::relu) activation = "ReLu";
  if (epilogue.activation == Activation::gelu) activation = "GELU_taylor";
  const std::string_view bias = swap_ab ? "PerRowBias" : "PerColBias";
  return fmt::format(
      ",\n    cutlass::epilogue::fusion::LinComb{}EltAct<\n"
      "        cutlass::epilogue::thread::{}, Output, float>",
      epilogue.bias ? bias : "", activation);
}

std::string formula(const Epilogue& epilogue) {
  std::string sum = fmt::format("alpha * a[m,k] * b[k,n]{}", epilogue.bias ? " + bias[n]" : "");
  if (epilogue.activation == Activation::none) return sum;
  return fmt::format("{}({})", name_of(epilogue.activation), sum);
}

/// The statements that set what isn't compiled in.
std::string run_time_settings(const Workload& workload, const Candidate& candidate) {
  const Config& config = candidate.config;
  std::string lines;
  const auto set = [&](std::string_view member, const auto& value) {
    lines += fmt::format("  arguments.{} = {};\n", member, value);
  };
  const auto set_enum = [&](std::string_view member, std::string_view value) {
    set(member, fmt::format("decltype(arguments.{})::{}", member, value));
  };
  // The interval must be a multiple of a step's instructions, each of which takes 32 of k.
  if (traits_of(workload.problem, candidate).promotes) {
    set("mainloop.mma_promotion_interval", std::max(4, config.tile_k / 32));
  }
  if (!config.persistent) return lines;
  if (workload.constraints.sms != 0) {
    set("hw_info.sm_count", fmt::format("cute::min(gpu.sm_count, {})", workload.constraints.sms));
  }
  set_enum("scheduler.raster_order", config.raster == Raster::m ? "AlongM" : "AlongN");
  set("scheduler.max_swizzle_size", config.swizzle);
  if (candidate.stream_k) {
    set("scheduler.splits", config.split_k);
    set_enum("scheduler.decomposition_mode", config.split_k > 1 ? "SplitK" : "StreamK");
  }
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

}  // namespace

std::string source_file(const Workload& workload, const Candidate& candidate,
                        std::string_view name) {
  using fmt::arg;
  check_identifier(name);
  const Problem& problem = workload.problem;
  const Config& config = candidate.config;
  const RowMajors row_major(problem, config);
  const bool swap = config.swap_ab;
  const bool bias = problem.epilogue.bias;
  return fmt::format(
      fmt::runtime(file_template), arg("name", name), arg("problem", gemm::describe(problem)),
      arg("kernel", describe(candidate)), arg("input", element_type(problem.dtype)),
      arg("output", element_type(output_type(problem))), arg("tile_m", config.tile_m),
      arg("tile_n", config.tile_n), arg("tile_k", config.tile_k),
      arg("cluster_m", config.cluster_m), arg("cluster_n", config.cluster_n),
      arg("stages", config.stages), arg("left_layout", layout_type(row_major.left)),
      arg("right_layout", layout_type(row_major.right)),
      arg("d_layout", layout_type(row_major.result)), arg("store", store_type(config)),
      arg("fusion", fusion_argument(problem.epilogue, swap)),
      arg("schedule", fmt::format("{}{}", schedule_suffix(config.schedule),
                                  problem.fast_accumulation ? "FP8FastAccum" : "")),
      arg("scheduler", candidate.stream_k ? "cutlass::gemm::StreamKScheduler" : "void"),
      arg("settings", run_time_settings(workload, candidate)),
      arg("swap_note", swap ? ", which is the caller's transposed" : ""),
      arg("sizes", swap ? "n, m" : "m, n"), arg("left", swap ? "b" : "a"),
      arg("right", swap ? "a" : "b"), arg("formula", formula(problem.epilogue)),
      arg("a_layout", problem.a_layout == Layout::row ? "row" : "column"),
      arg("b_layout", problem.b_layout == Layout::row ? "row" : "column"),
      arg("bias_note", bias ? "The bias has d's type." : "`bias` is not read."),
      arg("bias", bias
                      ? "  arguments.epilogue.thread.bias_ptr = static_cast<const Output*>(bias);\n"
                      : ""));
}

std::string library_name(const Problem& problem, const Candidate& candidate) {
  if (problem.epilogue != Epilogue{}) {
    reject("cutlass_profiler has no kernel with the epilogue {}; emit a source file instead",
           epilogue_text(problem.epilogue));
  }
  const Config& config = candidate.config;
  const RowMajors row_major(problem, config);
  const auto letter = [](bool transposed) { return transposed ? 't' : 'n'; };
  const bool plain = config.schedule == Schedule::warp_specialized;
  // The library gives every kernel as many stages as fit, which its names write as 0.
  return fmt::format(
      "cutlass3x_sm90_tensorop_gemm_{0}_{0}_f32_void_{1}_{2}x{3}x{4}_{5}x{6}x1_0_{7}{8}{9}_align{"
      "10}"
      "{11}_warpspecialized{12}{13}{14}_epi_{15}",
      name_of(problem.dtype), name_of(output_type(problem)), config.tile_m, config.tile_n,
      config.tile_k, config.cluster_m, config.cluster_n, letter(row_major.left),
      letter(row_major.right), letter(row_major.result),
      row_alignment / kernel::size_of(problem.dtype), candidate.stream_k ? "_stream_k" : "",
      plain ? "" : "_", plain ? "" : name_of(config.schedule),
      problem.fast_accumulation ? "_fp8_fastaccum" : "",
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
