#include "doe/sequence/augment.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <utility>

#include "base/ranges.hpp"
#include "base/text.hpp"
#include "doe/analysis/formula.hpp"
#include "doe/designs/d_optimal.hpp"
#include "doe/designs/layout.hpp"

namespace tilewise::doe {
namespace {

constexpr int usual_centre_runs = 3;
constexpr std::size_t most_usual_centres = 8;
constexpr std::size_t least_optimal_runs = 4;
/// Beyond those that a model needs, to estimate the noise.
constexpr std::size_t spare_optimal_runs = 2;

using PointBlocks = std::vector<std::vector<Settings>>;

bool can_mirror(const Factor& factor) {
  return factor.kind != Factor::Kind::categorical || factor.levels.size() == 2;
}

double mirrored(const Factor& factor, double setting) {
  if (factor.continuous()) {
    if (setting == factor.low()) return factor.high();
    if (setting == factor.high()) return factor.low();
    if (setting == setting_at(factor, 0)) return setting;  // it may have been rounded
    return rounded(factor.low() + factor.high() - setting, 12);
  }
  const std::vector<double> levels = declared_settings(factor);
  return levels.rbegin()[std::ranges::find(levels, setting) - levels.begin()];
}

class Augmenter {
 public:
  Augmenter(const Study& study, const Design& design, const Augmentation& how)
      : study_(study),
        runs_(design.runs),
        how_(how),
        new_block_(how.new_block.value_or(how.type != "center_points")) {
    allow_only_for(!how.factors.empty(), "--factor", {"fold_over", "star_points"});
    allow_only_for(how.runs.has_value(), "--runs", {"star_points", "center_points", "d_optimal"});
    allow_only_for(how.model.has_value(), "--model", {"d_optimal"});
    allow_only_for(how.distance.has_value(), "--distance", {"star_points"});
    if (how.runs && (*how.runs < (how.type == "star_points" ? 0 : 1) || *how.runs > batch_limit))
      reject("--runs: expected from 1 to {} runs, got {}", batch_limit, *how.runs);
  }

  bool new_block() const { return new_block_; }
  const std::vector<std::string>& notes() const { return notes_; }

  PointBlocks points() {
    if (how_.type == "fold_over") return without_impossible(fold_over());
    if (how_.type == "star_points") return without_impossible({star_points()});
    if (how_.type == "center_points") return without_impossible({center_points()});
    if (how_.type == "d_optimal") return {optimal_points()};
    reject("--type: expected one of {}, got {}", join(augmentation_names, ", "),
           in_quotes(how_.type));
  }

 private:
  void allow_only_for(bool is_given, std::string_view option,
                      const std::vector<std::string_view>& types) const {
    if (is_given && std::ranges::count(types, how_.type) == 0)
      reject("{} is only for --type {}", option, join(types, " or "));
  }

  [[noreturn]] void refuse(std::string_view why) const {
    reject("{}: {}: {}", study_.file.string(), how_.type, why);
  }

  /// Those that were named, or else all that suit.
  std::vector<std::size_t> chosen_factors(bool (*suits)(const Factor&),
                                          std::string_view need) const {
    if (study_.is_mixture()) refuse("the parts must keep their total; use --type d_optimal");
    const std::vector<std::string> names = transformed(study_.factors, &Factor::name);
    std::set<std::size_t> chosen;
    for (const std::string& name : how_.factors) {
      const std::size_t f = std::ranges::find(names, name) - names.begin();
      if (f == names.size())
        refuse(fmt::format("no factor is named {}{}", in_quotes(name), did_you_mean(name, names)));
      if (!suits(study_.factors[f])) refuse(fmt::format("{} must have {}", in_quotes(name), need));
      chosen.insert(f);
    }
    for (std::size_t f = 0; f < names.size() && how_.factors.empty(); ++f) {
      if (suits(study_.factors[f])) chosen.insert(f);
    }
    if (chosen.empty()) refuse(fmt::format("a factor must have {}", need));
    return {chosen.begin(), chosen.end()};
  }

