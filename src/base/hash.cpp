#include "base/hash.hpp"

#include <fmt/core.h>
#include <xxhash.h>

namespace tilewise {

std::string digest(std::string_view bytes) {
  const XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
  return fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
}

Hasher& Hasher::add(std::string_view field) {
  field_digests_ += digest(field);
  return *this;
}

Hasher& Hasher::add_list(std::span<const std::string> fields) {
  add(std::to_string(fields.size()));
  for (const std::string& field : fields) add(field);
  return *this;
}

}  // namespace tilewise
