#pragma once

#include <string>
#include <string_view>

namespace tilewise {

/// All that comes before the first byte that isn't UTF-8.
std::string_view utf8_start(std::string_view bytes);
inline bool is_utf8(std::string_view bytes) { return utf8_start(bytes).size() == bytes.size(); }
/// With U+FFFD for each byte that isn't UTF-8.
std::string as_utf8(std::string_view bytes);

/// Joins letters to the accents that macOS stores after them, so that a name has one spelling.
std::string compose_accents(std::string_view text);
/// If not, `compose_accents` would only make a copy.
bool may_have_loose_accents(std::string_view text);

}  // namespace tilewise
