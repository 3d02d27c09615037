#include "store/read_results.hpp"

#include <algorithm>
#include <cmath>

#include "base/error.hpp"
#include "base/log.hpp"
#include "base/text.hpp"
#include "space/json_values.hpp"
#include "store/encoding.hpp"
#include "store/metric_names.hpp"
#include "store/result_formats.hpp"

namespace tilewise {
namespace {

constexpr std::size_t largest_result_file = 1024 * mebibyte;
constexpr std::size_t most_file_kernels = 1'000;

/// What our own T4 files say of their experiment.
Results read_extension(const JsonView& json) {
  if (const double version = json.real_or("version", 1); version > formats::t4_extension_version) {
    reject("{}: the results are of version {}, and this release reads up to {}; upgrade Tilewise",
           json.place(), version, formats::t4_extension_version);
  }
  Results ours{.experiment = {.kernel = json.text_or("kernel", ""),
                              .device = json.text_or("device", ""),
                              .versions = json.text_or("versions", ""),
                              .method = json.text_or("method", ""),
                              .source = json.text_or("source", "")}};
  if (const auto problem = json.find("problem")) ours.experiment.problem = read_variables(*problem);
  if (const auto aims = json.find("objectives")) ours.objectives = read_objectives(*aims);
  if (ours.objectives.empty()) json.refuse("the list of objectives is empty");
  return ours;
}

/// Reads a document of any of the formats, whose top-level keys tell them apart.
class ResultFileReader {
 public:
  explicit ResultFileReader(std::string_view source) : source_(source) {}

  std::vector<Results> read(std::string_view text) {
    if (!trim(text).starts_with('{') && !trim(text).starts_with('/')) unrecognised();
    const JsonDocument document(text, std::string(source_), true);
    read_header(document.root());
    read_entries(document.root());
    if (document.is_cut_short()) {
      if (entries_.empty()) reject("{}: it ends too soon, before any complete result", source_);
      warn("{} was cut short; using its {} complete results", source_, entries_.size());
    }
    if (tool_.empty()) unrecognised();
    if (entries_.empty()) reject("{} holds no results", source_);
    return by_kernel();
  }

 private:
  void read_header(const JsonView& json) {
    for (const auto& [key, value] : json.members()) {
      if (key == "metadata" || key == "Metadata") {
        read_header(value);
      } else if (key == "tilewise") {
        ours_ = read_extension(value);
      } else if (key == "tune_params_keys") {
        for (const JsonView& name : value.items())
          formats::add_parameter(parameters_, name.text(), value);
      } else if (!value.is_object() &&
                 (!value.is_array() || key == "problem_size" || key == "objective")) {
        header_[key] = read_scalar(value);
      }
    }
  }

  void read_entries(const JsonView& root) {
    if (const auto cache = root.find("cache")) {
      tool_ = "Kernel Tuner";
      if (parameters_.empty()) reject("{}: a Kernel Tuner cache needs 'tune_params_keys'", source_);
      for (const auto& [key, entry] : cache->members())
        entries_.push_back(formats::read_kernel_tuner_entry(entry, parameters_));
    } else if (const auto ktt = root.find("Results")) {
      tool_ = "KTT";
      for (const JsonView& entry : ktt->items()) entries_.push_back(formats::read_ktt_entry(entry));
    } else if (const auto t4 = root.find("results")) {
      tool_ = "T4";
      for (const JsonView& entry : t4->items())
        entries_.push_back(formats::read_t4_or_cltune_entry(entry));
    }
  }

  /// The first of these header fields that has some text.
  std::string header_text(std::initializer_list<std::string_view> keys) const {
    for (const std::string_view key : keys) {
      const auto found = header_.find(key);
      if (found != header_.end() && found->second.truthy()) return found->second.text();
    }
    return {};
  }

  Variables problem(bool from_cltune) const {
    Variables sizes;
    for (const auto& [key, value] : header_) {
      if (key == "problem_size") sizes["ProblemSize"] = value;
      if (from_cltune && (key.starts_with("arg_") || key == "precision")) {
        sizes[key] = Value::from_text(value.text());
      }
    }
    return sizes;
  }

  /// What another tool's header says, for the records that share `first`'s kernel.
  Results foreign_header(const formats::Entry& first) const {
    Results results;
    Experiment& experiment = results.experiment;
    experiment.kernel = first.kernel.empty() ? header_text({"kernel_name"}) : first.kernel;
    if (experiment.kernel.empty()) {
      experiment.kernel = std::filesystem::path(source_).stem().stem().string();
    }
    experiment.problem = problem(first.from_cltune);
    experiment.device = header_text({"device_name", "Device", "device"});
    experiment.versions = header_text({"KttVersion"});
    experiment.method = first.from_cltune ? "CLTune" : tool_;
    // KTT records no sizes, so only the time of a session keeps it apart from another.
    experiment.source = header_text({"Timestamp"});

    std::vector<std::string> objectives = first.objectives;
    if (const auto named = header_.find("objective"); named != header_.end()) {
      const Value& value = named->second;
      for (const Value& item : value.is_list() ? value.as_list() : Value::List{value}) {
        if (item.is_string()) objectives.push_back(item.as_string());
      }
    }
    if (!objectives.empty()) results.objectives.clear();
    const auto timed = std::ranges::find_if(
        entries_, [](const formats::Entry& entry) { return entry.record.measurement.ok(); });
    const std::optional<std::string> time = name_of_time(timed == entries_.end() ? first : *timed);
    for (const std::string& name : objectives) {
      results.objectives.push_back(name == time ? Objective{} : Objective::parse(name));
    }
    return results;
  }

