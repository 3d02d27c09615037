#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "base/text.hpp"
#include "report/study/findings.hpp"
#include "report/study/plots.hpp"
#include "report/study/summary.hpp"

namespace tilewise::report {
namespace {

constexpr std::size_t most_listed_runs = 500;

std::string design_text(const analysis::Dataset& data) {
  if (data.source == analysis::Dataset::Source::table) return "from a table";
  if (data.source == analysis::Dataset::Source::search) return "chosen by a search";
  std::string name(doe::name_of(data.study.design.operation));
  std::ranges::replace(name, '_', ' ');
  return name;
}

Html setting_chips(const doe::Study& study, const doe::Settings& settings) {
  std::vector<std::pair<std::string, std::string>> pairs;
  for (std::size_t f = 0; f < settings.size(); ++f)
    pairs.emplace_back(study.factors[f].name, setting_text(study.factors[f], settings[f]));
  return chips(pairs);
}

class StudyPage {
 public:
  explicit StudyPage(const analysis::Inquiry& inquiry)
      : data_(inquiry.data()),
        analyses_(inquiry.analyses()),
        page_("Experiment report", data_.study.name.empty() ? "Experiment" : data_.study.name,
              data_.study.description) {
    for (const analysis::Analysis& analysis : analyses_) {
      if (analysis.fit && !data_.undirected.contains(analysis.response->name))
        optima_.emplace(&analysis, analysis::optimize({&analysis}));
    }
    if (analyses_.size() > 1 && data_.undirected.empty())
      compromise_ = analysis::optimize_together(analyses_);
    if (compromise_ && !compromise_->is_compromise()) compromise_.reset();
  }

  std::string render() {
    add_headlines();
    add_findings();
    add_design();
    for (const analysis::Analysis& analysis : analyses_) {
      if (analysis.fit) add_response(analysis);
    }
    if (compromise_) add_trade_off(*compromise_);
    return page_.render();
  }

 private:
  void add_headlines() {
    page_.add_stat("Runs", std::to_string(data_.runs.size()), design_text(data_));
    for (const auto& [analysis, optimum] : optima_) {
      const doe::Response& response = *analysis->response;
      page_.add_stat("Best " + with_unit(response.name, response.unit),
                     display(optimum.ideals.front()), goal_text(response));
    }
    if (compromise_ && !compromise_->observed.empty()) {
      const analysis::Candidate& best = compromise_->observed.front();
      page_.add_stat("Best compromise", fmt::format("Run {}", best.run),
                     fmt::format("desirability {:.4f}", best.overall));
    } else if (const auto ranked = analyses_.front().ranked_effects(); !ranked.empty()) {
      page_.add_stat("Largest effect", ranked.front()->name,
                     fmt::format("{:.0f}% of the variation", ranked.front()->percent));
    }
  }

  void add_findings() {
    Html body = cautions(data_.warnings);
    for (const analysis::Analysis& analysis : analyses_) {
      std::vector<std::string> sentences = findings(analysis);
      if (optima_.contains(&analysis)) sentences.push_back(optimum_finding(optima_.at(&analysis)));
      if (analyses_.size() > 1) body += subheading(analysis.response->name);
      body += bullet_list(sentences);
    }
    if (compromise_) {
      body += subheading("Together");
      body += bullet_list({optimum_finding(*compromise_)});
    }
    page_.add_card("Key findings", "", body);
  }

  void add_design() {
    Html body = html_table(factors_table(data_));
    std::vector<std::pair<std::string, std::string>> fixed = data_.study.fixed_factors;
    for (const Expression& constraint : data_.study.constraints)
      fixed.emplace_back("constraint", constraint.text());
    if (!fixed.empty()) body += chips(fixed);
    body += folded(data_.runs.size() > most_listed_runs
                       ? fmt::format("The first {} runs", most_listed_runs)
                       : "Every run",
                   html_table(runs_table(data_, most_listed_runs)));
    page_.add_card("Design", dataset_text(data_) + ".", body);
  }

  void add_gallery(std::string_view heading, std::string_view note, const std::vector<Html>& plots,
                   bool small) {
    if (!plots.empty()) page_.add_card(heading, note, gallery(plots, small));
  }

