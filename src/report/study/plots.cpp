#include "report/study/plots.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "doe/analysis/distributions.hpp"
#include "report/study/tables.hpp"
#include "report/surface_plot.hpp"

namespace tilewise::report {
namespace {

using analysis::Fit;

constexpr std::size_t most_pareto_bars = 15;
constexpr std::size_t most_main_effect_plots = 16;
constexpr std::size_t most_interaction_plots = 4;
constexpr std::size_t least_half_normal_effects = 5;
constexpr std::size_t most_run_dots = 600;
constexpr std::size_t most_surface_marks = 120;
constexpr int curve_steps = 32;
constexpr std::array line_colours{Colour::blue, Colour::orange, Colour::teal, Colour::purple,
                                  Colour::red};

/// The positions below `count`, or an even sample of too many.
std::vector<std::size_t> even_sample(std::size_t count, std::size_t most) {
  std::vector<std::size_t> positions;
  for (std::size_t i = 0; i < std::min(count, most); ++i)
    positions.push_back(count > most ? i * (count - 1) / (most - 1) : i);
  return positions;
}

/// A factor along an axis: levels evenly spaced, or numbers where they belong.
class FactorAxis {
 public:
  FactorAxis(const Fit& fit, std::size_t f)
      : coding_(fit.model().codings()[f]), by_level_(fit.model().by_level(f)) {
    const doe::Factor& factor = fit.model().study().factors[f];
    axis.label = with_unit(factor.name, factor.unit);
    if (by_level_ || coding_.levels.size() <= 3) {
      for (const double level : coding_.levels)
        axis.ticks.push_back({place(level), setting_text(factor, level)});
    }
    for (int step = 0; !by_level_ && step <= curve_steps; ++step)
      settings.push_back(
          std::lerp(coding_.levels.front(), coding_.levels.back(), 1.0 * step / curve_steps));
    if (by_level_) settings = coding_.levels;
  }

  double place(double setting) const {
    return by_level_ ? static_cast<double>(coding_.level(setting)) : setting;
  }
  /// With room for the labels at its ends.
  Axis padded() const {
    Axis wider = axis;
    const double first = place(settings.front());
    const double last = place(settings.back());
    wider.reach = {std::lerp(first, last, -0.08), std::lerp(first, last, 1.08)};
    return wider;
  }

  Axis axis;
  /// At which to draw the model.
  std::vector<double> settings;

