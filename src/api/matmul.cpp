#include "tilewise/matmul.hpp"

#include <mutex>
#include <shared_mutex>
#include <unordered_map>

#include "base/error.hpp"
#include "base/log.hpp"
#include "jit/background.hpp"
#include "jit/catalog.hpp"
#include "jit/device_state.hpp"
#include "jit/gpu.hpp"
#include "ops/gemm/names.hpp"
#include "ops/gemm/sm90/funnel.hpp"

namespace tilewise {
namespace jit {

struct Request {
  Gpu* gpu;
  gemm::Workload workload;
  Compile compile;

  bool operator==(const Request&) const = default;
};

/// What runs a request: cuBLASLt if there is no launcher.
struct Route {
  std::optional<Launcher> launcher;
  /// A stand-in holds only until something else is compiled.
  std::optional<std::uint64_t> compile_count;

  bool is_current() const { return !compile_count || *compile_count == jit::compile_count(); }
};

}  // namespace jit

namespace {

using jit::Gpu;
using jit::Launcher;
using jit::Request;
using jit::Route;

std::optional<Launcher> best_compiled(Gpu& gpu, const gemm::Workload& workload) {
  // More than one, because an entry may prove damaged.
  constexpr std::size_t attempts = 64;
  const std::vector<Config> compiled = jit::compiled_configs(workload, gpu.device());
  for (const selection::Scored& scored :
       selection::rank_compiled(workload, gpu.device(), compiled, attempts)) {
    if (auto launcher = gpu.prepare_if_compiled(workload, scored.config())) {
      debug("stand-in for {}: {}", gemm::describe(workload.problem),
            gemm::describe(scored.config()));
      return launcher;
    }
  }
  return std::nullopt;
}

Route find_route(const Request& request, bool may_hand_over) {
  const auto& [gpu, workload, compile] = request;
  const auto can_hand_over = [&] {
    return may_hand_over && jit::HandOver::is_possible(request.workload);
  };
  if (gpu->device().compute_capability != 90) {
    const bool hands_over = can_hand_over();
    static std::once_flag warned[2];
    std::call_once(warned[hands_over ? 1 : 0], [&] {
      warn("{} is not a Hopper GPU, so {}", request.gpu->device().product,
           hands_over ? "cuBLASLt runs the GEMMs"
                      : "a slower portable kernel runs what cuBLASLt can't");
    });
    if (hands_over) return {};
  }

  if (const char* reason = gemm::native::hopper_objection(workload, gpu->device());
      reason != nullptr && gpu->device().compute_capability == 90 && workload.problem.k > 0) {
    static std::once_flag warned;
    std::call_once(warned, [&] {
      warn("{} and others like it take a slow kernel: {}", gemm::describe(request.workload.problem),
           reason);
    });
  }

  const std::uint64_t compile_count = jit::compile_count();
  const Config config = gpu->handle().state().pick(workload).config;
  if (compile == Compile::wait) return {gpu->prepare(workload, config)};
  if (auto launcher = gpu->prepare_if_compiled(workload, config)) return {launcher};

  const bool compiling =
      compile == Compile::background && jit::compile_in_background(workload, config, gpu->device());
  if (auto launcher = best_compiled(*gpu, workload)) return {launcher, compile_count};
  if (can_hand_over()) {
    static std::once_flag warned;
    std::call_once(warned, [&] {
      warn("no kernel for {} is compiled yet, so cuBLASLt runs it and others like it",
           gemm::describe(request.workload.problem));
    });
    return {std::nullopt, compile_count};
  }
  if (compiling) return {gpu->prepare(workload, config)};
  fail(
      "no kernel for {} is in the cache {}, and none may be compiled; run 'tilewise precompile' "
      "for it",
      gemm::describe(workload.problem), cuda::compile_cache().folder().string());
}

class Routes {
 public:
  Route get(const Request& request) {
    {
      const std::shared_lock lock(mutex_);
      const auto found = routes_.find(request);
      if (found != routes_.end() && found->second.is_current()) return found->second;
    }
    Route route = find_route(request, true);
    constexpr std::size_t most_remembered = 1 << 17;
    const std::scoped_lock lock(mutex_);
    if (routes_.size() >= most_remembered) routes_.clear();
    routes_.insert_or_assign(request, route);
    return route;
  }

 private:
  struct Hash {
    std::size_t operator()(const Request& request) const { return request.workload.hash(); }
  };

  std::shared_mutex mutex_;
  std::unordered_map<Request, Route, Hash> routes_;
};

Route route_for(const Request& request) {
  // Never destroyed, like the Gpus that it points to.
  static Routes& routes = *new Routes;
  return routes.get(request);
}

void follow(const Route& route, const Request& request, const jit::Call& call, Stream stream) {
  const cuda::ScopedContext scope(request.gpu->context());
  if (route.launcher) return (*route.launcher)(call, stream);
  if (request.gpu->hand_over().run(call, stream)) return;
  // Only these operands show that cuBLASLt has no kernel either.
  follow(find_route(request, false), request, call, stream);
}

}  // namespace

void matmul(const Problem& problem, const Operands& operands, Stream stream,
            const Options& options) {
  const jit::Call call = jit::make_call(problem, operands, options.constraints);
  if (gemm::is_empty(problem)) return;
  const Request request{&Gpu::of(cuda::context_of(stream)), call.workload, options.compile};
  follow(route_for(request), request, call, stream);
}

struct Plan::State {
  /// As it was given, which is how the operands are described.
  Problem problem;
  Request request;
  Route route;
};

Plan::Plan(const Problem& problem, const Options& options) {
  State state{problem,
              {nullptr, gemm::Workload::packed(problem, options.constraints), options.compile}};
  if (!gemm::is_empty(problem)) {
    state.request.gpu = &Gpu::current();
    state.route = route_for(state.request);
  }
  state_ = std::make_shared<State>(state);
}

void Plan::run(const Operands& operands, Stream stream) const {
  const auto& [problem, planned, route] = *state_;
  const jit::Call call = jit::make_call(problem, operands, planned.workload.constraints);
  if (planned.gpu == nullptr) return;
  const Request request{&Gpu::of(cuda::context_of(stream)), call.workload, planned.compile};
  follow(request == planned && route.is_current() ? route : route_for(request), request, call,
         stream);
}

std::optional<Config> Plan::config() const {
  const std::optional<Launcher>& launcher = state_->route.launcher;
  return launcher ? std::optional(launcher->config()) : std::nullopt;
}

}  // namespace tilewise
