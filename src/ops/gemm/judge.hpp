#pragma once

// What ranks a problem's kernels, in any family: a learned ranker, or else the analytical model.

#include <string>
#include <vector>

#include "ops/learned/ranker.hpp"

namespace tilewise::selection {

struct Judge {
  /// May be null.
  const Ranker* offered = nullptr;
  /// Whether the analytical model takes over where there is a doubt.
  bool falls_back = true;
  /// How the problem lies outside the offered ranker's training data. Empty if it doesn't.
  std::string doubt;

  /// Null if the analytical model decides alone.
  const Ranker* ranker() const { return doubt.empty() || !falls_back ? offered : nullptr; }
  /// "analytical", "gbdt" or "mlp".
  std::string_view name() const;
  /// For people: which it is, then `deed`, then why that one.
  std::string account(std::string_view deed = "") const;
};

template <typename Choice>
struct SelectionOf {
  SelectionOf(std::vector<Choice> picks, const Judge& judge, std::string_view deed = "")
      : picks(std::move(picks)),
        selector(judge.name()),
        account(judge.account(deed)),
        is_doubtful(judge.ranker() != nullptr && !judge.doubt.empty()) {}

  /// Best first, and never empty.
  std::vector<Choice> picks;
  std::string_view selector;
  std::string account;
  /// A ranker that may not fall back was used outside what it was trained on.
  bool is_doubtful;
};

}  // namespace tilewise::selection
