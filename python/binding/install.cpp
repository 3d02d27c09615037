// `tilewise.install`: our kernels behind PyTorch's own matrix products. They run on any of its
// threads without the GIL, and pass what they don't take to the kernel that was there before.

#include <nanobind/stl/pair.h>

#include <atomic>
#include <cmath>
#include <mutex>

#include "base/error.hpp"
#include "base/log.hpp"
#include "libtorch.hpp"
#include "module.hpp"

namespace tilewise::python {
namespace {

using libtorch::DispatchKeys;
using libtorch::Kernel;
using libtorch::OwnedTensor;
using libtorch::Scalar;
using libtorch::Tensor;

std::atomic<std::uint64_t> served_calls = 0;
std::atomic<std::uint64_t> left_calls = 0;

/// out = beta · c + alpha · a·b.
struct Terms {
  const Tensor* a;
  const Tensor* b;
  const Tensor* c = nullptr;
  std::optional<double> beta = 0;
  std::optional<double> alpha = 1;
  Tensor* out = nullptr;
};

// One for each of the operators' signatures.

Terms terms_of(const Tensor& a, const Tensor& b) { return {&a, &b}; }

Terms terms_of(const Tensor& a, const Tensor& b, Tensor& out) {
  return {.a = &a, .b = &b, .out = &out};
}

Terms terms_of(const Tensor& c, const Tensor& a, const Tensor& b, const Scalar& beta,
               const Scalar& alpha) {
  return {&a, &b, &c, beta.value(), alpha.value()};
}

Terms terms_of(const Tensor& c, const Tensor& a, const Tensor& b, const Scalar& beta,
               const Scalar& alpha, Tensor& out) {
  return {&a, &b, &c, beta.value(), alpha.value(), &out};
}

Terms terms_of(Tensor& c, const Tensor& a, const Tensor& b, const Scalar& beta,
               const Scalar& alpha) {
  return terms_of(c, a, b, beta, alpha, c);
}

std::optional<Matrices> matrices_of(const Tensor* tensor, int least_rank, int most_rank) {
  const std::optional<Strided> read = tensor != nullptr ? libtorch::read(*tensor) : std::nullopt;
  return read && read->rank >= least_rank && read->rank <= most_rank ? as_batch(*read)
                                                                     : std::nullopt;
}

/// Nothing for what PyTorch refuses, or has its own rule for. It reads no operand if alpha is 0.
std::optional<Job> job_for(const Terms& terms, int rank) {
  const std::optional<Matrices> a = matrices_of(terms.a, rank, rank);
  const std::optional<Matrices> b = a ? matrices_of(terms.b, rank, rank) : std::nullopt;
  std::optional<Job> job = b ? product_of(*a, *b) : std::nullopt;
  if (!job || !terms.beta || !terms.alpha) return std::nullopt;
  const auto beta = static_cast<float>(*terms.beta);
  const auto alpha = job->operands.alpha = static_cast<float>(*terms.alpha);
  if (alpha == 0 || !std::isfinite(alpha) || !std::isfinite(beta)) return std::nullopt;

  const std::optional<Matrices> c = matrices_of(terms.c, 1, rank);
  const std::optional<Matrices> d = matrices_of(terms.out, rank, rank);
  const bool accumulates = c && d && terms.c->implementation == terms.out->implementation;
  if (terms.c != nullptr && !(c && add_to(*job, *c, beta, !accumulates))) return std::nullopt;
  if (terms.out == nullptr) return job;
  if (!d || may_overlap(*d, *a) || may_overlap(*d, *b)) return std::nullopt;
  if (c && !accumulates && may_overlap(*d, *c)) return std::nullopt;
  return store_in(*job, *d) ? job : std::nullopt;
}

/// If memory runs out, PyTorch's kernel is left to raise the error that callers expect.
bool launch_job(Job& job, int rank, OwnedTensor& result) {
  const auto& [problem, operands, gpu] = job;
  if (operands.d == nullptr) {
    const std::array shape{problem.batch, problem.m, problem.n};
    job.operands.d = result.allocate(std::span(shape).last(rank), problem.dtype, gpu);
    if (operands.d == nullptr) return false;
  }
  Launch launch(job, current_settings(), libtorch::current_stream(gpu));
  if (launch.is_handed_over()) return false;
  OwnedTensor workspace;
  void* address = nullptr;
  if (const auto bytes = static_cast<std::int64_t>(launch.missing_workspace_bytes())) {
    address = workspace.allocate(std::array{(bytes + 1) / 2}, DType::bf16, gpu);
    if (address == nullptr) return false;
  }
  launch.run(address);
  return true;
}

/// Throws nothing, since PyTorch's C++ runtime is not ours.
bool serve(const Terms& terms, int rank, OwnedTensor& result) {
  bool is_served = false;
  try {
    std::optional<Job> job = job_for(terms, rank);
    is_served = job && launch_job(*job, rank, result);
  } catch (const std::exception& error) {
    static std::once_flag warned;
    std::call_once(warned,
                   [&] { warn("PyTorch runs a GEMM that we could not: {}", error.what()); });
  }
  (is_served ? served_calls : left_calls).fetch_add(1, std::memory_order_relaxed);
  return is_served;
}

template <typename Argument>
decltype(auto) unbox(libtorch::Boxed& boxed) {
  if constexpr (std::is_same_v<Argument, const Scalar&>) {
    return boxed.scalar();
  } else {
    return static_cast<Argument>(boxed.tensor());
  }
}

/// The kernel of the one operator that has this signature, and operands of this rank.
template <int rank, typename Signature>
class Override;

template <int rank, typename Result, typename... Arguments>
class Override<rank, Result(Arguments...)> {
 public:
  static void add(libtorch::Overrides& overrides, const char* name, const char* overload) {
    const Kernel current = overrides.current(name, overload);
    if (current.unboxed == nullptr) {
      fail("another library has replaced PyTorch's aten::{} already; use swap_linear", name);
    }
    original = current;
    overrides.add(name, overload, {nullptr, boxed, reinterpret_cast<void*>(unboxed)});
  }

