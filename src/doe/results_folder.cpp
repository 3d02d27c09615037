#include "doe/results_folder.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/hash.hpp"
#include "base/json.hpp"
#include "base/text.hpp"
#include "store/encoding.hpp"

namespace tilewise::doe {
namespace {

constexpr std::string_view order_format = "tilewise run order";
constexpr int order_version = 1;

/// Stored, so a later option may add to it only where the option is used.
std::string plan_digest(const Study& study) {
  const DesignOptions& options = study.design;
  Hasher hasher;
  hasher.add(fmt::format("{} {} {} {} {} {} {} {} {} {} {} {}", name_of(options.operation),
                         options.blocks, options.replicates, options.center_points,
                         options.samples.value_or(0), options.sweep_points.value_or(0),
                         options.min_resolution.value_or(0), options.whole_plot_replicates,
                         options.lattice_degree, options.mixture_total.value_or(0),
                         options.inscribed, options.model ? static_cast<int>(*options.model) : -1));
  for (const Factor& factor : study.factors) {
    hasher.add(factor.name).add_list(factor.levels);
    hasher.add(
        fmt::format("{} {} {}", static_cast<int>(factor.kind), factor.integer, factor.whole_plot));
  }
  for (const Expression& constraint : study.constraints) hasher.add(constraint.text());
  return hasher.hex();
}

/// Where each of the study's factors is among the saved ones.
std::vector<std::size_t> saved_positions(const Study& study, const JsonView& saved) {
  std::vector<std::string> names;
  for (const JsonView& name : saved.items()) names.push_back(name.text());
  std::vector<std::size_t> positions;
  for (const Factor& factor : study.factors) {
    positions.push_back(std::ranges::find(names, factor.name) - names.begin());
  }
  if (names.size() != positions.size() || std::ranges::count(positions, names.size()) > 0) {
    reject("{}: these results are of the factors {}, and {} has others; name another --results-dir",
           saved.place(), join(names, ", "), study.file.string());
  }
  return positions;
}

Run read_saved_run(const Study& study, const JsonView& json, int number,
                   const std::vector<std::size_t>& positions) {
  if (json.at("run").integer() != number) json.at("run").expected(std::to_string(number));
  const auto count_at = [&](std::string_view key, int least) {
    const std::int64_t count = json.integer_or(key, least);
    if (count < least || count > run_limit) json.at(key).expected("a count");
    return static_cast<int>(count);
  };
  Run run{.number = number, .block = count_at("block", 1), .whole_plot = count_at("whole_plot", 0)};
  const std::vector<JsonView> levels = json.at("levels").items();
  if (levels.size() != positions.size()) json.at("levels").expected("a level for each factor");
  for (const Factor& factor : study.factors) {
    const JsonView& level = levels[positions[run.settings.size()]];
    const std::optional<double> setting = factor.parse(level.text());
    if (!setting) {
      level.expected(fmt::format("a level that '{}' has in {}", factor.name, study.file.string()));
    }
    run.settings.push_back(*setting);
  }
  return run;
}

bool has_fixed_factors(const Study& study, const JsonView& saved) {
  std::vector<std::pair<std::string, std::string>> then;
  for (const auto& [name, value] : saved.members()) then.emplace_back(name, value.text());
  return std::ranges::is_permutation(then, study.fixed_factors);
}

/// What the study has that another tool may have laid out differently, if anything.
std::optional<std::string> doubt_about_seed(const Study& study) {
  const DesignOptions& options = study.design;
  if (options.operation != Operation::full_factorial) {
    return fmt::format("a {} design", name_of(options.operation));
  }
  if (options.replicates > 1) return "a design with replicates";
  for (const Factor& factor : study.factors) {
    const bool plain_middle =
        factor.continuous() && factor.levels.size() == 2 && !factor.integer && !factor.untyped;
    if (options.center_points > 0 && !plain_middle) {
      return fmt::format("centre points, where '{}' could have been set in several ways",
                         factor.name);
    }
  }
  return std::nullopt;
}

}  // namespace

std::filesystem::path ResultsFolder::result_file(int run) const {
  return path_ / fmt::format("run_{}.json", run);
}

std::filesystem::path ResultsFolder::unfinished_mark(int run) const {
  return path_ / fmt::format(".unfinished_{}", run);
}

std::filesystem::path ResultsFolder::failed_file(int run) const {
  return path_ / fmt::format("failed_{}.txt", run);
}

bool ResultsFolder::has_result(int run) const {
  std::error_code absent;
  return std::filesystem::file_size(result_file(run), absent) > 0 && !absent &&
         !std::filesystem::exists(unfinished_mark(run), absent);
}

int ResultsFolder::last_result() const {
  std::int64_t last = 0;
  std::error_code absent;
  for (const auto& entry : std::filesystem::directory_iterator(path_, absent)) {
    const std::string stem = entry.path().stem().string();
    if (entry.path().extension() != ".json" || !stem.starts_with("run_")) continue;
    last = std::max(last, to_integer(stem.substr(4)).value_or(0));
  }
  return static_cast<int>(std::min<std::int64_t>(last, INT32_MAX));
}

std::vector<std::optional<double>> ResultsFolder::read_result(int run) const {
  const JsonDocument document(result_file(run), {.limit = 64 * mebibyte});
  std::vector<std::optional<double>> values;
  for (const Response& response : study_->responses) {
    const std::optional<JsonView> value = document.root().find(response.name);
    values.push_back(value ? std::optional(value->real()) : std::nullopt);
  }
  return values;
}

std::optional<SavedOrder> ResultsFolder::read_order() const {
  std::error_code absent;
  if (!std::filesystem::exists(order_file(), absent)) return std::nullopt;
  const JsonDocument document(order_file());
  const JsonView root = document.root();
  if (root.at("format").text() != order_format) root.at("format").expected(in_quotes(order_format));
  if (root.at("version").integer() > order_version) {
    reject("{} is of version {}, and this release reads up to {}; upgrade Tilewise",
           order_file().string(), root.at("version").integer(), order_version);
  }
  SavedOrder saved{.design = {.title = root.text_or("design", "")},
                   .plan = root.text_or("plan", ""),
                   .same_fixed_factors = has_fixed_factors(*study_, root.at("fixed_factors"))};
  if (const auto seed = root.find("seed")) saved.design.seed = seed->integer();
  for (const JsonView& note : root.at("notes").items()) saved.design.notes.push_back(note.text());
  const std::vector<std::size_t> positions = saved_positions(*study_, root.at("factors"));
  std::vector<Run>& runs = saved.design.runs;
  for (const JsonView& run : root.at("runs").items()) {
    runs.push_back(read_saved_run(*study_, run, static_cast<int>(runs.size()) + 1, positions));
  }
  if (runs.empty()) root.at("runs").expected("at least one run");
  mark_center_points(*study_, runs);
  return saved;
}

std::string ResultsFolder::order_text(const Design& design) const {
  const auto name_of_factor = [](const Factor& factor) { return json_string(factor.name); };
  const auto fixed_member = [](const auto& fixed) {
    return json_string(fixed.first) + ": " + json_string(fixed.second);
  };
  const auto run_line = [&](const Run& run) {
    std::vector<std::string> levels;
    for (const Factor& factor : study_->factors)
      levels.push_back(factor.text(run.settings[levels.size()]));
    return fmt::format("\n    {{\"run\": {}, \"block\": {}, \"whole_plot\": {}, \"levels\": {}}}",
                       run.number, run.block, run.whole_plot, encode_strings(levels));
  };
  return fmt::format(R"({{
  "format": "{}",
  "version": {},
  "design": {},
  "notes": {},
  "plan": "{}",
  "seed": {},
  "factors": {},
  "fixed_factors": {},
  "runs": {}
}}
)",
                     order_format, order_version, json_string(design.title),
                     encode_strings(design.notes), plan_digest(*study_),
                     design.seed ? std::to_string(*design.seed) : "null",
                     encode_each("[]", study_->factors, name_of_factor),
                     encode_each("{}", study_->fixed_factors, fixed_member),
                     encode_each("[]", design.runs, run_line));
}

