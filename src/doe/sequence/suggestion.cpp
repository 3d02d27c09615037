#include "doe/sequence/suggestion.hpp"

#include <algorithm>
#include <utility>

#include "base/error.hpp"
#include "base/text.hpp"
#include "doe/design.hpp"

namespace tilewise::doe {
namespace {

/// With fewer runs to spare, the noise is too vague to test effects by.
constexpr int wanted_spare_runs = 4;

JsonMembers settings_for(std::string_view operation, JsonMembers more = {}) {
  more.emplace(more.begin(), "operation", json_string(operation));
  return more;
}

class Adviser {
 public:
  explicit Adviser(const Outline& outline) : outline_(outline) {}

  std::vector<DesignChoice> choices() && {
    if (outline_.goal == "screening") {
      add_screening();
    } else if (outline_.goal == "response_surface") {
      add_surfaces();
    } else {
      add_search();
    }
    return std::move(choices_);
  }

 private:
  int continuous() const { return outline_.factors - outline_.categorical; }
  bool fits(std::size_t runs) const { return std::cmp_less_equal(runs, outline_.budget); }
  bool has_fit() const {
    return std::ranges::any_of(choices_,
                               [&](const DesignChoice& choice) { return fits(choice.runs); });
  }

  /// Leaves out a design that cannot be built for these factors, or that saves no run.
  void add(std::string merit, JsonMembers settings, JsonMembers batches = {}) {
    DesignChoice choice{{}, std::move(merit), 0, std::move(settings), std::move(batches)};
    try {
      const JsonDocument json(starter_study(outline_, choice), "the study");
      const Design design = make_design(parse_study(json.root(), "the study"), std::nullopt);
      choice.title = design.title;
      choice.runs = design.runs.size();
    } catch (const InputError&) {
      return;
    }
    if (choices_.empty() || choice.runs < choices_.back().runs)
      choices_.push_back(std::move(choice));
  }

  void add_optimal(std::string merit, ModelOrder order, int coefficients) {
    if (has_fit()) return;
    const int runs =
        std::clamp(outline_.budget, coefficients, coefficients + 2 * wanted_spare_runs);
    add(std::move(merit),
        settings_for("d_optimal",
                     {{"model", json_string(model_order_names.at(static_cast<std::size_t>(order)))},
                      {"lhs_samples", std::to_string(runs)}}));
  }

  void add_screening() {
    const auto of_resolution = [](std::string_view operation, int resolution) {
      return settings_for(operation, {{"min_resolution", std::to_string(resolution)}});
    };
    const std::string everything = "main effects and every two-factor interaction";
    const std::string clear = "main effects, clear of interactions";
    const std::string bare = "main effects, if interactions are small";
    add(everything, outline_.factors <= 4 ? settings_for("full_factorial")
                                          : of_resolution("fractional_factorial", 5));
    add(clear, of_resolution("fractional_factorial", 4));
    if (outline_.factors > 5)
      add(clear + ", and strong curves", settings_for("definitive_screening"));
    add(clear, of_resolution("plackett_burman", 4));
    add(bare, of_resolution("fractional_factorial", 3));
    add(bare, settings_for("plackett_burman"));
    add_optimal(bare, ModelOrder::linear, outline_.factors + 1);
    spend_the_rest();
  }

  /// On centre points, which show curvature and noise, and on repeats of a very small design.
  void spend_the_rest() {
    const auto choice =
        std::ranges::find_if(choices_, [&](const DesignChoice& each) { return fits(each.runs); });
    if (choice == choices_.end()) return;
    const int terms = 1 + outline_.factors * (outline_.factors + 1) / 2;
    const auto runs = static_cast<int>(choice->runs);
    const int centres = outline_.categorical == 0 ? wanted_spare_runs - 1 : wanted_spare_runs;
    if (outline_.factors <= 3) {
      const int copies =
          std::min((terms + wanted_spare_runs + runs - 1) / runs, outline_.budget / runs);
      if (copies > 1) choice->settings.emplace_back("replicates", std::to_string(copies));
      choice->runs *= copies;
    }
    if (continuous() == 0 || !fits(choice->runs + centres) ||
        choice->settings.front().second == json_string("definitive_screening"))
      return;
    choice->settings.emplace_back("replicate_center", std::to_string(centres));
    choice->runs += centres;
    choice->merit += "; centre points show curvature";
  }

