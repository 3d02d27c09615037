#include "report/search_files.hpp"

#include <algorithm>

#include "base/files.hpp"
#include "base/ranges.hpp"
#include "report/c_text.hpp"
#include "report/result_tables.hpp"
#include "report/search_report.hpp"
#include "report/sizes_report.hpp"
#include "report/table_header.hpp"
#include "space/derived_expressions.hpp"
#include "store/write_results.hpp"
#include "tune/sizes/sizes.hpp"

namespace tilewise::report {
namespace {

bool is_header_file(const std::filesystem::path& path) {
  constexpr std::array extensions{".h", ".hh", ".hpp", ".hxx", ".cuh"};
  return std::ranges::count(extensions, path.extension().string()) > 0;
}

std::optional<DispatchTable> earlier_table(const std::filesystem::path& path) {
  std::error_code absent;
  if (!is_regular_file(path, absent) || file_size(path) == 0) return std::nullopt;
  return DispatchTable::read(path);
}

void check_conditions_in_c(std::span<const Subject> subjects,
                           const std::vector<std::string>& names) {
  const Subject& subject = subjects.front();
  const std::vector<Variables> sizes = transformed(subjects, &Subject::size);
  Random random(0);
  Variables fixed = subject.space.variables(subject.space.sample(random));
  fixed.insert(subject.constants.begin(), subject.constants.end());
  for (const auto& constant : subject.size) {
    if (!is_magnitude(sizes, constant.first)) fixed.insert(constant);
  }
  for (const Expression& condition : subject.size_conditions) {
    c_condition(with_constants(condition, fixed), names);
  }
}

}  // namespace

std::string evaluations_csv(const SizesOutcome& outcome) {
  const auto results_of = [](const SizeOutcome& size) { return size.search.results; };
  return records_table(transformed(outcome.sizes, results_of)).render(Format::csv);
}

void SearchFiles::check(std::span<const Subject> subjects) const {
  if (subjects.size() > 1 && winner)
    reject("several sizes have no one winner; write a table instead");
  if (subjects.size() > 1 && output && !output->ends_with(".csv")) {
    reject("a T4 file holds one size; write {} as a .csv file instead", *output);
  }
  for (const std::string& path : tables) {
    check_table_fits(subjects, facts, earlier_table(path));
    if (is_header_file(path)) check_conditions_in_c(subjects, facts.sizes);
  }
}

void SearchFiles::write(std::span<const Subject> subjects, const SizesOutcome& outcome,
                        const SearchOptions& options) const {
  const SearchOutcome& first = outcome.sizes.front().search;
  if (output)
    write_file(*output,
               output->ends_with(".csv") ? evaluations_csv(outcome) : t4_json(first.results));
  if (report)
    write_file(*report,
               subjects.size() > 1 ? sizes_page(outcome, facts.sizes) : search_page(first));
  if (winner && !first.finalists.empty()) {
    write_file(*winner, winner->ends_with(".json") ? search_json(first) : winner_header(first));
  }
  const auto has_choice = [](const SizeOutcome& size) { return size.choice.has_value(); };
  if (outcome.stop == StopReason::cancelled || std::ranges::none_of(outcome.sizes, has_choice))
    return;
  for (const std::filesystem::path path : tables) {
    DispatchTable table = build_table(subjects, outcome, options, facts, earlier_table(path));
    if (!facts.specification.empty()) {
      table.specification =
          std::filesystem::proximate(facts.specification, absolute(path).parent_path());
    }
    write_file(path, is_header_file(path) ? table_header(table, path.stem()) : table.json());
  }
}

}  // namespace tilewise::report
