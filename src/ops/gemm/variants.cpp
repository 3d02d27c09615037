#include "ops/gemm/variants.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/text.hpp"
#include "ops/gemm/names.hpp"
#include "ops/gemm/workload.hpp"

namespace tilewise::gemm {
namespace {

/// A name, and the details that follow it after underscores.
struct Words {
  explicit Words(std::string_view given) : text(lower(trim(given))) {
    for (const std::string_view word : split(text, '_')) details.emplace_back(word);
    if (details.empty()) return;
    name = details.front();
    details.erase(details.begin());
  }

  std::string text;
  std::string name;
  std::vector<std::string> details;
};

int small_number(std::string_view text, std::string_view what) {
  const std::int64_t number = parse_integer(text, what);
  if (number < 0 || number > max_extent) reject("{} has {}, which is out of range", what, number);
  return static_cast<int>(number);
}

[[noreturn]] void reject_detail(std::string_view what, std::string_view text, const char* example) {
  reject("{} is {}; expected something like {}", what, in_quotes(text), example);
}

}  // namespace

std::string weights_text(const WeightFormat& format) {
  const bool is_usual = format.group_size == usual_group_size(format.packing) &&
                        !kernel::PackedLayout{format, DType::bf16}.is_integer();
  return fmt::format("{}{}{}", name_of(format.packing),
                     is_usual ? "" : fmt::format("_g{}", format.group_size),
                     format.zero_points ? "_zp" : "");
}

WeightFormat parse_weights(std::string_view text, std::string_view what) {
  const Words words(text);
  WeightFormat format{words.name == "e4m3" ? Packing::fp8 : parse_name<Packing>(words.name, what)};
  format.group_size = usual_group_size(format.packing);
  for (const std::string& detail : words.details) {
    if (detail == "zp") {
      format.zero_points = true;
    } else if (detail.starts_with('g')) {
      format.group_size = small_number(detail.substr(1), what);
    } else {
      reject_detail(what, text, "int4, int4_g64 or int4_g64_zp");
    }
  }
  return format;
}

std::string dtype_text(const Problem& problem) {
  return fmt::format("{}{}", name_of(problem.dtype),
                     is_packed(problem) ? '*' + weights_text(problem.weights) : "");
}

void read_dtype(std::string_view text, std::string_view what, Problem& problem) {
  const std::size_t star = text.find('*');
  problem.dtype = parse_name<DType>(text.substr(0, star), what);
  if (star != std::string_view::npos) problem.weights = parse_weights(text.substr(star + 1), what);
}

bool names_packed_integers_or_fp4(std::string_view text) {
  const std::string name = Words(text).name;
  return name.starts_with("int") || name.ends_with("fp4");
}

void read_b_dtype(std::string_view text, std::string_view what, Problem& problem) {
  const std::string name = Words(text).name;
  const bool is_weights_alone =
      kernel::size_of(problem.dtype) == 2 && (name == "fp8" || name == "e4m3");
  if (is_weights_alone || names_packed_integers_or_fp4(text)) {
    problem.weights = parse_weights(text, what);
  } else if (parse_name<DType>(text, what) == problem.dtype) {
    problem.weights = {};
  } else {
    reject("{} is {}; expected A's type, {}, or int4, int8, mxfp4, nvfp4 or fp8", what,
           in_quotes(text), name_of(problem.dtype));
  }
}

std::string scaling_text(const Problem& problem) {
  const auto [columns, depth, type] = problem.scale_blocks;
  std::string text(name_of(problem.scaling));
  if (ScaleBlocks{columns, depth} != ScaleBlocks{}) text += fmt::format("_{}x{}", columns, depth);
  if (type != ScaleType::f32) text += fmt::format("_{}", name_of(type));
  return text;
}

void read_scaling(std::string_view text, std::string_view what, Problem& problem) {
  const Words words(text);
  problem.scaling = parse_name<Scaling>(words.name, what);
  ScaleBlocks& blocks = problem.scale_blocks = {};
  for (const std::string& detail : words.details) {
    const std::vector<std::string_view> sizes = split(detail, 'x');
    if (sizes.size() == 2) {
      blocks.columns = small_number(sizes[0], what);
      blocks.depth = small_number(sizes[1], what);
    } else {
      blocks.type = parse_name<ScaleType>(detail, fmt::format("the scales' type in {}", what));
    }
  }
}

std::string grouping_text(const Problem& problem) {
  return fmt::format("{}{}{}", name_of(problem.grouping),
                     problem.top_k != 1 ? fmt::format("_top{}", problem.top_k) : "",
                     problem.gathers ? "_gathered" : "");
}

void read_grouping(std::string_view text, std::string_view what, Problem& problem) {
  const Words words(text);
  const bool has_details = words.name == name_of(Grouping::unpadded);
  problem.grouping = parse_name<Grouping>(has_details ? words.name : text, what);
  problem.top_k = 1;
  problem.gathers = false;
  for (const std::string& detail : has_details ? words.details : std::vector<std::string>{}) {
    if (detail == "gathered") {
      problem.gathers = true;
    } else if (detail.starts_with("top")) {
      problem.top_k = small_number(detail.substr(3), what);
    } else {
      reject_detail(what, text, "unpadded_top8_gathered");
    }
  }
}

}  // namespace tilewise::gemm
