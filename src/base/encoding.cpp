#include "base/encoding.hpp"

#include <utf8proc.h>

#include <cstdlib>
#include <memory>

namespace tilewise {

std::string_view utf8_start(std::string_view bytes) {
  const auto* data = reinterpret_cast<const utf8proc_uint8_t*>(bytes.data());
  for (std::size_t at = 0; at < bytes.size();) {
    utf8proc_int32_t code = 0;
    const auto length = data[at] < 0x80 ? 1 : utf8proc_iterate(data + at, bytes.size() - at, &code);
    if (length < 0) return bytes.substr(0, at);
    at += length;
  }
  return bytes;
}

std::string as_utf8(std::string_view bytes) {
  std::string text(utf8_start(bytes));
  for (std::size_t at = text.size(); at < bytes.size();) {
    const std::string_view good = utf8_start(bytes.substr(at + 1));
    text.append("\uFFFD").append(good);
    at += 1 + good.size();
  }
  return text;
}

bool may_have_loose_accents(std::string_view text) {
  constexpr char accent_lead_byte = '\xCC';
  return text.find(accent_lead_byte) != std::string_view::npos;
}

std::string compose_accents(std::string_view text) {
  if (!may_have_loose_accents(text)) return std::string(text);
  utf8proc_uint8_t* composed = nullptr;
  const auto size = utf8proc_map(reinterpret_cast<const utf8proc_uint8_t*>(text.data()),
                                 text.size(), &composed, UTF8PROC_COMPOSE);
  const std::unique_ptr<void, void (*)(void*)> owner(composed, std::free);
  return size < 0 ? std::string(text) : std::string(composed, composed + size);
}

}  // namespace tilewise
