#include "ops/gemm/native/source.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/embedded.hpp"
#include "cuda/compile_cache.hpp"
#include "cuda/context.hpp"
#include "ops/gemm/names.hpp"
#include "ops/gemm/variants.hpp"

namespace tilewise {
std::span<const EmbeddedFile> gemm_kernel_files();
std::span<const EmbeddedFile> gemm_public_files();
std::span<const EmbeddedFile> bench_kernel_files();
}  // namespace tilewise

namespace tilewise::gemm::native {
namespace {

// Each is named after its GEMM, so that several GEMMs can share a module.
constexpr const char* padding_kernel = R"(#include "gemm/padding.cuh"
extern "C" __global__ void {}_clear_padding(const __grid_constant__ Params params) {{
  clear_padding(params);
}}
)";

constexpr const char* parts_kernel = R"(extern "C" __global__ __launch_bounds__(element_threads, 8)
void {}_add_parts(const __grid_constant__ ElementParams params) {{
  add_parts(params);
}}
)";

std::string spec_definition(const kernel::Spec& spec) {
  return fmt::format(
      R"(constexpr Spec spec{{
    .input = DType::{}, .output = DType::{},
    .left_k_major = {}, .right_k_major = {},
    .left_realigned = {}, .right_realigned = {}, .swap_ab = {},
    .tile_rows = {}, .tile_columns = {}, .tile_k = {},
    .consumers = {}, .pingpong = {}, .persistent = {}, .split_k = {}, .parted = {},
    .staged_store = {}, .aligned_output = {},
    .promote = {}, .scaling = Scaling::{}, .bias = {}, .activation = Activation::{}, .adds_c = {},
    .quantizes = {}, .grouping = Grouping::{}, .gathers = {},
    .weights = {{Packing::{}, {}, {}}}, .scale_blocks = {{{}, {}, ScaleType::{}}},
    .folds_norm = {}}};)",
      name_of(spec.input), name_of(spec.output), spec.left_k_major, spec.right_k_major,
      spec.left_realigned, spec.right_realigned, spec.swap_ab, spec.tile_rows, spec.tile_columns,
      spec.tile_k, spec.consumers, spec.pingpong, spec.persistent, spec.split_k, spec.parted,
      spec.staged_store, spec.aligned_output, spec.promote, name_of(spec.scaling), spec.bias,
      name_of(spec.activation), spec.adds_c, spec.quantizes, name_of(spec.grouping), spec.gathers,
      name_of(spec.weights.packing), spec.weights.group_size, spec.weights.zero_points,
      spec.scale_blocks.columns, spec.scale_blocks.depth, name_of(spec.scale_blocks.type),
      spec.folds_norm);
}

/// Without other families' folders, so that a change to one leaves the rest in the cache.
std::vector<cuda::Header> kernel_headers(std::string_view folder = "") {
  std::vector<cuda::Header> all;
  for (const auto files : {gemm_public_files(), gemm_kernel_files()}) {
    for (const EmbeddedFile& file : files) {
      if (std::ranges::count(file.name, '/') == 1 ||
          file.name.starts_with(fmt::format("gemm/{}/", folder))) {
        all.push_back({std::string(file.name), std::string(file.content)});
      }
    }
  }
  return all;
}

}  // namespace

std::string kernel_name(const Binary& binary) {
  const kernel::Spec& spec = binary.spec;
  const Family::Code code = binary.family->code_of(spec);
  std::string name =
      fmt::format("tilewise_{}_{}_{}{}_{}x{}x{}_{}", name_of(spec.input), name_of(spec.output),
                  spec.left_k_major ? 't' : 'n', spec.right_k_major ? 'n' : 't', spec.tile_rows,
                  spec.tile_columns, spec.tile_k, code.variant);
  const auto add = [&](bool present, std::string_view word) {
    if (present) name += fmt::format("_{}", word);
  };
  add(spec.swap_ab, "swapped");
  add(spec.left_realigned && !code.is_general, "realign_left");
  add(spec.right_realigned && !code.is_general, "realign_right");
  add(spec.persistent && !code.is_general, "persistent");
  add(spec.split_k > 1, fmt::format("split{}", spec.split_k));
  add(spec.parted, "parted");
  add(spec.staged_store, "tma");
  add(!spec.aligned_output, "unaligned");
  add(spec.promote, "promoted");
  if (spec.packed()) name += '_' + weights_text(spec.weights);
  if (spec.scaling != Scaling::none)
    name += '_' + scaling_text({.scaling = spec.scaling, .scale_blocks = spec.scale_blocks});
  add(spec.folds_norm, "norm");
  add(spec.bias, "bias");
  add(spec.activation != Activation::none, name_of(spec.activation));
  add(spec.adds_c, "residual");
  add(spec.quantizes, "quantize");
  add(spec.grouping != Grouping::none, name_of(spec.grouping));
  add(spec.gathers, "gathered");
  return name;
}

cuda::CompileRequest compile_request(const Binary& binary, int compute_capability) {
  const std::string name = kernel_name(binary);
  const Family::Code code = binary.family->code_of(binary.spec);
  const std::string own =
      fmt::format("sm_{}{}", compute_capability, compute_capability == 90 ? "a" : "");
  return {.name = name + ".cu",
          .source = fmt::format(
              R"(#include "gemm/spec.cuh"
namespace tilewise::kernel {{
{}
}}
#define TILEWISE_WGMMA_COLUMNS {}
#define TILEWISE_WGMMA_TYPE {}
#include "gemm/{}/{}.cuh"
using namespace tilewise::kernel;
extern "C" __global__ __launch_bounds__({}) void {}(const __grid_constant__ {} params) {{
  gemm(params);
}}
{}{})",
              spec_definition(binary.spec), binary.spec.wgmma_columns(), name_of(binary.spec.input),
              code.folder, code.header, code.launch_bounds, name, code.params,
              binary.spec.grouping == Grouping::contiguous ? fmt::format(padding_kernel, name) : "",
              code.adds_parts ? fmt::format(parts_kernel, name) : ""),
          .headers = kernel_headers(code.folder),
          // Branches that a Spec rules out leave code unreachable and variables unused.
          .flags = {"-std=c++20", "-default-device", "-diag-suppress=128,177,550"},
          .architecture = code.architecture.empty() ? own : std::string(code.architecture)};
}

std::string source_key() {
  cuda::CompileRequest request = compile_request(binary_of({}, {}), 90);
  std::ranges::copy(kernel_headers("mma"), std::back_inserter(request.headers));
  return cuda::cache_key(request);
}

cuda::CompileRequest support_request(const std::string& name, const std::string& architecture) {
  cuda::CompileRequest request{.name = name + ".cu",
                               .source = "#include \"bench/" + name + ".cuh\"\n",
                               .headers = kernel_headers(),
                               .flags = {"-std=c++20", "-default-device"},
                               .architecture = architecture};
  for (const EmbeddedFile& file : bench_kernel_files()) {
    request.headers.push_back({std::string(file.name), std::string(file.content)});
  }
  return request;
}

std::string support_cubin(const std::string& name) {
  const std::string architecture = cuda::device_architecture(cuda::current_device());
  return cuda::compile_cache().get(support_request(name, architecture)).cubin;
}

}  // namespace tilewise::gemm::native
