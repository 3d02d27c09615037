#pragma once

#include "tune/table/dispatch_table.hpp"

namespace tilewise::report {

/// The table as C++17 that includes nothing, in a namespace of that name, with its JSON in a
/// comment. Throws InputError for a condition that C++ can't be made to check.
std::string table_header(const DispatchTable& table, const std::string& name_space);

}  // namespace tilewise::report
