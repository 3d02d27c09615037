#include "doe/saved_order.hpp"

#include <algorithm>
#include <map>

#include "base/error.hpp"
#include "base/hash.hpp"
#include "base/json.hpp"
#include "base/ranges.hpp"
#include "base/text.hpp"
#include "measure/spec_fields.hpp"
#include "store/encoding.hpp"

namespace tilewise::doe {
namespace {

constexpr std::string_view order_format = "tilewise run order";
constexpr int order_version = 1;

/// Stored, so a later option may add to it only where the option is used.
std::string plan_digest(const Study& study, int blocks) {
  const DesignOptions& options = study.design;
  Hasher hasher;
  hasher.add(fmt::format("{} {} {} {} {} {} {} {} {} {} {} {}", name_of(options.operation), blocks,
                         options.replicates, options.center_points, options.samples.value_or(0),
                         options.sweep_points.value_or(0), options.min_resolution.value_or(0),
                         options.whole_plot_replicates, options.lattice_degree,
                         options.mixture_total.value_or(0), options.inscribed,
                         options.model ? static_cast<int>(*options.model) : -1));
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
  const std::vector<std::string> names = read_strings(saved);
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

int saved_count(const JsonView& run, std::string_view key, int least) {
  const std::int64_t count = run.integer_or(key, least);
  if (count < least || count > run_limit) run.at(key).expected("a count");
  return static_cast<int>(count);
}

double saved_setting(const Study& study, const Factor& factor, const JsonView& level) {
  const auto setting = factor.parse(level.is_text() ? level.text() : read_scalar(level).repr());
  if (setting) return *setting;
  level.expected(fmt::format("a level that '{}' has in {}", factor.name, study.file.string()));
}

Run read_saved_run(const Study& study, const JsonView& json, int number,
                   const std::vector<std::size_t>& positions) {
  if (json.at("run").integer() != number) json.at("run").expected(std::to_string(number));
  Run run{.number = number,
          .block = saved_count(json, "block", 1),
          .whole_plot = saved_count(json, "whole_plot", 0)};
  const std::vector<JsonView> levels = json.at("levels").items();
  if (levels.size() != positions.size()) json.at("levels").expected("a level for each factor");
  for (const Factor& factor : study.factors)
    run.settings.push_back(saved_setting(study, factor, levels[positions[run.settings.size()]]));
  return run;
}

std::vector<Addition> read_additions(const JsonView& root, int runs) {
  std::vector<Addition> additions;
  for (const JsonView& json : items_of(root, "additions")) {
    const int earlier = additions.empty() ? 1 : additions.back().last_run;
    const int first = saved_count(json, "first_run", earlier + 1);
    additions.push_back({json.at("method").text(), first, saved_count(json, "last_run", first)});
    if (additions.back().last_run > runs) json.expected("runs that the design has");
  }
  return additions;
}

/// Each is written only where it is used, since generated scripts compare the file's text.
std::string optional_members(const Design& design) {
  const auto addition_text = [](const Addition& addition) {
    return fmt::format("\n    {{\"method\": {}, \"first_run\": {}, \"last_run\": {}}}",
                       json_string(addition.method), addition.first_run, addition.last_run);
  };
  std::string text = design.handed_out ? "\n  \"handed_out\": true," : "";
  if (design.additions.empty()) return text;
  return text + "\n  \"additions\": " + encode_each("[]", design.additions, addition_text) + ",";
}

bool has_fixed_factors(const Study& study, const JsonView& saved) {
  std::vector<std::pair<std::string, std::string>> then;
  for (const auto& [name, value] : saved.members()) then.emplace_back(name, value.text());
  return std::ranges::is_permutation(then, study.passed_fixed_factors());
}

/// Whether doehelper's runs could have come from the study as it is now, which it doesn't record.
bool could_be_of(const Study& study, std::span<const Run> runs, bool is_augmented) {
  using enum Operation;
  const Operation operation = study.design.operation;
  const bool reaches_ends = study.constraints.empty() && operation != latin_hypercube &&
                            operation != d_optimal && operation != taguchi;
  for (std::size_t i = 0; i < study.factors.size(); ++i) {
    const Factor& factor = study.factors[i];
    const auto used = transformed(runs, [&](const Run& run) { return run.settings[i]; });
    const auto is_used = [&](double setting) { return std::ranges::count(used, setting) > 0; };
    const auto [least, most] = std::ranges::minmax(used);
    // Its composite designs put their axial runs outside the bounds.
    if (operation != central_composite && !is_augmented &&
        (least < factor.low() || most > factor.high()))
      return false;
    for (std::size_t level = 0; reaches_ends && level < factor.levels.size(); ++level) {
      const bool is_needed = operation == full_factorial || factor.levels.size() == 2;
      if (is_needed && !is_used(factor.setting(level))) return false;
    }
  }
  return std::ranges::all_of(runs, [&](const Run& run) { return study.allows(run.settings); });
}

}  // namespace

SavedOrder read_order_file(const Study& study, const std::filesystem::path& file) {
  const JsonView root = JsonDocument(file).root();
  if (root.at("format").text() != order_format) root.at("format").expected(in_quotes(order_format));
  if (root.at("version").integer() > order_version) {
    reject("{} is of version {}, and this release reads up to {}; upgrade Tilewise", file.string(),
           root.at("version").integer(), order_version);
  }
  SavedOrder saved{.file = file,
                   .design = {.title = root.text_or("design", "")},
                   .same_fixed_factors = has_fixed_factors(study, root.at("fixed_factors"))};
  if (const auto seed = root.find("seed")) saved.design.seed = seed->integer();
  saved.design.notes = read_strings(root.at("notes"));
  const std::vector<std::size_t> positions = saved_positions(study, root.at("factors"));
  std::vector<Run>& runs = saved.design.runs;
  for (const JsonView& run : root.at("runs").items()) {
    runs.push_back(read_saved_run(study, run, static_cast<int>(runs.size()) + 1, positions));
  }
  if (runs.empty()) root.at("runs").expected("at least one run");
  mark_center_points(study, runs);
  saved.design.additions = read_additions(root, static_cast<int>(runs.size()));
  saved.design.handed_out = root.boolean_or("handed_out", false);
  // Added runs can be blocks that the study doesn't count.
  for (int blocks = std::max(runs.back().block, study.design.blocks);
       blocks > 0 && !saved.blocks_planned; --blocks) {
    if (root.text_or("plan", "") == plan_digest(study, blocks)) saved.blocks_planned = blocks;
  }
  return saved;
}

std::string order_file_text(const Study& study, const Design& design) {
  const auto fixed_member = [](const auto& fixed) {
    return json_string(fixed.first) + ": " + json_string(fixed.second);
  };
  const auto run_line = [&](const Run& run) {
    std::vector<std::string> levels;
    for (const Factor& factor : study.factors)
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
  "fixed_factors": {},{}
  "runs": {}
}}
)",
                     order_format, order_version, json_string(design.title),
                     encode_strings(design.notes), plan_digest(study, study.design.blocks),
                     design.seed ? std::to_string(*design.seed) : "null",
                     encode_strings(transformed(study.factors, &Factor::name)),
                     encode_each("{}", study.passed_fixed_factors(), fixed_member),
                     optional_members(design), encode_each("[]", design.runs, run_line));
}