 private:
  static Result unboxed(void* /*state*/, DispatchKeys keys, Arguments... arguments) {
    const Terms terms = terms_of(arguments...);
    if (OwnedTensor result; serve(terms, rank, result)) {
      if constexpr (std::is_reference_v<Result>) {
        return *terms.out;
      } else {
        return result.release();
      }
    }
    return reinterpret_cast<decltype(&unboxed)>(original.unboxed)(original.state, keys,
                                                                  arguments...);
  }

  static void boxed(void* /*state*/, const void* op, DispatchKeys keys, libtorch::Stack* stack) {
    const Terms terms = terms_on(*stack, std::index_sequence_for<Arguments...>());
    if (OwnedTensor result; serve(terms, rank, result)) {
      static constexpr std::array are_tensors{!std::is_same_v<Arguments, const Scalar&>...};
      return replace_arguments(*stack, are_tensors, terms.out ? *terms.out : result.tensor());
    }
    original.boxed(original.state, op, keys, stack);
  }

  template <std::size_t... places>
  static Terms terms_on(const libtorch::Stack& stack, std::index_sequence<places...> /*unused*/) {
    libtorch::Boxed* const first = stack.end - sizeof...(Arguments);
    return terms_of(unbox<Arguments>(first[places])...);
  }

  static inline Kernel original;
};

template <int rank>
void override_all(libtorch::Overrides& overrides, const char* plain, const char* adding,
                  const char* in_place) {
  using In = const Tensor&;
  using Out = Tensor&;
  using Factor = const Scalar&;
  Override<rank, Tensor(In, In)>::add(overrides, plain, "");
  Override<rank, Out(In, In, Out)>::add(overrides, plain, "out");
  Override<rank, Tensor(In, In, In, Factor, Factor)>::add(overrides, adding, "");
  Override<rank, Out(In, In, In, Factor, Factor, Out)>::add(overrides, adding, "out");
  Override<rank, Out(Out, In, In, Factor, Factor)>::add(overrides, in_place, "");
}

/// It is left in place at exit, when PyTorch's dispatcher may be gone.
libtorch::Overrides* installed = nullptr;

void install() {
  if (installed != nullptr) return;
  auto overrides = std::make_unique<libtorch::Overrides>(emulate == nullptr ? "CUDA" : "CPU");
  override_all<2>(*overrides, "mm", "addmm", "addmm_");
  override_all<3>(*overrides, "bmm", "baddbmm", "baddbmm_");
  installed = overrides.release();
}

}  // namespace

void bind_install(nb::module_& module) {
  module.def("install", install);
  module.def("uninstall", [] { delete std::exchange(installed, nullptr); });
  module.def("installed_calls", [] { return std::pair(served_calls.load(), left_calls.load()); });
}

}  // namespace tilewise::python
