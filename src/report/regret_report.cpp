#include "report/regret_report.hpp"

#include <fmt/core.h>

#include "base/text.hpp"
#include "report/kernel_tables.hpp"
#include "report/plot.hpp"

namespace tilewise::report {
namespace {

using learn::Regrets;
using learn::SelectorRegrets;
using learn::TimedProblem;

constexpr std::size_t worst_picks_shown = 10;

Colour selector_colour(std::size_t index) {
  constexpr Colour colours[] = {Colour::blue,   Colour::orange, Colour::teal,
                                Colour::purple, Colour::red,    Colour::grey};
  return colours[index % std::size(colours)];
}

std::string regret_text(double share) { return fmt::format("{:.1f}%", 100 * share); }

std::string regret_interval(const learn::Statistic& statistic) {
  return fmt::format("{:.1f}–{:.1f}", 100 * statistic.low, 100 * statistic.high);
}

Html regret_distribution(const RegretStudy& study) {
  constexpr double widest_percent = 30;
  std::vector<Series> all;
  for (const SelectorRegrets& selector : study.selectors) {
    std::vector<Regrets> sorted = selector.regrets;
    std::ranges::sort(sorted, {}, &Regrets::first);
    Series series{selector.name, Series::Mark::steps, selector_colour(all.size()), {{0, 0}}};
    for (std::size_t i = 0; i < sorted.size() && 100 * sorted[i].first <= widest_percent; ++i) {
      series.points.push_back({100 * sorted[i].first, 100.0 * static_cast<double>(i + 1) /
                                                          static_cast<double>(sorted.size())});
    }
    series.points.push_back({widest_percent, series.points.back().y});
    all.push_back(std::move(series));
  }
  return xy_plot({"regret (%)"}, {.label = "problems within it (%)", .reach = {0, 100}}, all);
}

Html regret_by_time(const RegretStudy& study) {
  std::vector<Series> all;
  for (const SelectorRegrets& selector : study.selectors) {
    Series series{selector.name, Series::Mark::dots, selector_colour(all.size())};
    for (std::size_t i = 0; i < selector.regrets.size(); ++i) {
      const TimedProblem& timed = study.timings.problems[i];
      const double regret = selector.regrets[i].first;
      series.points.push_back({timed.timings.front().microseconds, 1 + regret,
                               fmt::format("{}: {}", timed.task.describe(), regret_text(regret))});
    }
    all.push_back(std::move(series));
  }
  return xy_plot({"best time (µs)", Axis::Scale::log}, {"pick ÷ best", Axis::Scale::automatic},
                 all);
}

Html worst_picks(const RegretStudy& study) {
  const std::vector<Regrets>& regrets = study.selectors.front().regrets;
  const auto order =
      ops::places_by(regrets.size(), [&](std::size_t i) { return -regrets[i].first; });
  std::vector<Bar> bars;
  for (const std::size_t i : std::span(order).first(std::min(order.size(), worst_picks_shown))) {
    bars.push_back({study.timings.problems[i].task.describe(), regrets[i].first,
                    regret_text(regrets[i].first)});
  }
  return bar_chart(bars);
}

}  // namespace

ResultTable regret_table(const RegretStudy& study, std::span<const learn::ProblemGroup> groups,
                         Format format) {
  std::vector<Column> columns{{"group"}, {"problems"}, {"selector"}};
  for (const auto& [key, heading] : learn::statistic_names) {
    columns.push_back({key, {}, heading});
    if (format == Format::table) continue;
    columns.push_back({std::string(key) + "_low"});
    columns.push_back({std::string(key) + "_high"});
  }
  ResultTable table(std::move(columns));
  for (const learn::ProblemGroup& group : groups) {
    for (const SelectorRegrets& selector : study.selectors) {
      std::vector<Cell> cells{group.name, group.members.size(), selector.name};
      for (const learn::Statistic& one : learn::summarise(group.of(selector))) {
        if (format == Format::table) {
          cells.emplace_back(fmt::format("{} ({})", regret_text(one.value), regret_interval(one)));
        } else {
          cells.insert(cells.end(), {one.value, one.low, one.high});
        }
      }
      table.add_row(std::move(cells));
    }
  }
  return table;
}

ResultTable problem_regret_table(const RegretStudy& study, Format format) {
  KernelTable table(
      format, study.timings.family(),
      {{"kernels"}, {"best_us", 2}, {"selector"}, {"regret"}, {"best_of_4"}, {"best_of_8"}});
  const auto share = [&](double value) {
    return format == Format::table ? Cell(regret_text(value)) : Cell(value);
  };
  for (std::size_t i = 0; i < study.timings.problems.size(); ++i) {
    const TimedProblem& timed = study.timings.problems[i];
    for (const SelectorRegrets& selector : study.selectors) {
      const Regrets& regrets = selector.regrets[i];
      table.add(timed.task,
                {timed.timings.size(), timed.timings.front().microseconds, selector.name,
                 share(regrets.first), share(regrets.of_4), share(regrets.of_8)});
    }
  }
  return table.take();
}

std::string regret_page(const RegretStudy& study) {
  const learn::Timings& timings = study.timings;
  const SelectorRegrets& first = study.selectors.front();
  Page page("Selector evaluation", join(timings.origins, ", "),
            fmt::format("{} timings of {} kernels on {} problems", timings.count(),
                        timings.family().facts.name, timings.problems.size()));
  const learn::RegretSummary summary = learn::summarise(first.regrets);
  for (std::size_t i = 0; i < summary.size(); ++i) {
    page.add_stat(learn::statistic_names[i].heading, regret_text(summary[i].value),
                  fmt::format("{}, {}%", first.name, regret_interval(summary[i])));
  }
  page.add_card("How often a pick is close", "Higher and further left is better.",
                regret_distribution(study), Page::Width::half);
  page.add_card("Picks by size of problem", "A dot for each problem.", regret_by_time(study),
                Page::Width::half);
  page.add_card("Regret",
                "The pick's time over the best measured time, less 1. In brackets are 95% "
                "intervals, from resampling the problems.",
                html_table(regret_table(study, problem_groups(timings), Format::table)));
  Html worst = worst_picks(study);
  worst += folded("Every problem", html_table(problem_regret_table(study, Format::table)));
  page.add_card("The worst picks", "Of " + first.name + ".", worst);
  return page.render();
}

}  // namespace tilewise::report
