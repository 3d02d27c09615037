#include <map>

#include "base/error.hpp"
#include "base/files.hpp"
#include "base/log.hpp"
#include "cli/common_options.hpp"
#include "cli/doe_overwrite.hpp"
#include "cli/doe_request.hpp"
#include "report/study/findings.hpp"
#include "report/study/summary.hpp"

namespace tilewise::cli {
namespace {

struct AnalyzeArguments {
  analysis::Request request;
  std::string format = "table";
  std::string table = "all";
  std::optional<std::string> csv;
};

const std::map<std::string, report::ResultTable (*)(report::Analyses, report::Reader)>
    analysis_tables{
        {"effects", report::effects_table},   {"anova", report::anova_table},
        {"fit", report::goodness_table},      {"levels", report::levels_table},
        {"equation", report::equation_table}, {"runs_to_add", report::further_runs_table}};

void write_tables(const AnalyzeArguments& arguments, const analysis::Inquiry& inquiry) {
  const std::filesystem::path folder = *arguments.csv;
  std::map<std::filesystem::path, std::string> files;
  for (const auto& [name, table] : analysis_tables) {
    const std::filesystem::path file = folder / (name + ".csv");
    files[file] = table(inquiry.analyses(), report::Reader::program).render(report::Format::csv);
    protect_inputs(arguments.request, inquiry.data().study, file);
    // People type their results beside the runs to add, so that table's whole header must match.
    const std::size_t end = files[file].find(name == "runs_to_add" ? '\n' : ',');
    protect_table(file, files[file].substr(0, end + 1));
  }
  for (const auto& [file, text] : files) write_file(file, text);
  note("wrote {} tables to {}", analysis_tables.size(), folder.string());
}

void analyze_study(const AnalyzeArguments& arguments) {
  if (arguments.csv && std::filesystem::is_regular_file(*arguments.csv)) {
    reject("--csv names a folder to write tables in, and {} is a file; to read it, use --data",
           *arguments.csv);
  }
  const report::Format format = report::parse_format(arguments.format);
  const analysis::Inquiry inquiry(arguments.request);
  const bool is_whole = arguments.table == "all" && format != report::Format::csv;
  warn_about(inquiry, !is_whole);
  if (is_whole) {
    fmt::print("{}", format == report::Format::json ? report::analysis_json(inquiry)
                                                    : report::analysis_summary(inquiry));
  } else {
    const auto table = analysis_tables.at(arguments.table == "all" ? "effects" : arguments.table);
    table(inquiry.analyses(), report::Reader::program).print(format);
    for (const analysis::Analysis& analysis : inquiry.analyses()) {
      if (arguments.table == "equation" && !analysis.equation.empty())
        note("{}", report::equation_coding(analysis));
    }
  }
  if (arguments.csv) write_tables(arguments, inquiry);
}

void declare_analyze(Command& command) {
  AnalyzeArguments& arguments = command.action(analyze_study);
  std::vector<std::string> tables{"all"};
  for (const auto& [name, table] : analysis_tables) tables.push_back(name);
  declare_request(command, arguments.request);
  declare_format(command, arguments.format,
                 "csv is one table: the effects, unless --table names another");
  command.choice("--table", &arguments.table, tables, "Print only this table")
      .option("--csv FOLDER", &arguments.csv, "Also write every table into this folder")
      .example("tilewise doe analyze --config config.json")
      .example("tilewise doe analyze --data runs.csv --response time --model quadratic")
      .example("tilewise doe analyze --data tuning_results.json --format csv");
}

const Registration analyze_command("doe analyze", "Say which factors matter, and by how much",
                                   declare_analyze);

}  // namespace
}  // namespace tilewise::cli
