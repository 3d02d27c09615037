#include "tune/compile_only.hpp"

#include "base/files.hpp"
#include "base/parallel.hpp"
#include "base/progress.hpp"
#include "measure/cuda_backend.hpp"

namespace tilewise {
namespace {

constexpr std::size_t most_builds = 1'000'000;

std::vector<Variables> configurations_to_build(const Space& space, const SearchOptions& options) {
  const bool wants_all = options.strategy == "exhaustive";
  const std::size_t size = space.count().exact.value_or(SIZE_MAX);
  const std::size_t count =
      std::min(options.budget.value_or(wants_all ? size : default_budget), size);
  if (count > most_builds) {
    reject("the space has {} configurations, and at most {} are built; give a budget",
           space.count().text(), most_builds);
  }
  const auto strategy = make_strategy(wants_all || count == size ? "exhaustive" : "random", space,
                                      {.seed = options.seed});
  std::vector<Variables> configurations;
  while (configurations.size() < count) {
    const std::optional<Configuration> next = strategy->ask();
    if (!next) break;
    configurations.push_back(space.variables(*next));
  }
  return configurations;
}

}  // namespace

std::vector<BuiltConfiguration> compile_only(const TuningSpec& spec, const Subject& subject,
                                             RunnerSettings settings,
                                             const SearchOptions& options) {
  settings.is_checked_by_caller = true;
  if (settings.described_gpu.empty()) settings.described_gpu = any_gpu;
  const std::vector<Variables> configurations = configurations_to_build(subject.space, options);
  const std::unique_ptr<Runner> runner = spec.make_runner(settings);
  const RunnerTraits traits = runner->describe();
  if (!traits.compiles && !traits.builds_in_place) {
    reject("{} has no Build step, so there is nothing to compile", spec.path().string());
  }
  std::optional<Progress> progress;
  if (options.show_progress) progress.emplace("compiling", configurations.size());
  std::vector<BuiltConfiguration> built(configurations.size());
  const auto build_one = [&](std::size_t i) {
    const TempDir folder;
    Build build = runner->build({.configuration = configurations[i],
                                 .build_timeout_seconds = options.build_timeout_seconds,
                                 .folder = folder.path(),
                                 .cancel = options.cancel,
                                 .builds_only = true});
    if (!options.keep_spills) drop_if_it_spills(build);
    built[i] = {subject.size, configurations[i], build.status, build.message, build.resources};
    if (progress) progress->advance();
  };
  parallel_for(built.size(), build_one, traits.builds_in_place ? 1 : options.jobs.value_or(0));
  return built;
}

}  // namespace tilewise
