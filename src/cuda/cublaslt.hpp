#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "cuda/cublaslt_api.hpp"

namespace tilewise::cuda::lt {

/// Whether cuBLASLt can be loaded. It is looked for as NVRTC is, or named by TILEWISE_CUBLASLT.
bool available();

/// "13.1.0". Without the library this throws Error, saying how to install it.
std::string version();

/// The largest power of two, up to 256, that divides an address.
unsigned alignment_of(const void* address);

struct Matrix {
  /// In elements; 0 for a packed matrix.
  std::int64_t ld = 0;
  /// What its address will be a multiple of, in bytes.
  unsigned alignment = 256;
  std::int64_t batch_stride = 0;
  /// For FP8 operands.
  const float* scales = nullptr;
  ScaleMode scale_mode = ScaleMode::scalar;

  auto operator<=>(const Matrix&) const = default;
};

/// D[m,n] = alpha A[m,k] B[k,n] + beta C[m,n], summed in FP32, with C and D row-major. No size is
/// 0.
struct Problem {
  std::int64_t m = 0;
  std::int64_t n = 0;
  std::int64_t k = 0;
  DataType type = DataType::bf16;
  bool a_row_major = true;
  bool b_row_major = false;
  Matrix a;
  Matrix b;
  /// Where there is no C, make this the same as `d`.
  Matrix c;
  Matrix d;
  std::size_t workspace_bytes = 0;
  /// Of C, D and the bias, if that isn't `type`. An input type of f32 is multiplied as TF32.
  std::optional<DataType> output_type;
  int batch = 1;
  /// Both come after C is added.
  const void* bias = nullptr;
  Activation activation = Activation::none;
  bool fast_accumulation = false;
  /// Rules out the kernels that split k and round each part to the output type.
  bool reduces_in_fp32 = false;

  auto operator<=>(const Problem&) const = default;
};

struct Operands {
  const void* a = nullptr;
  const void* b = nullptr;
  /// May be null if `beta` is 0, and may be `d`.
  const void* c = nullptr;
  void* d = nullptr;
  float alpha = 1;
  float beta = 0;
  /// The problem's `workspace_bytes`, aligned to 256.
  void* workspace = nullptr;
};

/// cuBLASLt's picks for one problem in the current context, in the order of its heuristic.
class Matmul {
 public:
  /// Safe during a stream capture. Throws Error if cuBLASLt has no kernel for the problem.
  explicit Matmul(const Problem& problem, int most_picks = 8);

  std::size_t picks() const { return picks_.size(); }

  /// Allocates nothing, so it can be captured. Any thread may call it, with the context current.
  void run(std::size_t pick, const Operands& operands, StreamHandle stream) const;
  /// As `run`, but returns false if cuBLASLt turns these operands down.
  bool try_run(std::size_t pick, const Operands& operands, StreamHandle stream) const;

 private:
  template <typename T>
  using Pointer = std::unique_ptr<T, Status (*)(T*)>;

  static Pointer<Operation> make_operation(const Problem& problem);
  static Pointer<Preference> make_preference(const Problem& problem);
  static Pointer<Layout> make_layout(DataType type, std::int64_t rows, std::int64_t columns,
                                     bool row_major, const Matrix& matrix, int batch);

  Library* library_;
  Pointer<Operation> operation_;
  Pointer<Layout> a_;
  Pointer<Layout> b_;
  Pointer<Layout> c_;
  Pointer<Layout> d_;
  std::size_t workspace_bytes_;
  std::vector<HeuristicResult> picks_;
};

}  // namespace tilewise::cuda::lt
