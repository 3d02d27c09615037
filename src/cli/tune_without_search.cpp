#include <algorithm>

#include "base/log.hpp"
#include "base/text.hpp"
#include "cli/interrupt.hpp"
#include "cli/tune_arguments.hpp"
#include "report/sizes_report.hpp"
#include "tune/spec_options.hpp"

namespace tilewise::cli {
namespace {

void refuse_search_files(const TuneArguments& arguments, std::string_view mode) {
  const report::SearchFiles& files = arguments.files;
  if (files.output || files.report || files.winner || !files.tables.empty() ||
      arguments.most_configurations) {
    reject("{} searches nothing, so it writes no file; redirect --format csv or json instead",
           mode);
  }
}

TuningSpec spec_of_table(const TuneArguments& arguments, const DispatchTable& table,
                         const std::filesystem::path& file) {
  if (arguments.spec) return TuningSpec(*arguments.spec);
  const std::filesystem::path named = file.parent_path() / table.specification;
  if (table.specification.empty() || !exists(named)) {
    reject("{} {}; give the T1 file too, or check it with tilewise.check_table in Python",
           file.string(),
           table.specification.empty()
               ? "names no T1 file"
               : fmt::format("was tuned from {}, which is not there", named.string()));
  }
  return TuningSpec(named);
}

TableCheck check_entries(const TuneArguments& arguments, const DispatchTable& table,
                         const std::filesystem::path& file) {
  const double tolerance = arguments.tolerance.value_or(default_table_tolerance);
  if (arguments.replay) {
    const std::vector<Results> experiments = replayed_results(arguments);
    const auto replayed = [&](const Variables& size, const Variables& /*timing*/) {
      return replay_subjects(experiments, {&size, 1}).front();
    };
    return check_table(table, replayed, search_options(arguments, {}), tolerance);
  }
  const TuningSpec spec = spec_of_table(arguments, table, file);
  const auto measured = [&](const Variables& size, const Variables& timing) {
    return spec_subject(spec.with(size), size, runner_settings(arguments, timing));
  };
  return check_table(table, measured, search_options(arguments, read_search_options(spec)),
                     tolerance);
}

}  // namespace

void compile_configurations(const TuneArguments& arguments, const TuningSpec& spec) {
  refuse_search_files(arguments, "--compile-only");
  RunnerSettings settings = runner_settings(arguments);
  settings.described_gpu = arguments.device.value_or("");
  const SearchOptions options = search_options(arguments, read_search_options(spec));
  const SizeList list = sizes_of(arguments, spec.constants());
  std::vector<BuiltConfiguration> builds;
  try {
    for (const Variables& size : list.sizes) {
      const TuningSpec sized = spec.with(size);
      std::ranges::move(compile_only(sized, spec_subject(sized, size), settings, options),
                        std::back_inserter(builds));
    }
  } catch (const Cancelled&) {
    end_if_interrupted();
    throw;
  }
  report::builds_table(builds, list.names, spec.space().names())
      .print(report::parse_format(arguments.format));
  const auto count = [&](Status status) {
    return std::ranges::count(builds, status, &BuiltConfiguration::status);
  };
  const auto failed = std::ssize(builds) - count(Status::ok) - count(Status::invalid);
  note("{} can be run, {} would be dropped, and {} did not build", count(Status::ok),
       count(Status::invalid), failed);
  if (count(Status::ok) == 0)
    fail("no configuration can be run; the first:\n{}", builds.front().message);
}

void check_dispatch_table(const TuneArguments& arguments, const std::string& file) {
  refuse_search_files(arguments, "--check");
  if (arguments.problems || !arguments.constants.empty()) {
    reject("--check takes its sizes from the table; drop --constant and --problems");
  }
  const DispatchTable table = DispatchTable::read(file);
  const TableCheck check = check_entries(arguments, table, file);
  report::check_results_table(check, table).print(report::parse_format(arguments.format));
  end_if_interrupted();
  const auto is_stale = [](const EntryCheck& entry) { return !entry.fault.empty(); };
  if (const auto stale = std::ranges::count_if(check.entries, is_stale); stale > 0) {
    fail("{} of {} entries are stale on {}; tune again", stale, check.entries.size(), check.device);
  }
  note("all {} entries hold on {}", check.entries.size(), check.device);
}

}  // namespace tilewise::cli
