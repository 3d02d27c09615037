#pragma once

// Keeps commands from overwriting measurements, stores and their own inputs.

#include <filesystem>
#include <span>
#include <string_view>

#include "cli/command.hpp"

namespace tilewise::cli {

/// Throws InputError if `output` is a store or one of `inputs`, under any of its names.
void refuse_to_overwrite(const std::filesystem::path& output,
                         std::span<const std::filesystem::path> inputs = {});

/// Throws InputError if `output` holds measurements: results in JSON, or a table with numbers.
void refuse_to_overwrite_measurements(const std::filesystem::path& output);

/// The same for an export, which may replace an earlier export of results, since that is a copy
/// of a store's, or a file whose every line is in `content` too.
void refuse_to_export_over_measurements(const std::filesystem::path& output,
                                        std::string_view content = {});

/// Checks the --output, --report and --winner of a parsed command. Every other option that names
/// a file is an input.
void check_outputs(const Command& command);

}  // namespace tilewise::cli
