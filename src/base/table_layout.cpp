#include "base/table_layout.hpp"

#include <algorithm>
#include <map>
#include <vector>

#include "base/csv.hpp"
#include "base/encoding.hpp"
#include "base/numerals.hpp"
#include "base/text.hpp"

namespace tilewise {
namespace {

/// What the search for the header knows of a record.
struct RecordOutline {
  std::size_t width = 0;
  std::size_t filled = 0;
  bool starts_empty = false;
  bool has_number = false;
  bool has_expected_names = false;
  bool is_comment = false;
};

using TableSample = std::vector<RecordOutline>;

RecordOutline outline_of(const CsvScanner& scanner, std::span<const std::string> expected) {
  const auto& cells = scanner.cells();
  const auto is_present = [&](const std::string& name) {
    return std::ranges::find(cells, name_essence(name), name_essence) != cells.end();
  };
  return {.width = cells.size(),
          .filled = cells.size() - std::ranges::count_if(cells, &std::string_view::empty),
          .starts_empty = cells.front().empty(),
          .has_number = std::ranges::any_of(cells, is_numeral),
          .has_expected_names = !expected.empty() && std::ranges::all_of(expected, is_present),
          .is_comment = scanner.is_comment()};
}

TableSample sample_records(std::string_view text, char separator,
                           std::span<const std::string> expected) {
  constexpr std::size_t most_records = 200;
  constexpr std::size_t most_bytes = 1 << 20;
  CsvScanner scanner(text.substr(0, most_bytes), separator);
  TableSample sample;
  while (sample.size() < most_records && scanner.next()) {
    sample.push_back(outline_of(scanner, expected));
  }
  return sample;
}

/// The most records that a separator splits into the same number of cells.
std::size_t agreeing_records(const TableSample& sample) {
  std::map<std::size_t, std::size_t> by_width;
  std::size_t most = 0;
  for (const RecordOutline& record : sample) {
    if (record.width > 1) most = std::max(most, ++by_width[record.width]);
  }
  return most;
}

std::size_t typical_fill(const TableSample& sample) {
  TableSample body(sample.begin() + std::ssize(sample) / 2, sample.end());
  std::ranges::sort(body, {}, &RecordOutline::filled);
  return body[body.size() / 2].filled;
}

/// Titles and notes fill fewer cells than the data does. So the header is the first full record,
/// unless that is data already, below a header that leaves a column unnamed.
std::size_t guess_header(const TableSample& sample) {
  if (sample.empty()) return 0;
  const std::size_t typical = typical_fill(sample);
  const auto full = std::ranges::find_if(sample, [&](const RecordOutline& record) {
    return record.filled >= typical && !record.is_comment;
  });
  if (full == sample.end()) return 0;
  const std::size_t index = full - sample.begin();
  if (index == 0 || sample[index - 1].has_number) return index;
  const RecordOutline& above = sample[index - 1];
  const bool lacks_index_name =
      above.starts_empty && above.filled + 1 == typical;  // As from pandas.
  return lacks_index_name || (full->has_number && 2 * above.filled >= typical) ? index - 1 : index;
}

}  // namespace

TableLayout detect_layout(std::string_view text, std::span<const std::string> expected) {
  TableLayout best;
  std::size_t best_agreement = 0;
  // Commas come last, and lose ties, because they also occur in numbers and prose.
  for (const char separator : {'\t', ';', '|', ','}) {
    const TableSample sample = sample_records(text, separator, expected);
    const auto named = std::ranges::find_if(sample, &RecordOutline::has_expected_names);
    if (named != sample.end() && named->width > 1) {
      return {separator, static_cast<std::size_t>(named - sample.begin())};
    }
    const std::size_t agreement = agreeing_records(sample);
    if (agreement > best_agreement || (separator == ',' && best_agreement == 0)) {
      best = {separator, named != sample.end() ? named - sample.begin() : guess_header(sample)};
      best_agreement = agreement;
    }
  }
  return best;
}

std::string name_essence(std::string_view name) {
  std::string essence = lower(compose_accents(name));
  std::erase_if(essence, [](char c) { return c == ' ' || c == '_' || c == '-' || c == '#'; });
  return essence;
}

}  // namespace tilewise
