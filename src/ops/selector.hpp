#pragma once

// Picking kernels, in any family. The analytical model *rates* a kernel, a ranker *scores* it, and
// a selector blends the two into *picks*.

#include "ops/ranker.hpp"
#include "ops/registry.hpp"

namespace tilewise::ops {

struct Selection {
  Task task;
  /// Best first. Their rows belong to the selector, or to the family.
  std::vector<Rated> picks;
  /// The one that had a part in it, if any.
  const Ranker* ranker = nullptr;
  /// How the task lies outside the training data of the selector's ranker. Empty if it doesn't.
  std::string doubt;
  /// The first pick is a winner that tuning saved, and this says so.
  std::string tuned;

  /// "analytical", "gbdt", "mlp" or "tuned".
  std::string_view picked_by(std::size_t place = 0) const {
    if (place == 0 && !tuned.empty()) return "tuned";
    return ranker != nullptr ? kind_name(ranker->model.kind()) : "analytical";
  }
};

struct Selector {
  const Family* family = nullptr;
  /// Without one, the analytical model decides.
  Ranker::Shared ranker = Ranker::built_in(*family);
  /// Whether the analytical model takes over outside what the ranker was trained on.
  bool falls_back = true;
  /// In a whole space: whether to keep to kernels like those that the ranker was trained on, and to
  /// give the analytical model its share.
  bool guarded = true;
  /// If it has rows, they are the only kernels to consider.
  Listing listed;

  /// From one to `count` picks, of which the first is the same for any count. Throws InputError if
  /// nothing can run the task, saying why.
  Selection select(const Task& task, const DeviceDescription& device, std::size_t count) const;

  /// The same among these kernels of the family's space, in place of its own shortlist.
  Selection select_among(const Task& task, const DeviceDescription& device,
                         std::vector<Rated> shortlist) const;

  /// For people: what ranked, and why that one.
  std::string account(const Selection& selection) const;
  /// What bounds the first pick, how it was chosen, and why the others lose, in lines for people.
  std::string explain(const Selection& selection, const DeviceDescription& device) const;
};

}  // namespace tilewise::ops
