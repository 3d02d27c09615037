#pragma once

// Plants effects of known size in every kind of design, and counts what the default analysis finds.

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

#include "base/json.hpp"
#include "base/table.hpp"
#include "base/text.hpp"
#include "doe/analysis/analysis.hpp"
#include "space/random.hpp"

namespace tilewise::planted {

struct Scenario {
  std::string operation;
  int factors = 0;
  /// The terms that the design is meant to show, any of which may be planted.
  std::string model;
  std::string settings;
  std::string levels = "[10, 30]";
};

inline const std::vector<Scenario> scenarios{
    {"full_factorial", 3, "interactions"},
    {"full_factorial", 3, "interactions", R"("replicate_center": 3)"},
    {"full_factorial", 3, "interactions", R"("block_count": 2)"},
    {"full_factorial", 4, "interactions"},
    {"full_factorial", 3, "interactions", "", "[10, 20, 30]"},
    {"fractional_factorial", 4, "main"},
    {"fractional_factorial", 5, "main"},
    {"fractional_factorial", 6, "main"},
    {"fractional_factorial", 5, "main", R"("min_resolution": 5)"},
    {"fractional_factorial", 8, "main", R"("min_resolution": 4)"},
    {"fractional_factorial", 11, "main"},
    {"fractional_factorial", 13, "main"},
    {"plackett_burman", 8, "main"},
    {"plackett_burman", 9, "main"},
    {"plackett_burman", 10, "main"},
    {"plackett_burman", 8, "main", R"("min_resolution": 4)"},
    {"plackett_burman", 16, "main"},
    {"taguchi", 3, "main", "", "[10, 20, 30]"},
    {"taguchi", 7, "main", "", "[10, 20, 30]"},
    {"taguchi", 9, "main", "", "[10, 20, 30]"},
    {"definitive_screening", 4, "main"},
    {"definitive_screening", 6, "main"},
    {"definitive_screening", 10, "main"},
    {"central_composite", 2, "quadratic"},
    {"central_composite", 3, "quadratic"},
    {"central_composite", 4, "quadratic", R"("axial": "inscribed")"},
    {"box_behnken", 3, "quadratic"},
    {"box_behnken", 4, "quadratic"},
    {"d_optimal", 6, "main", R"("lhs_samples": 12, "model": "linear")"},
    {"d_optimal", 3, "quadratic", R"("lhs_samples": 16, "model": "quadratic")"},
    {"latin_hypercube", 4, "main"},
    {"latin_hypercube", 4, "main", R"("lhs_samples": 20)"},
    {"latin_hypercube", 3, "quadratic", R"("lhs_samples": 30)"},
    {"linear_sweep", 1, "quadratic"},
    {"linear_sweep", 2, "main", R"("sweep_points": 5)"},
    {"log_sweep", 2, "main", R"("sweep_points": 5)"},
    {"mixture_simplex_lattice", 3, "quadratic", R"("lattice_degree": 3)", "[0, 1]"},
    {"mixture_simplex_centroid", 3, "quadratic", "", "[0, 1]"},
    {"mixture_simplex_centroid", 4, "quadratic", "", "[0, 1]"},
    {"split_plot", 3, "interactions", R"("whole_plot_replicates": 3)"},
};

struct Rate {
  int hits = 0;
  int tries = 0;

  void add(bool hit) { *this += {hit ? 1 : 0, 1}; }
  void operator+=(Rate other) {
    hits += other.hits;
    tries += other.tries;
  }
  double share() const { return static_cast<double>(hits) / tries; }
};

struct Score {
  Rate found;
  /// Of the terms that were not planted.
  Rate false_calls;

  void operator+=(const Score& other) {
    found += other.found;
    false_calls += other.false_calls;
  }
};

/// The range of the planted effects, in standard errors.
struct Sizes {
  double least = 0;
  double most = 0;
};

enum class Given : std::uint8_t { study, table };

class Simulation {
 public:
  explicit Simulation(const Scenario& scenario) : formula_(scenario.model) {
    std::vector<std::string> factors;
    for (int f = 0; f < scenario.factors; ++f) {
      const bool is_held = f == 0 && scenario.operation == "split_plot";
      factors.push_back(
          fmt::format(R"({{"name": "x{}", "type": "continuous", "levels": {}, "role": "{}"}})", f,
                      scenario.levels, is_held ? "whole_plot" : "subplot"));
    }
    const JsonDocument json(
        fmt::format(R"({{"factors": [{}], "settings": {{"operation": "{}", {}}}}})",
                    join(factors, ","), scenario.operation, scenario.settings),
        "study.json");
    doe::Study study = doe::parse_study(json.root(), "study.json");
    doe::Observations observations{doe::make_design(study, 1).runs, {{}}};
    for (const doe::Run& run : observations.runs)
      observations.values[0].push_back(std::sin(run.number));
    blank_ = analysis::dataset_of(std::move(study), std::move(observations));
    spare_ = analysis::analyze(blank_, 0, &formula_).fit->subplot_error().df;
    const analysis::Formula slopes(scenario.model == "main"           ? "."
                                   : scenario.model == "interactions" ? ".^2"
                                                                      : "quadratic");
    truth_ = analysis::analyze(blank_, 0, &slopes);
  }
  Simulation(const Simulation&) = delete;
  Simulation& operator=(const Simulation&) = delete;

