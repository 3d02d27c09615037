#include <memory>

#include "cli/command.hpp"
#include "report/table.hpp"
#include "store/read_results.hpp"
#include "store/store.hpp"

namespace tilewise::cli {
namespace {

struct ImportArguments {
  std::vector<std::string> files;
  std::string store = Store::default_path();
  std::string format = "table";
};

void import_files(const ImportArguments& arguments) {
  Store store = Store::open(arguments.store);
  report::ResultTable table({{"file"}, {"results"}, {"added"}});
  for (const std::string& file : arguments.files) {
    const ImportTally tally = import_results(store, file);
    table.add_row({file, tally.offered, tally.added});
  }
  table.print(report::parse_format(arguments.format));
}

void declare_common(Command& command, const std::shared_ptr<ImportArguments>& arguments) {
  command
      .option("--store FILE", &arguments->store,
              "The store to add to, made if need be (default: your own)")
      .choice("--format", &arguments->format, report::format_names(), "How to print the counts")
      .action([arguments] { import_files(*arguments); });
}

void declare_import(Command& command) {
  const auto arguments = std::make_shared<ImportArguments>();
  command.required("FILES", &arguments->files, "Kernel Tuner caches, or T4, KTT or CLTune results")
      .example("tilewise import convolution_cache.json.gz --store results.db");
  declare_common(command, arguments);
}

void declare_merge(Command& command) {
  const auto arguments = std::make_shared<ImportArguments>();
  command.required("STORES", &arguments->files, "The stores to copy from")
      .example("tilewise merge node1.db node2.db --store all.db");
  declare_common(command, arguments);
}

const Registration import_command("import", "Add other tuners' results to a store", declare_import);
const Registration merge_command("merge", "Add to a store what other stores have and it lacks",
                                 declare_merge);

}  // namespace
}  // namespace tilewise::cli
