#include "measure/worker.hpp"

#include "cli/command.hpp"
#include "measure/tuning_spec.hpp"
#include "tune/gemm_search.hpp"

namespace tilewise::cli {
namespace {

void declare_worker(Command& command) {
  command.hidden().action([] {
    // Every kind of runner that a worker can host, from whichever layer.
    serve_worker({{TuningSpec::worker_kind, TuningSpec::make_runner_in_worker},
                  {gemm_worker_kind, make_gemm_runner_in_worker}});
  });
}

const Registration worker_command("worker", "Build and run kernels for a tuner", declare_worker);

}  // namespace
}  // namespace tilewise::cli
