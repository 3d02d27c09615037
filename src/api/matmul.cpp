#include "tilewise/matmul.hpp"

#include "jit/routes.hpp"

namespace tilewise {

void matmul(const Problem& problem, const Operands& operands, Stream stream,
            const Options& options) {
  const gemm::Call call = gemm::make_call(problem, operands, options.constraints);
  if (gemm::is_empty(problem)) return;
  const jit::Request request{&jit::Gpu::of(cuda::context_of(stream)), call.workload,
                             options.compile};
  follow(route_for(request), request, call, stream);
}

struct Plan::State {
  /// As it was given, which is how the operands are described.
  Problem problem;
  jit::Request request;
  jit::Route route;
};

Plan::Plan(const Problem& problem, const Options& options) {
  State state{problem,
              {nullptr, gemm::Workload::packed(problem, options.constraints), options.compile}};
  if (!gemm::is_empty(problem)) {
    state.request.gpu = &jit::Gpu::current();
    state.route = route_for(state.request);
    if (state.route.workspace_bytes() != 0) route_for(without_workspace(state.request));
  }
  state_ = std::make_shared<State>(state);
}

void Plan::run(const Operands& operands, Stream stream) const {
  const auto& [problem, planned, route] = *state_;
  const gemm::Call call = gemm::make_call(problem, operands, planned.workload.constraints);
  if (planned.gpu == nullptr) return;
  const jit::Request request{&jit::Gpu::of(cuda::context_of(stream)), call.workload,
                             planned.compile};
  follow(request == planned && route.is_current() ? route : route_for(request), request, call,
         stream);
}

std::optional<Config> Plan::config() const {
  const std::optional<gemm::native::Launcher>& launcher = state_->route.launcher;
  return launcher ? std::optional(launcher->config()) : std::nullopt;
}

std::size_t Plan::workspace_bytes() const { return state_->route.workspace_bytes(); }

}  // namespace tilewise
