#include "base/encoding.hpp"

#include <algorithm>
#include <bit>
#include <optional>

namespace tilewise {
namespace {

constexpr std::string_view utf8_mark = "\xEF\xBB\xBF";

char32_t byte_at(std::string_view bytes, std::size_t index) {
  return static_cast<unsigned char>(bytes[index]);
}

bool is_surrogate(char32_t code) { return code >= 0xD800 && code <= 0xDFFF; }

void append_utf8(std::string& text, char32_t code) {
  if (code < 0x80) {
    text += static_cast<char>(code);
    return;
  }
  const int tail = 1 + int{code >= 0x800} + int{code >= 0x10000};
  text += static_cast<char>((0xFF80U >> tail) | (code >> (6 * tail)));
  for (int i = tail - 1; i >= 0; --i) text += static_cast<char>(0x80 | ((code >> (6 * i)) & 0x3F));
}

/// The length of the UTF-8 sequence that starts `bytes`, or 0 if it is malformed.
std::size_t utf8_sequence_length(std::string_view bytes) {
  const std::size_t length = std::countl_one(static_cast<unsigned char>(bytes[0]));
  if (length == 0) return 1;
  if (length == 1 || length > 4 || length > bytes.size()) return 0;
  char32_t code = byte_at(bytes, 0) & (0x7FU >> length);
  for (std::size_t i = 1; i < length; ++i) {
    if ((byte_at(bytes, i) & 0xC0) != 0x80) return 0;
    code = code << 6 | (byte_at(bytes, i) & 0x3F);
  }
  constexpr char32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
  return code >= least[length] && code <= 0x10FFFF && !is_surrogate(code) ? length : 0;
}

/// Without a mark, UTF-16 shows in the zero byte of each ASCII character.
std::optional<std::endian> utf16_order(std::string_view bytes) {
  if (bytes.starts_with("\xFF\xFE")) return std::endian::little;
  if (bytes.starts_with("\xFE\xFF")) return std::endian::big;
  const std::size_t units = std::min<std::size_t>(bytes.size() / 2, 256);
  std::size_t little = 0;
  std::size_t big = 0;
  for (std::size_t i = 0; i < units; ++i) {
    const bool first = bytes[2 * i] != '\0';
    const bool second = bytes[2 * i + 1] != '\0';
    if (first && !second) ++little;
    if (!first && second) ++big;
  }
  if (2 * little > units) return std::endian::little;
  if (2 * big > units) return std::endian::big;
  return std::nullopt;
}

std::string from_utf16(std::string_view bytes, std::endian order) {
  const std::size_t low = order == std::endian::little ? 0 : 1;
  const auto unit = [&](std::size_t i) {
    return byte_at(bytes, 2 * i + low) | byte_at(bytes, 2 * i + 1 - low) << 8;
  };
  const std::size_t units = bytes.size() / 2;
  std::string text;
  text.reserve(units);
  for (std::size_t i = 0; i < units; ++i) {
    char32_t code = unit(i);
    if ((code & 0xFC00) == 0xD800 && i + 1 < units && (unit(i + 1) & 0xFC00) == 0xDC00) {
      code = 0x10000 + ((code & 0x3FF) << 10 | (unit(++i) & 0x3FF));
    }
    append_utf8(text, is_surrogate(code) ? U'\uFFFD' : code);
  }
  return text;
}

/// Well-formed UTF-8 is kept, for files that were edited under both encodings.
std::string from_windows_1252(std::string_view bytes) {
  constexpr std::u16string_view beyond_latin1 = u"€\x81‚ƒ„…†‡ˆ‰Š‹Œ\x8DŽ\x8F\x90‘’“”•–—˜™š›œ\x9DžŸ";
  static_assert(beyond_latin1.size() == 0x20);
  std::string text;
  text.reserve(bytes.size());
  while (!bytes.empty()) {
    const std::size_t length = utf8_sequence_length(bytes);
    const char32_t byte = byte_at(bytes, 0);
    if (length > 0) {
      text += bytes.substr(0, length);
    } else {
      append_utf8(text, byte < 0xA0 ? beyond_latin1[byte - 0x80] : byte);
    }
    bytes.remove_prefix(std::max<std::size_t>(length, 1));
  }
  return text;
}

struct Accent {
  std::string_view mark;
  std::string_view letters;
  std::u16string_view accented;
};

constexpr Accent accents[] = {
    {"\u0300", "AEIOUaeiou", u"ÀÈÌÒÙàèìòù"},
    {"\u0301", "AEIOUYaeiouy", u"ÁÉÍÓÚÝáéíóúý"},
    {"\u0302", "AEIOUaeiou", u"ÂÊÎÔÛâêîôû"},
    {"\u0303", "ANOano", u"ÃÑÕãñõ"},
    {"\u0308", "AEIOUaeiouy", u"ÄËÏÖÜäëïöüÿ"},
    {"\u030A", "Aa", u"Åå"},
    {"\u0327", "Cc", u"Çç"},
};

}  // namespace

bool is_utf8(std::string_view bytes) {
  for (std::size_t i = 0; i < bytes.size();) {
    const std::size_t length = byte_at(bytes, i) < 0x80 ? 1 : utf8_sequence_length(bytes.substr(i));
    if (length == 0) return false;
    i += length;
  }
  return true;
}

std::string decode_text(std::string bytes) {
  if (const auto order = utf16_order(bytes)) bytes = from_utf16(bytes, *order);
  std::size_t start = 0;
  while (std::string_view(bytes).substr(start).starts_with(utf8_mark)) start += utf8_mark.size();
  bytes.erase(0, start);
  if (is_utf8(bytes)) return bytes;
  return from_windows_1252(bytes);
}

bool may_have_loose_accents(std::string_view text) {
  constexpr char accent_lead_byte = '\xCC';
  return text.find(accent_lead_byte) != std::string_view::npos;
}

std::string compose_accents(std::string_view text) {
  if (!may_have_loose_accents(text)) return std::string(text);
  std::string composed;
  for (std::string_view rest = text; !rest.empty();) {
    const auto* accent = std::ranges::find(accents, rest.substr(1, 2), &Accent::mark);
    const std::size_t letter =
        accent != std::end(accents) ? accent->letters.find(rest.front()) : std::string_view::npos;
    if (letter == std::string_view::npos) {
      composed += rest.front();
      rest.remove_prefix(1);
    } else {
      append_utf8(composed, accent->accented[letter]);
      rest.remove_prefix(1 + accent->mark.size());
    }
  }
  return composed;
}

}  // namespace tilewise
