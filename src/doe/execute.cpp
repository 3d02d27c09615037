#include "doe/execute.hpp"

#include <fcntl.h>
#include <sys/file.h>

#include "base/descriptor.hpp"
#include "base/log.hpp"
#include "base/progress.hpp"
#include "doe/run_maker.hpp"

namespace tilewise::doe {
namespace {

std::vector<Run> runs_left(const ResultsFolder& folder, const Design& design) {
  std::vector<Run> left;
  for (const Run& run : design.runs) {
    if (!folder.has_result(run.number)) left.push_back(run);
  }
  return left;
}

std::unique_ptr<RunMaker> run_maker_for(const Study& study, std::span<const Run> runs,
                                        const ExecuteOptions& options) {
  auto maker = study.execution.specification.empty()
                   ? script_run_maker(study, options)
                   : specification_run_maker(study, runs, options);
  if (!runs.empty()) maker->describe(runs.front());  // throws if there is nothing to call
  return maker;
}

/// Held until the descriptor closes or the process dies. Some network file systems have no locks.
Descriptor lock_folder(const std::filesystem::path& path) {
  std::error_code error;
  std::filesystem::create_directories(path, error);
  if (error) reject("cannot make the folder {}: {}", path.string(), error.message());
  Descriptor folder(::open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (::flock(folder.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    reject("another 'tilewise doe run' is writing to {}; let it finish", path.string());
  }
  return folder;
}

}  // namespace

ExecuteSummary execute(const Study& study, const Design& design, const ExecuteOptions& options) {
  const ResultsFolder folder(study);
  const Descriptor lock = lock_folder(folder.path());
  const std::vector<Run> left = runs_left(folder, design);
  const std::unique_ptr<RunMaker> maker = run_maker_for(study, left, options);
  if (!left.empty()) maker->start();
  write_file(folder.order_file(), folder.order_text(design));

  ExecuteSummary summary{.skipped = static_cast<int>(design.runs.size() - left.size())};
  Progress progress("running", std::ssize(left));
  try {
    for (const Run& run : left) {
      if (options.cancel != nullptr && *options.cancel) throw Cancelled();
      if (const std::optional<std::string> fault = maker->make(run)) {
        warn("run {} ({}) failed: {}", run.number, study.text(run.settings), *fault);
        summary.failed.push_back(run.number);
      } else {
        ++summary.made;
      }
      progress.advance();
    }
  } catch (const Cancelled&) {
    summary.cancelled = true;
  }
  return summary;
}

std::vector<std::string> rehearse(const Study& study, const Design& design) {
  const std::vector<Run> left = runs_left(ResultsFolder(study), design);
  const ExecuteOptions options;
  const std::unique_ptr<RunMaker> maker = run_maker_for(study, left, options);
  std::vector<std::string> lines;
  for (const Run& run : left)
    lines.push_back(fmt::format("run {}: {}", run.number, maker->describe(run)));
  return lines;
}

}  // namespace tilewise::doe