  std::size_t runs() const { return blank_.runs.size(); }
  /// The degrees of freedom that are left if every term is real.
  int spare() const { return spare_; }

  /// Each trial plants from one to all of the terms, or with sizes of 0 none.
  Score run(Given given, Sizes sizes, int trials, Random& random) const {
    analysis::Dataset data = blank_;
    data.values.clear();
    data.study.responses.clear();
    std::vector<std::set<std::string>> planted(trials);
    for (int trial = 0; trial < trials; ++trial) {
      data.study.responses.push_back({fmt::format("y{}", trial)});
      data.values.push_back(draw(sizes, random, planted[trial]));
    }
    if (given == Given::table) data = as_table(data);
    Score score;
    for (int trial = 0; trial < trials; ++trial)
      score += judge(analysis::analyze(data, trial), planted[trial]);
    return score;
  }

 private:
  std::vector<double> draw(Sizes sizes, Random& random, std::set<std::string>& planted) const {
    const analysis::Model& model = truth_.fit->model();
    std::vector<std::size_t> terms;
    for (std::size_t t = 1; t < model.terms().size() && sizes.most > 0; ++t) {
      if (model.terms()[t].kind != analysis::Term::Kind::blocks) terms.push_back(t);
    }
    random.shuffle(terms);
    if (!terms.empty()) terms.resize(1 + random.below(terms.size()));

    // A whole plot adds as much noise to its mean as its runs do.
    const int plots = blank_.runs.back().whole_plot;
    std::vector<double> plot_noise(plots + 1);
    for (double& noise : plot_noise)
      noise = random.normal() * std::sqrt(1.0 * plots / static_cast<double>(runs()));
    std::vector<double> coefficients(model.width());
    for (const std::size_t t : terms) {
      const std::size_t column = model.groups()[t].first;
      const auto variance = static_cast<double>(truth_.fit->solution().variance({{column, 1}})) *
                            (model.is_whole_plot(model.terms()[t]) ? 2 : 1);
      const double size = std::lerp(sizes.least, sizes.most, random.uniform());
      coefficients[column] = (random.chance(0.5) ? size : -size) * std::sqrt(variance);
      planted.insert(model.name(model.terms()[t]));
    }
    std::vector<double> values;
    analysis::SparseRow row;
    for (const doe::Run& run : blank_.runs) {
      model.fill(run, row);
      double& value = values.emplace_back(100 + plot_noise[run.whole_plot] + random.normal());
      for (const auto& [column, x] : row) value += coefficients[column] * static_cast<double>(x);
    }
    return values;
  }

  static analysis::Dataset as_table(const analysis::Dataset& data) {
    analysis::ColumnChoice choice;
    std::string csv = data.runs.back().whole_plot > 0 ? "WP" : "Blocks";
    for (const doe::Factor& factor : data.study.factors) csv += "," + factor.name;
    for (const doe::Response& response : data.study.responses)
      csv += "," + choice.responses.emplace_back(response.name);
    for (std::size_t i = 0; i < data.runs.size(); ++i) {
      csv += fmt::format("\n{}", std::max(data.runs[i].block, data.runs[i].whole_plot));
      for (const double setting : data.runs[i].settings) csv += fmt::format(",{:.6g}", setting);
      for (const std::vector<double>& values : data.values)
        csv += fmt::format(",{:.4f}", values[i]);
    }
    return analysis::dataset_of(Table::parse(csv, "runs.csv"), choice);
  }

  Score judge(const analysis::Analysis& analysis, const std::set<std::string>& planted) const {
    Score score{.found = {0, static_cast<int>(planted.size())}};
    for (const analysis::Effect& effect : analysis.effects) {
      // A main effect is not clearly nothing where its factor interacts, nor a part of a blend.
      const bool is_implied =
          std::ranges::any_of(truth_.effects, [&](const analysis::Effect& real) {
            return planted.contains(real.name) &&
                   (real.term.contains(effect.term) ||
                    (blank_.study.is_mixture() && effect.term.is_main_effect()));
          });
      if (planted.contains(effect.name)) {
        score.found.hits += effect.is_significant() ? 1 : 0;
      } else if (!is_implied) {
        score.false_calls.add(effect.is_significant());
      }
    }
    return score;
  }

  analysis::Formula formula_;
  analysis::Dataset blank_;
  analysis::Analysis truth_;
  int spare_ = 0;
};

}  // namespace tilewise::planted
