#include <unistd.h>

#include <algorithm>

#include "base/log.hpp"
#include "base/text.hpp"
#include "doe/run_maker.hpp"
#include "doe/script_record.hpp"
#include "doe/test_script.hpp"

namespace tilewise::doe {
namespace {

class ScriptRunMaker final : public RunMaker {
 public:
  ScriptRunMaker(const Study& study, const ExecuteOptions& options)
      : study_(study), folder_(study), record_(study), cancel_(options.cancel) {
    const RunnerSettings& runner = options.runner;
    if (runner.device || runner.platform || runner.repeats || !options.store.empty()) {
      reject(
          "--gpu, --platform, --repeats and --store need a runner.specification, and {} has "
          "none",
          study.file.string());
    }
    record_.resume();
  }

  std::string describe(const Run& run) const override {
    return command_line(script_invocation(study_, run));
  }

  void start() override {
    const std::string& program = study_.execution.command.front();
    if (::access(program.c_str(), X_OK) == 0) return record_.begin();
    reject("cannot run the test script {}: {}", program,
           errno == EACCES ? "it is not executable; use chmod +x" : system_message(errno));
  }

  std::optional<std::string> make(const Run& run) override {
    record_.check();
    const std::filesystem::path result = folder_.result_file(run.number);
    write_file(folder_.unfinished_mark(run.number), "");
    std::filesystem::remove(result);
    std::optional<std::string> fault = call(script_invocation(study_, run));
    if (!fault) fault = check_result(run.number);
    record_.sort_out_helpers(!fault);
    if (fault && std::filesystem::exists(result)) {
      std::filesystem::rename(result, folder_.failed_file(run.number));
    }
    std::filesystem::remove(folder_.unfinished_mark(run.number));
    return fault;
  }

 private:
  std::optional<std::string> call(const Invocation& invocation) const {
    // What a script prints is progress, and must not mix with our results.
    Process script(invocation, {{STDOUT_FILENO, STDERR_FILENO}});
    const std::optional<double> limit = study_.execution.timeout_seconds;
    while (!limit || script.seconds() < *limit) {
      if (const std::optional<ExitStatus> status = script.wait_for(0.02)) {
        return status->code == 0 ? std::nullopt : std::optional("the script " + status->describe());
      }
      if (cancel_ != nullptr && *cancel_) throw Cancelled();
    }
    return timeout_message(*limit);
  }

  std::optional<std::string> check_result(int run) const {
    const std::string file = folder_.result_file(run).string();
    if (!std::filesystem::exists(file)) return "the script did not write " + file;
    try {
      const std::vector<std::optional<double>> values = folder_.read_result(run);
      if (std::ranges::none_of(values, [](const auto& value) { return value.has_value(); })) {
        return fmt::format("{} has no number for '{}'", file, study_.responses.front().name);
      }
      // The other responses may have been dear, so the result stands.
      for (std::size_t i = 0; i < values.size(); ++i) {
        if (!values[i]) warn("{} has no number for '{}'", file, study_.responses[i].name);
      }
      return std::nullopt;
    } catch (const InputError& damage) {
      return damage.what();
    }
  }

  const Study& study_;
  ResultsFolder folder_;
  ScriptRecord record_;
  const std::atomic<bool>* cancel_;
};

}  // namespace

std::unique_ptr<RunMaker> script_run_maker(const Study& study, const ExecuteOptions& options) {
  return std::make_unique<ScriptRunMaker>(study, options);
}

}  // namespace tilewise::doe
