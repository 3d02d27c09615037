#include "measure/worker.hpp"

#include "cli/command.hpp"
#include "learn/collect/timing_worker.hpp"
#include "measure/tuning_spec.hpp"
#include "tune/gemm_search.hpp"

namespace tilewise::cli {
namespace {

void declare_worker(Command& command) {
  command.hidden().action([] {
    // Every kind of runner that a worker can host, from whichever layer.
    std::map<std::string, RunnerFactory> kinds = learn::timing_worker_kinds();
    kinds[TuningSpec::worker_kind] = TuningSpec::make_runner_in_worker;
    kinds[gemm_worker_kind] = make_gemm_runner_in_worker;
    serve_worker(kinds);
  });
}

const Registration worker_command("worker", "Build and run kernels for a tuner", declare_worker);

}  // namespace
}  // namespace tilewise::cli
