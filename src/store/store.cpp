#include "store/store.hpp"

#include <SQLiteCpp/Transaction.h>
#include <SQLiteCpp/VariadicBind.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

#include "base/error.hpp"
#include "base/files.hpp"
#include "base/hash.hpp"
#include "base/text.hpp"
#include "space/json_values.hpp"
#include "store/encoding.hpp"

namespace tilewise {
namespace {

constexpr std::int64_t store_application_id = 0x54494c45;  // "TILE"
constexpr std::size_t records_a_merge_batch = 100'000;
constexpr std::size_t most_remembered_ids = 500'000;

// The journal stays in SQLite's default mode. A write-ahead log would be faster, but it is unsafe
// on the network file systems that hold most clusters' home folders.
constexpr const char* store_schema = R"(
CREATE TABLE experiments (
  id INTEGER PRIMARY KEY,
  kernel TEXT NOT NULL,
  problem TEXT NOT NULL,     -- JSON object
  device TEXT NOT NULL,
  versions TEXT NOT NULL,
  method TEXT NOT NULL,
  source TEXT NOT NULL,
  parameters TEXT NOT NULL,  -- JSON array of names
  objectives TEXT NOT NULL,  -- JSON array such as ["min:time"]
  UNIQUE (kernel, problem, device, versions, method, source));
CREATE TABLE configurations (
  id INTEGER PRIMARY KEY,
  settings TEXT NOT NULL UNIQUE);  -- JSON object, keys sorted
CREATE TABLE measurements (
  id INTEGER PRIMARY KEY,
  experiment INTEGER NOT NULL REFERENCES experiments,
  configuration INTEGER NOT NULL REFERENCES configurations,
  run INTEGER NOT NULL,
  timestamp INTEGER NOT NULL,  -- microseconds since 1970 UTC, or 0
  status TEXT NOT NULL,
  metrics TEXT NOT NULL,       -- JSON object; time is in milliseconds
  samples BLOB,                -- little-endian doubles
  message TEXT NOT NULL,
  compile_ms REAL NOT NULL,
  digest INTEGER NOT NULL,     -- of run, timestamp, status and metrics
  UNIQUE (experiment, configuration, digest));
)";

// Only a store that has met a shard has this table.
constexpr const char* shards_schema = R"(
CREATE TABLE IF NOT EXISTS shards (
  job TEXT NOT NULL,
  title TEXT NOT NULL,
  shard INTEGER NOT NULL,  -- from 1
  shards INTEGER NOT NULL,
  device TEXT NOT NULL,
  planned INTEGER NOT NULL,
  done INTEGER NOT NULL,
  UNIQUE (job, shards, shard, device));
)";

// Only a store that has met inputs has this one.
constexpr const char* inputs_schema = R"(
CREATE TABLE IF NOT EXISTS inputs (
  experiment INTEGER NOT NULL REFERENCES experiments,
  name TEXT NOT NULL,
  digest TEXT NOT NULL,
  PRIMARY KEY (experiment, name)) WITHOUT ROWID;
)";

constexpr std::string_view experiment_key =
    "kernel = ?1 AND problem = ?2 AND device = ?3 AND versions = ?4 AND method = ?5 AND "
    "source = ?6";

static_assert(std::endian::native == std::endian::little, "stored samples are little-endian");

// Taking the lock later, as a reader that turns writer, could fail without waiting.
constexpr auto locking_at_once = SQLite::TransactionBehavior::IMMEDIATE;

/// Starts the statement again, with these parameters.
template <typename... Values>
SQLite::Statement& with(SQLite::Statement& statement, const Values&... values) {
  statement.reset();
  SQLite::bind(statement, values...);
  return statement;
}

template <typename... More>
SQLite::Statement& with_experiment(SQLite::Statement& statement, const Experiment& experiment,
                                   const More&... more) {
  return with(statement, experiment.kernel, encode_variables(experiment.problem), experiment.device,
              experiment.versions, experiment.method, experiment.source, more...);
}

Experiment first_revision(Experiment experiment) {
  std::string& source = experiment.source;
  const std::size_t mark = source.rfind(".r");
  if (mark != std::string::npos && to_integer(source.substr(mark + 2))) source.erase(mark);
  return experiment;
}

bool inputs_agree(const Inputs& one, const Inputs& other) {
  return one.contains(restart_count) == other.contains(restart_count) &&
         std::ranges::all_of(one, [&](const auto& input) {
           const auto found = other.find(input.first);
           return found == other.end() || found->second == input.second ||
                  found->second == written_file || input.second == written_file ||
                  input.second.starts_with(edited_file);
         });
}