  void add_response(const analysis::Analysis& analysis) {
    const bool has_goal = optima_.contains(&analysis);
    const doe::Response& response = *analysis.response;
    const bool is_mixture = data_.study.is_mixture();
    std::vector<std::string> remarks{response.description, has_goal ? goal_text(response) : ""};
    if (!analysis.sample->transform.is_identity())
      remarks.push_back("the plots are of " + analysis.fitted_name());
    std::erase(remarks, "");
    page_.add_section(with_unit(response.name, response.unit), join(remarks, " · "));
    page_.add_card("What matters",
                   "A Pareto chart of each term's share of the variation. Grey ones could be noise "
                   "(p ≥ 0.05).",
                   pareto_chart(analysis), Page::Width::half);
    page_.add_card(
        "Best settings",
        has_goal
            ? ""
            : fmt::format("Nothing says which way is better. Add --goal {0}:max or --goal {0}:min.",
                          response.name),
        has_goal ? optimum_body(optima_.at(&analysis)) : Html(), Page::Width::half);
    add_gallery(
        "Main effects",
        is_mixture ? "The model as one part grows, the others in equal shares."
                   : "The model along each factor, with the others averaged. Steeper matters more.",
        main_effect_plots(analysis), true);
    add_gallery("Interactions",
                "The strongest pairs. Where the lines aren't parallel, one factor's effect depends "
                "on the other.",
                interaction_plots(analysis), true);
    add_gallery("Half-normal plot",
                "Effects that are only noise follow the line. Real ones lie to its right.",
                half_normal_plots(analysis), false);
    add_gallery("Response surfaces",
                is_mixture ? "The model over blends of three parts. The dots are the observed runs."
                           : "The model with the other factors averaged. The dots are the observed "
                             "runs, in which those factors vary.",
                response_surface_plots(analysis), false);
    add_gallery("Residuals",
                "What the model misses. The first two should show no pattern, and the third should "
                "follow its line.",
                residual_plots(analysis), true);
    add_statistics(analysis);
  }

  Html optimum_body(const analysis::Optimum& optimum) const {
    Html body;
    if (optimum.predicted) {
      body +=
          subheading(optimum.is_compromise() ? fmt::format("Predicted optimum, desirability {:.4f}",
                                                           optimum.predicted->overall)
                                             : "Predicted optimum");
      body += setting_chips(data_.study, optimum.predicted->settings);
      body += html_table(candidate_table(optimum, *optimum.predicted));
    }
    body += cautions(optimum.notes);
    body += subheading("Best runs");
    body += html_table(best_runs_table(optimum));
    return body;
  }

  void add_statistics(const analysis::Analysis& analysis) {
    const Analyses one(&analysis, 1);
    Html body = html_table(effects_table(one, Reader::person));
    body += cautions(analysis.notes);
    const auto fold = [&](std::string_view summary, const ResultTable& table) {
      if (!table.rows().empty()) body += folded(summary, html_table(table));
    };
    fold("Runs to add", further_runs_table(one, Reader::person));
    fold("Analysis of variance (type II)", anova_table(one, Reader::person));
    fold("Statistics by level", levels_table(one, Reader::person));
    if (!analysis.equation.empty()) {
      Html equation = html_table(equation_table(one, Reader::person));
      body += folded("Equation", equation += bullet_list({equation_coding(analysis)}));
    }
    const auto figure = [](double value) { return display(figure_cell(value), 4); };
    page_.add_card("Effects",
                   fmt::format("R² {}, adjusted {}, predicted {}.", figure(analysis.r2),
                               figure(analysis.adjusted_r2), figure(analysis.predicted_r2)),
                   body);
  }

  void add_trade_off(const analysis::Optimum& compromise) {
    page_.add_section(
        "Trade-off",
        "Each response scores from 0 to 1. The desirability D is their weighted geometric mean.");
    Html body = gallery(trade_off_plots(compromise), false);
    if (!compromise.observed.empty()) {
      body += subheading(fmt::format("What run {} gives up", compromise.observed.front().run));
      body += html_table(candidate_table(compromise, compromise.observed.front()));
    }
    page_.add_card("The runs", "", body);
    page_.add_card("Best compromise", "", optimum_body(compromise));
  }

  const analysis::Dataset& data_;
  Analyses analyses_;
  /// For each response that varies and has a direction.
  std::map<const analysis::Analysis*, analysis::Optimum> optima_;
  std::optional<analysis::Optimum> compromise_;
  Page page_;
};

}  // namespace

std::string study_page(const analysis::Inquiry& inquiry) { return StudyPage(inquiry).render(); }

}  // namespace tilewise::report
