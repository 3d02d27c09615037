#include <fmt/core.h>

#include <array>

#include "ops/selector.hpp"

namespace tilewise::ops {
namespace {

using NamedTime = std::pair<std::string_view, double>;

std::array<NamedTime, 5> named_bounds(const Bounds& bounds) {
  return {{{"tensor cores", bounds.tensor},
           {"SM feed", bounds.feed},
           {"load latency", bounds.latency},
           {"L2", bounds.l2},
           {"DRAM", bounds.dram}}};
}

std::array<NamedTime, 5> named_phases(const Prediction& prediction) {
  return {{{"start", prediction.start},
           {"main loop", prediction.main_loop},
           {"between tiles", prediction.turnover},
           {"reduction", prediction.reduction},
           {"store", prediction.store}}};
}

std::string list_times(std::span<const NamedTime> times) {
  std::string text;
  for (const auto& [name, microseconds] : times) {
    if (microseconds > 0)
      text += fmt::format("{}{} {:.2f}", text.empty() ? "" : ", ", name, microseconds);
  }
  return text + " µs";
}

/// Names the phase that grows most and, in the main loop, the resource.
std::string why_slower(const Prediction& rival, const Prediction& pick) {
  if (rival.total() < pick.total() - 0.005) {
    return "faster by the analytical model, but ranked lower";
  }
  const auto worst_growth = [](const auto& theirs, const auto& ours, auto weight) {
    const auto shrinkage = [&](std::size_t i) {
      return (ours[i].second - theirs[i].second) * weight(theirs[i].second);
    };
    const std::size_t worst = places_by(theirs.size(), shrinkage).front();
    return NamedTime{theirs[worst].first, theirs[worst].second - ours[worst].second};
  };
  const auto [phase, more] =
      worst_growth(named_phases(rival), named_phases(pick), [](double) { return 1.0; });
  if (more < 0.005) return "a tie";
  std::string reason = fmt::format("{} +{:.2f} µs", phase, more);
  if (phase != "main loop") return reason;
  // A resource that is far from being the limit hardly counts, however much it grows.
  const auto [resource, busier] =
      worst_growth(named_bounds(rival.bounds), named_bounds(pick.bounds),
                   [](double time) { return time * time; });
  return busier < 0.005 ? reason + ", from its first and last steps"
                        : reason + fmt::format(", from {}", resource);
}

std::string_view bound_of(const Prediction& prediction) {
  const auto [name, time] =
      std::ranges::max(named_bounds(prediction.bounds), {}, &NamedTime::second);
  return time < prediction.start ? "launch latency" : name;
}

std::string explain_runners_up(const Family& family, std::span<const Rated> picks) {
  constexpr std::size_t most_runners_up = 4;
  std::string text;
  std::vector<Kernel> shown{picks.front().kernel};
  for (const Rated& rival : picks) {
    const auto alike = [&](const Kernel& kernel) {
      return family.is_variant(kernel, rival.kernel);
    };
    if (shown.size() > most_runners_up || std::ranges::any_of(shown, alike)) continue;
    text += labelled(text.empty() ? "runners-up" : "", family.describe(rival.kernel));
    text += labelled("", fmt::format("  {:.2f} µs: {}", rival.prediction.total(),
                                     why_slower(rival.prediction, picks.front().prediction)));
    shown.push_back(rival.kernel);
  }
  return text;
}

}  // namespace

std::string Selector::account(const Selection& selection) const {
  const Rated& pick = selection.picks.front();
  std::string text =
      selection.ranker != nullptr ? selection.ranker->origin : "the analytical model";
  if (pick.listed != nullptr) {
    text += " ranked " + (listed.rows.empty() ? "the built-in list" : listed.origin);
  } else if (!family->facts.corrects_times) {
    text += " ranked a shortlist of the whole space";
  } else if (selection.ranker != nullptr) {
    text += fmt::format(", which corrects the prediction to {:.2f} µs", pick.microseconds);
  }
  if (selection.doubt.empty()) return text;
  if (selection.ranker != nullptr) return text + ", although " + selection.doubt;
  return fmt::format("{}, as a fallback from {}: {}", text, ranker->origin, selection.doubt);
}

std::string Selector::explain(const Selection& selection, const DeviceDescription& device) const {
  const Task& task = selection.task;
  const Rated& pick = selection.picks.front();
  const Prediction& prediction = pick.prediction;
  const double tflops = 1e-6 * task.operation().operations(task) / prediction.total();
  std::string text = fmt::format("{} on {} ({} rates)\n", task.describe(), device.name,
                                 device.measured ? "measured" : "datasheet");
  text += labelled("pick", family->describe(pick.kernel));
  text += labelled("predicted", fmt::format("{:.2f} µs, {:.0f} TFLOP/s, bound by {}",
                                            prediction.total(), tflops, bound_of(prediction)));
  text += labelled("phases", list_times(named_phases(prediction)));
  text += labelled("limits", list_times(named_bounds(prediction.bounds)));
  text += family->explain(task, pick.kernel, device);
  if (pick.listed != nullptr) text += labelled("candidate", pick.listed->name);
  text += labelled("selector", selection.tuned.empty() ? account(selection) : selection.tuned);
  return text + explain_runners_up(*family, selection.picks);
}

}  // namespace tilewise::ops
