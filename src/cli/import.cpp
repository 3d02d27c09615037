#include <set>

#include "base/log.hpp"
#include "cli/common_options.hpp"
#include "cli/timing_options.hpp"
#include "report/table.hpp"

namespace tilewise::cli {
namespace {

struct ImportArguments {
  std::vector<std::string> files;
  TableOptions tables;
  std::string store = Store::default_path();
  std::string format = "table";
};

/// Of the jobs that these files are shards of. Earlier merges may have brought other shards.
void report_gaps(Store& store, const std::vector<std::string>& files) {
  std::set<std::pair<std::string, int>> jobs;
  for (const std::string& file : files) {
    if (!Store::is_store(file)) continue;
    for (const ShardProgress& one : Store::open_existing(file).shards()) {
      jobs.emplace(one.job, one.shard.count);
    }
  }
  if (jobs.empty()) return;
  std::vector<ShardProgress> shards = store.shards();
  std::erase_if(shards,
                [&](const auto& one) { return !jobs.contains({one.job, one.shard.count}); });
  const std::vector<std::string> gaps = gaps_in(shards);
  for (const std::string& gap : gaps) warn("{}", gap);
  if (gaps.empty()) note("every shard is here, and complete");
}

void import_files(const ImportArguments& arguments) {
  const learn::ReadingOptions reading = arguments.tables.reading();
  Store store = Store::open(arguments.store);
  report::ResultTable table({{"file"}, {"results"}, {"added"}});
  for (const std::string& file : arguments.files) {
    const ImportTally tally = learn::import_file(store, file, reading);
    table.add_row({file, tally.offered, tally.added});
  }
  table.print(report::parse_format(arguments.format));
  report_gaps(store, arguments.files);
}

void declare_common(Command& command, ImportArguments& arguments) {
  command.option("--store FILE", &arguments.store,
                 "The store to add to, made if need be (default: your own)");
  declare_format(command, arguments.format);
}

void declare_import(Command& command) {
  ImportArguments& arguments = command.action(import_files);
  command
      .option("RESULTS FILE", &arguments.files,
              "Kernel Tuner caches; T4, KTT or CLTune results; or GEMM timings in CSV")
      .required()
      .example("tilewise import convolution_cache.json.gz --store results.db")
      .example("tilewise import profiler.gemm.csv --device h200");
  arguments.tables.declare(command);
  declare_common(command, arguments);
}

void declare_merge(Command& command) {
  ImportArguments& arguments = command.action(import_files);
  command.option("STORE FILE", &arguments.files, "The stores to copy from")
      .required()
      .example("tilewise merge node1.db node2.db --store all.db")
      .example("tilewise merge all.shard-*.db --store all.db");
  declare_common(command, arguments);
}

const Registration import_command("import", "Add other tools' results to a store", declare_import);
const Registration merge_command("merge", "Add to a store what other stores have and it lacks",
                                 declare_merge);

}  // namespace
}  // namespace tilewise::cli