bool is_blank_database(StoreFile& database) {
  return database.execAndGet("SELECT count(*) FROM sqlite_master").getInt() == 0;
}

void create_tables(StoreFile& database) {
  SQLite::Transaction transaction(database, locking_at_once);
  if (!is_blank_database(database)) return;  // another process was first
  database.exec(fmt::format("{} PRAGMA application_id = {}; PRAGMA user_version = {};",
                            store_schema, store_application_id, Store::format_version));
  transaction.commit();
}

/// Writes records within one transaction.
class RecordWriter {
 public:
  using Ids = std::unordered_map<std::string, std::int64_t>;

  RecordWriter(StoreFile& database, Ids& ids)
      : ids_(&ids),
        add_settings_(database, "INSERT OR IGNORE INTO configurations (settings) VALUES (?)"),
        find_settings_(database, "SELECT id FROM configurations WHERE settings = ?"),
        add_measurement_(database,
                         "INSERT INTO measurements VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) "
                         "ON CONFLICT DO NOTHING") {}

  /// `settings` stands for the record's configuration.
  void write(std::int64_t experiment, const std::string& settings, const Record& record) {
    const Measurement& measured = record.measurement;
    const std::string status(status_name(measured.status));
    const std::string metrics = encode_metrics(measured.metrics);
    const std::string hex =
        digest(fmt::format("{} {} {} {}", record.run, record.timestamp, status, metrics));
    const std::int64_t short_digest = std::stoll(hex.substr(0, 15), nullptr, 16);
    const std::span samples(measured.samples);
    with(add_measurement_, experiment, configuration_id(settings), record.run, record.timestamp,
         status, metrics, "", measured.message, measured.compile_ms, short_digest);
    add_measurement_.bind(7, static_cast<const void*>(samples.data()), samples.size_bytes());
    added_ += add_measurement_.exec();
  }

  /// Those that the store didn't have already.
  std::size_t added() const { return added_; }

 private:
  std::int64_t configuration_id(const std::string& settings) {
    const auto [known, fresh] = ids_->try_emplace(settings);
    if (fresh) {
      with(add_settings_, known->first).exec();
      with(find_settings_, known->first).executeStep();
      known->second = find_settings_.getColumn(0).getInt64();
      find_settings_.reset();
    }
    return known->second;
  }

  Ids* ids_;
  std::size_t added_ = 0;
  SQLite::Statement add_settings_;
  SQLite::Statement find_settings_;
  SQLite::Statement add_measurement_;
};

JsonView json_in(const SQLite::Column& column, const std::string& store) {
  return JsonDocument(column.getText(), store).root();
}

Record record_in(const SQLite::Statement& row, const std::string& store) {
  const std::string_view name = row.getColumn(3).getText();
  const std::optional<Status> status = status_named(name);
  if (!status) reject("{}: unknown status '{}'; upgrade Tilewise", store, name);
  const SQLite::Column blob = row.getColumn(5);
  std::vector<double> samples(blob.getBytes() / sizeof(double));
  if (!samples.empty())
    std::memcpy(samples.data(), blob.getBlob(), std::span(samples).size_bytes());
  return {.configuration = read_variables(json_in(row.getColumn(0), store)),
          .measurement = {.status = *status,
                          .metrics = read_metrics(json_in(row.getColumn(4), store)),
                          .samples = std::move(samples),
                          .message = row.getColumn(6).getString(),
                          .compile_ms = row.getColumn(7).getDouble()},
          .run = row.getColumn(1).getInt(),
          .timestamp = row.getColumn(2).getInt64()};
}

}  // namespace

std::filesystem::path Store::default_path() {
  if (const auto path = environment_variable("TILEWISE_STORE")) return *path;
  const std::filesystem::path data = user_data_folder();
  return data.empty() ? "tilewise-results.db" : data / "results.db";
}

bool Store::is_store(const std::filesystem::path& path) {
  // A pipe can be read only once.
  return std::filesystem::is_regular_file(path) && StoreFile::is_database(path);
}

Store Store::open(const std::filesystem::path& path) {
  std::error_code reported_on_opening;
  std::filesystem::create_directories(path.parent_path(), reported_on_opening);
  return {path, true};
}

Store Store::open_existing(const std::filesystem::path& path) {
  if (!std::filesystem::exists(path)) {
    reject("there is no store at {}; 'tilewise tune' and 'tilewise import' make one",
           path.string());
  }
  return {path, false};
}

