#include "base/error.hpp"
#include "base/files.hpp"
#include "cli/outputs.hpp"
#include "learn/stored_timings.hpp"
#include "report/result_tables.hpp"
#include "store/write_results.hpp"

namespace tilewise::cli {
namespace {

struct ExportArguments {
  std::string store = Store::default_path();
  std::optional<std::int64_t> experiment;
  std::optional<std::string> kernel;
  std::optional<std::string> device;
  std::optional<std::string> output;
  std::string format = "auto";
  bool list = false;
};

std::vector<Store::Entry> chosen_experiments(Store& store, const ExportArguments& arguments) {
  std::vector<Store::Entry> entries = store.list();
  std::erase_if(entries, [&](const Store::Entry& entry) {
    const Experiment& of = entry.results.experiment;
    return entry.id != arguments.experiment.value_or(entry.id) ||
           of.kernel != arguments.kernel.value_or(of.kernel) ||
           of.device.find(arguments.device.value_or("")) == std::string::npos;
  });
  if (entries.empty() && !arguments.list) {
    reject("{} has no such results; --list shows what it has", arguments.store);
  }
  return entries;
}

std::string exported(const ExportArguments& arguments) {
  std::string format = arguments.format;
  if (format == "auto" && arguments.list) format = "table";
  if (format == "auto") format = arguments.output.value_or("").ends_with(".json") ? "t4" : "csv";

  Store store = Store::open_existing(arguments.store);
  const std::vector<Store::Entry> entries = chosen_experiments(store, arguments);
  if (arguments.list)
    return report::experiments_table(entries).render(report::parse_format(format));
  if (format == "timings") return learn::timings_csv(store, entries);
  if (format == "t4" && entries.size() > 1) {
    reject(
        "a T4 file holds one experiment, and there are {}; choose with --experiment, from what "
        "--list shows",
        entries.size());
  }
  std::vector<Results> all;
  for (const Store::Entry& entry : entries) all.push_back(store.load(entry));
  return format == "t4" ? t4_json(all.front())
                        : report::records_table(all).render(report::parse_format(format));
}

void export_results(const ExportArguments& arguments) {
  const std::string text = exported(arguments);
  if (!arguments.output) return fmt::print("{}", text);
  refuse_to_export_over_measurements(*arguments.output, text);
  write_file(*arguments.output, text);
}

void declare_export(Command& command) {
  ExportArguments& arguments = command.action(export_results);
  command.option("--store FILE", &arguments.store, "The store to read (default: your own)")
      .flag("--list", &arguments.list, "List the experiments instead of their results")
      .option("--experiment N", &arguments.experiment, "Only this one, by its number in the list")
      .option("--kernel NAME", &arguments.kernel, "Only this kernel's")
      .option("--device NAME", &arguments.device, "Only those whose device's name has this in it")
      .section("Output")
      .choice("--format", &arguments.format, {"auto", "t4", "csv", "json", "table", "timings"},
              "auto is t4 for a .json file, and else csv; timings is the table that train reads")
      .option("--output FILE", &arguments.output, "Where to write (default: stdout)")
      .example("tilewise export --list")
      .example("tilewise export --experiment 3 --output results.json");
}

const Registration export_command("export", "Write a store's results as T4, CSV or JSON",
                                  declare_export);

}  // namespace
}  // namespace tilewise::cli
