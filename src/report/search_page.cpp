#include <algorithm>

#include "base/text.hpp"
#include "report/parameter_plot.hpp"
#include "report/plot.hpp"
#include "report/result_tables.hpp"
#include "report/search_report.hpp"
#include "tune/analysis.hpp"

namespace tilewise::report {
namespace {

// More dots than this add megabytes, and show nothing more.
constexpr std::size_t most_dots = 3000;
constexpr std::size_t most_listed = 10;
constexpr std::size_t most_listed_failures = 200;

Axis metric_axis(const Objective& objective) {
  return {metric_heading(objective.metric), Axis::Scale::automatic};
}

double value_of(const Record* record, const Objective& objective) {
  return record->measurement.metrics.at(objective.metric);
}

/// A dot for each record, or for an even sample of very many. `x` gives a record's abscissa.
template <typename Abscissa>
std::vector<PlotPoint> record_dots(const Results& results,
                                   const std::vector<const Record*>& records, const Abscissa& x,
                                   const Objective& y) {
  std::vector<PlotPoint> dots;
  for (std::size_t i = 0; i < records.size(); i += (records.size() / most_dots) + 1) {
    const double value = value_of(records[i], y);
    dots.push_back({x(records[i]), value,
                    metric_text(y.metric, value) + ": " +
                        settings_text(records[i]->configuration, results.parameters)});
  }
  return dots;
}

class SearchPage {
 public:
  SearchPage(Page& page, const SearchOutcome& outcome)
      : outcome_(outcome),
        results_(outcome.results),
        objective_(results_.objectives.front()),
        ranked_(ranked_records(results_)),
        page_(page) {}

  void add_all() {
    if (!outcome_.finalists.empty()) {
      add_headlines();
      add_winner();
      add_convergence();
      add_importance();
      add_parameters();
      for (std::size_t i = 1; i < results_.objectives.size(); ++i)
        add_trade_off(results_.objectives[i]);
      add_tables();
    }
    add_failures();
    add_method();
  }

 private:
  double position_of(const Record* record) const {
    return static_cast<double>(record - results_.records.data() + 1);
  }
  std::string figure(double value) const { return metric_text(objective_.metric, value); }

  void add_headlines() {
    const Finalist& winner = outcome_.finalists.front();
    page_.add_stat("Best " + objective_.metric, figure(winner.estimate.median),
                   winner.rounds > 1
                       ? figure(winner.estimate.low) + " to " + figure(winner.estimate.high)
                       : "measured once");
    if (outcome_.untuned) add_gain_over_default(outcome_.untuned->measurement);
    const double typical = value_of(ranked_[ranked_.size() / 2], objective_);
    if (const double best = winner.estimate.median; best > 0 && typical > 0) {
      page_.add_stat("Gain",
                     fmt::format("{:.2f}×", objective_.maximize ? best / typical : typical / best),
                     "over the median of those tried");
    }
    page_.add_stat("Evaluations", std::to_string(results_.records.size()),
                   fmt::format("of {}; {} failed", outcome_.space_size.text(),
                               results_.records.size() - ranked_.size()));
    const auto found =
        std::ranges::find(results_.records, winner.configuration, &Record::configuration);
    page_.add_stat("Found at evaluation", fmt::format("{}", position_of(&*found)),
                   "strategy: " + outcome_.strategy);
  }

  void add_gain_over_default(const Measurement& untuned) {
    if (const std::optional<double> gain = outcome_.gain()) {
      page_.add_stat("Gain over the default", fmt::format("{:.2f}×", *gain),
                     "which gives " + figure(untuned.metrics.at(objective_.metric)));
    } else if (!untuned.ok()) {
      page_.add_stat("The default", status_name(untuned.status), gist(untuned.message));
    }
  }

  void add_parameters() {
    const std::vector<Html> plots = parameter_plots(results_);
    if (plots.empty()) return;
    page_.add_card(
        "Each parameter",
        "The line joins each value's best. Red dots are failures, drawn beyond the worst result.",
        gallery(plots, true));
  }

  void add_failures() {
    const ResultTable kinds = failures_table(results_);
    if (kinds.rows().empty()) return;
    ResultTable each({{"failure"}, {"configuration"}, {"message"}});
    for (const auto& [configuration, measurement, run, timestamp] : results_.records) {
      if (measurement.ok() || each.rows().size() == most_listed_failures) continue;
      each.add_row({status_name(measurement.status),
                    settings_text(configuration, results_.parameters), gist(measurement.message)});
    }
    const bool has_all = each.rows().size() + ranked_.size() == results_.records.size();
    Html body = html_table(kinds);
    body += folded(has_all ? "Each failure" : fmt::format("The first {}", most_listed_failures),
                   html_table(each));
    page_.add_card("Failures", "", body);
  }

