#include "doe/execute.hpp"

#include <fcntl.h>
#include <sys/file.h>

#include "base/hash.hpp"
#include "base/log.hpp"
#include "base/progress.hpp"
#include "doe/run_maker.hpp"
#include "store/store.hpp"

namespace tilewise::doe {
namespace {

/// A whole plot stays on one machine.
std::vector<Run> runs_of(const Design& design, Shard shard) {
  std::vector<Run> runs = design.runs;
  std::erase_if(runs, [&](const Run& run) {
    return !shard.takes((run.whole_plot > 0 ? run.whole_plot : run.number) - 1);
  });
  return runs;
}

std::vector<Run> runs_left(const ResultsFolder& folder, std::vector<Run> runs) {
  std::erase_if(runs, [&](const Run& run) { return folder.has_result(run.number); });
  return runs;
}

std::unique_ptr<RunMaker> run_maker_for(const Study& study, std::span<const Run> runs,
                                        const ExecuteOptions& options) {
  auto maker = study.execution.specification.empty()
                   ? script_run_maker(study, options)
                   : specification_run_maker(study, runs, options);
  if (!runs.empty()) maker->describe(runs.front());  // throws if there is nothing to call
  return maker;
}

/// A whole study has the folder to itself. Shards share it, each with a lock of its own.
std::pair<Descriptor, Descriptor> lock_folder(const ResultsFolder& folder,
                                              std::optional<Shard> shard) {
  if (!shard) return {folder.lock(), Descriptor()};
  return {folder.lock(true),
          lock_path(shard->file_for(folder.path() / ".lock"), O_RDWR | O_CREAT, LOCK_EX)};
}

/// Shards that began at once with other seeds would put other settings under the same numbers.
void save_order(const ResultsFolder& folder, const Design& design, bool shares_folder) {
  if (shares_folder) {
    if (const auto saved = folder.read_order(); saved && saved->design.seed != design.seed) {
      reject("{} has {}; give every shard the same --seed, or name another --results-dir",
             folder.order_file().string(), order_origin(saved->design));
    }
  }
  write_file(folder.order_file(), folder.order_text(design));
}

}  // namespace

std::filesystem::path store_for(const Study& study, const ExecuteOptions& options) {
  if (!options.shard) return options.store;
  return options.shard->file_for(options.store.empty() ? ResultsFolder(study).path() / "runs.db"
                                                       : options.store);
}

ExecuteSummary execute(const Study& study, const Design& design, const ExecuteOptions& options) {
  const ResultsFolder folder(study);
  const auto locks = lock_folder(folder, options.shard);
  const std::vector<Run> runs = runs_of(design, options.shard.value_or(Shard{}));
  const std::vector<Run> left = runs_left(folder, runs);
  const std::unique_ptr<RunMaker> maker = run_maker_for(study, left, options);
  if (!left.empty()) maker->start();
  save_order(folder, design, options.shard.has_value());

  ExecuteSummary summary{.skipped = static_cast<int>(runs.size() - left.size())};
  const std::string job = options.shard ? digest(folder.order_text(design)) : "";
  const auto save_progress = [&] {
    if (!options.shard) return;
    Store::open(store_for(study, options))
        .add({},
             ShardProgress{job, fmt::format("doe run {} (runs)", study.file.filename().string()),
                           *options.shard, left.empty() ? "" : maker->device(), std::ssize(runs),
                           summary.skipped + summary.made});
  };
  save_progress();
  Progress progress("running", std::ssize(left));
  try {
    for (const Run& run : left) {
      if (options.cancel != nullptr && *options.cancel) throw Cancelled();
      if (const std::optional<std::string> fault = maker->make(run)) {
        warn("run {} ({}) failed: {}", run.number, study.text(run.settings), *fault);
        summary.failed.push_back(run.number);
      } else {
        ++summary.made;
        save_progress();
      }
      progress.advance();
    }
  } catch (const Cancelled&) {
    summary.cancelled = true;
  }
  return summary;
}

std::vector<std::string> rehearse(const Study& study, const Design& design,
                                  std::optional<Shard> shard) {
  const std::vector<Run> left =
      runs_left(ResultsFolder(study), runs_of(design, shard.value_or(Shard{})));
  const ExecuteOptions options;
  const std::unique_ptr<RunMaker> maker = run_maker_for(study, left, options);
  std::vector<std::string> lines;
  for (const Run& run : left)
    lines.push_back(fmt::format("run {}: {}", run.number, maker->describe(run)));
  return lines;
}

}  // namespace tilewise::doe
