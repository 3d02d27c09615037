#include "jit/routes.hpp"

#include <shared_mutex>
#include <unordered_map>

#include "base/error.hpp"
#include "base/log.hpp"
#include "base/parallel.hpp"
#include "jit/background.hpp"
#include "jit/catalog.hpp"
#include "ops/gemm/names.hpp"
#include "ops/gemm/sm90/cover.hpp"
#include "ops/gemm/sm90/folding.hpp"

namespace tilewise::jit {
namespace {

/// Warns once for each place that calls it, since each lambda has a type of its own.
template <typename Message>
void warn_once(const Message& message) {
  static std::once_flag warned;
  std::call_once(warned, [&] { warn("{}", message()); });
}

void warn_if_slow(const Request& request) {
  const DeviceDescription& device = request.gpu->device();
  const char* reason = gemm::sm90::refusal(request.workload, device);
  if (reason == nullptr || request.workload.problem.k == 0) return;
  warn_once([&] {
    return fmt::format("{} and others like it take a slower, portable kernel: {}",
                       gemm::describe(request.workload.problem), reason);
  });
}

Launcher from_kit(Gpu& gpu, const gemm::Workload& workload, const ops::Selection& free) {
  const Config best = first_config(free);
  const Config held = first_config(gpu.handle().state().within_kit(free));
  // Hopper kernels that don't split k all sum in the same order, so the cache changes no result.
  const auto sums_in_order = [](const Config& config) {
    return config.split_k == 1 && !gemm::native::is_portable(config);
  };
  if (sums_in_order(best) && sums_in_order(held)) {
    if (auto launcher = gpu.try_prepare(workload, best, Reach::loaded)) return *launcher;
  }
  return gpu.prepare(workload, held);
}

std::optional<Launcher> best_compiled(Gpu& gpu, const gemm::Workload& workload) {
  const Device::State& device = gpu.handle().state();
  std::vector<Config> binaries = compiled_configs(workload, gpu.device());
  while (true) {
    const ops::Selection best =
        gemm::sm90::select_compiled(device.selector, workload, gpu.device(), binaries, 1);
    if (best.picks.empty()) return std::nullopt;
    const Config config = first_config(best);
    if (auto launcher = gpu.try_prepare(workload, config, Reach::cached)) return launcher;
    // Its entry is damaged.
    std::erase_if(binaries, [&](const Config& binary) {
      return gemm::native::binary_of(workload, binary) == gemm::native::binary_of(workload, config);
    });
  }
}

/// For the modes that would rather run another kernel than wait for this one.
Route without_waiting(const Request& request, const Config& config, bool may_hand_over) {
  const auto& [gpu, workload, compile] = request;
  const std::uint64_t compiles = compile_count();
  if (auto launcher = gpu->try_prepare(workload, config, Reach::cached)) return {launcher};

  const bool compiling =
      compile == Compile::background && compile_in_background(workload, config, gpu->device());
  if (auto launcher = best_compiled(*gpu, workload)) return {launcher, compiles};
  if (may_hand_over && HandOver::is_possible(workload)) {
    warn_once([&] {
      return fmt::format("no kernel for {} is compiled yet, so cuBLASLt runs it and others like it",
                         gemm::describe(request.workload.problem));
    });
    return {std::nullopt, compiles};
  }
  if (compiling) return {gpu->prepare(workload, config)};
  fail(
      "no kernel for {} is in the cache {}, and none may be compiled; run 'tilewise precompile' "
      "for it",
      gemm::describe(workload.problem), cuda::compile_cache().folder().string());
}

bool prefers_hand_over(const Request& request) {
  return !gemm::sm90::runs_on(request.gpu->device()) && HandOver::is_possible(request.workload);
}

/// By default only the kit's pick counts, so that the cache doesn't decide how a result is rounded.
Config chained_pick(const Request& request) {
  const Device::State& device = request.gpu->handle().state();
  const ops::Selection free = device.select(gemm::sm90::with_norm(request.workload, false));
  return first_config(request.compile == Compile::wait ? free : device.within_kit(free));
}

/// Keeping to some SMs takes a persistent kernel, which few of a chain's are.
bool runs_chained(const Request& request) {
  const gemm::Workload& workload = request.workload;
  const DeviceDescription& device = request.gpu->device();
  return workload.is_chained && gemm::sm90::suits_hopper(workload, device) &&
         gemm::sm_limit(workload.constraints, device) == 0;
}

std::optional<Launcher> chained_launcher(const Request& request) {
  if (!runs_chained(request)) return std::nullopt;
  const auto& [gpu, workload, compile] = request;
  const Config pick = chained_pick(request);
  if (workload.folds_norm && !gemm::sm90::twin_can_run(workload, pick, gpu->device()))
    return std::nullopt;
  const bool may_wait = compile == Compile::automatic || compile == Compile::wait;
  return gpu->try_prepare(workload, pick, may_wait ? Reach::compiler : Reach::cached);
}

Route find_route(Request request, bool may_hand_over) {
  auto& [gpu, workload, compile] = request;
  if (auto launcher = chained_launcher(request); launcher || workload.folds_norm) return {launcher};
  workload.is_chained = false;
  if (may_hand_over && prefers_hand_over(request)) {
    warn_once([&] {
      return request.gpu->device().product + " is not a Hopper GPU, so cuBLASLt runs the GEMMs";
    });
    return {};
  }
  const ops::Selection free = gpu->handle().state().select(workload);
  warn_if_slow(request);
  if (compile == Compile::automatic) return {from_kit(*gpu, workload, free)};
  if (compile == Compile::wait) return {gpu->prepare(workload, first_config(free))};
  return without_waiting(request, first_config(free), may_hand_over);
}

class Routes {
 public:
  Route get(const Request& request, bool may_hand_over) {
    {
      const std::shared_lock lock(mutex_);
      const auto found = routes_.find({request, may_hand_over});
      if (found != routes_.end() && found->second.is_current()) return found->second;
    }
    Route route = find_route(request, may_hand_over);
    if (debug_enabled()) {
      debug("{} for {}: {}", route.compile_count ? "stand-in" : "kernel",
            gemm::describe(request.workload.problem),
            route.launcher                ? gemm::describe(route.launcher->config())
            : request.workload.folds_norm ? "none with a norm"
                                          : "cuBLASLt");
    }
    constexpr std::size_t most_remembered = 1 << 17;
    const std::scoped_lock lock(mutex_);
    if (routes_.size() >= most_remembered) routes_.clear();
    routes_.insert_or_assign({request, may_hand_over}, route);
    return route;
  }