  std::vector<std::size_t> curved_factors() const {
    if (study_.design.operation == Operation::split_plot) {
      refuse(
          "these runs would be whole plots of their own, which hides any curvature; use --type "
          "d_optimal");
    }
    return chosen_factors(has_middle, R"(a middle; give it "type": "continuous")");
  }

  PointBlocks fold_over() {
    const std::vector<std::size_t> folded = chosen_factors(can_mirror, "two levels, or an order");
    std::map<int, std::vector<Settings>> blocks;
    std::set<Settings> known;
    for (const Run& run : runs_) known.insert(run.settings);
    bool has_news = false;
    for (const Run& run : runs_) {
      Settings& point = blocks[new_block_ ? run.block : 0].emplace_back(run.settings);
      for (const std::size_t f : folded) point[f] = mirrored(study_.factors[f], point[f]);
      has_news |= !known.contains(point);
    }
    if (!has_news) {
      notes_.emplace_back(
          "The mirror image only repeats the runs, so it frees no alias. To free one factor's "
          "interactions, fold it alone with --factor.");
    }
    return transformed(blocks, [](const auto& block) { return block.second; });
  }

  /// Factors without a middle go through all their combinations before any is repeated.
  Settings centre(std::size_t turn) const {
    if (study_.is_mixture()) return even_blend(study_);
    Settings point;
    for (const Factor& factor : study_.factors) {
      const std::size_t choices = has_middle(factor) ? 1 : factor.levels.size();
      point.push_back(has_middle(factor) ? setting_at(factor, 0) : factor.setting(turn % choices));
      turn /= choices;
    }
    return point;
  }

  std::size_t count_centres() const {
    double count = 1;
    for (const Factor& factor : study_.factors)
      count *= has_middle(factor) ? 1 : static_cast<double>(factor.levels.size());
    return static_cast<std::size_t>(std::min<double>(count, run_limit + 1));
  }

  std::vector<Settings> center_points() {
    if (!study_.is_mixture()) curved_factors();
    // Each combination of the other factors gets as many as any other.
    const int centres =
        static_cast<int>(std::min<std::size_t>(count_centres(), most_usual_centres));
    const int usual = (usual_centre_runs + centres - 1) / centres * centres;
    if (!new_block_) {
      notes_.emplace_back(
          "They join the last block, so any drift since its runs will look like curvature.");
    }
    std::vector<Settings> points;
    for (int turn = 0; turn < how_.runs.value_or(usual); ++turn) points.push_back(centre(turn));
    return points;
  }

  double axial_setting(const Factor& factor, double coded) const {
    if (std::abs(coded) <= 1 || !factor.continuous()) return setting_at(factor, coded);
    const double setting = std::lerp(factor.low(), factor.high(), (coded + 1) / 2);
    if (factor.low() >= 0 && setting < 0) {
      refuse(fmt::format("--distance {} would set {} to {:g}; take a shorter one", *how_.distance,
                         in_quotes(factor.name), setting));
    }
    return factor.integer ? std::round(setting) : rounded(setting, 9);
  }

  /// As in a central composite design, they are repeated for each combination of the other factors.
  /// Their centre points let the squares be told from the new block.
  std::vector<Settings> star_points() const {
    const std::vector<std::size_t> axes = curved_factors();
    const double distance = how_.distance.value_or(1);
    if (!(distance > 0) || distance > 10)
      reject("--distance: expected a number above 0 and up to 10, got {}", distance);
    const int centre_runs = how_.runs.value_or(usual_centre_runs);
    check_size(study_, static_cast<double>(count_centres() * (2 * axes.size() + centre_runs)));
    std::vector<Settings> points;
    for (std::size_t turn = 0; turn < count_centres(); ++turn) {
      points.insert(points.end(), centre_runs, centre(turn));
      for (const std::size_t f : axes) {
        for (const double coded : {-distance, distance})
          points.emplace_back(centre(turn))[f] = axial_setting(study_.factors[f], coded);
      }
    }
    return points;
  }

