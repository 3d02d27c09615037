#pragma once

#include "measure/pipeline.hpp"
#include "tune/session.hpp"

namespace tilewise {

/// The stored results that still hold for the pipeline's runner: their inputs are unchanged, and a
/// few that are run again, the leaders among them, come out the same. If there are none, the result
/// names a new revision of the experiment.
StoredSearch resume_search(const Space& space, Pipeline& pipeline, const SessionOptions& options,
                           bool show_progress);

/// For a search that cannot run anything itself: the latest revision, whose suspects are retried.
StoredSearch resume_unchecked(const Space& space, const Experiment& experiment,
                              const SessionOptions& options);

}  // namespace tilewise
