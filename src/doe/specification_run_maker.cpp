#include <algorithm>
#include <thread>

#include "base/log.hpp"
#include "base/text.hpp"
#include "doe/run_maker.hpp"
#include "measure/pipeline.hpp"
#include "store/encoding.hpp"
#include "tune/input_changes.hpp"
#include "tune/spec_options.hpp"

namespace tilewise::doe {
namespace {

void check_parameter_names(const Study& study, const Space& space) {
  std::vector<std::string> names;
  for (const Factor& factor : study.factors) names.push_back(factor.name);
  for (const auto& fixed : study.fixed_factors) names.push_back(fixed.first);
  for (const std::string& name : names) {
    if (space.find(name)) continue;
    reject("{}: '{}' is not one of the parameters of {}, which are {}", study.file.string(), name,
           study.execution.specification.string(), join(space.names(), ", "));
  }
}

/// A parameter that the study doesn't set keeps its default.
Variables configuration_of(const Study& study, const Space& space, const Run& run) {
  const std::string specification = study.execution.specification.string();
  Variables values = study.variables(run.settings);
  for (const Parameter& parameter : space.parameters()) {
    if (parameter.default_value) values.emplace(parameter.name(), *parameter.default_value);
    if (parameter.levels() == 1) values.emplace(parameter.name(), parameter.at(0));
    const auto given = values.find(parameter.name());
    if (given == values.end()) {
      reject("{}: '{}' needs a value; make it a factor or a fixed factor, or give it a Default",
             specification, parameter.name());
    }
    // A study's "16" is a number, where the specification may mean the text.
    if (parameter.level_of(given->second.text())) given->second = given->second.text();
    if (std::vector<Level> levels(parameter.width()); !parameter.encode(given->second, levels)) {
      reject("run {} sets {} to {}, which is not among its values in {}; add it there", run.number,
             parameter.name(), given->second.repr(), specification);
    }
  }
  const std::optional<Configuration> matched = space.match(values);
  if (!matched) {
    reject("run {} ({}) breaks the Conditions of {}; add them to the study's constraints",
           run.number, study.text(run.settings), specification);
  }
  return space.variables(*matched);
}

class SpecificationRunMaker final : public RunMaker {
 public:
  SpecificationRunMaker(const Study& study, std::span<const Run> runs,
                        const ExecuteOptions& options)
      : study_(study),
        folder_(study),
        spec_(study.execution.specification),
        search_(read_search_options(spec_)),
        settings_(options.runner),
        cancel_(options.cancel),
        shares_folder_(options.shard.has_value()) {
    check_parameter_names(study, spec_.space());
    for (const Run& run : runs) {
      Variables configuration = configuration_of(study, spec_.space(), run);
      if (builds_[configuration_text(configuration)].uses_left++ == 0) {
        to_build_.push_back(std::move(configuration));
      }
    }
    search_.objectives.clear();
    for (const Response& response : study.responses) {
      search_.objectives.push_back({response.name, response.goal == Response::Goal::maximize});
    }
    search_.strategy = "exhaustive";
    search_.store = store_for(study, options);
    search_.timeout_seconds = study.execution.timeout_seconds.value_or(search_.timeout_seconds);
    settings_.energy = check_metrics(spec_, search_);
  }

  std::string describe(const Run& run) const override {
    return settings_text(configuration_of(study_, spec_.space(), run), spec_.space().names());
  }

  void start() override {
    runner_ = spec_.make_runner(settings_);
    const int jobs = std::clamp(static_cast<int>(std::thread::hardware_concurrency()), 1, 4);
    pipeline_.emplace(*runner_, jobs,
                      Trial{.timeout_seconds = search_.timeout_seconds,
                            .build_timeout_seconds = search_.build_timeout_seconds,
                            .cancel = cancel_,
                            .watch_inputs = true});
    const Experiment& experiment = pipeline_->traits().experiment;
    record_experiment(experiment);
    resume_inputs();
    session_.emplace(spec_.space(), experiment, search_);
    note("running {} on {}", experiment.kernel, experiment.device);
  }

  std::string device() const override { return pipeline_->traits().experiment.device; }