 private:
  const analysis::Coding& coding_;
  bool by_level_;
};

/// The model along one factor, and a dot at each of its levels.
void add_profile(std::vector<Series>& series, const Fit& fit, std::size_t f, doe::Settings settings,
                 Series line) {
  const FactorAxis along(fit, f);
  const std::vector<double>& levels = fit.model().codings()[f].levels;
  Series dots{"", Series::Mark::dots, line.colour};
  const auto point_at = [&](double setting) {
    settings[f] = setting;
    const double value = fit.value_at(settings);
    return PlotPoint{along.place(setting), value,
                     run_text(fit.model().study(), settings) + ": " + display(value)};
  };
  for (const double setting : along.settings) line.points.push_back(point_at(setting));
  for (std::size_t i = 0; i < levels.size() && levels.size() <= 16; ++i)
    dots.points.push_back(point_at(levels[i]));
  series.push_back(std::move(line));
  series.push_back(std::move(dots));
}

struct Panel {
  Axis x;
  std::vector<Series> series;
};

std::vector<Html> on_one_scale(const std::vector<Panel>& panels) {
  Axis y;
  for (const Panel& panel : panels) {
    for (const Series& series : panel.series) {
      for (const PlotPoint& point : series.points) {
        if (std::isfinite(point.y)) y.reach.push_back(point.y);
      }
    }
  }
  std::vector<Html> plots;
  for (const Panel& panel : panels)
    plots.push_back(xy_plot(panel.x, y, panel.series, PlotSize::small));
  return plots;
}

/// The factors in the model, by their shares in all of its terms.
std::vector<std::size_t> ranked_factors(const analysis::Analysis& analysis) {
  const analysis::Model& model = analysis.fit->model();
  std::vector<double> shares(model.codings().size(), model.study().is_mixture() ? 0 : -1);
  for (const analysis::Effect* effect : analysis.ranked_effects()) {
    for (const analysis::Part& part : effect->term.parts)
      shares[part.factor] = std::max(shares[part.factor], 0.0) + effect->percent;
  }
  std::vector<std::size_t> factors;
  for (std::size_t f = 0; f < shares.size(); ++f) {
    if (shares[f] >= 0) factors.push_back(f);
  }
  std::ranges::stable_sort(factors, std::greater(), [&](std::size_t f) { return shares[f]; });
  return factors;
}

/// From the blend without a part to that part alone, the others in equal shares.
Panel blend_trace(const Fit& fit, std::size_t f) {
  const std::vector<analysis::Coding>& codings = fit.model().codings();
  const doe::Factor& factor = fit.model().study().factors[f];
  Series line{"", Series::Mark::line};
  for (int step = 0; step <= curve_steps; ++step) {
    const double share = 1.0 * step / curve_steps;
    doe::Settings settings;
    for (const analysis::Coding& coding : codings)
      settings.push_back(coding.setting((1 - share) / static_cast<double>(codings.size() - 1)));
    settings[f] = codings[f].setting(share);
    if (settings[f] <= factor.high() * (1 + 1e-6))
      line.points.push_back({settings[f], fit.value_at(settings)});
  }
  return {{with_unit(factor.name, factor.unit)}, {line}};
}

std::string run_tip(const analysis::Sample& sample, std::size_t run) {
  const doe::Run& of = sample.data->runs[run];
  return fmt::format("run {}: {} at {}", of.number, display(sample.measured[run]),
                     run_text(sample.data->study, of.settings));
}

Surface pair_surface(const Fit& fit, std::size_t a, std::size_t b) {
  const FactorAxis x(fit, a);
  const FactorAxis y(fit, b);
  const doe::Study& study = fit.model().study();
  doe::Settings settings = fit.model().average_run().settings;
  const auto height = [&](double along, double up) {
    settings[a] = along;
    settings[b] = up;
    return settings.size() == 2 && !study.allows(settings) ? analysis::unknown
                                                           : fit.value_at(settings);
  };
  Surface surface{x.axis, y.axis};
  for (const std::size_t j : even_sample(y.settings.size(), curve_steps + 1)) {
    std::vector<SurfacePoint>& row = surface.mesh.emplace_back();
    for (const std::size_t i : even_sample(x.settings.size(), curve_steps + 1))
      row.push_back(
          {x.place(x.settings[i]), y.place(y.settings[j]), height(x.settings[i], y.settings[j])});
  }
  const analysis::Sample& sample = fit.sample();
  for (const std::size_t i : even_sample(sample.runs.size(), most_surface_marks)) {
    const doe::Settings& at = sample.data->runs[sample.runs[i]].settings;
    surface.marks.push_back({{x.place(at[a]), y.place(at[b]), sample.values[sample.runs[i]]},
                             height(at[a], at[b]),
                             run_tip(sample, sample.runs[i])});
  }
  return surface;
}

/// The triangle of blends of three parts, with the others at their least.
Surface blend_surface(const Fit& fit, std::array<std::size_t, 3> parts) {
  const std::vector<analysis::Coding>& codings = fit.model().codings();
  const doe::Study& study = fit.model().study();
  Surface surface;

  doe::Settings settings;
  for (const analysis::Coding& coding : codings) settings.push_back(coding.from);
  std::ranges::sort(parts, {}, [&](std::size_t f) {  // the lowest corner faces the viewer
    doe::Settings pure = settings;
    pure[f] = codings[f].to;
    return fit.value_at(pure);
  });
  for (const std::size_t f : parts) surface.corners.push_back(study.factors[f].name);
  for (int j = 0; j <= curve_steps; ++j) {
    std::vector<SurfacePoint>& row = surface.mesh.emplace_back();
    for (int i = 0; i <= curve_steps; ++i) {
      const double top = 1.0 * j / curve_steps;
      const double right = (1 - top) * i / curve_steps;
      const std::array shares{1 - top - right, right, top};
      for (std::size_t k = 0; k < 3; ++k) settings[parts[k]] = codings[parts[k]].setting(shares[k]);
      row.push_back({right + top / 2, top,
                     study.allows(settings) ? fit.value_at(settings) : analysis::unknown});
    }
  }
  const analysis::Sample& sample = fit.sample();
  for (const std::size_t i : even_sample(sample.runs.size(), most_surface_marks)) {
    const doe::Settings& at = sample.data->runs[sample.runs[i]].settings;
    const auto share = [&](int k) {
      return static_cast<double>(codings[parts[k]].coded(at[parts[k]]));
    };
    if (share(0) + share(1) + share(2) < 0.99) continue;
    surface.marks.push_back({{share(1) + share(2) / 2, share(2), sample.values[sample.runs[i]]},
                             fit.fitted(i),
                             run_tip(sample, sample.runs[i])});
  }
  return surface;
}

}  // namespace

Html pareto_chart(const analysis::Analysis& analysis) {
  std::vector<Bar> bars;
  for (const analysis::Effect* effect : analysis.ranked_effects()) {
    if (bars.size() == most_pareto_bars) break;
    const bool is_clear = effect->is_significant() || std::isnan(effect->p_value);
    bars.push_back({effect->name, effect->percent, fmt::format("{:.1f}%", effect->percent),
                    is_clear ? Colour::blue : Colour::grey});
  }
  const double rest = 100 * (1 - analysis.r2);
  if (analysis.fit->residual().df > 0)
    bars.push_back({"unexplained", rest, fmt::format("{:.1f}%", rest), Colour::orange});
  return bar_chart(bars);
}

std::vector<Html> half_normal_plots(const analysis::Analysis& analysis) {
  std::vector<const analysis::Effect*> effects = analysis.ranked_effects();
  // Whole plots have a noise of their own, and so would lie on another line.
  std::erase_if(effects, [&](const analysis::Effect* effect) {
    return effect->squares.df != 1 || std::isnan(effect->spread) ||
           analysis.fit->model().is_whole_plot(effect->term);
  });
  if (effects.size() < least_half_normal_effects) return {};
  // Each is scaled to have the standard error of the most precise.
  const analysis::Effect& unit = *std::ranges::min(effects, {}, &analysis::Effect::spread);
  const auto size_of = [&](const analysis::Effect* effect) {
    return std::sqrt(effect->squares.sum) * unit.spread;
  };
  const auto count = static_cast<double>(effects.size());
  Series clear{"stands out", Series::Mark::dots, Colour::blue};
  Series quiet{"could be noise", Series::Mark::dots, Colour::grey};
  double rank = count;
  double captioned = HUGE_VAL;
  for (const analysis::Effect* effect : effects) {
    PlotPoint point{size_of(effect), analysis::normal_quantile(0.5 + (rank-- - 0.5) / count / 2),
                    effect->name + ": " + display(effect->size)};
    const bool has_room = point.x > size_of(effects.front()) / 4 && point.y < captioned - 0.1;
    if (has_room) {
      point.caption = effect->name;
      captioned = point.y;
    }
    (effect->is_significant() ? clear : quiet).points.push_back(std::move(point));
  }
  const double top = analysis::normal_quantile(1 - 0.25 / count);
  const double noise =
      analysis.name == analysis.fitted_name() ? unit.std_error : unit.spread * analysis.rmse;
  const Series guide{"", Series::Mark::line, Colour::grey, {{0, 0}, {top * noise, top}}};
  return {xy_plot({"size of the effect on " + fitted_label(analysis)}, {"half-normal quantile"},
                  {guide, quiet, clear})};
}

std::vector<Html> main_effect_plots(const analysis::Analysis& analysis) {
  const Fit& fit = *analysis.fit;
  std::vector<Panel> panels;
  for (const std::size_t f : ranked_factors(analysis)) {
    if (panels.size() == most_main_effect_plots) break;
    if (fit.model().study().is_mixture()) {
      panels.push_back(blend_trace(fit, f));
      continue;
    }
    panels.push_back({FactorAxis(fit, f).padded()});
    add_profile(panels.back().series, fit, f, fit.model().average_run().settings,
                {"", Series::Mark::line});
  }
  return on_one_scale(panels);
}

std::vector<Html> interaction_plots(const analysis::Analysis& analysis) {
  const Fit& fit = *analysis.fit;
  const analysis::Model& model = fit.model();
  std::vector<Panel> panels;
  for (const analysis::Effect* effect : analysis.ranked_effects()) {
    if (panels.size() == most_interaction_plots || model.study().is_mixture()) break;
    if (effect->term.parts.size() != 2 || effect->term.degree() != 2) continue;
    std::size_t along = effect->term.parts[0].factor;
    std::size_t lines = effect->term.parts[1].factor;
    if (model.codings()[lines].levels.size() > model.codings()[along].levels.size())
      std::swap(along, lines);
    panels.push_back({FactorAxis(fit, along).padded()});
    const std::vector<double>& levels = model.codings()[lines].levels;
    doe::Settings settings = model.average_run().settings;
    std::size_t line = 0;
    for (const std::size_t i :
         even_sample(levels.size(), model.by_level(lines) ? line_colours.size() : 3)) {
      settings[lines] = levels[i];
      add_profile(panels.back().series, fit, along, settings,
                  {run_text(model.study(), settings), Series::Mark::line, line_colours.at(line++)});
    }
  }
  return on_one_scale(panels);
}

std::vector<Html> residual_plots(const analysis::Analysis& analysis) {
  const Fit& fit = *analysis.fit;
  const analysis::Sample& sample = *analysis.sample;
  if (fit.residual().df == 0 || fit.residual().sum == 0) return {};
  Series by_fit;
  Series by_order;
  for (const std::size_t i : even_sample(sample.runs.size(), most_run_dots)) {
    const std::size_t run = sample.runs[i];
    const double residual = sample.values[run] - fit.fitted(i);
    by_fit.points.push_back({fit.fitted(i), residual, run_tip(sample, run)});
    by_order.points.push_back({1.0 * sample.data->runs[run].number, residual,
                               fmt::format("run {}", sample.data->runs[run].number)});
  }
  Series by_rank = by_order;
  std::ranges::sort(by_rank.points, {}, &PlotPoint::y);
  const auto count = static_cast<double>(by_rank.points.size());
  double rank = 0;
  for (PlotPoint& point : by_rank.points)
    point.x = analysis::normal_quantile((++rank - 0.375) / (count + 0.25));

  const auto plot = [](const Axis& x, const Series& dots, double slope) {
    const auto [first, last] = std::ranges::minmax(dots.points, {}, &PlotPoint::x);
    const Series guide{"",
                       Series::Mark::line,
                       Colour::grey,
                       {{first.x, slope * first.x}, {last.x, slope * last.x}}};
    return xy_plot(x, {"residual"}, {guide, dots}, PlotSize::small);
  };
  return {plot({"fitted value"}, by_fit, 0), plot({"run", Axis::Scale::counting}, by_order, 0),
          plot({"normal quantile"}, by_rank, std::sqrt(fit.residual().sum / sample.total.df))};
}

std::vector<Html> response_surface_plots(const analysis::Analysis& analysis) {
  const Fit& fit = *analysis.fit;
  const doe::Study& study = fit.model().study();
  std::vector<std::size_t> factors = ranked_factors(analysis);
  // A search's parameter with two values is a switch, with nothing between them.
  const std::size_t least_levels =
      analysis.sample->data->source == analysis::Dataset::Source::search ? 3 : 2;
  std::erase_if(factors, [&](std::size_t f) {
    return !study.factors[f].numeric() || fit.model().codings()[f].levels.size() < least_levels;
  });
  std::vector<Surface> surfaces;
  if (study.is_mixture() && factors.size() >= 3)
    surfaces.push_back(blend_surface(fit, {factors[0], factors[1], factors[2]}));
  for (std::size_t i = 1; !study.is_mixture() && i < std::min<std::size_t>(factors.size(), 3); ++i)
    surfaces.push_back(pair_surface(fit, factors.front(), factors[i]));
  std::vector<Html> plots;
  for (Surface& surface : surfaces) {
    surface.z.label = fitted_label(analysis);
    plots.push_back(contour_plot(surface));
    plots.push_back(surface_plot(surface));
  }
  return plots;
}

std::vector<Html> trade_off_plots(const analysis::Optimum& compromise) {
  const analysis::Analysis& first = *compromise.analyses.front();
  const auto axis_of = [](const analysis::Analysis& of) {
    return Axis{with_unit(of.response->name, of.response->unit)};
  };
  std::vector<Html> plots;
  for (std::size_t r = 1; r < compromise.analyses.size(); ++r) {
    const analysis::Analysis& other = *compromise.analyses[r];
    std::vector<Series> series{{"each run", Series::Mark::dots, Colour::grey}};
    for (const std::size_t run : even_sample(first.sample->values.size(), most_run_dots))
      series[0].points.push_back(
          {first.sample->measured[run], other.sample->measured[run], run_tip(*first.sample, run)});
    const auto add = [&](const char* label, Colour colour, const analysis::Candidate& candidate) {
      series.push_back({label,
                        Series::Mark::dots,
                        colour,
                        {{candidate.responses[0].value, candidate.responses[r].value,
                          run_text(first.sample->data->study, candidate.settings)}}});
    };
    if (compromise.predicted) add("predicted optimum", Colour::blue, *compromise.predicted);
    if (!compromise.observed.empty()) add("best run", Colour::orange, compromise.observed.front());
    plots.push_back(xy_plot(axis_of(first), axis_of(other), series));
  }
  return plots;
}

}  // namespace tilewise::report
