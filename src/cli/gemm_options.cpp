#include "cli/gemm_options.hpp"

#include "base/error.hpp"
#include "base/files.hpp"
#include "base/log.hpp"
#include "base/text.hpp"
#include "cli/common_options.hpp"
#include "ops/gemm/cutlass/formats.hpp"
#include "ops/gemm/family.hpp"
#include "ops/gemm/names.hpp"
#include "ops/gemm/tables.hpp"
#include "ops/gemm/variants.hpp"

namespace tilewise::cli {
namespace {

int positive_count(std::int64_t value, std::string_view option) {
  if (value < 1 || value > gemm::max_extent) reject("{} is {}; expected 1 or more", option, value);
  return static_cast<int>(value);
}

std::vector<Problem> problems_in_file(const std::string& path, const Problem& defaults,
                                      bool any_m) {
  const std::string text = read_text(path);
  if (gemm::cutlass::is_problem_list(text)) return gemm::cutlass::parse_problem_list(text, path);
  const Table table = Table::parse(
      text, path,
      any_m ? std::vector<std::string>{"n", "k"} : std::vector<std::string>{"m", "n", "k"});
  if (table.rows() == 0) reject("{} has no rows below its header", path);
  std::vector<Problem> problems = gemm::problems_in(table, defaults);
  if (const std::vector<std::string> unread = gemm::unread_columns(table); !unread.empty()) {
    warn("{}: left out the columns {}; a problem's own are {}", path, in_quotes(join(unread, ", ")),
         gemm::problem_columns);
  }
  return problems;
}

/// Of sizes such as 64x128.
ops::Task task_of_sizes(const ops::Operation& operation, const std::string& sizes) {
  const std::vector<std::string_view> cells = split(sizes, 'x');
  if (cells.size() != operation.size_columns.size()) {
    reject("the problem is {}; expected {}", in_quotes(sizes), join(operation.size_columns, " x "));
  }
  const std::string text = join(operation.size_columns, ",") + '\n' + join(cells, ",");
  return operation.tasks_in(Table::parse(text, sizes)).at(0);
}

}  // namespace

void GemmOptions::declare_kind(Command& command) {
  command.section("GEMM")
      .option("--dtype TYPE", &dtype_, "Of A and B: bf16, f16, e4m3, e5m2 or tf32 (default: bf16)")
      .offering({"bf16", "f16", "e4m3", "e5m2", "tf32"})
      .option("--b-dtype TYPE", &b_dtype_, "Packed weights: int4, int8, mxfp4, nvfp4 or fp8")
      .offering({"int4", "int8", "mxfp4", "nvfp4", "fp8"})
      .option("--group-size N", &group_size_,
              "The weights that share a scale; 0 for a row (default: 128 for integers)")
      .flag("--zero-points", &zero_points_, "Each group of integers has a zero point")
      .option("--a-layout LAYOUT", &a_layout_, "row or col (default: row)")
      .offering({"row", "col"})
      .option("--b-layout LAYOUT", &b_layout_, "row or col (default: col, as in x @ W.T)")
      .offering({"row", "col"})
      .option("--out-dtype TYPE", &out_dtype_, "Of D: bf16, f16 or f32")
      .offering({"bf16", "f16", "f32"})
      .option("--epilogue STEPS", &epilogue_,
              "Such as bias, bias_gelu, swiglu or residual (default: none)")
      .offering({"none", "bias", "bias_gelu", "bias_relu", "bias_silu", "gelu", "relu", "silu",
                 "gelu_erf", "swiglu", "geglu", "clamped_swiglu", "residual"})
      .option("--scaling KIND", &scaling_,
              "FP8 scales: none, tensor, row, block, or such as block_32x32_e8m0 (default: none)")
      .offering({"none", "tensor", "row", "block"})
      .flag("--fast-accumulation", &problem_.fast_accumulation,
            "Leave FP8 sums in the tensor cores")
      .option("--batch N", &problem_.batch, "The matrices of a batch, or the groups (default: 1)")
      .option("--grouping KIND", &grouping_,
              "none, contiguous, masked, unpadded, unpadded_gathered or along_k (default: none)")
      .offering({"none", "contiguous", "masked", "unpadded", "unpadded_gathered", "along_k"})
      .option("--top-k N", &top_k_, "The unpadded groups that each token has a row in (default: 1)")
      .option("--expected-m N", &problem_.expected_m, "The rows that a masked group usually has")
      .section("Constraints on its kernel")
      .option("--block-multiple M[,N]", &block_multiple_,
              "Only tiles whose extents are multiples of these")
      .option("--sms N", &constraints_.sms, "Leave all other SMs free")
      .within(1)
      .option("--group-alignment N", &constraints_.group_alignment,
              "The rows that contiguous groups are padded to (default: 128)")
      .flag("--batch-invariant", &constraints_.batch_invariant,
            "Make a row's result independent of m");
}

Problem GemmOptions::defaults() const {
  Problem problem = problem_;
  gemm::read_dtype(dtype_, "--dtype", problem);
  if (b_dtype_) gemm::read_b_dtype(*b_dtype_, "--b-dtype", problem);
  problem.weights.group_size = group_size_.value_or(problem.weights.group_size);
  problem.weights.zero_points |= zero_points_;
  problem.a_layout = gemm::parse_name<Layout>(a_layout_, "--a-layout");
  problem.b_layout = gemm::parse_name<Layout>(b_layout_, "--b-layout");
  problem.epilogue = gemm::parse_epilogue(epilogue_, "--epilogue");
  gemm::read_scaling(scaling_, "--scaling", problem);
  gemm::read_grouping(grouping_, "--grouping", problem);
  problem.top_k = top_k_.value_or(problem.top_k);
  if (out_dtype_) problem.out_dtype = gemm::parse_name<DType>(*out_dtype_, "--out-dtype");
  return problem;
}

Problem GemmOptions::problem(const std::string& sizes) const {
  const Problem parsed = gemm::parse_size(sizes, defaults());
  gemm::validate(parsed, constraints());
  return parsed;
}

Constraints GemmOptions::constraints() const {
  Constraints constraints = constraints_;
  if (block_multiple_) {
    constexpr const char* option = "--block-multiple";
    const std::vector<std::string_view> parts = split(*block_multiple_, ',');
    if (parts.size() > 2)
      reject("{} is {}; expected M or M,N, such as 128,32", option, in_quotes(*block_multiple_));
    constraints.block_multiple_m = positive_count(parse_integer(parts.front(), option), option);
    constraints.block_multiple_n = positive_count(parse_integer(parts.back(), option), option);
  }
  return constraints;
}

bool GemmOptions::is_changed() const {
  return defaults() != Problem{} || constraints() != Constraints{};
}

void ProblemOptions::declare(Command& command) {
  command.section("GEMM")
      .option("MxNxK", &sizes_, "Row-major D[m,n] = A[m,k] B[k,n]")
      .option("--problems FILE", &file_,
              "A table with columns m, n and k, and any of the options' names; or the JSON "
              "list that CUTLASS's heuristics read");
  declare_kind(command);
}

std::vector<Problem> ProblemOptions::problems(bool any_m) const {
  if (sizes_.empty() && !file_)
    reject("no problem is given; write one as MxNxK, or use --problems FILE");
  std::vector<Problem> all;
  for (const std::string& sizes : sizes_) all.push_back(problem(sizes));
  if (file_) {
    const std::vector<Problem> listed = problems_in_file(*file_, defaults(), any_m);
    all.insert(all.end(), listed.begin(), listed.end());
  }
  return all;
}

std::vector<ops::Task> ProblemOptions::tasks(const ops::Operation& operation,
                                             bool use_tuned) const {
  Constraints limits = constraints();
  limits.use_tuned = use_tuned;
  if (&operation == &gemm::operation() || !is_given()) return gemm::tasks_of(problems(), limits);
  if (is_changed()) reject("the options that describe a GEMM don't go with this family");
  std::vector<ops::Task> all;
  for (const std::string& sizes : sizes_) all.push_back(task_of_sizes(operation, sizes));
  if (!file_) return all;
  std::ranges::copy(operation.tasks_in(Table::read(*file_, operation.size_columns)),
                    std::back_inserter(all));
  return all;
}

ops::Task ProblemOptions::kind(const ops::Operation& operation) const {
  const std::string zeros = join(std::vector<std::string>(operation.size_columns.size(), "0"), "x");
  return &operation == &gemm::operation() ? gemm::task_of({problem(zeros)})
                                          : task_of_sizes(operation, zeros);
}

void DeviceOptions::declare(Command& command) {
  declare_device_name(command, &name_,
                      "A name from 'tilewise device --list', or a JSON file (default: this GPU)");
}

void DeviceOptions::declare_no_tuned(Command& command) {
  command.flag("--no-tuned", &no_tuned_, "Ignore the winners that 'tilewise tune --gemm' saved");
}

}  // namespace tilewise::cli