  std::optional<std::string> make(const Run& run) override {
    const Variables configuration = configuration_of(study_, spec_.space(), run);
    SharedBuild& shared = builds_.at(configuration_text(configuration));
    if (!shared.built) shared.built = next_build();
    Measurement measured = pipeline_->run(*shared.built);
    record_inputs(std::exchange(measured.inputs, {}));
    const Measurement measurement = session_->add_repeat(configuration, measured, run.number);
    if (--shared.uses_left == 0) shared.built.reset();

    if (!measurement.ok()) {
      return fmt::format("{}: {}", status_name(measurement.status), gist(measurement.message));
    }
    for (const Response& response : study_.responses) {
      if (measurement.metric(response.name)) continue;
      return fmt::format("there is no '{}' among what was measured: {}", response.name,
                         encode_metrics(measurement.metrics));
    }
    write_file(folder_.result_file(run.number), encode_metrics(measurement.metrics) + "\n");
    std::filesystem::remove(folder_.unfinished_mark(run.number));
    return std::nullopt;
  }

 private:
  /// A configuration is compiled once, however often the design repeats it.
  struct SharedBuild {
    std::optional<Pipeline::Built> built;
    int uses_left = 0;
  };

  Pipeline::Built next_build() {
    for (std::size_t room = pipeline_->room(); room > 0 && !to_build_.empty(); --room) {
      pipeline_->push(std::move(to_build_.front()));
      to_build_.pop_front();
    }
    return pipeline_->pop();
  }

  /// Were a study resumed on another GPU or with other code, the change would pass for effects.
  void record_experiment(const Experiment& experiment) const {
    const std::filesystem::path file = folder_.experiment_file();
    const Variables now{{"version", 1},
                        {"kernel", experiment.kernel},
                        {"device", experiment.device},
                        {"versions", experiment.versions},
                        {"method", experiment.method},
                        {"source", experiment.source}};
    if ((folder_.last_result() == 0 && !shares_folder_) || !std::filesystem::exists(file)) {
      return write_file(file, encode_variables(now) + "\n");
    }
    const JsonDocument then(file);
    if (then.root().at("version").integer() > 1) {
      reject("{} is from a newer release; upgrade Tilewise", file.string());
    }
    for (const char* key : {"device", "source", "versions", "method"}) {
      const std::string was = then.root().at(key).text();
      if (now.at(key) == Value(was)) continue;
      const std::string change =
          fmt::format("the results in {} were made with the {} {}, and now it is {}",
                      folder_.path().string(), key, in_quotes(was), now.at(key).repr());
      const std::string_view what = key;
      const bool tolerable = what == "versions" || what == "method" ||
                             (what == "source" && pipeline_->traits().writes_sources);
      if (!tolerable) reject("{}; name another --results-dir, or remove them", change);
      warn("{}", change);
    }
  }

  void resume_inputs() {
    if (folder_.last_result() == 0) std::filesystem::remove(folder_.inputs_file());
    if (!std::filesystem::exists(folder_.inputs_file())) return;
    const JsonView root = JsonDocument(folder_.inputs_file()).root();
    if (root.at("version").integer() > 1)
      root.refuse("it is from a newer release; upgrade Tilewise");
    for (const auto& [name, hash] : root.at("inputs").members()) inputs_[name] = hash.text();
    const Inputs changed = changed_inputs(inputs_, *runner_);
    if (!changed.empty()) refuse_change(changed.begin()->first + " has changed");
  }

  /// Keeps to the specification's folder, since shards run on nodes whose system files differ.
  void record_inputs(Inputs used) {
    std::erase_if(used, [](const auto& input) { return !input.first.starts_with("./"); });
    try {
      if (admit_inputs(inputs_, used).empty()) return;
    } catch (const InputsChanged& change) {
      refuse_change(change.what());
    }
    JsonMembers members;
    for (const auto& [name, hash] : inputs_) members.emplace_back(name, json_string(hash));
    write_file(folder_.inputs_file(),
               json_object({{"version", "1"}, {"inputs", json_object(members, " ")}}));
  }

  [[noreturn]] void refuse_change(std::string_view change) const {
    reject(
        "{}, so new results would not compare with those in {}; name another --results-dir, or if "
        "the change cannot affect them, remove {}",
        change, folder_.path().string(), folder_.inputs_file().string());
  }

  const Study& study_;
  ResultsFolder folder_;
  TuningSpec spec_;
  SearchOptions search_;
  RunnerSettings settings_;
  const std::atomic<bool>* cancel_;
  bool shares_folder_;
  std::deque<Variables> to_build_;
  std::map<std::string, SharedBuild> builds_;
  std::unique_ptr<Runner> runner_;
  std::optional<Pipeline> pipeline_;
  std::optional<Session> session_;
  Inputs inputs_;
};

}  // namespace

std::unique_ptr<RunMaker> specification_run_maker(const Study& study, std::span<const Run> runs,
                                                  const ExecuteOptions& options) {
  return std::make_unique<SpecificationRunMaker>(study, runs, options);
}

}  // namespace tilewise::doe