SavedOrder read_design_matrix(const Study& study, const std::filesystem::path& file) {
  const JsonView root = JsonDocument(file).root();
  saved_positions(study, root.at("factor_names"));
  const std::string operation = root.at("operation").text();
  SavedOrder saved{.file = file, .design = {.unseeded = true, .title = "As doehelper made it"}};
  std::int64_t blocks = 1;
  bool is_augmented = false;
  if (const auto metadata = root.find("metadata")) {
    if (const auto seed = metadata->find("seed")) saved.design.seed = seed->integer();
    is_augmented = metadata->find("augment_type").has_value();
    blocks = is_augmented ? study.design.blocks : metadata->integer_or("n_blocks", 1);
  }

  std::map<std::int64_t, JsonView> by_number;
  for (const JsonView& run : root.at("runs").items()) {
    if (!by_number.emplace(run.at("run_id").integer(), run).second)
      run.at("run_id").expected("a number that no other run has");
  }
  if (by_number.empty()) root.at("runs").expected("at least one run");
  std::vector<Run>& runs = saved.design.runs;
  std::map<std::pair<int, int>, int> whole_plots;  // it numbers them afresh in each block
  for (const auto& [number, json] : by_number) {
    Run& run = runs.emplace_back();
    run.number = static_cast<int>(runs.size());
    if (number != run.number) json.at("run_id").expected(std::to_string(run.number));
    run.block = saved_count(json, "block_id", 1);
    if (const int plot = saved_count(json, "whole_plot_id", 0); plot > 0) {
      const int next = static_cast<int>(whole_plots.size()) + 1;
      run.whole_plot = whole_plots.try_emplace({run.block, plot}, next).first->second;
    }
    for (const Factor& factor : study.factors)
      run.settings.push_back(
          saved_setting(study, factor, json.at("factor_values").at(factor.name)));
  }
  mark_center_points(study, runs);
  if (operation == name_of(study.design.operation) && could_be_of(study, runs, is_augmented))
    saved.blocks_planned = static_cast<int>(std::clamp<std::int64_t>(blocks, 1, run_limit));
  return saved;
}

}  // namespace tilewise::doe
