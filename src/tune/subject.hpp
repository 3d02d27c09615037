#pragma once

#include <functional>
#include <span>
#include <vector>

#include "measure/tuning_spec.hpp"
#include "tune/search.hpp"

namespace tilewise {

/// The cost that a model expects, in any unit, at a size that need not be whole. It is infinite for
/// a configuration that can't run there.
using Forecast = std::function<double(const Variables& size, const Configuration&)>;

/// Something to tune, at one size. It holds no device or process between searches.
struct Subject {
  /// The constants that tell it from its other sizes.
  Variables size;
  Space space;
  /// The space's conditions that read the size.
  std::vector<Expression> size_conditions;
  /// The other constants that those read.
  Variables constants;
  /// The name of the device that it would run on.
  std::function<std::string()> device;
  /// Searches its space, or a part of it.
  std::function<SearchOutcome(const Space&, SearchOptions)> search;
  /// If there is one, a search of many sizes learns only how it errs.
  Forecast forecast;
};

/// With no way to search yet. `constants` are all that the conditions may read besides the size.
Subject subject_of(const SpaceDefinition& definition, Variables size, Variables constants = {});

/// A specification that has been set to `size`, with further conditions.
Subject spec_subject(const TuningSpec& spec, Variables size, const RunnerSettings& settings = {},
                     std::span<const Expression> conditions = {});

/// Throws InputError unless there is just one whose problem has those constants.
const Results& experiment_of(const std::vector<Results>& experiments, const Variables& size);

/// For each size, its experiment. Without a `spec`, its space is the configurations that it has.
std::vector<Subject> replay_subjects(const std::vector<Results>& experiments,
                                     std::span<const Variables> sizes,
                                     const TuningSpec* spec = nullptr);

/// Calls `search` again if a source changes under it, with what is left of the time limit.
void restart_on_change(SearchOptions options,
                       const std::function<void(const SearchOptions&)>& search);

/// Searches all of its space so.
SearchOutcome search_subject(const Subject& subject, SearchOptions options);

}  // namespace tilewise
