#include <algorithm>
#include <cmath>
#include <set>

#include "base/error.hpp"
#include "base/json.hpp"
#include "base/log.hpp"
#include "base/text.hpp"
#include "doe/design.hpp"
#include "doe/designs/domain.hpp"
#include "doe/study.hpp"
#include "measure/spec_fields.hpp"

namespace tilewise::doe {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t most_factors = 100;
constexpr std::size_t most_levels = 1000;

/// A level or a fixed value, as Python would print it.
std::string spelling_of(const JsonView& json) {
  if (json.is_object() || json.is_array()) json.expected("a number or text");
  const std::string text = json.is_text() ? json.text() : read_scalar(json).repr();
  if (!json.is_text() && text == "None") json.expected("a number or text");
  if (text.find('\0') != std::string::npos) json.expected("text without a NUL character");
  return text;
}

std::string read_name(const JsonView& json) {
  std::string name(trim(json.text()));
  const auto is_control = [](unsigned char c) { return c < ' '; };
  if (name.empty() || std::ranges::any_of(name, is_control)) json.expected("a name on one line");
  return name;
}

/// A key that starts with an underscore is a comment.
void allow_keys(const JsonView& json, std::vector<std::string_view> known) {
  const auto members = json.members();
  for (const auto& [key, value] : members) {
    if (key.starts_with('_')) known.push_back(key);
  }
  json.allow_keys(known);
}

/// A setting that has two homes. If it is in both, they must agree.
std::optional<JsonView> either(const std::optional<JsonView>& usual,
                               const std::optional<JsonView>& other) {
  if (usual && other && canonical_text(*usual) != canonical_text(*other)) {
    reject("{} contradicts {}; keep one of them", other->place(), usual->place());
  }
  return usual ? usual : other;
}

std::optional<int> read_count(const std::optional<JsonView>& json, int least,
                              int most = run_limit) {
  if (!json) return std::nullopt;
  if (json->integer() < least || json->integer() > most) {
    json->expected(fmt::format("a whole number from {} to {}", least, most));
  }
  return static_cast<int>(json->integer());
}

std::optional<double> read_positive(const std::optional<JsonView>& json) {
  if (!json) return std::nullopt;
  if (!(json->real() > 0)) json->expected("a positive number");
  return json->real();
}

void read_levels(const JsonView& place, std::span<const JsonView> levels, Factor& factor) {
  if (levels.size() < 2 || levels.size() > most_levels) {
    reject("{}: '{}' needs from 2 to {} levels, and has {}; a constant belongs in fixed_factors",
           place.place(), factor.name, most_levels, levels.size());
  }
  for (const JsonView& level : levels) {
    const std::string text = spelling_of(level);
    const std::optional<double> number = to_real(text);
    if (factor.continuous() && (!number || std::abs(*number) >= 1e100)) {
      level.expected(fmt::format("a number, since '{}' is continuous", factor.name));
    }
    if (factor.integer && number && *number != std::trunc(*number)) {
      level.expected("a whole number, since the dtype is int");
    }
    const bool numeric = number && factor.kind != Factor::Kind::categorical;
    if (std::ranges::count(factor.levels, text) > 0 ||
        (numeric && std::ranges::count(factor.numbers, *number) > 0)) {
      reject("{}: '{}' has the level {} twice", level.place(), factor.name, in_quotes(text));
    }
    factor.levels.push_back(factor.integer && number ? fmt::format("{:.0f}", *number) : text);
    if (numeric) factor.numbers.push_back(*number);
  }
  if (factor.numbers.size() != factor.levels.size()) factor.numbers.clear();
}

/// Whether the design sets factors between their levels.
bool interpolates(const DesignOptions& design) {
  using enum Operation;
  const std::set discrete{full_factorial, fractional_factorial, plackett_burman, taguchi,
                          split_plot};
  return design.center_points > 0 || !discrete.contains(design.operation);
}

Factor read_factor(const JsonView& json, const DesignOptions& design) {
  Factor factor;
  std::vector<JsonView> levels;
  std::optional<JsonView> type;
  if (json.is_array()) {
    levels = json.items();
    if (levels.empty()) json.expected("a name and its levels");
    factor.name = read_name(levels.front());
    levels.erase(levels.begin());
  } else {
    allow_keys(json, {"name", "levels", "type", "unit", "description", "dtype", "role"});
    factor.name = read_name(json.at("name"));
    factor.unit = json.text_or("unit", "");
    factor.description = json.text_or("description", "");
    factor.integer =
        !json.text_or("dtype", "").empty() && read_choice(json.at("dtype"), {"float", "int"}) == 1;
    factor.whole_plot =
        json.find("role") && read_choice(json.at("role"), {"subplot", "whole_plot"}) == 1;
    levels = json.at("levels").items();
    type = json.find("type");
  }
  const auto is_number = [](const JsonView& level) {
    return to_real(spelling_of(level)).has_value();
  };
  factor.untyped = !type;
  if (type) {
    factor.kind =
        static_cast<Factor::Kind>(read_choice(*type, {"categorical", "ordinal", "continuous"}));
  } else if (interpolates(design) && levels.size() == 2 && std::ranges::all_of(levels, is_number)) {
    factor.kind = Factor::Kind::continuous;
  }
  read_levels(json, levels, factor);
  if (factor.whole_plot && design.operation != Operation::split_plot) {
    warn("{} has no effect unless the operation is split_plot", json.at("role").place());
    factor.whole_plot = false;
  }
  return factor;
}

/// doehelper gives a script `fixed_factors`, or failing that `static_settings`, and never `fixed`.
void read_fixed_factors(const JsonView& root, Study& study) {
  const auto add = [&](const std::string& name, const std::string& value, bool passed) {
    if (std::ranges::count(study.fixed_factors, std::pair(name, value)) > 0) return;
    study.fixed_factors.emplace_back(name, value);
    if (!passed) study.execution.withheld.push_back(name);
  };
  for (const auto& [name, value] : members_of(root, "fixed_factors")) {
    add(name, spelling_of(value), true);
  }
  for (const JsonView& setting : items_of(root, "static_settings")) {
    const std::string text = spelling_of(setting);
    const std::size_t sign = text.find('=');
    if (!text.starts_with("--") || sign == std::string::npos || sign == 2) {
      setting.expected("--key=value");
    }
    add(text.substr(2, sign - 2), text.substr(sign + 1), !root.find("fixed_factors"));
  }
  for (const auto& [name, value] : members_of(root, "fixed")) add(name, spelling_of(value), false);
}

void read_desirability(const JsonView& json, Response& response) {
  // Even as null, which is how NaN reads, a weight must not quietly become 1.
  for (const auto& [key, value] : json.members()) {
    if (key == "weight") response.weight = *read_positive(value);
  }
  if (const auto bounds = json.find("bounds")) {
    const std::vector<JsonView> ends = bounds->items();
    if (ends.size() != 2 || ends[0].real() == ends[1].real()) {
      reject("{}: expected two different numbers, as [low, high]", bounds->place());
    }
    response.bounds = std::minmax({ends[0].real(), ends[1].real()});
  }
  const bool targeted = response.goal == Response::Goal::target;
  if (targeted) {
    const JsonView target = json.at("target");
    response.target = target.real();
    if (response.bounds &&
        (target.real() <= response.bounds->first || target.real() >= response.bounds->second)) {
      target.expected("a number between the bounds");
    }
  } else if (const auto target = json.find("target")) {
    reject(R"({}: a target needs "optimize": "target")", target->place());
  }
  if (const auto exponent = json.find("exponent")) {
    const std::vector<JsonView> sides = one_or_many(*exponent);
    if (sides.empty() || sides.size() > (targeted ? 2 : 1)) {
      exponent->expected("a number or, for a target, [below, above]");
    }
    response.exponent = *read_positive(sides.front());
    response.exponent_above = *read_positive(sides.back());
  }
}

Response read_response(const JsonView& json) {
  if (json.is_text()) return {.name = read_name(json)};
  allow_keys(json, {"name", "optimize", "objective", "unit", "description", "weight", "bounds",
                    "target", "exponent"});
  Response response{.name = read_name(json.at("name")),
                    .unit = json.text_or("unit", ""),
                    .description = json.text_or("description", "")};
  if (const auto goal = either(json.find("optimize"), json.find("objective"))) {
    const std::size_t choice =
        read_choice(*goal, {"maximize", "minimize", "target", "maximise", "minimise"});
    response.goal = static_cast<Response::Goal>(choice % 3);
  } else if (json.find("target")) {
    response.goal = Response::Goal::target;
  } else {
    response.lacks_goal = true;
  }
  read_desirability(json, response);
  return response;
}

DesignOptions read_design_options(const JsonView& root, const JsonView& settings) {
  using enum Operation;
  DesignOptions options;
  if (const auto operation = either(settings.find("operation"), root.find("design"))) {
    options.operation = static_cast<Operation>(
        read_choice(*operation, {operation_names().begin(), operation_names().end()}));
  }
  // A setting that only some operations use. Zero is how some files leave one unset.
  const auto only_for = [&](std::string_view key, std::initializer_list<Operation> operations) {
    auto json = either(settings.find(key), root.find(key));
    if (json && json->is_number() && json->real() == 0) json.reset();
    if (json && std::ranges::count(operations, options.operation) == 0) {
      warn("{} has no effect on a {} design", json->place(), name_of(options.operation));
      json.reset();
    }
    return json;
  };
  options.blocks =
      read_count(either(settings.find("block_count"), root.find("block_count")), 1).value_or(1);
  options.replicates = read_count(settings.find("replicates"), 1).value_or(1);
  options.center_points = read_count(settings.find("replicate_center"), 0).value_or(0);
  options.samples = read_count(only_for("lhs_samples", {latin_hypercube, d_optimal}), 2, 10'000);
  options.sweep_points = read_count(only_for("sweep_points", {linear_sweep, log_sweep}), 2);
  options.min_resolution =
      read_count(only_for("min_resolution", {fractional_factorial, plackett_burman}), 3, 12);
  options.whole_plot_replicates =
      read_count(only_for("whole_plot_replicates", {split_plot}), 1).value_or(1);
  options.lattice_degree =
      read_count(only_for("lattice_degree", {mixture_simplex_lattice}), 1, 1000).value_or(2);
  options.mixture_total =
      read_positive(only_for("mixture_total", {mixture_simplex_lattice, mixture_simplex_centroid}));
  if (const auto axial = only_for("axial", {central_composite})) {
    options.inscribed = read_choice(*axial, {"face", "inscribed"}) == 1;
  }
  if (const auto model = only_for("model", {d_optimal})) {
    options.model = static_cast<ModelOrder>(
        read_choice(*model, {model_order_names.begin(), model_order_names.end()}));
  }
  options.randomize = settings.boolean_or("randomize", true);
  if (const auto seed = settings.find("seed")) options.seed = seed->integer();
  return options;
}

BatchOptions read_batch_options(const JsonView& json, const Study& study) {
  allow_keys(json, {"strategy", "batch_size", "response_name", "stopping_max_phases",
                    "stopping_effect_threshold", "stopping_power_threshold"});
  BatchOptions options{.response = json.text_or("response_name", ""),
                       .least_effect = json.real_or("stopping_effect_threshold", 0),
                       .enough_power = json.real_or("stopping_power_threshold", 0)};
  if (const auto strategy = json.find("strategy")) {
    options.strategy = static_cast<BatchStrategy>(
        read_choice(*strategy, {batch_strategy_names.begin(), batch_strategy_names.end()}));
  }
  options.size = read_count(json.find("batch_size"), 1, batch_limit).value_or(options.size);
  options.most_batches =
      read_count(json.find("stopping_max_phases"), 0).value_or(options.most_batches);
  if (!options.response.empty()) study.response_index(options.response);
  if (options.least_effect < 0) json.at("stopping_effect_threshold").expected("0 or more");
  if (options.enough_power < 0 || options.enough_power >= 1)
    json.at("stopping_power_threshold").expected("a chance, from 0 to below 1");
  return options;
}

/// Where relative paths start. Older files count from the current folder, so the one that has the
/// script decides, and failing that the one that has the results.
fs::path base_folder(const fs::path& file, const fs::path& script, const fs::path& results) {
  fs::path beside = file.parent_path();
  std::error_code absent;
  if (!script.empty() && script.is_relative()) {
    if (fs::exists(script, absent)) return {};
    if (fs::exists(beside / script, absent)) return beside;
  }
  if (fs::exists(beside / results, absent)) return beside;
  return script.empty() && !fs::exists(results, absent) ? beside : fs::path();
}

void read_execution(const JsonView& runner, const JsonView& settings, Study& study) {
  allow_keys(runner, {"arg_style", "specification", "command", "timeout", "result_file"});
  if (const auto format = runner.find("result_file")) read_choice(*format, {"json"});
  Execution& execution = study.execution;
  if (const auto style = runner.find("arg_style")) {
    execution.argument_style =
        static_cast<ArgumentStyle>(read_choice(*style, {"double-dash", "env", "positional"}));
  }
  execution.timeout_seconds = read_positive(runner.find("timeout"));

  const fs::path script = settings.text_or("test_script", "");
  const fs::path results = settings.text_or("out_directory", "results");
  if (results.empty()) settings.at("out_directory").expected("a folder");
  const auto command = runner.find("command");
  const auto specification = runner.find("specification");
  const fs::path base =
      specification ? study.file.parent_path() : base_folder(study.file, script, results);
  study.results_directory = (base / results).lexically_normal();
  if (const auto processed = settings.find("processed_directory")) {
    study.processed_directory = (base / processed->text()).lexically_normal();
  }

  if (specification) {
    if (command || !script.empty()) {
      reject("{}: give a specification or a test script, not both", specification->place());
    }
    execution.specification = base / specification->text();
    execution.withheld.clear();
  } else if (!script.empty()) {
    if (command) warn("{} has no effect, since there is a test_script", command->place());
    // With a folder in its name, it is not sought on the PATH.
    execution.command = {(script.is_absolute() || !base.empty() || script.has_parent_path()
                              ? base / script
                              : "." / script)
                             .string()};
  } else if (command) {
    execution.command = {"/bin/sh", "-c", spelling_of(*command) + " \"$@\"", "sh"};
  }
}

void read_metadata(const JsonView& metadata, Study& study) {
  study.name = metadata.text_or("name", study.name);
  study.description = metadata.text_or("description", "");
  for (const auto& [key, value] : metadata.members()) {
    if (!std::set<std::string>{"name", "description", "version", "author"}.contains(key) &&
        !key.starts_with('_')) {
      warn("{} is not a key that Tilewise knows, and has no effect", value.place());
    }
  }
}

/// The names that constraints may use.
std::vector<std::string> check_names(const Study& study) {
  std::set<std::string> taken;
  const auto claim = [&](const std::string& name) {
    if (taken.insert(name).second) return name;
    reject("{}: {} names two things; factors, fixed factors and responses each need their own name",
           study.file.string(), in_quotes(name));
  };
  std::vector<std::string> names;
  for (const Factor& factor : study.factors) names.push_back(claim(factor.name));
  for (const auto& fixed : study.fixed_factors) names.push_back(claim(fixed.first));
  for (const Response& response : study.responses) claim(response.name);
  return names;
}

}  // namespace

Study parse_study(const JsonView& root, const fs::path& file) {
  allow_keys(root, {"metadata", "factors", "fixed_factors", "responses", "constraints", "runner",
                    "settings", "static_settings", "fixed", "design", "block_count", "lhs_samples",
                    "adaptive"});
  const JsonDocument nothing("{}", file.string());
  const JsonView settings = root.find("settings").value_or(nothing.root());
  allow_keys(settings, {"operation", "test_script", "block_count", "out_directory",
                        "processed_directory", "lhs_samples", "sweep_points", "replicate_center",
                        "min_resolution", "whole_plot_replicates", "replicates", "randomize",
                        "seed", "lattice_degree", "mixture_total", "axial", "model"});

  Study study{.file = file, .name = file.stem().string()};
  read_metadata(root.find("metadata").value_or(nothing.root()), study);
  study.design = read_design_options(root, settings);
  const std::vector<JsonView> factors = root.at("factors").items();
  if (factors.empty() || factors.size() > most_factors) {
    reject("{}: expected from 1 to {} factors, got {}", root.at("factors").place(), most_factors,
           factors.size());
  }
  for (const JsonView& factor : factors) study.factors.push_back(read_factor(factor, study.design));
  read_fixed_factors(root, study);
  for (const JsonView& response : items_of(root, "responses")) {
    study.responses.push_back(read_response(response));
  }
  if (study.responses.empty()) study.responses.push_back({.name = "response"});
  if (const auto batches = root.find("adaptive"))
    study.batches = read_batch_options(*batches, study);
  const std::vector<std::string> names = check_names(study);
  for (const JsonView& constraint : items_of(root, "constraints")) {
    study.constraints.emplace_back(read_expression(constraint, names));
  }
  if (const Operation operation = study.design.operation;
      operation == Operation::d_optimal || operation == Operation::latin_hypercube) {
    study.constrained_total = Domain(study, 0).constant_total();
  }
  read_execution(root.find("runner").value_or(nothing.root()), settings, study);
  return study;
}

Study read_study(const fs::path& file) {
  const JsonDocument document(file, {.limit = 4 * mebibyte});
  return parse_study(document.root(), file);
}

}  // namespace tilewise::doe