Store::Store(const std::filesystem::path& path, bool create) : database_(path, create) {
  try {
    if (is_blank_database(database_)) create_tables(database_);
    if (database_.execAndGet("PRAGMA application_id").getInt() != store_application_id) {
      reject("{} is another program's database, not a Tilewise store; name another file",
             path.string());
    }
    const int version = database_.execAndGet("PRAGMA user_version").getInt();
    if (version <= format_version) return;
    reject("{} is a version {} store, and this release reads up to version {}; upgrade Tilewise",
           path.string(), version, format_version);
  } catch (const SQLite::Exception& error) {
    database_.explain(error);
  }
}

template <typename Fill>
std::size_t Store::write(const Fill& fill) try {
  SQLite::Transaction transaction(database_, locking_at_once);
  // If this is rolled back, the ids go with it.
  RecordWriter::Ids ids = std::exchange(configuration_ids_, {});
  RecordWriter writer(database_, ids);
  fill(writer);
  transaction.commit();
  if (ids.size() <= most_remembered_ids) configuration_ids_ = std::move(ids);
  return writer.added();
} catch (const SQLite::Exception& error) {
  database_.explain(error);
}

std::size_t Store::add(std::span<const Results> batch,
                       const std::optional<ShardProgress>& progress) {
  return write([&](RecordWriter& writer) {
    for (const Results& results : batch) {
      const std::int64_t experiment = enter(results);
      for (const Record& record : results.records) {
        writer.write(experiment, encode_variables(record.configuration), record);
      }
    }
    if (progress) enter(*progress);
  });
}

std::size_t Store::add_times(std::span<const Times> batch) {
  return write([&](RecordWriter& writer) {
    Record record;
    for (const auto& [results, times] : batch) {
      const std::int64_t experiment = enter(results);
      for (const auto& [settings, milliseconds] : times) {
        record.measurement.metrics[time_metric] = milliseconds;
        writer.write(experiment, settings, record);
      }
    }
  });
}

std::size_t Store::merge(Store& other) {
  // Read first and written last, so that it never counts records that weren't copied.
  const std::vector<ShardProgress> shards = other.shards();
  std::size_t added = 0;
  std::size_t held = 0;
  std::vector<Results> batch;
  for (const Entry& entry : other.list()) {
    Results results = other.load(entry);
    if (const Inputs inputs = other.inputs_of(entry.id); !inputs.empty()) {
      added += add(std::exchange(batch, {}));  // which may hold an earlier revision
      results.experiment = revision_for(results, inputs);
      add_inputs(results, inputs);
    }
    batch.push_back(std::move(results));
    held += entry.count;
    if (held >= records_a_merge_batch) {
      added += add(batch);
      batch.clear();
      held = 0;
    }
  }
  added += add(batch);
  for (const ShardProgress& progress : shards) add({}, progress);
  return added;
}

std::vector<Store::Entry> Store::list() try {
  SQLite::Statement row(database_, R"(
      SELECT id, kernel, problem, device, versions, method, source, parameters, objectives,
             (SELECT count(*) FROM measurements WHERE experiment = experiments.id)
      FROM experiments ORDER BY id)");
  const auto text = [&](int column) { return row.getColumn(column).getString(); };
  const auto json = [&](int column) { return json_in(row.getColumn(column), database_.name()); };
  std::vector<Entry> entries;
  while (row.executeStep()) {
    Results results{{text(1), read_variables(json(2)), text(3), text(4), text(5), text(6)},
                    read_strings(json(7)),
                    read_objectives(json(8))};
    entries.push_back(
        {row.getColumn(0).getInt64(), std::move(results), row.getColumn(9).getUInt()});
  }
  return entries;
} catch (const SQLite::Exception& error) {
  database_.explain(error);
}

std::vector<Record> Store::records(const Experiment& experiment) try {
  SQLite::Statement row(database_, fmt::format(R"(
      SELECT settings, run, timestamp, status, metrics, samples, message, compile_ms
      FROM measurements JOIN configurations ON configurations.id = configuration
      WHERE experiment = (SELECT id FROM experiments WHERE {}) ORDER BY measurements.id)",
                                               experiment_key));
  with_experiment(row, experiment);
  std::vector<Record> found;
  while (row.executeStep()) found.push_back(record_in(row, database_.name()));
  return found;
} catch (const SQLite::Exception& error) {
  database_.explain(error);
}

Results Store::load(const Entry& entry) {
  Results results = entry.results;
  results.records = records(results.experiment);
  return results;
}

