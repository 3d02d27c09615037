#pragma once

#include <string>
#include <string_view>

namespace tilewise {

bool is_utf8(std::string_view bytes);

/// Turns text as editors and spreadsheets save it into UTF-8 without a byte-order mark. It takes
/// UTF-8, UTF-16 of either byte order, and failing those Windows-1252. Line ends stay as they are.
std::string decode_text(std::string bytes);

/// Joins Western European letters to the accents that macOS stores after them, so that a name is
/// spelt one way throughout a file.
std::string compose_accents(std::string_view text);
/// If not, `compose_accents` would only make a copy.
bool may_have_loose_accents(std::string_view text);

}  // namespace tilewise
