#include "doe/design.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "base/text.hpp"
#include "doe/designs/layout.hpp"
#include "doe/designs/python_random.hpp"

namespace tilewise::doe {
namespace {

/// Runs that stay together: a whole plot, or else all of a block.
using Plot = std::vector<Settings>;

Layout make_layout(const Study& study, std::uint64_t seed) {
  switch (study.design.operation) {
    case Operation::full_factorial: return full_factorial(study);
    case Operation::fractional_factorial: return fractional_factorial(study);
    case Operation::plackett_burman: return plackett_burman(study);
    case Operation::latin_hypercube: return latin_hypercube(study, seed);
    case Operation::central_composite: return central_composite(study);
    case Operation::box_behnken: return box_behnken(study);
    case Operation::definitive_screening: return definitive_screening(study);
    case Operation::taguchi: return taguchi(study);
    case Operation::d_optimal: return d_optimal(study, seed);
    case Operation::mixture_simplex_lattice: return simplex_lattice(study);
    case Operation::mixture_simplex_centroid: return simplex_centroid(study);
    case Operation::linear_sweep:
    case Operation::log_sweep: return sweep(study);
    case Operation::split_plot: return split_plot(study);
  }
  fail("unknown operation");
}

void apply_constraints(const Study& study, Layout& layout) {
  const std::size_t before = layout.points.size();
  std::erase_if(layout.points, [&](const Settings& point) { return !is_possible(study, point); });
  const std::string_view cause = study.constraints.empty() ? "upper bounds" : "constraints";
  if (layout.points.empty()) unsuitable(study, "the {} rule out all {} runs", cause, before);
  if (layout.points.size() == before) return;
  layout.notes.push_back(
      fmt::format("The {} rule out {} of {} runs, so the design may have lost its balance.", cause,
                  before - layout.points.size(), before));
}

std::vector<Plot> plots_of(const Study& study, const std::vector<Settings>& points) {
  std::map<Settings, std::size_t> positions;
  std::vector<Plot> plots;
  for (const Settings& point : points) {
    Settings held;
    for (std::size_t i = 0; i < point.size(); ++i) {
      if (study.factors[i].whole_plot) held.push_back(point[i]);
    }
    const auto [position, fresh] = positions.try_emplace(held, plots.size());
    (fresh ? plots.emplace_back() : plots[position->second]).push_back(point);
  }
  return plots;
}

/// Factors without a middle take their levels in turn, and whole-plot factors keep the plot's.
Settings center_point(const Study& study, Settings point, std::size_t turn) {
  if (study.is_mixture()) return even_blend(study);
  for (std::size_t i = 0; i < point.size(); ++i) {
    const Factor& factor = study.factors[i];
    if (factor.whole_plot) continue;
    point[i] =
        has_middle(factor) ? setting_at(factor, 0) : factor.setting(turn % factor.levels.size());
  }
  return point;
}

void add_center_points(const Study& study, std::vector<Plot>& plots,
                       std::vector<std::string>& notes) {
  const int wanted = study.design.center_points;
  if (wanted == 0) return;
  if (std::ranges::none_of(study.factors,
                           [](const Factor& f) { return has_middle(f) && !f.whole_plot; })) {
    unsuitable(study, "replicate_center needs a factor that has a middle; make one continuous");
  }
  int refused = 0;
  for (Plot& plot : plots) {
    for (int turn = 0; turn < wanted; ++turn) {
      Settings point = center_point(study, plot.front(), turn);
      if (is_possible(study, point)) {
        plot.push_back(std::move(point));
      } else {
        ++refused;
      }
    }
  }
  if (refused > 0) notes.push_back(fmt::format("{} centre points are ruled out.", refused));
}

/// One block's plots, in standard order.
std::vector<Plot> block_of(const Study& study, Layout& layout) {
  const DesignOptions& options = study.design;
  std::vector<Plot> plots = plots_of(study, layout.points);
  const double block_size = static_cast<double>(layout.points.size()) * options.replicates +
                            static_cast<double>(plots.size()) * options.center_points;
  check_size(study, block_size * options.whole_plot_replicates * options.blocks);
  const auto repeat = [](auto& items, int times) {
    const auto once = items;
    for (int i = 1; i < times; ++i) items.insert(items.end(), once.begin(), once.end());
  };
  for (Plot& plot : plots) repeat(plot, options.replicates);
  add_center_points(study, plots, layout.notes);
  repeat(plots, options.whole_plot_replicates);
  return plots;
}

void append_block(const Study& study, std::vector<Plot> plots, PythonRandom& random, Design& design,
                  bool is_new = true) {
  const bool shuffled = design.seed || design.unseeded;
  const Run last = design.runs.empty() ? Run{.block = 0} : design.runs.back();
  int whole_plot = last.whole_plot;
  if (shuffled) random.shuffle(plots);
  for (Plot& plot : plots) {
    if (shuffled) random.shuffle(plot);
    if (study.design.operation == Operation::split_plot) ++whole_plot;
    for (Settings& point : plot) {
      const int number = static_cast<int>(design.runs.size()) + 1;
      design.runs.push_back({number, std::move(point), last.block + (is_new ? 1 : 0), whole_plot});
    }
  }
}

void note_fractional_settings(const Study& study, Design& design) {
  const auto is_whole = [](double number) { return number == std::trunc(number); };
  std::vector<std::string> names;
  for (std::size_t i = 0; i < study.factors.size() && !study.is_mixture(); ++i) {
    const Factor& factor = study.factors[i];
    const auto spelt_whole = [](const std::string& level) { return to_integer(level).has_value(); };
    if (std::ranges::all_of(factor.levels, spelt_whole) &&
        !std::ranges::all_of(design.runs, is_whole,
                             [&](const Run& run) { return run.settings[i]; })) {
      names.push_back(factor.name);
    }
  }
  if (names.empty()) return;
  design.notes.push_back(
      fmt::format(R"(Some runs set {} to a fraction; "dtype": "int" keeps a factor whole.)",
                  join(names, ", ")));
}

}  // namespace

std::string order_origin(const Design& design) {
  if (design.seed) return fmt::format("seed {}", *design.seed);
  return design.unseeded ? "no seed" : "the standard order";
}

void mark_center_points(const Study& study, std::span<Run> runs) {
  std::vector<std::pair<std::size_t, double>> middles;
  for (std::size_t i = 0; i < study.factors.size(); ++i) {
    const Factor& factor = study.factors[i];
    if (factor.continuous() && has_middle(factor)) middles.emplace_back(i, setting_at(factor, 0));
  }
  for (Run& run : runs) {
    run.center = !middles.empty() && !study.is_mixture() &&
                 std::ranges::all_of(middles, [&](const auto& middle) {
                   return run.settings[middle.first] == middle.second;
                 });
  }
}

Design make_design(const Study& study, std::optional<std::int64_t> seed) {
  const std::int64_t chance = seed.value_or(study.design.seed.value_or(0));
  Layout layout = make_layout(study, chance);
  apply_constraints(study, layout);
  const std::vector<Plot> standard = block_of(study, layout);

  Design design{.seed = seed, .title = std::move(layout.title), .notes = std::move(layout.notes)};
  PythonRandom random(chance);
  for (int block = 0; block < study.design.blocks; ++block)
    append_block(study, standard, random, design);
  mark_center_points(study, design.runs);
  note_fractional_settings(study, design);
  return design;
}

Design with_more_blocks(const Study& study, Design design, int count) {
  std::vector<Plot> plots;
  double block_size = 0;
  for (int whole_plot = -1; const Run& run : design.runs) {
    if (run.block != design.runs.front().block) continue;
    if (std::exchange(whole_plot, run.whole_plot) != run.whole_plot) plots.emplace_back();
    plots.back().push_back(run.settings);
    ++block_size;
  }
  check_size(study, static_cast<double>(design.runs.size()) + count * block_size);
  PythonRandom random(std::ssize(design.runs));
  for (int block = 0; block < count; ++block) append_block(study, plots, random, design);
  mark_center_points(study, design.runs);
  return design;
}

void append_runs(const Study& study, const std::vector<Settings>& points, bool new_block,
                 std::int64_t seed, Design& design) {
  check_size(study, static_cast<double>(design.runs.size() + points.size()));
  PythonRandom random(seed);
  append_block(study, plots_of(study, points), random, design, new_block);
  mark_center_points(study, design.runs);
}

}  // namespace tilewise::doe
