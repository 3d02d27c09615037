#include "tune/subject.hpp"

#include <algorithm>

#include "base/log.hpp"
#include "base/text.hpp"
#include "measure/input_watcher.hpp"
#include "measure/replay_runner.hpp"
#include "space/derived_expressions.hpp"
#include "tune/spec_options.hpp"

namespace tilewise {
namespace {

constexpr int most_starts = 3;

/// A command that copies or scans its folder reads the store and our log too.
std::vector<std::string> own_files(const std::filesystem::path& store,
                                   const std::filesystem::path& project) {
  std::vector<std::string> names;
  const std::vector<std::filesystem::path> files{store, store.string() + "-journal", "/dev/stdout",
                                                 "/dev/stderr"};
  for (const std::filesystem::path& file : files) {
    std::error_code unusable;
    names.push_back(input_name(weakly_canonical(absolute(file, unusable), unusable), project));
  }
  return names;
}

}  // namespace

const Results& experiment_of(const std::vector<Results>& experiments, const Variables& size) {
  const auto has_size = [&](const Results& results) {
    return std::ranges::all_of(size, [&](const auto& constant) {
      const auto found = results.experiment.problem.find(constant.first);
      return found != results.experiment.problem.end() && found->second == constant.second;
    });
  };
  const auto found = std::ranges::find_if(experiments, has_size);
  if (found == experiments.end()) {
    reject("there are no results for {} to replay{}", settings_text(size),
           experiments.empty()
               ? ""
               : "; the first are for " + settings_text(experiments.front().experiment.problem));
  }
  if (const auto other = std::find_if(found + 1, experiments.end(), has_size);
      other != experiments.end()) {
    reject(
        "several experiments are for {}, such as {} on {} and {} on {}; keep one, or name more "
        "of its constants",
        settings_text(size), settings_text(found->experiment.problem), found->experiment.device,
        settings_text(other->experiment.problem), other->experiment.device);
  }
  return *found;
}

Subject subject_of(const SpaceDefinition& definition, Variables size, Variables constants) {
  for (const Parameter& parameter : definition.parameters) {
    if (size.contains(parameter.name())) {
      reject("{} is both a parameter and a size; rename one", in_quotes(parameter.name()));
    }
    constants.erase(parameter.name());
  }
  for (const auto& [name, value] : size) constants.erase(name);
  SpaceDefinition sized = definition;
  std::vector<Expression> size_conditions;
  Variables read;
  for (Expression& condition : sized.conditions) {
    const auto is_size = [&](const std::string& name) { return size.contains(name); };
    if (std::ranges::any_of(condition.names(), is_size)) {
      size_conditions.push_back(condition);
      for (const std::string& name : condition.names()) {
        if (constants.contains(name)) read[name] = constants.at(name);
      }
    }
    condition = with_constants(condition, constants);
  }
  Space space = sized.build(size);
  return {std::move(size), std::move(space), std::move(size_conditions), std::move(read)};
}

Subject spec_subject(const TuningSpec& spec, Variables size, const RunnerSettings& settings,
                     std::span<const Expression> conditions) {
  SpaceDefinition definition = spec.definition();
  definition.conditions.insert(definition.conditions.end(), conditions.begin(), conditions.end());
  Subject subject = size.empty() && conditions.empty()
                        ? Subject{.space = spec.space()}
                        : subject_of(definition, std::move(size), spec.constants());
  subject.device = [spec, quiet = settings]() mutable {
    quiet.is_checked_by_caller = true;
    return spec.make_runner(quiet)->describe().experiment.device;
  };
  subject.search = [spec, settings](const Space& space, SearchOptions options) {
    RunnerSettings its = settings;
    its.energy = check_metrics(spec, options);
    its.is_checked_by_caller |= options.continued.has_value();
    check_session_options(options);
    options.own_files = own_files(options.store, spec.folder());
    return run_search(space, spec.make_pool(its, options.pool).runners(), options);
  };
  return subject;
}

std::vector<Subject> replay_subjects(const std::vector<Results>& experiments,
                                     std::span<const Variables> sizes, const TuningSpec* spec) {
  std::vector<Subject> subjects;
  for (const Variables& size : sizes) {
    const auto runner = std::make_shared<ReplayRunner>(experiment_of(experiments, size));
    subjects.push_back(spec == nullptr ? Subject{size, runner->space()}
                                       : subject_of(spec->definition(), size, spec->constants()));
    subjects.back().device = [runner] {
      const std::string& device = runner->results().experiment.device;
      return device.empty() ? "an unnamed device" : device;
    };
    subjects.back().search = [runner](const Space& space, SearchOptions options) {
      return run_search(space, *runner, std::move(options));
    };
  }
  return subjects;
}

void restart_on_change(SearchOptions options,
                       const std::function<void(const SearchOptions&)>& search) {
  for (int start = 1;; ++start) {
    const Stopwatch clock;
    try {
      return search(options);
    } catch (const InputsChanged& change) {
      if (options.time_limit_seconds) *options.time_limit_seconds -= clock.seconds();
      if (start == most_starts || options.time_limit_seconds.value_or(1) <= 0) {
        fail("{}; run the command again, or list the file under Ignore if no result depends on it",
             change.what());
      }
      warn("{}, so it starts again", change.what());
    }
  }
}

SearchOutcome search_subject(const Subject& subject, SearchOptions options) {
  SearchOutcome outcome;
  restart_on_change(std::move(options), [&](const SearchOptions& left) {
    outcome = subject.search(subject.space, left);
  });
  return outcome;
}

}  // namespace tilewise
