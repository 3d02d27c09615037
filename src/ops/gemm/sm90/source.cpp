#include "ops/gemm/sm90/source.hpp"

#include <fmt/core.h>

#include "base/embedded.hpp"
#include "ops/gemm/names.hpp"

namespace tilewise {
std::span<const EmbeddedFile> gemm_kernel_files();
std::span<const EmbeddedFile> gemm_public_files();
}  // namespace tilewise

namespace tilewise::gemm::native {
namespace {

constexpr const char* padding_kernel = R"(#include "gemm/padding.cuh"
extern "C" __global__ void tilewise_clear_padding(const __grid_constant__ Params params) {
  clear_padding(params);
}
)";

std::string spec_definition(const kernel::Spec& spec) {
  return fmt::format(
      R"(constexpr Spec spec{{
    .input = DType::{}, .output = DType::{},
    .left_k_major = {}, .right_k_major = {},
    .left_realigned = {}, .right_realigned = {}, .swap_ab = {},
    .tile_rows = {}, .tile_columns = {}, .tile_k = {},
    .consumers = {}, .pingpong = {}, .persistent = {}, .split_k = {},
    .staged_store = {}, .aligned_output = {},
    .promote = {}, .scaling = Scaling::{}, .bias = {}, .activation = Activation::{}, .adds_c = {},
    .grouping = Grouping::{}}};)",
      name_of(spec.input), name_of(spec.output), spec.left_k_major, spec.right_k_major,
      spec.left_realigned, spec.right_realigned, spec.swap_ab, spec.tile_rows, spec.tile_columns,
      spec.tile_k, spec.consumers, spec.pingpong, spec.persistent, spec.split_k, spec.staged_store,
      spec.aligned_output, spec.promote, name_of(spec.scaling), spec.bias, name_of(spec.activation),
      spec.adds_c, name_of(spec.grouping));
}

}  // namespace

std::string kernel_name(const Binary& binary) {
  const kernel::Spec& spec = binary.spec;
  std::string name =
      fmt::format("tilewise_{}_{}_{}{}_{}x{}x{}_{}", name_of(spec.input), name_of(spec.output),
                  spec.left_k_major ? 't' : 'n', spec.right_k_major ? 'n' : 't', spec.tile_rows,
                  spec.tile_columns, spec.tile_k,
                  binary.portable ? "portable"
                  : spec.pingpong ? "pingpong"
                                  : fmt::format("c{}", spec.consumers));
  const auto add = [&](bool present, std::string_view word) {
    if (present) name += fmt::format("_{}", word);
  };
  add(spec.swap_ab, "swapped");
  add(spec.left_realigned, "realign_left");
  add(spec.right_realigned, "realign_right");
  add(spec.persistent && !binary.portable, "persistent");
  add(spec.split_k > 1, fmt::format("split{}", spec.split_k));
  add(spec.staged_store, "tma");
  add(!spec.aligned_output, "unaligned");
  add(spec.promote, "promoted");
  add(spec.scaling != Scaling::none, name_of(spec.scaling));
  add(spec.bias, "bias");
  add(spec.activation != Activation::none, name_of(spec.activation));
  add(spec.adds_c, "residual");
  add(spec.grouping != Grouping::none, name_of(spec.grouping));
  return name;
}

const std::vector<cuda::Header>& kernel_headers() {
  // Never destroyed, since a background compile may outlast main().
  static const auto& headers = *new auto([] {
    std::vector<cuda::Header> all;
    for (const auto files : {gemm_public_files(), gemm_kernel_files()}) {
      for (const EmbeddedFile& file : files) {
        all.push_back({std::string(file.name), std::string(file.content)});
      }
    }
    return all;
  }());
  return headers;
}

cuda::CompileRequest compile_request(const Binary& binary, int compute_capability) {
  const std::string name = kernel_name(binary);
  const bool portable = binary.portable;
  return {.name = name + ".cu",
          .source = fmt::format(
              R"(#include "gemm/spec.cuh"
namespace tilewise::kernel {{
{}
}}
#define TILEWISE_WGMMA_COLUMNS {}
#define TILEWISE_WGMMA_TYPE {}
#include "gemm/{}.cuh"
using namespace tilewise::kernel;
extern "C" __global__ __launch_bounds__({}) void {}(const __grid_constant__ {} params) {{
  gemm(params);
}}
{})",
              spec_definition(binary.spec), binary.spec.tile_columns, name_of(binary.spec.input),
              portable ? "portable" : "hopper/kernel",
              portable ? "threads, spec.portable_occupancy()"
                       : "spec.threads(), spec.register_occupancy()",
              name, portable ? "PortableParams" : "HopperParams",
              binary.spec.grouping == Grouping::contiguous ? padding_kernel : ""),
          .headers = kernel_headers(),
          // Branches that a Spec rules out leave code unreachable and variables unused.
          .flags = {"-std=c++20", "-default-device", "-diag-suppress=128,177,550"},
          .architecture = !portable || compute_capability == 90
                              ? "sm_90a"
                              : fmt::format("sm_{}", compute_capability)};
}

}  // namespace tilewise::gemm::native