 private:
  using Key = std::pair<Request, bool>;
  struct Hash {
    std::size_t operator()(const Key& key) const { return key.first.workload.hash(); }
  };

  std::shared_mutex mutex_;
  std::unordered_map<Key, Route, Hash> routes_;
};

Routes& routes() {
  // Never destroyed, like the Gpus that it points to.
  static Routes& all = *new Routes;
  return all;
}

}  // namespace

bool Route::is_current() const { return !compile_count || *compile_count == jit::compile_count(); }

Route route_for(const Request& request) { return routes().get(request, true); }

void follow(const Route& route, const Request& request, const Call& call, Stream stream) {
  if (route.workspace_bytes() > call.workspace_bytes) {
    const Request frugal = without_workspace(request);
    return follow(routes().get(frugal, true), frugal, call, stream);
  }
  const cuda::ScopedContext scope(request.gpu->context());
  if (route.launcher) return (*route.launcher)(call, stream);
  if (request.gpu->hand_over().run(call, stream)) return;
  // Only these operands show that cuBLASLt has no kernel either.
  follow(routes().get(request, false), request, call, stream);
}

bool try_with_norm(Call call, const kernel::FoldedNorm& norm, Compile compile, Stream stream) {
  call.params.norm = norm;
  call.workload = gemm::sm90::with_norm(gemm::chained(call.workload));
  const Request request{&Gpu::of(cuda::context_of(stream)), call.workload, compile};
  const Route route = route_for(request);
  if (route.launcher) follow(route, request, call, stream);
  return route.launcher.has_value();
}

void warm_up(Request request, std::int64_t Problem::* size, std::int64_t most) {
  Gpu& gpu = *request.gpu;
  gemm::Workload& workload = request.workload;
  gpu.start_up();
  if (request.compile == Compile::never || prefers_hand_over(request)) return;

  const Device::State& device = gpu.handle().state();
  std::vector<Config> binaries;
  if (request.compile == Compile::automatic) {
    std::ranges::copy(device.kit(workload), std::back_inserter(binaries));
  }
  // Past this, sizes in small steps meet every pick that matters.
  constexpr std::int64_t every_size_up_to = 1 << 14;
  const bool picks_freely = binaries.empty();
  for (std::int64_t value = 1; picks_freely && value <= most;
       value += 1 + value / every_size_up_to) {
    workload.problem.*size = value;
    const Config binary = gemm::sm90::compiled_part(first_config(device.select(workload)));
    if (std::ranges::find(binaries, binary) == binaries.end()) binaries.push_back(binary);
  }
  parallel_for(binaries.size(),
               [&](std::size_t i) { gpu.load(workload, binaries[i], Reach::compiler); });
}

void warm_up_chained(Request request) {
  if (request.compile == Compile::never) return;
  gemm::Workload& workload = request.workload;
  std::vector<std::pair<gemm::Workload, Config>> kernels;
  const auto add = [&](const gemm::Workload& form, const Config& pick) {
    const auto is_it = [&](const auto& other) {
      return gemm::native::binary_of(other.first, other.second) ==
             gemm::native::binary_of(form, pick);
    };
    if (std::ranges::none_of(kernels, is_it)) kernels.emplace_back(form, pick);
  };
  for (workload.problem.m = 1; workload.problem.m <= gemm::most_chained_rows;
       ++workload.problem.m) {
    workload = gemm::chained(workload);
    if (!runs_chained(request)) return;
    const Config pick = chained_pick(request);
    add(workload, pick);
    if (gemm::sm90::twin_can_run(workload, pick, request.gpu->device()))
      add(gemm::sm90::with_norm(workload), pick);
  }
  parallel_for(kernels.size(), [&](std::size_t i) {
    request.gpu->load(kernels[i].first, kernels[i].second, Reach::compiler);
  });
}

}  // namespace tilewise::jit
