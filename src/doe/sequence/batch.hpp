#pragma once

#include <optional>
#include <span>
#include <string>

#include "doe/analysis/analysis.hpp"
#include "doe/sequence/augment.hpp"

namespace tilewise::doe {

/// Throws InputError, naming those that there are.
BatchStrategy parse_batch_strategy(std::string_view name);

/// Which of the study's rules says that there have been enough batches, if any does.
std::optional<std::string> reason_to_stop(const Study& study, const Design& design,
                                          std::span<const analysis::Analysis> analyses);

/// Adds the runs that `study.batches` asks for, chosen by the results so far. Several responses
/// count by their joint desirability. Settings are repeated only when no new ones are left.
Extension next_batch(const Study& study, Design design,
                     std::span<const analysis::Analysis> analyses, bool new_block,
                     std::optional<std::int64_t> seed);

}  // namespace tilewise::doe
