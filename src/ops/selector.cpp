#include "ops/selector.hpp"

#include <cmath>

#include "base/error.hpp"

namespace tilewise::ops {
namespace {

/// Moves each time towards the ranker's, by `share` of the way in logarithms. A ranker knows only
/// ratios, so its times are scaled to agree with the model's over the first `anchors`.
void blend(const Family& family, std::span<const Score> scores, double share, std::size_t anchors,
           std::span<Rated> all) {
  const auto is_scored = [&](std::size_t i) {
    return scores[i].familiar || !family.is_kind_apart(all[i].kernel);
  };
  double sum = 0;
  double count = 0;
  for (std::size_t i = 0; i < anchors; ++i) {
    if (!is_scored(i)) continue;
    sum += std::log(all[i].microseconds) + scores[i].log_speed;
    ++count;
  }
  for (std::size_t i = 0; i < all.size() && count > 0; ++i) {
    if (!is_scored(i)) continue;
    all[i].microseconds = std::exp(
        std::lerp(std::log(all[i].microseconds), sum / count - scores[i].log_speed, share));
  }
}

/// One call of `select`.
struct Contest {
  const Selector& selector;
  const DeviceDescription& device;
  const std::size_t count;
  Selection selection;
  const Family& family = *selector.family;
  const Task& task = selection.task;

  void among(std::span<const Listed> rows, std::string_view origin) {
    std::vector<Rated> legal;
    legal.reserve(rows.size());
    std::pair<const Listed*, const char*> refused;
    for (const Listed& row : rows) {
      if (!row.serves(task)) continue;
      if (const char* reason = family.objection(task, row.kernel, device)) {
        refused = {&row, reason};
        continue;
      }
      legal.emplace_back(family.rate(task, row.kernel, device)).listed = &row;
    }
    if (legal.empty()) {
      reject("no kernel in {} can run {}: {}", origin, task.describe(),
             refused.first == nullptr
                 ? "none is for its types, layouts and epilogue"
                 : fmt::format("for candidate {}, {}", refused.first->name, refused.second));
    }
    consult_ranker(&std::ranges::min_element(legal, {}, &Rated::microseconds)->kernel);
    // Nothing else guards a list, so the kernels that are unlike any measured come last.
    const std::vector<Score> scores = blended(legal, 1, legal.size());
    take(legal,
         [&](std::size_t i) { return std::pair(!scores[i].familiar, legal[i].microseconds); });
  }

  void in_space() {
    consult_ranker(nullptr);
    bool guarded = selector.guarded && selection.ranker != nullptr;
    const auto familiar = [&] { return guarded ? &selection.ranker->model.kernels : nullptr; };
    std::vector<Rated> all = family.shortlist(task, device, familiar());
    if (all.empty()) {
      if (selection.doubt.empty())
        selection.doubt = "it was trained on no kernel like the legal ones";
      if (selector.falls_back) selection.ranker = nullptr;
      guarded = false;
      all = family.shortlist(task, device, familiar());
    }
    if (all.empty())
      reject("no {} kernel for {} meets the constraints", family.facts.name, task.describe());
    const std::size_t leaders = all.size();
    if (count > leaders) append_others(familiar(), all);
    order(all, leaders, guarded ? family.facts.learned_share : 1);
  }

  void order(std::vector<Rated>& all, std::size_t leaders, double share) {
    // Only corrected times put the others on one scale with the leaders. The few that then seem
    // faster than the first pick are left out, so that it stays the same for any count.
    const bool mingle = family.facts.corrects_times;
    blended(std::span(all).first(mingle ? all.size() : leaders), share, leaders);
    const double least =
        std::ranges::min(std::span(all).first(leaders), {}, &Rated::microseconds).microseconds;
    if (mingle) std::erase_if(all, [&](const Rated& one) { return one.microseconds < least; });
    take(all,
         [&](std::size_t i) { return std::pair(!mingle && i >= leaders, all[i].microseconds); });
  }

  void consult_ranker(const Kernel* favourite) {
    if (!selector.ranker) return;
    const Ranker& ranker = selector.ranker->serving(task, device);
    selection.doubt = family.doubt(ranker.model, task, device, favourite);
    if (selection.doubt.empty() || !selector.falls_back) selection.ranker = &ranker;
  }

 private:
  void append_others(Family::Familiar familiar, std::vector<Rated>& all) const {
    constexpr std::size_t spare = 500;
    const std::vector<Kernel> known = kernels_of(all);
    for (const Rated& one : family.scan(task, device, familiar, count + spare)) {
      if (std::ranges::find(known, one.kernel) == known.end()) all.push_back(one);
    }
  }

  std::vector<Score> blended(std::span<Rated> all, double share, std::size_t anchors) const {
    if (selection.ranker == nullptr) return std::vector<Score>(all.size());
    std::vector<Score> scores = selection.ranker->scores(task, kernels_of(all), device);
    blend(family, scores, share, anchors, all);
    return scores;
  }

  template <typename Key>
  void take(std::span<const Rated> all, const Key& key) {
    for (const std::size_t place : places_by(all.size(), key)) {
      if (selection.picks.size() == count) break;
      Rated& pick = selection.picks.emplace_back(all[place]);
      if (!family.facts.corrects_times) pick.microseconds = pick.prediction.total();
    }
  }
};

}  // namespace

Selection Selector::select(const Task& task, const DeviceDescription& device,
                           std::size_t count) const {
  if (const char* reason = family->refusal(task, device)) {
    reject("the {} family can't run {} on {}: {}", family->facts.name, task.describe(), device.name,
           reason);
  }
  Contest contest{*this, device, count, {task}};
  if (!listed.rows.empty()) {
    contest.among(listed.rows, listed.origin);
  } else if (const std::span<const Listed> rows = family->built_in(task); !rows.empty()) {
    contest.among(rows, "the built-in list");
  } else {
    contest.in_space();
  }
  return std::move(contest.selection);
}

Selection Selector::select_among(const Task& task, const DeviceDescription& device,
                                 std::vector<Rated> shortlist) const {
  Contest contest{*this, device, shortlist.size(), {task}};
  contest.consult_ranker(nullptr);
  contest.order(shortlist, shortlist.size(), family->facts.learned_share);
  return std::move(contest.selection);
}

}  // namespace tilewise::ops
