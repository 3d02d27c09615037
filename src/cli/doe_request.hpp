#pragma once

#include "cli/command.hpp"
#include "doe/analysis/inquiry.hpp"

namespace tilewise::cli {

/// Declares the options that `doe analyze`, `optimize` and `report` share.
void declare_request(Command& command, analysis::Request& request);

/// Writes the data's warnings to stderr, and `with_notes` each analysis's notes too.
void warn_about(const analysis::Inquiry& inquiry, bool with_notes);

/// Refuses an output file that is one of the request's inputs.
void protect_inputs(const analysis::Request& request, const doe::Study& study,
                    const std::string& output);

}  // namespace tilewise::cli
