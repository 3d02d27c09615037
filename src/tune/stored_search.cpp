#include "tune/stored_search.hpp"

#include <algorithm>
#include <cctype>
#include <map>

#include "measure/runner.hpp"
#include "tune/session.hpp"

namespace tilewise {
namespace {

// A resumption tries this many failures again, or one for each twenty results if that is more.
constexpr std::size_t fewest_suspects = 6;
constexpr std::size_t results_a_suspect = 20;

bool still_holds(const Record& record, const Space& space, const SessionOptions& options) {
  // With a parameter more or fewer, it was another program that ran.
  const std::optional<Configuration> matched = space.match(record.configuration);
  if (!matched || space.variables(*matched) != record.configuration) return false;
  const Measurement& measurement = record.measurement;
  if (options.keep_spills && measurement.message.starts_with(spill_mark)) return false;
  return measurement.status != Status::timeout ||
         measurement.message == timeout_message(options.timeout_seconds) ||
         measurement.message == timeout_message(options.build_timeout_seconds);
}

/// Failures with one cause have the same status, and the same words round other numbers.
std::string kind_of(const Record& failure) {
  std::string words = gist(failure.measurement.message);
  std::erase_if(words, [](unsigned char c) { return std::isdigit(c) != 0; });
  return words.append(status_name(failure.measurement.status));
}

/// One of each kind comes first. More of a kind follow only if each has failed just once, and is
/// neither slow to try nor past a limit.
std::vector<Record> choose_suspects(const std::vector<Record>& records,
                                    const std::vector<int>& tries) {
  std::multimap<std::int64_t, std::size_t> by_age;
  for (std::size_t i = 0; i < records.size(); ++i) {
    const Measurement& measured = records[i].measurement;
    if (!measured.ok() && !was_dropped(measured)) by_age.emplace(records[i].timestamp, i);
  }
  std::map<std::string, int> met;
  std::multimap<int, const Record*> by_turn;
  for (const auto& [timestamp, i] : by_age) {
    const int turn = met[kind_of(records[i])]++;
    const Status status = records[i].measurement.status;
    if (turn == 0 || (tries[i] == 1 && status != Status::timeout && status != Status::invalid)) {
      by_turn.emplace(turn, &records[i]);
    }
  }
  const std::size_t most = std::max(fewest_suspects, records.size() / results_a_suspect);
  std::vector<Record> suspects;
  for (const auto& [turn, record] : by_turn) {
    if (suspects.size() < most) suspects.push_back(*record);
  }
  return suspects;
}

template <typename Predicate>
void retry_if(StoredSearch& stored, const Predicate& is_chosen) {
  for (const Record& record : stored.records) {
    if (is_chosen(record)) stored.to_retry.push_back(record.configuration);
  }
  std::erase_if(stored.records, is_chosen);
  std::erase_if(stored.suspects, is_chosen);
}

}  // namespace

StoredSearch StoredSearch::read(Store& store, const Store::Revision& revision, const Space& space,
                                const SessionOptions& options) {
  StoredSearch stored{revision.experiment, revision.inputs};
  std::map<std::string, std::size_t> places;
  std::vector<int> tries;
  for (Record& record : store.records(revision.experiment)) {
    if (!still_holds(record, space, options)) continue;
    derive_metrics(record, revision.experiment.problem, options.metrics);
    if (record.run != 0) {
      if (record.measurement.ok()) stored.repeats.push_back(std::move(record));
      continue;
    }
    std::erase_if(stored.repeats, [&](const Record& repeat) {
      return repeat.configuration == record.configuration;
    });
    const auto [place, is_first] =
        places.try_emplace(configuration_text(record.configuration), tries.size());
    ++(is_first ? tries.emplace_back() : tries[place->second]);
    (is_first ? stored.records.emplace_back() : stored.records[place->second]) = std::move(record);
  }
  stored.suspects = choose_suspects(stored.records, tries);
  return stored;
}

void StoredSearch::retry_all_like(const Record& failure) {
  retry_if(*this, [kind = kind_of(failure)](const Record& record) {
    return !record.measurement.ok() && kind_of(record) == kind;
  });
}

void StoredSearch::retry_suspects() {
  retry_if(*this, [chosen = suspects](const Record& record) {
    return std::ranges::count(chosen, record) > 0;
  });
}

}  // namespace tilewise