  void add_surfaces() {
    if (continuous() == 0)
      reject("a response surface needs a continuous factor; for categories, use --goal screening");
    const int factors = outline_.factors;
    add("a full quadratic", settings_for("central_composite"));
    add("a full quadratic, with no run at a corner", settings_for("box_behnken"));
    add_optimal("a full quadratic", ModelOrder::quadratic,
                1 + factors * (factors + 1) / 2 + continuous());
    if (!has_fit()) {
      add("main effects and squares, and a quadratic in the few factors that matter",
          settings_for("definitive_screening"));
    }
  }

  void add_search() {
    const int first =
        std::max(outline_.factors + 2, std::min(outline_.budget / 2, 10 * outline_.factors));
    const int rest = std::max(outline_.budget - first, 1);
    const int size = std::min(std::clamp(rest / 10, 4, batch_limit), (rest + 2) / 3);
    const int batches = rest / size;
    add(fmt::format("a start for 'tilewise doe next-batch', which then adds {} × {} runs", batches,
                    size),
        settings_for("latin_hypercube", {{"lhs_samples", std::to_string(first)}}),
        {{"strategy", json_string(outline_.responses > 1 ? "multi_objective" : "bayesian")},
         {"batch_size", std::to_string(size)},
         {"stopping_max_phases", std::to_string(batches)}});
    choices_.front().runs += size * batches;
  }

  const Outline& outline_;
  std::vector<DesignChoice> choices_;
};

}  // namespace

Suggestion suggest(const Outline& outline) {
  if (outline.categorical > outline.factors) {
    reject("--categorical is {}, but it counts some of the {} --factors", outline.categorical,
           outline.factors);
  }
  Suggestion suggestion{Adviser(outline).choices()};
  for (const DesignChoice& choice : suggestion.choices) {
    if (std::cmp_less_equal(choice.runs, outline.budget)) return suggestion;
    ++suggestion.chosen;
  }
  reject("--budget is {}, and with {} factors, {} takes at least {} runs", outline.budget,
         outline.factors, outline.goal, suggestion.choices.back().runs);
}

std::string members_text(const JsonMembers& members) {
  std::vector<std::string> pairs;
  for (const auto& [key, value] : members) pairs.push_back(json_string(key) + ": " + value);
  return "{" + join(pairs, ", ") + "}";
}

std::string starter_study(const Outline& outline, const DesignChoice& choice) {
  std::vector<std::string> factors;
  for (int i = 1; i <= outline.factors; ++i) {
    const bool is_continuous = i <= outline.factors - outline.categorical;
    factors.push_back(fmt::format(R"({{"name": "factor_{}", "type": "{}", "levels": {}}})", i,
                                  is_continuous ? "continuous" : "categorical",
                                  is_continuous ? "[0, 1]" : R"(["A", "B"])"));
  }
  std::vector<std::string> responses;
  for (int i = 1; i <= outline.responses; ++i)
    responses.push_back(fmt::format(R"({{"name": "response_{}", "optimize": "maximize"}})", i));
  const auto list = [](const std::vector<std::string>& items) {
    return "[\n    " + join(items, ",\n    ") + "\n  ]";
  };
  JsonMembers members{{"metadata", R"({"name": "New study"})"},
                      {"factors", list(factors)},
                      {"responses", list(responses)},
                      {"settings", members_text(choice.settings)}};
  if (!choice.batches.empty()) members.emplace_back("adaptive", members_text(choice.batches));
  return json_object(members, "  ") + '\n';
}

}  // namespace tilewise::doe
