#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>

#include "base/json.hpp"
#include "measure/worker_pool.hpp"
#include "space/t1.hpp"

namespace tilewise {

struct CommandSpec;
struct KernelSpec;

/// What a caller may set over a specification.
struct RunnerSettings {
  std::optional<std::int64_t> platform;
  std::optional<std::int64_t> device;
  std::optional<bool> cold_cache;
  /// Exactly this many timed runs, in place of repeating until they are stable.
  std::optional<std::int64_t> repeats;
  bool energy = false;
  /// The name or file of a GPU's description, to compile for without running.
  std::string described_gpu;
  /// Whether the caller answers for the outputs, so that no warning need say that nothing checks
  /// them.
  bool is_checked_by_caller = false;
};

/// A T1 file: a space, and the kernel or command to run.
class TuningSpec {
 public:
  /// Reads the space. The rest is read, and its files sought, only when a runner is made.
  explicit TuningSpec(const std::filesystem::path& path);
  /// `path` names the text in errors, and its folder is where relative paths start.
  /// `constants` replace the file's own.
  TuningSpec(std::string text, std::filesystem::path path, Variables constants = {});

  /// The same file for another size. Throws InputError for a constant that it doesn't have.
  TuningSpec with(const Variables& constants) const;

  const Space& space() const { return space_; }
  const SpaceDefinition& definition() const { return definition_; }
  /// The file's Constants and ProblemSize, as far as they have not been replaced.
  Variables constants() const;
  const std::filesystem::path& path() const { return path_; }
  JsonView root() const { return document_.root(); }
  std::filesystem::path folder() const;
  /// The sources and data that it names, and the headers that can be found from them.
  std::vector<std::filesystem::path> files() const;
  bool is_command() const { return root().find("CommandSpecification").has_value(); }
  bool is_cuda() const;

  /// Checks all that can be checked without running, then starts a worker.
  std::unique_ptr<Runner> make_runner(const RunnerSettings& settings = {}) const;
  /// The same, on every GPU unless the settings or the file name one.
  WorkerPool make_pool(const RunnerSettings& settings, const PoolOptions& options) const;

  /// The kind of WorkerJob that `make_runner` sends, and the factory that a worker needs for it.
  static constexpr const char* worker_kind = "spec";
  static std::unique_ptr<Runner> make_runner_in_worker(const std::string& options);

 private:
  void check(const RunnerSettings& settings) const;
  WorkerJob job(const RunnerSettings& settings) const;
  /// Reads the section that says what to run. The result makes a runner in the calling process.
  std::function<std::unique_ptr<Runner>()> read_runner(const RunnerSettings& settings) const;

  KernelSpec read_kernel() const;
  CommandSpec read_command() const;

  std::string text_;
  std::filesystem::path path_;
  JsonDocument document_;
  Variables replaced_;
  SpaceDefinition definition_;
  Space space_;
};

}  // namespace tilewise
