#include "doe/designs/layout.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include "base/text.hpp"

namespace tilewise::doe {

void check_size(const Study& study, double runs) {
  if (runs <= run_limit) return;
  unsuitable(study,
             "the design would have {:.6g} runs, and the limit is {}; use fewer factors, levels or "
             "copies, or a d_optimal design",
             runs, run_limit);
}

int sample_count(const Study& study) {
  const DesignOptions& options = study.design;
  const int count =
      options.samples.value_or(std::max(10, 2 * static_cast<int>(study.factors.size())));
  // Placing them can take seconds, so too many copies are refused first.
  check_size(study, (1.0 * count * options.replicates + options.center_points) * options.blocks);
  return count;
}

double rounded(double number, int digits) {
  return to_real(fmt::format("{:.{}g}", number, digits)).value_or(number);
}

double tidied(const Factor& factor, double number, int digits) {
  const auto magnitude = static_cast<int>(std::floor(std::log10(factor.high() - factor.low())));
  const int decimals = factor.integer ? 0 : std::max(digits - magnitude, 0);
  const double tidy = to_real(fmt::format("{:.{}f}", number, decimals)).value_or(number);
  return std::clamp(tidy, factor.low(), factor.high()) + 0.0;  // adding zero turns −0 into 0
}

double setting_at(const Factor& factor, double coded) {
  if (!factor.continuous()) {
    const auto last = static_cast<double>(factor.levels.size() - 1);
    return factor.setting(std::lround((coded + 1) / 2 * last));
  }
  const double low = factor.low();
  const double high = factor.high();
  if (factor.numbers.front() > factor.numbers.back()) coded = -coded;
  if (std::abs(coded) >= 1) return coded < 0 ? low : high;
  return tidied(factor, std::lerp(low, high, (coded + 1) / 2), 6);
}

double stratified_setting(const Factor& factor, double share) {
  if (!factor.continuous()) {
    return factor.setting(
        static_cast<std::size_t>(share * static_cast<double>(factor.levels.size())));
  }
  if (factor.integer) return factor.low() + std::floor(share * (factor.high() - factor.low() + 1));
  return setting_at(factor, 2 * share - 1);
}

bool has_middle(const Factor& factor) {
  if (factor.continuous()) return !factor.integer || factor.high() - factor.low() >= 2;
  return factor.kind == Factor::Kind::ordinal && factor.levels.size() % 2 == 1;
}

std::vector<double> declared_settings(const Factor& factor) {
  std::vector<double> settings;
  for (std::size_t i = 0; i < factor.levels.size(); ++i) settings.push_back(factor.setting(i));
  return settings;
}

bool is_possible(const Study& study, const Settings& point) {
  for (std::size_t i = 0; study.is_mixture() && i < point.size(); ++i) {
    if (point[i] > study.factors[i].high()) return false;
  }
  return study.allows(point);
}

std::vector<Settings> combinations(const Study& study,
                                   const std::vector<std::vector<double>>& lists) {
  double count = 1;
  for (const auto& list : lists) count *= static_cast<double>(list.size());
  check_size(study, count);
  std::vector<Settings> points(static_cast<std::size_t>(count), Settings(lists.size()));
  for (std::size_t row = 0; row < points.size(); ++row) {
    std::size_t rest = row;
    for (std::size_t i = lists.size(); i-- > 0; rest /= lists[i].size()) {
      points[row][i] = lists[i][rest % lists[i].size()];
    }
  }
  return points;
}

void note_unused_levels(const Study& study, Layout& layout) {
  for (std::size_t i = 0; i < study.factors.size(); ++i) {
    const Factor& factor = study.factors[i];
    std::set<double> used;
    for (const Settings& point : layout.points) used.insert(point[i]);
    std::vector<std::string> unused;
    for (const double setting : declared_settings(factor)) {
      if (!used.contains(setting)) unused.push_back(factor.text(setting));
    }
    if (unused.empty()) continue;
    layout.notes.push_back(fmt::format("No run sets {} to {}.", factor.name, join(unused, " or ")));
  }
}

}  // namespace tilewise::doe
