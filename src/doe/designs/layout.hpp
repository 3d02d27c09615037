#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/error.hpp"
#include "doe/design.hpp"
#include "space/random.hpp"

namespace tilewise::doe {

/// One copy of a design in standard order, before constraints, blocks and added centre points.
struct Layout {
  std::string title;
  std::vector<Settings> points;
  std::vector<std::string> notes;
};

// classical.cpp
Layout full_factorial(const Study& study);
Layout fractional_factorial(const Study& study);
Layout plackett_burman(const Study& study);
Layout taguchi(const Study& study);
Layout sweep(const Study& study);
Layout split_plot(const Study& study);
// surfaces.cpp
Layout central_composite(const Study& study);
Layout box_behnken(const Study& study);
Layout definitive_screening(const Study& study);
// mixtures.cpp
Layout simplex_lattice(const Study& study);
Layout simplex_centroid(const Study& study);
/// The blend that has as much of each part as of any other, above their least amounts.
Settings even_blend(const Study& study);
/// Distinct possible blends from so many draws: pure parts, edges and the inside.
std::vector<Settings> drawn_blends(const Study& study, int draws, Random& random);
// Each in its own file.
Layout latin_hypercube(const Study& study, std::uint64_t seed);
Layout d_optimal(const Study& study, std::uint64_t seed);

/// Throws InputError, naming the study's file and its operation.
template <typename... Args>
[[noreturn]] void unsuitable(const Study& study, fmt::format_string<Args...> why, Args&&... args) {
  reject("{}: {}: {}", study.file.string(), name_of(study.design.operation),
         fmt::format(why, std::forward<Args>(args)...));
}

/// Throws InputError past `run_limit`. Call it before building that many runs.
void check_size(const Study& study, double runs);

/// The size of a Latin hypercube or a D-optimal design.
int sample_count(const Study& study);

/// Rounds to so many significant digits.
double rounded(double number, int digits);

/// The nearest number within a continuous factor's range that has about so many digits of it.
double tidied(const Factor& factor, double number, int digits);

/// The setting at `coded`, from −1 at the factor's first level to 1 at its last. A continuous
/// factor spans its whole range, to about six digits. Any other takes its nearest level.
double setting_at(const Factor& factor, double coded);
/// The setting at `share` of the way through the factor's range, where each whole number or level
/// has an equal stretch.
double stratified_setting(const Factor& factor, double share);
/// Whether the factor has a setting halfway between its ends.
bool has_middle(const Factor& factor);
std::vector<double> declared_settings(const Factor& factor);

/// Whether the constraints allow it, and a mixture has no more of a part than there is.
bool is_possible(const Study& study, const Settings& point);

/// Every combination of one setting from each list. The last list changes fastest.
std::vector<Settings> combinations(const Study& study,
                                   const std::vector<std::vector<double>>& lists);

/// Adds a note for each factor with a declared level that no point has.
void note_unused_levels(const Study& study, Layout& layout);

}  // namespace tilewise::doe
