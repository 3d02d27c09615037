#pragma once

#include <string>
#include <string_view>

#include "base/files.hpp"

namespace tilewise {

bool is_gzip(std::string_view bytes);

/// Unpacks every member. Throws InputError, naming `origin`, for data that is damaged, cut short or
/// past the limit.
std::string gunzip(std::string_view packed, const std::string& origin, const ReadOptions& options);

}  // namespace tilewise
