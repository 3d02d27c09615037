#include "tune/sizes/cover.hpp"

#include <algorithm>
#include <utility>

namespace tilewise {
namespace {

constexpr double unserved_loss = 1e6;

double total_loss(const std::vector<std::vector<double>>& losses,
                  const std::vector<std::size_t>& chosen) {
  double total = 0;
  for (std::size_t size = 0; size < losses.front().size(); ++size) {
    double least = unserved_loss;
    for (const std::size_t candidate : chosen) least = std::min(least, losses[candidate][size]);
    total += least;
  }
  return total;
}

/// Puts the best candidate in that place. Returns whether that is better than the one that was.
bool improve_place(const std::vector<std::vector<double>>& losses, std::vector<std::size_t>& chosen,
                   std::size_t place) {
  const std::size_t first = chosen[place];
  std::pair best{total_loss(losses, chosen), first};
  for (std::size_t candidate = 0; candidate < losses.size(); ++candidate) {
    chosen[place] = candidate;
    if (const double total = total_loss(losses, chosen); total < best.first) {
      best = {total, candidate};
    }
  }
  chosen[place] = best.second;
  return best.second != first;
}

}  // namespace

std::vector<std::size_t> choose_cover(const std::vector<std::vector<double>>& losses,
                                      std::size_t most) {
  if (losses.empty()) return {};
  std::vector<std::size_t> chosen{0};
  improve_place(losses, chosen, 0);
  while (chosen.size() < most) {
    chosen.push_back(chosen.back());
    if (!improve_place(losses, chosen, chosen.size() - 1)) {
      chosen.pop_back();
      break;
    }
    // The first choices were compromises, which the later ones may have made needless.
    for (bool is_better = true; is_better;) {
      is_better = false;
      for (std::size_t place = 0; place < chosen.size(); ++place) {
        is_better |= improve_place(losses, chosen, place);
      }
    }
  }
  return chosen;
}

}  // namespace tilewise