Design ResultsFolder::order_from_seed(std::optional<std::int64_t> seed) const {
  constexpr std::string_view otherwise =
      "To analyse them, give a table of factors and responses with --data; to start afresh, name "
      "another --results-dir";
  if (const auto doubt = doubt_about_seed(*study_)) {
    reject("{} has results but no saved run order, and a seed cannot recover it for {}. {}",
           path_.string(), *doubt, otherwise);
  }
  if (!seed) {
    reject(
        "{} has results but no saved run order, so there is no telling which run gave which. Give "
        "the --seed that they were run with, if you know it. {}",
        path_.string(), otherwise);
  }
  Design design = make_design(*study_, seed);
  if (last_result() > std::ssize(design.runs)) {
    reject(
        "there is {}, and the design has only {} runs, so these results are of another design. {}",
        result_file(last_result()).string(), design.runs.size(), otherwise);
  }
  return design;
}

Design ResultsFolder::plan(std::optional<std::int64_t> seed) const {
  if (last_result() == 0) return fresh_design(*study_, seed);
  const std::optional<SavedOrder> saved = read_order();
  if (!saved) return order_from_seed(seed);
  const auto refuse = [&](std::string_view how) {
    reject("the results in {} were made with {}; name another --results-dir, or remove them",
           path_.string(), how);
  };
  if (seed && seed != saved->design.seed) refuse(order_origin(saved->design));
  if (!saved->same_fixed_factors) refuse("other fixed factors");
  if (saved->plan == plan_digest(*study_)) return saved->design;
  // More blocks only add runs at the end.
  Design design = make_design(*study_, saved->design.seed);
  if (std::ranges::mismatch(saved->design.runs, design.runs).in1 != saved->design.runs.end()) {
    refuse("another design");
  }
  return design;
}

Design fresh_design(const Study& study, std::optional<std::int64_t> seed) {
  if (!seed && study.design.randomize) seed = study.design.seed.value_or(0);
  return make_design(study, seed);
}

}  // namespace tilewise::doe
