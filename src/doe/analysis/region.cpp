#include "doe/analysis/region.hpp"

#include <algorithm>
#include <cmath>

namespace tilewise::analysis {

Region::Region(const Dataset& data, std::span<const Model* const> models) : study_(&data.study) {
  for (std::size_t f = 0; f < study_->factors.size(); ++f) {
    const doe::Factor& factor = study_->factors[f];
    const Coding& coding = models.front()->codings()[f];
    Range range{factor.low(), factor.high()};
    const bool is_table = data.source == Dataset::Source::table;
    if (std::ranges::any_of(models, [&](const Model* model) { return model->by_level(f); })) {
      range.choices = coding.levels;
    } else if (!factor.continuous() && (!is_table || factor.numbers.size() <= 2)) {
      for (std::size_t level = 0; level < factor.levels.size(); ++level)
        range.choices.push_back(factor.setting(level));
    }
    ranges_.push_back(std::move(range));
    blend_rest_ = static_cast<double>(coding.scale);
  }
  if (data.source != Dataset::Source::search) return;
  for (const doe::Run& run : data.missing) failed_.insert(run.settings);
}

Region Region::explored(const Dataset& data, std::span<const Model* const> models) {
  Region region(data, models);
  region.extent_.emplace(data, models);
  for (std::size_t f = 0; f < region.size(); ++f) {
    const auto setting = [&](const doe::Run& run) { return run.settings[f]; };
    const auto [least, most] = std::ranges::minmax_element(data.runs, {}, setting);
    Range& range = region.ranges_[f];
    range.low = std::clamp(setting(*least), range.low, range.high);
    range.high = std::clamp(setting(*most), range.low, range.high);
    std::erase_if(range.choices,
                  [&](double x) { return x < setting(*least) || x > setting(*most); });
  }
  return region;
}

void Region::keep_to_cube(std::span<const Coding> codings) {
  for (std::size_t f = 0; f < size() && !is_mixture(); ++f) {
    ranges_[f].low = std::max(low(f), std::min(codings[f].from, codings[f].to));
    ranges_[f].high = std::min(high(f), std::max(codings[f].from, codings[f].to));
  }
}

doe::Settings Region::pulled_in(doe::Settings settings) const {
  if (!extent_ || extent_->contains(settings)) return settings;
  doe::Settings inner = settings;
  extent_->pull_in(inner);
  for (std::size_t f = 0; f < size(); ++f) {
    if (choices(f).empty()) settings[f] = is_mixture() ? inner[f] : nearest(f, inner[f]);
  }
  return settings;
}

double Region::nearest(std::size_t factor, double setting) const {
  return std::clamp(study_->factors[factor].integer ? std::round(setting) : setting, low(factor),
                    high(factor));
}

bool Region::contains(const doe::Settings& settings) const {
  for (std::size_t f = 0; f < size(); ++f) {
    if (std::isnan(settings[f])) continue;
    const double slack = 1e-12 * (high(f) - low(f));
    if (choices(f).empty() ? settings[f] < low(f) - slack || settings[f] > high(f) + slack
                           : std::ranges::count(choices(f), settings[f]) == 0) {
      return false;
    }
  }
  if (extent_ && !extent_->contains(settings)) return false;
  if (std::ranges::any_of(settings, [](double setting) { return std::isnan(setting); }))
    return true;
  return !failed_.contains(settings) && (study_->constraints.empty() || study_->allows(settings));
}

doe::Settings Region::draw(Random& random, int steps) const {
  if (is_mixture()) return draw_blend(random, steps);
  doe::Settings settings;
  for (std::size_t f = 0; f < size(); ++f) {
    const double place =
        steps > 0 ? static_cast<double>(random.below(steps + 1)) / steps : random.uniform();
    settings.push_back(choices(f).empty() ? nearest(f, std::lerp(low(f), high(f), place))
                                          : random.pick(choices(f)));
  }
  return settings;
}

doe::Settings Region::draw_blend(Random& random, int steps) const {
  doe::Settings shares(size());
  for (int step = 0; step < steps; ++step) shares[random.below(size())] += 1;
  double total = 0;
  for (double& share : shares)
    total += steps > 0 ? share : (share = -std::log(1 - random.uniform()));
  for (std::size_t f = 0; f < size(); ++f)
    shares[f] = study_->factors[f].low() + blend_rest_ * shares[f] / total;
  return shares;
}

}  // namespace tilewise::analysis
