#pragma once

#include <string>

#include "report/html.hpp"
#include "tune/search.hpp"

/// The outcome of a search, for each of its readers.
namespace tilewise::report {

/// For a terminal.
std::string search_summary(const SearchOutcome& outcome);

/// For programs: the winner, the finalists, the Pareto front and the count of each failure.
std::string search_json(const SearchOutcome& outcome);
std::string finalist_json(const Finalist& finalist, const Results& results);

/// A C header with a `#define` for each of the winner's parameters. There must be a winner.
std::string winner_header(const SearchOutcome& outcome);

/// One HTML file: the winner, convergence, each parameter's effect, the failures and the Pareto
/// front.
std::string search_page(const SearchOutcome& outcome);
/// The same, on a page that has more.
void add_search(Page& page, const SearchOutcome& outcome);

/// Why the search ended, such as "the budget is spent".
std::string_view stop_text(StopReason reason);

/// Whether this is what an earlier search wrote: its winner, its report or its results.
bool is_search_output(std::string_view text);

}  // namespace tilewise::report