  PointBlocks without_impossible(PointBlocks blocks) {
    std::size_t dropped = 0;
    for (std::vector<Settings>& block : blocks)
      dropped +=
          std::erase_if(block, [&](const Settings& point) { return !is_possible(study_, point); });
    std::erase(blocks, std::vector<Settings>());
    if (blocks.empty()) refuse("the constraints rule out all these runs; use --type d_optimal");
    if (dropped > 0) notes_.push_back(fmt::format("The constraints rule out {} more.", dropped));
    return blocks;
  }

  Polynomial named_model() const {
    const analysis::Formula formula(*how_.model);
    if (formula.standard() == "quadratic") return {study_, ModelOrder::quadratic};
    if (formula.standard() == "interactions") return {study_, ModelOrder::interactions};
    if (!formula.standard().empty()) return {study_, ModelOrder::linear};
    std::set<std::pair<std::size_t, std::size_t>> products;
    for (const analysis::Term& term : formula.terms(study_)) {
      if (term.degree() > 2) refuse("--model may have terms of the second order at most");
      if (term.degree() == 2) products.emplace(term.parts.front().factor, term.parts.back().factor);
    }
    return {study_, products};
  }

  /// The next richer model than the runs can estimate, unless the new ones are too few for it.
  Polynomial next_model() const {
    Polynomial best(study_, ModelOrder::linear);
    for (const ModelOrder order : {ModelOrder::interactions, ModelOrder::quadratic}) {
      const Polynomial richer(study_, order);
      if (lacking(best) > (new_block_ ? 1 : 0) || richer.width() > most_optimal_coefficients ||
          (how_.runs && std::cmp_greater(lacking(richer), *how_.runs)))
        break;
      if (richer.width() > best.width()) best = richer;
    }
    return best;
  }

  std::size_t lacking(const Polynomial& model) const {
    return runs_lacking(study_, model, {runs_, new_block_});
  }

  std::vector<Settings> optimal_points() {
    const Polynomial model = how_.model && *how_.model != "default" ? named_model() : next_model();
    const std::string name = how_.model.value_or(
        std::string(model_order_names.at(static_cast<std::size_t>(model.order()))));
    const std::size_t needed = lacking(model);
    const std::size_t count =
        how_.runs.value_or(std::max(needed + spare_optimal_runs, least_optimal_runs));
    if (count < needed) {
      refuse(fmt::format("the model {} needs {} more runs, and --runs is {}", in_quotes(name),
                         needed, count));
    }
    notes_.push_back(fmt::format("They are D-optimal for the model {}.", in_quotes(name)));
    return d_optimal_additions(study_, model, {runs_, new_block_}, count, how_.seed.value_or(0));
  }

  const Study& study_;
  const std::vector<Run>& runs_;
  const Augmentation& how_;
  bool new_block_;
  std::vector<std::string> notes_;
};

}  // namespace

void add_runs(const Study& study, const std::vector<std::vector<Settings>>& blocks,
              std::string_view method, bool new_block, std::optional<std::int64_t> seed,
              Design& design) {
  const int first = static_cast<int>(design.runs.size()) + 1;
  for (const std::vector<Settings>& points : blocks) {
    // The count makes each addition's order its own.
    const auto shuffle = static_cast<std::int64_t>(seed.value_or(0) + design.runs.size());
    append_runs(study, points, std::exchange(new_block, true), shuffle, design);
  }
  design.additions.push_back({std::string(method), first, static_cast<int>(design.runs.size())});
}

Extension augment(const Study& study, Design design, const Augmentation& how) {
  Augmenter augmenter(study, design, how);
  const PointBlocks blocks = augmenter.points();
  add_runs(study, blocks, how.type, augmenter.new_block(), how.seed, design);
  return {std::move(design), augmenter.notes()};
}

}  // namespace tilewise::doe
