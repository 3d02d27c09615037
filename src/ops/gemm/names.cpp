#include "ops/gemm/names.hpp"

#include <algorithm>
#include <span>

#include "base/error.hpp"
#include "base/text.hpp"
#include "ops/gemm/variants.hpp"
#include "ops/gemm/workload.hpp"

namespace tilewise::gemm {
namespace {

// In the order of the enumerators.
template <typename Enum>
constexpr std::string_view spellings[1] = {};
template <>
constexpr std::string_view spellings<DType>[] = {"bf16", "f16", "e4m3", "e5m2", "tf32", "f32"};
template <>
constexpr std::string_view spellings<Layout>[] = {"row", "col"};
#define TILEWISE_NAME(name, ...) #name,
template <>
constexpr std::string_view spellings<Activation>[] = {TILEWISE_ACTIVATIONS(TILEWISE_NAME)};
#define TILEWISE_IN_ORDER(name, ...) \
  static_assert(spellings<Activation>[static_cast<int>(Activation::name)] == #name);
TILEWISE_ACTIVATIONS(TILEWISE_IN_ORDER)
template <>
constexpr std::string_view spellings<Scaling>[] = {"none", "tensor", "row", "block"};
template <>
constexpr std::string_view spellings<Grouping>[] = {"none", "contiguous", "masked", "unpadded",
                                                    "along_k"};
template <>
constexpr std::string_view spellings<Packing>[] = {"none", "int4", "int8", "mxfp4", "nvfp4", "fp8"};
template <>
constexpr std::string_view spellings<ScaleType>[] = {"f32", "bf16", "e8m0"};
template <>
constexpr std::string_view spellings<Schedule>[] = {"warp_specialized", "pingpong", "cooperative",
                                                    "portable", "scalar"};
template <>
constexpr std::string_view spellings<StoreMethod>[] = {"tma", "direct"};
template <>
constexpr std::string_view spellings<Raster>[] = {"m", "n"};

constexpr std::pair<std::string_view, std::string_view> synonyms[] = {
    {"bfloat16", "bf16"},    {"fp16", "f16"},      {"float16", "f16"},
    {"half", "f16"},         {"fp32", "f32"},      {"float32", "f32"},
    {"fp8", "e4m3"},         {"column", "col"},    {"float8_e4m3fn", "e4m3"},
    {"float8_e5m2", "e5m2"}, {"float", "f32"},     {"float8_e4m3", "e4m3"},
    {"fp8_e4m3", "e4m3"},    {"fp8_e5m2", "e5m2"}, {"float8e4nv", "e4m3"},
    {"float8e5", "e5m2"},    {"tfloat32", "tf32"}, {"row_major", "row"},
    {"column_major", "col"}, {"col_major", "col"}};

}  // namespace

template <typename Enum>
std::string_view name_of(Enum value) {
  const auto index = static_cast<std::size_t>(value);
  return index < std::size(spellings<Enum>) ? spellings<Enum>[index] : "?";
}

template <typename Enum>
Enum parse_name(std::string_view text, std::string_view what) {
  std::string name = lower(trim(text));
  // As a library prints it: torch.bfloat16, np.float16, tl.float8e4nv.
  if (std::is_same_v<Enum, DType>) name.erase(0, name.rfind('.') + 1);
  for (const auto& [synonym, meaning] : synonyms) {
    if (name == synonym && !std::is_same_v<Enum, Packing>) name = meaning;
  }
  const std::span<const std::string_view> known = spellings<Enum>;
  const auto found = std::ranges::find(known, name);
  if (found == known.end()) {
    reject("{} is {}; expected one of {}", what, in_quotes(text), join(known, ", "));
  }
  return static_cast<Enum>(found - known.begin());
}

#define TILEWISE_NAMED(Enum)               \
  template std::string_view name_of(Enum); \
  template Enum parse_name<Enum>(std::string_view, std::string_view)
TILEWISE_NAMED(DType);
TILEWISE_NAMED(Layout);
TILEWISE_NAMED(Activation);
TILEWISE_NAMED(Scaling);
TILEWISE_NAMED(Grouping);
TILEWISE_NAMED(Packing);
TILEWISE_NAMED(ScaleType);
TILEWISE_NAMED(Schedule);
TILEWISE_NAMED(StoreMethod);
TILEWISE_NAMED(Raster);
#undef TILEWISE_NAMED

std::string epilogue_text(const Epilogue& epilogue) {
  std::vector<std::string_view> steps;
  if (epilogue.bias) steps.emplace_back("bias");
  if (epilogue.activation != Activation::none) steps.push_back(name_of(epilogue.activation));
  if (epilogue.residual) steps.emplace_back("residual");
  if (epilogue.quantize) steps.emplace_back("quantize");
  return steps.empty() ? "none" : join(steps, "_");
}

Epilogue parse_epilogue(std::string_view text, std::string_view what) {
  std::string name = lower(trim(text));
  std::ranges::replace(name, '+', '_');
  for (std::size_t i = 0; i < std::size(spellings<Activation>) * 8; ++i) {
    const Epilogue epilogue{i % 2 == 1, static_cast<Activation>(i / 8), i / 2 % 2 == 1,
                            i / 4 % 2 == 1};
    if (epilogue_text(epilogue) == name) return epilogue;
  }
  reject(
      "{} is {}; expected none, or any of bias, an activation ({}), "
      "residual and quantize, in that order, such as bias_gelu",
      what, in_quotes(text), join(std::span(spellings<Activation>).subspan(1), ", "));
}

std::string size_text(const Problem& problem) {
  return fmt::format("{}x{}x{}", problem.m, problem.n, problem.k);
}

Problem parse_size(std::string_view text, Problem base) {
  std::string plain(text);
  std::ranges::replace(plain, 'X', 'x');
  constexpr std::string_view times = "×";
  for (std::size_t at = 0; (at = plain.find(times)) != std::string::npos;) {
    plain.replace(at, times.size(), "x");
  }
  const std::vector<std::string_view> sizes = split(plain, 'x');
  if (sizes.size() != 3) {
    reject("the problem is {}; expected MxNxK, such as 4096x14336x4096", in_quotes(text));
  }
  base.m = parse_integer(sizes[0], fmt::format("m of {}", in_quotes(text)));
  base.n = parse_integer(sizes[1], fmt::format("n of {}", in_quotes(text)));
  base.k = parse_integer(sizes[2], fmt::format("k of {}", in_quotes(text)));
  return base;
}

std::string describe(const Problem& problem) {
  std::string text = fmt::format("{} {} {}/{}", size_text(problem), dtype_text(problem),
                                 name_of(problem.a_layout), name_of(problem.b_layout));
  if (problem.out_dtype) text += fmt::format(" to {}", name_of(*problem.out_dtype));
  if (problem.scaling != Scaling::none) text += fmt::format(", {} scales", scaling_text(problem));
  if (problem.fast_accumulation) text += ", fast accumulation";
  if (problem.epilogue != Epilogue{}) text += ", " + epilogue_text(problem.epilogue);
  if (problem.grouping != Grouping::none) {
    text += fmt::format(", {} {} groups", problem.batch, grouping_text(problem));
  } else if (problem.batch != 1) {
    text += fmt::format(", batch {}", problem.batch);
  }
  return text;
}

std::string describe(const Config& config) {
  std::string text = fmt::format("{}x{}x{}{} {}", config.tile_m, config.tile_n, config.tile_k,
                                 config.swap_ab ? " swapped" : "", name_of(config.schedule));
  const bool is_scalar = config.schedule == Schedule::scalar;
  if (!is_scalar) text += fmt::format(", {} stages", config.stages);
  if (config.cluster_m > 1 || config.cluster_n > 1) {
    text += fmt::format(", cluster {}x{}", config.cluster_m, config.cluster_n);
  }
  if (config.split_k > 1) text += fmt::format(", split-K {}", config.split_k);
  if (config.persistent) text += ", persistent";
  if (is_scalar || config.schedule == Schedule::portable) return text;
  return text + fmt::format(", {} store, raster {}/{}", name_of(config.store),
                            name_of(config.raster), config.swizzle);
}

}  // namespace tilewise::gemm