std::vector<Store::Revision> Store::revisions(const Experiment& experiment) try {
  const Experiment first = first_revision(experiment);
  SQLite::Statement row(database_, R"(
      SELECT id, source FROM experiments
      WHERE kernel = ?1 AND problem = ?2 AND device = ?3 AND versions = ?4 AND method = ?5
        AND (source = ?6 OR instr(source, ?6 || '.r') = 1) ORDER BY id)");
  with_experiment(row, first);
  std::vector<Revision> found;
  while (row.executeStep()) {
    found.push_back({first, inputs_of(row.getColumn(0).getInt64())});
    found.back().experiment.source = row.getColumn(1).getString();
  }
  return found;
} catch (const SQLite::Exception& error) {
  database_.explain(error);
}

Experiment Store::next_revision(const Experiment& experiment) {
  const std::vector<Revision> taken = revisions(experiment);
  Experiment next = first_revision(experiment);
  const std::string first = next.source;
  for (int number = 2; std::ranges::count(taken, next, &Revision::experiment) > 0; ++number) {
    next.source = fmt::format("{}.r{}", first, number);
  }
  return next;
}

Experiment Store::revision_for(const Results& results, const Inputs& inputs) {
  const std::vector<Revision> known = revisions(results.experiment);
  for (const Revision& revision : known) {
    const bool was_merged_there =
        !results.records.empty() &&
        std::ranges::count(records(revision.experiment), results.records.front()) > 0;
    if (was_merged_there) return revision.experiment;
  }
  for (const Revision& revision : known) {
    // Results whose inputs are unknown may be stale, and must not come to be trusted.
    if (revision.inputs.empty() && !records(revision.experiment).empty()) continue;
    if (inputs_agree(revision.inputs, inputs)) return revision.experiment;
  }
  return next_revision(results.experiment);
}

void Store::add_inputs(const Results& heading, const Inputs& inputs) try {
  SQLite::Transaction transaction(database_, locking_at_once);
  database_.exec(inputs_schema);
  const std::int64_t experiment = enter(heading);
  // A file that is known to be written stays so.
  SQLite::Statement add(database_, R"(
      INSERT INTO inputs VALUES (?1, ?2, ?3)
      ON CONFLICT (experiment, name) DO UPDATE SET digest = ?3 WHERE digest != ?4)");
  for (const auto& [name, digest] : inputs) {
    with(add, experiment, name, digest, written_file).exec();
  }
  transaction.commit();
} catch (const SQLite::Exception& error) {
  database_.explain(error);
}

Inputs Store::inputs_of(std::int64_t experiment) try {
  Inputs inputs;
  if (!database_.tableExists("inputs")) return inputs;
  SQLite::Statement row(database_, "SELECT name, digest FROM inputs WHERE experiment = ?");
  with(row, experiment);
  while (row.executeStep())
    inputs.emplace(row.getColumn(0).getString(), row.getColumn(1).getString());
  return inputs;
} catch (const SQLite::Exception& error) {
  database_.explain(error);
}

std::vector<ShardProgress> Store::shards() try {
  std::vector<ShardProgress> all;
  if (!database_.tableExists("shards")) return all;
  SQLite::Statement row(database_, "SELECT * FROM shards ORDER BY job, shards, shard");
  const auto text = [&](int column) { return row.getColumn(column).getString(); };
  while (row.executeStep()) {
    const Shard shard{row.getColumn(2).getInt(), row.getColumn(3).getInt()};
    all.push_back({text(0), text(1), shard, text(4), row.getColumn(5).getInt64(),
                   row.getColumn(6).getInt64()});
  }
  return all;
} catch (const SQLite::Exception& error) {
  database_.explain(error);
}

void Store::enter(const ShardProgress& progress) {
  database_.exec(shards_schema);
  SQLite::Statement add(database_, R"(
      INSERT INTO shards VALUES (?, ?, ?, ?, ?, ?, ?7)
      ON CONFLICT (job, shards, shard, device) DO UPDATE SET done = max(done, ?7))");
  with(add, progress.job, progress.title, progress.shard.index, progress.shard.count,
       progress.device, progress.planned, progress.done)
      .exec();
}

std::int64_t Store::enter(const Results& results) {
  SQLite::Statement add(database_, R"(
      INSERT INTO experiments VALUES (NULL, ?, ?, ?, ?, ?, ?, ?7, ?8)
      ON CONFLICT (kernel, problem, device, versions, method, source)
      DO UPDATE SET parameters = ?7, objectives = ?8)");
  with_experiment(add, results.experiment, encode_strings(results.parameters),
                  encode_objectives(results.objectives))
      .exec();
  SQLite::Statement find(database_,
                         fmt::format("SELECT id FROM experiments WHERE {}", experiment_key));
  with_experiment(find, results.experiment).executeStep();
  return find.getColumn(0).getInt64();
}

}  // namespace tilewise