  void add_winner() {
    std::vector<std::pair<std::string, std::string>> settings;
    for (const std::string& name : results_.parameters) {
      settings.emplace_back(name, outcome_.finalists.front().configuration.at(name).text());
    }
    page_.add_card("Best configuration", "", chips(settings));
  }

  void add_convergence() {
    std::vector<PlotPoint> best_so_far;
    for (const Record* record : ranked_) {  // from the best back to the first
      if (best_so_far.empty() || position_of(record) < best_so_far.back().x) {
        best_so_far.push_back({position_of(record), value_of(record, objective_)});
      }
    }
    std::ranges::reverse(best_so_far);
    best_so_far.push_back({static_cast<double>(results_.records.size()), best_so_far.back().y});
    const auto position = [&](const Record* record) { return position_of(record); };
    page_.add_card("Convergence",
                   fmt::format("{} is better. Point at a dot for its configuration.",
                               objective_.maximize ? "Higher" : "Lower"),
                   xy_plot({"evaluation", Axis::Scale::counting}, metric_axis(objective_),
                           {{"each evaluation", Series::Mark::dots, Colour::grey,
                             record_dots(results_, ranked_, position, objective_)},
                            {"best so far", Series::Mark::steps, Colour::blue, best_so_far}}),
                   Page::Width::half);
  }

  void add_importance() {
    std::vector<Bar> bars;
    double rest = 1;
    for (const auto& [parameter, share] : parameter_importance(results_)) {
      bars.push_back({parameter, share, fmt::format("{:.0f}%", 100 * share)});
      rest -= share;
    }
    if (bars.empty()) return;
    bars.push_back({"interactions and noise", rest, fmt::format("{:.0f}%", 100 * std::abs(rest)),
                    Colour::grey});
    page_.add_card(
        "Parameter importance",
        fmt::format("Each one's share of the variation in {}. It describes the configurations "
                    "that were tried, which a search does not choose evenly.",
                    objective_.metric),
        bar_chart(bars), Page::Width::half);
  }

  void add_trade_off(const Objective& other) {
    const auto first = [&](const Record* record) { return value_of(record, objective_); };
    const std::vector<PlotPoint> front =
        record_dots(results_, pareto_front(results_), first, other);
    std::vector<Series> series{{"each evaluation", Series::Mark::dots, Colour::grey,
                                record_dots(results_, ranked_, first, other)},
                               {"Pareto front", Series::Mark::dots, Colour::orange, front}};
    if (results_.objectives.size() == 2)
      series.push_back({"", Series::Mark::steps, Colour::orange, front});
    page_.add_card(fmt::format("{} against {}", other.metric, objective_.metric),
                   "On the front, no objective improves unless another worsens.",
                   xy_plot(metric_axis(objective_), metric_axis(other), series), Page::Width::half);
  }

  void add_tables() {
    if (results_.objectives.size() > 1) {
      page_.add_card("Pareto front", "",
                     html_table(configurations_table(results_, pareto_front(results_))),
                     Page::Width::half);
    }
    if (const int rounds = outcome_.finalists.front().rounds; rounds > 1) {
      page_.add_card("The leaders, timed again",
                     fmt::format("Medians of {} rounds, taken in turn. Where the intervals "
                                 "overlap, the order is uncertain.",
                                 rounds),
                     html_table(finalists_table(results_, outcome_.finalists)));
    }
    page_.add_card("Best of the search", "",
                   html_table(configurations_table(
                       results_, std::span(ranked_).first(std::min(ranked_.size(), most_listed)))));
  }

  void add_method() {
    std::vector<std::pair<std::string, std::string>> facts{
        {"timing", results_.experiment.method},
        {"versions", results_.experiment.versions},
        {"ended because", std::string(stop_text(outcome_.stop))}};
    std::erase_if(facts, [](const auto& fact) { return fact.second.empty(); });
    page_.add_card("Method", "", chips(facts));
  }

  const SearchOutcome& outcome_;
  const Results& results_;
  const Objective& objective_;
  std::vector<const Record*> ranked_;
  Page& page_;
};

}  // namespace

void add_search(Page& page, const SearchOutcome& outcome) { SearchPage(page, outcome).add_all(); }

std::string search_page(const SearchOutcome& outcome) {
  const Experiment& experiment = outcome.results.experiment;
  std::vector<std::string> subtitle{experiment.device, settings_text(experiment.problem)};
  std::erase(subtitle, "");
  Page page("Tuning report", experiment.kernel, join(subtitle, " · "));
  add_search(page, outcome);
  return page.render();
}

}  // namespace tilewise::report
