#pragma once

#include <string>

#include "base/subprocess.hpp"
#include "doe/design.hpp"

namespace tilewise::doe {

/// Throws InputError if the study has no script.
void require_script(const Study& study);

/// How the study's test script is called for one run: the factors, the fixed factors, then
/// `--out FILE`.
Invocation script_invocation(const Study& study, const Run& run);

/// The invocation as a shell would take it. No value can escape its word.
std::string command_line(const Invocation& invocation);

/// A POSIX shell script that makes the design's runs without Tilewise, and saves their order. Run
/// again, it makes those that are left. It refuses to add to results in any other order, unless
/// `continues_results` says that those now in the folder belong to this design, or to those
/// of another test script.
std::string runner_script(const Study& study, const Design& design, bool continues_results);

/// A Python program that runs such a script.
std::string in_python(std::string_view script);

}  // namespace tilewise::doe
