#pragma once

// What runs a call: which kernel, or cuBLASLt.

#include "jit/gpu.hpp"
#include "tilewise/matmul.hpp"

namespace tilewise::jit {

struct Request {
  Gpu* gpu;
  gemm::Workload workload;
  Compile compile;

  bool operator==(const Request&) const = default;
};

inline Request without_workspace(Request request) {
  request.workload.has_workspace = false;
  return request;
}

struct Route {
  /// Without one, cuBLASLt runs it, or its norm needs a kernel of its own.
  std::optional<Launcher> launcher;
  /// A stand-in holds only until something else is compiled.
  std::optional<std::uint64_t> compile_count;

  bool is_current() const;
  std::size_t workspace_bytes() const { return launcher ? launcher->workspace_bytes() : 0; }
};

/// Found at the first such request, and remembered.
Route route_for(const Request& request);

/// The call must be of the request's workload. If its workspace is too small, it takes another
/// route.
void follow(const Route& route, const Request& request, const Call& call, Stream stream);

/// Runs the call with its half of a norm, or does nothing and returns false.
bool try_with_norm(Call call, const kernel::FoldedNorm& norm, Compile compile, Stream stream);

/// Compiles and loads all that the request could need with one of its sizes from 1 to `most`.
void warm_up(Request request, std::int64_t Problem::* size, std::int64_t most);

/// The same for its weights in a decoding step, with and without a norm.
void warm_up_chained(Request request);

}  // namespace tilewise::jit
