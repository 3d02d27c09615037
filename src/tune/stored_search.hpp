#pragma once

#include <vector>

#include "space/space.hpp"
#include "store/store.hpp"

namespace tilewise {

struct SessionOptions;

/// What earlier searches of one revision of an experiment have left.
struct StoredSearch {
  Experiment experiment;
  Inputs inputs;
  /// The latest result of each configuration, in the order in which they were first measured.
  std::vector<Record> records;
  /// The rounds in which leaders were timed again, and worked.
  std::vector<Record> repeats;
  /// Configurations to measure before any other, since their failures may have passed.
  std::vector<Variables> to_retry;
  /// Failures that this resumption should try again: some of each kind, those tried longest ago.
  std::vector<Record> suspects;

  /// Leaves out what isn't in `space`, and timeouts under other limits than the options'.
  static StoredSearch read(Store& store, const Store::Revision& revision, const Space& space,
                           const SessionOptions& options);

  /// Moves to `to_retry` every configuration that failed as this one did.
  void retry_all_like(const Record& failure);
  /// The same for the suspects alone.
  void retry_suspects();
};

}  // namespace tilewise