  /// The measurement that is a record's time, where that has another name, as "TotalDuration".
  std::optional<std::string> name_of_time(const formats::Entry& entry) const {
    if (ours_ || entry.record.measurement.metric(time_metric)) return std::nullopt;
    const auto found = std::ranges::find_if(entry.objectives, names_duration);
    return found == entry.objectives.end() ? std::nullopt : std::optional(*found);
  }

  double scale_of(const std::string& unit) const {
    if (const auto scale = unit.empty() ? 1 : milliseconds_in(unit)) return *scale;
    reject("{}: the time unit {} is not seconds, milliseconds, microseconds or nanoseconds",
           source_, in_quotes(unit));
  }

  void convert_to_milliseconds(formats::Entry& entry, const std::string& file_unit) const {
    Measurement& measurement = entry.record.measurement;
    const auto convert = [&](double& time, double factor) {
      time *= factor;
      if (!std::isfinite(time)) reject("{}: a time is too large to be real", source_);
    };
    const std::string time = name_of_time(entry).value_or(time_metric);
    const std::string& time_unit = entry.units.try_emplace(time, file_unit).first->second;
    // Where the file states no unit, its other times are in that of the record's own.
    const double scale = scale_of(file_unit.empty() ? time_unit : file_unit);
    convert(measurement.compile_ms, scale);
    for (double& sample : measurement.samples) convert(sample, scale);
    for (const auto& [name, unit] : entry.units) {
      const auto metric = measurement.metrics.find(name);
      if (metric == measurement.metrics.end()) continue;
      convert(metric->second, name == time ? scale_of(unit) : milliseconds_in(unit).value_or(1));
    }
    if (const auto value = measurement.metric(time)) measurement.metrics[time_metric] = *value;
  }

  std::vector<Results> by_kernel() {
    const std::string unit = header_text({"timeunit", "TimeUnit"});
    std::vector<Results> all;
    std::map<std::string, std::size_t> places;
    for (formats::Entry& entry : entries_) {
      const auto [place, fresh] = places.try_emplace(entry.kernel, all.size());
      if (places.size() > most_file_kernels) {
        reject("{} has results of more than the limit of {} kernels", source_, most_file_kernels);
      }
      if (fresh) {
        all.push_back(ours_ ? *ours_ : foreign_header(entry));
        all.back().parameters = entry.parameters.empty() ? parameters_ : entry.parameters;
      }
      convert_to_milliseconds(entry, unit);
      all[place->second].records.push_back(std::move(entry.record));
    }
    return all;
  }

  [[noreturn]] void unrecognised() const {
    reject(
        "{} is not a result file: expected a Tilewise store, a Kernel Tuner cache, or T4, KTT "
        "or CLTune results in JSON",
        source_);
  }

  std::string_view source_;
  std::string tool_;
  Variables header_;
  std::optional<Results> ours_;
  std::vector<std::string> parameters_;
  std::vector<formats::Entry> entries_;
};

}  // namespace

std::vector<Results> parse_results(std::string_view json, std::string_view source) {
  return ResultFileReader(source).read(json);
}

std::vector<Results> read_all_results(const std::filesystem::path& path) {
  if (!Store::is_store(path)) {
    return parse_results(read_text(path, {.limit = largest_result_file, .allow_cut_short = true}),
                         path.string());
  }
  Store store = Store::open_existing(path);
  std::vector<Results> all;
  for (const Store::Entry& entry : store.list()) all.push_back(store.load(entry));
  return all;
}

Results read_results(const std::filesystem::path& path) {
  std::vector<Results> all = read_all_results(path);
  if (all.size() != 1) {
    reject(
        "{} holds {} experiments, and one is needed; 'tilewise export --experiment N' takes one "
        "out of a store",
        path.string(), all.size());
  }
  return std::move(all.front());
}

ImportTally import_results(Store& store, const std::filesystem::path& path) {
  ImportTally tally;
  if (Store::is_store(path)) {
    Store other = Store::open_existing(path);
    for (const Store::Entry& entry : other.list()) tally.offered += entry.count;
    tally.added = store.merge(other);
  } else {
    const std::vector<Results> all = read_all_results(path);
    for (const Results& results : all) tally.offered += results.records.size();
    tally.added = store.add(all);
  }
  return tally;
}

}  // namespace tilewise
