#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "doe/study.hpp"

namespace tilewise::doe {

/// The most runs that a design may have, before its constraints or after.
constexpr int run_limit = 100'000;

struct Run {
  /// From 1, in the order of running: run N writes run_N.json.
  int number = 0;
  Settings settings;
  /// From 1.
  int block = 1;
  /// From 1 and counted across blocks in a split-plot design, and otherwise 0.
  int whole_plot = 0;
  /// Whether every continuous factor is at the middle of its range.
  bool center = false;

  bool operator==(const Run&) const = default;
};

/// Runs that were added to a study's own design.
struct Addition {
  /// What chose them, such as "fold_over" or "bayesian".
  std::string method;
  int first_run = 0;
  int last_run = 0;
};

struct Design {
  /// In the order of running.
  std::vector<Run> runs;
  /// What shuffled them. Empty if they are in standard order.
  std::optional<std::int64_t> seed;
  /// Whether, having no seed, they were shuffled all the same: doehelper does that.
  bool unseeded = false;
  /// What was built, such as "2^(5-1) fractional factorial".
  std::string title;
  /// What a reader should know: runs that constraints removed, levels left unused.
  std::vector<std::string> notes;
  std::vector<Addition> additions;
  /// Whether the runs' numbers were handed out, so that they stand even before any result.
  bool handed_out = false;
};

/// The study's design, shuffled by `seed` or else in standard order. The same study and seed give
/// the same runs. Throws InputError if the factors don't suit the operation.
Design make_design(const Study& study, std::optional<std::int64_t> seed);

/// `design`, and then so many more copies of its first block, each shuffled afresh.
Design with_more_blocks(const Study& study, Design design, int count);

/// Shuffles the points, and adds them to the last block or to a new one. In a split-plot design
/// they make new whole plots.
void append_runs(const Study& study, const std::vector<Settings>& points, bool new_block,
                 std::int64_t seed, Design& design);

/// "seed 42", "no seed" or "the standard order".
std::string order_origin(const Design& design);

/// Sets each run's `center` from its settings.
void mark_center_points(const Study& study, std::span<Run> runs);

}  // namespace tilewise::doe
