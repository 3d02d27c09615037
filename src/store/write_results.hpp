#pragma once

#include <string>

#include "store/results.hpp"

namespace tilewise {

/// A document in the T4 results schema, one record a line and in order. What T4 has no place for
/// goes in keys of our own, so that reading it back loses nothing.
std::string t4_json(const Results& results);

}  // namespace tilewise
