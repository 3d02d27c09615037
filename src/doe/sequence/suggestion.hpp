#pragma once

#include <array>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.hpp"

namespace tilewise::doe {

constexpr std::array<std::string_view, 3> study_goal_names{"screening", "response_surface",
                                                           "optimization"};

/// All that is known of a study before it is written.
struct Outline {
  int factors = 0;
  /// How many of the factors are categories, each taken to have two levels.
  int categorical = 0;
  int responses = 1;
  int budget = 0;
  /// One of `study_goal_names`.
  std::string goal = "screening";
};

struct DesignChoice {
  std::string title;
  /// What it can show.
  std::string merit;
  std::size_t runs = 0;
  /// The study's `settings` and `adaptive`.
  JsonMembers settings;
  JsonMembers batches;
};

struct Suggestion {
  /// The most informative first. Each was built, so its size is exact.
  std::vector<DesignChoice> choices;
  /// The first within the budget.
  std::size_t chosen = 0;
};

/// Throws InputError, with the least budget that would do, if no design fits.
Suggestion suggest(const Outline& outline);

/// An object on one line, as people write it.
std::string members_text(const JsonMembers& members);

/// A study's file, with placeholders for its factors and responses.
std::string starter_study(const Outline& outline, const DesignChoice& choice);

}  // namespace tilewise::doe
