#include "base/error.hpp"
#include "base/json.hpp"
#include "base/log.hpp"
#include "base/text.hpp"
#include "ops/gemm/cutlass/formats.hpp"
#include "ops/gemm/names.hpp"

namespace tilewise::gemm::cutlass {
namespace {

DType type_in(const JsonView& value) { return parse_name<DType>(value.text(), value.place()); }

/// CUTLASS's tensor-core kernels multiply FP32 inputs as TF32.
DType input_type(const JsonView& value) {
  const DType type = type_in(value);
  return type == DType::f32 ? DType::tf32 : type;
}

void read_types(const JsonView& entry, Problem& problem) {
  problem.dtype = input_type(entry.at("dtype_a"));
  if (input_type(entry.at("dtype_b")) != problem.dtype) {
    entry.at("dtype_b").expected("the same type as dtype_a");
  }
  const DType output = type_in(entry.at("dtype_d"));
  if (output != output_type(problem)) problem.out_dtype = output;
  if (lower(entry.text_or("dtype_acc", "f32")) != "f32") entry.at("dtype_acc").expected("f32");
  problem.fast_accumulation = is_fp8(problem.dtype) && entry.boolean_or("use_fast_acc", true);
  const int aligned = row_alignment / multiplied_bytes(problem);
  for (const char* key : {"alignment_a", "alignment_b"}) {
    if (entry.integer_or(key, aligned) < aligned) {
      entry.at(key).expected(fmt::format("at least {} elements, for TMA", aligned));
    }
  }
}

/// Three letters, for A, B and D: t is row-major, and n column-major.
std::string layout_letters(const JsonView& entry) {
  std::string letters = lower(trim(entry.at("layout").text()));
  if (letters.size() != 3 || letters.find_first_not_of("tn") != std::string::npos) {
    entry.at("layout").expected("three of the letters t and n, such as tnn");
  }
  return letters;
}

Problem problem_from(const JsonView& entry, std::string_view letters) {
  if (lower(entry.text_or("operation", "gemm")) != "gemm") entry.at("operation").expected("gemm");
  Problem problem{.m = entry.at("m").integer(),
                  .n = entry.at("n").integer(),
                  .k = entry.at("k").integer(),
                  .a_layout = letters[0] == 't' ? Layout::row : Layout::col,
                  .b_layout = letters[1] == 't' ? Layout::row : Layout::col,
                  .epilogue = {.residual = entry.real_or("beta", 0) != 0},
                  .batch = entry.integer_or("batch_count", 1)};
  if (letters[2] == 'n') problem = transposed(problem);
  read_types(entry, problem);
  try {
    validate(problem);
  } catch (const InputError& error) {
    reject("{}: {}", entry.place(), error.what());
  }
  return problem;
}

}  // namespace

bool is_problem_list(std::string_view text) {
  text = trim(text);
  // A table's title may start with a bracket or with slashes too, but it won't end as JSON does.
  if (text.starts_with("//") || text.starts_with("/*")) return text.ends_with(']');
  if (!text.starts_with('[')) return text.starts_with('{');
  return text.ends_with(']') || trim(text.substr(1)).starts_with('{');
}

std::vector<Problem> parse_problem_list(std::string_view text, const std::string& origin) {
  if (text.size() > 16 * mebibyte) reject("{} is past the limit of 16 MiB for a JSON list", origin);
  const JsonDocument document(text, origin);
  std::vector<Problem> problems;
  std::size_t by_columns = 0;
  for (const JsonView& entry : document.root().items()) {
    entry.allow_keys({"m", "n", "k", "batch_count", "layout", "dtype_a", "dtype_b", "dtype_c",
                      "dtype_d", "dtype_acc", "alignment_a", "alignment_b", "alpha", "beta",
                      "use_fast_acc", "operation", "configs"});
    if (is_fp8(type_in(entry.at("dtype_d")))) {
      warn("{} is left out: its result is FP8, and Tilewise's are bf16, f16 or f32", entry.place());
      continue;
    }
    const std::string letters = layout_letters(entry);
    problems.push_back(problem_from(entry, letters));
    by_columns += letters[2] == 'n' ? 1 : 0;
  }
  if (problems.empty())
    reject("{} lists no problem that Tilewise can take; expected at least one", origin);
  if (by_columns > 0) {
    note(
        "{}: each column-major result ({} of {}) is taken as its transpose, so m and n trade "
        "places",
        origin, by_columns, problems.size());
  }
  return problems;
}

}  // namespace tilewise::gemm::cutlass
