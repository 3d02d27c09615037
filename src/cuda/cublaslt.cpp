// cuBLASLt is column-major, and a row-major matrix is its own transpose in that order. So it is
// asked for D' = B' A': its first operand is our B, and an operand is transposed where ours is
// column-major.

#include "cuda/cublaslt.hpp"

#include <bit>
#include <map>
#include <mutex>

#include "base/error.hpp"
#include "cuda/context.hpp"
#include "cuda/toolkit.hpp"

namespace tilewise::cuda::lt {
namespace {

constexpr ToolkitLibrary cublaslt_library{"cuBLASLt", "cublasLt", "TILEWISE_CUBLASLT",
                                          "nvidia-cublas", "cublas"};

const Api& api() {
  static const Api loaded = [] {
    const SharedLibrary library = open_toolkit_library(cublaslt_library);
    Api functions{};
#define TILEWISE_BIND(name, symbol, parameters) library.bind(functions.name, #symbol);
    TILEWISE_CUBLASLT_FUNCTIONS(TILEWISE_BIND)
#undef TILEWISE_BIND
    library.bind(functions.status_string, "cublasLtGetStatusString");
    library.bind(functions.version, "cublasLtGetVersion");
    return functions;
  }();
  return loaded;
}

void require(Status status, std::string_view what) {
  if (status != Status::success)
    fail("cuBLASLt could not {}: {}", what, api().status_string(status));
}

/// Handles are never destroyed, since that would synchronise the device.
Library* library_of_current_context() {
  static std::mutex mutex;
  static std::map<std::uint64_t, Library*> libraries;
  const std::uint64_t context = context_id(current_context());
  const std::scoped_lock lock(mutex);
  if (const auto found = libraries.find(context); found != libraries.end()) return found->second;
  const ScopedRelaxedCapture relaxed;
  Library* library = nullptr;
  require(api().create(&library), "start");
  return libraries[context] = library;
}

}  // namespace

bool available() {
  static const bool found = can_load([] { api(); });
  return found;
}

std::string version() {
  const std::size_t number = api().version();
  return fmt::format("{}.{}.{}", number / 10000, number / 100 % 100, number % 100);
}

unsigned alignment_of(const void* address) {
  return 1U << std::countr_zero(reinterpret_cast<std::uintptr_t>(address) | 256);
}

Matmul::Matmul(const Problem& problem, int most_picks)
    : library_(library_of_current_context()),
      operation_(make_operation(problem)),
      a_(make_layout(problem.type, problem.m, problem.k, problem.a_row_major, problem.a,
                     problem.batch)),
      b_(make_layout(problem.type, problem.k, problem.n, problem.b_row_major, problem.b,
                     problem.batch)),
      c_(make_layout(problem.output_type.value_or(problem.type), problem.m, problem.n, true,
                     problem.c, problem.batch)),
      d_(make_layout(problem.output_type.value_or(problem.type), problem.m, problem.n, true,
                     problem.d, problem.batch)),
      workspace_bytes_(problem.workspace_bytes),
      picks_(most_picks) {
  const ScopedRelaxedCapture relaxed;
  int found = 0;
  const Status status =
      api().get_heuristic(library_, operation_.get(), b_.get(), a_.get(), c_.get(), d_.get(),
                          make_preference(problem).get(), most_picks, picks_.data(), &found);
  picks_.resize(found);
  std::erase_if(picks_, [](const HeuristicResult& pick) { return pick.state != Status::success; });
  require(status == Status::success && picks_.empty() ? Status::not_supported : status,
          fmt::format("find a kernel for {}x{}x{}", problem.m, problem.n, problem.k));
}

void Matmul::run(std::size_t pick, const Operands& operands, StreamHandle stream) const {
  if (!try_run(pick, operands, stream)) require(Status::not_supported, "multiply");
}

bool Matmul::try_run(std::size_t pick, const Operands& operands, StreamHandle stream) const {
  const bool has_c = operands.c != nullptr;
  const Status status = api().matmul(
      library_, operation_.get(), &operands.alpha, operands.b, b_.get(), operands.a, a_.get(),
      &operands.beta, has_c ? operands.c : operands.d, has_c ? c_.get() : d_.get(), operands.d,
      d_.get(), &picks_.at(pick).algorithm, operands.workspace, workspace_bytes_, stream);
  if (status == Status::not_supported) return false;
  require(status, "multiply");
  return true;
}

Matmul::Pointer<Operation> Matmul::make_operation(const Problem& problem) {
  Operation* created = nullptr;
  const ComputeType compute = problem.type == DataType::f32 ? ComputeType::tf32 : ComputeType::f32;
  require(api().operation_create(&created, compute, DataType::f32), "describe a product");
  Pointer<Operation> operation(created, api().operation_destroy);
  const auto set = [&](OperationAttribute attribute, auto value) {
    require(api().operation_set(created, attribute, &value, sizeof value), "describe a product");
  };
  set(OperationAttribute::transpose_a, problem.b_row_major ? 0 : 1);
  set(OperationAttribute::transpose_b, problem.a_row_major ? 0 : 1);
  if (problem.bias != nullptr) set(OperationAttribute::bias, problem.bias);
  const std::uint32_t epilogue = static_cast<std::uint32_t>(problem.activation) |
                                 (problem.bias != nullptr ? bias_epilogue : 0);
  if (epilogue != 0) set(OperationAttribute::epilogue, epilogue);
  if (problem.fast_accumulation) set(OperationAttribute::fast_accumulation, std::int8_t{1});
  if (problem.a.scales != nullptr) {
    set(OperationAttribute::a_scale, problem.b.scales);
    set(OperationAttribute::b_scale, problem.a.scales);
  }
  if (problem.a.scale_mode != ScaleMode::scalar) {
    set(OperationAttribute::a_scale_mode, problem.b.scale_mode);
    set(OperationAttribute::b_scale_mode, problem.a.scale_mode);
  }
  return operation;
}

Matmul::Pointer<Preference> Matmul::make_preference(const Problem& problem) {
  Preference* created = nullptr;
  require(api().preference_create(&created), "take preferences");
  Pointer<Preference> preference(created, api().preference_destroy);
  const auto set = [&](PreferenceAttribute attribute, auto value) {
    require(api().preference_set(created, attribute, &value, sizeof value), "take a preference");
  };
  set(PreferenceAttribute::max_workspace_bytes, std::uint64_t{problem.workspace_bytes});
  if (problem.reduces_in_fp32)
    set(PreferenceAttribute::reduction_schemes, reduction_in_compute_type);
  set(PreferenceAttribute::min_alignment_a, problem.b.alignment);
  set(PreferenceAttribute::min_alignment_b, problem.a.alignment);
  set(PreferenceAttribute::min_alignment_c, problem.c.alignment);
  set(PreferenceAttribute::min_alignment_d, problem.d.alignment);
  return preference;
}

Matmul::Pointer<Layout> Matmul::make_layout(DataType type, std::int64_t rows, std::int64_t columns,
                                            bool row_major, const Matrix& matrix, int batch) {
  const std::int64_t inner = row_major ? columns : rows;
  const std::int64_t outer = row_major ? rows : columns;
  Layout* created = nullptr;
  require(api().layout_create(&created, type, inner, outer, matrix.ld != 0 ? matrix.ld : inner),
          "describe a matrix");
  Pointer<Layout> layout(created, api().layout_destroy);
  const auto set = [&](LayoutAttribute attribute, auto value) {
    require(api().layout_set(created, attribute, &value, sizeof value), "describe a batch");
  };
  if (batch > 1) {
    set(LayoutAttribute::batch_count, batch);
    set(LayoutAttribute::batch_stride, matrix.batch_stride);
  }
  return layout;
}

}  // namespace tilewise::cuda::lt
