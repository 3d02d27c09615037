#pragma once

#include <span>
#include <string>
#include <string_view>

namespace tilewise {

/// XXH3's 128 bits as 32 hex digits: the same on every machine and in every release, so they can
/// be stored. They tell data apart and show damage, but don't withstand a forger.
std::string digest(std::string_view bytes);

/// The digest of a sequence of fields. Their bounds count: "ab", "c" differs from "a", "bc".
class Hasher {
 public:
  Hasher& add(std::string_view field);
  Hasher& add_list(std::span<const std::string> fields);
  std::string hex() const { return digest(field_digests_); }

 private:
  std::string field_digests_;
};

}  // namespace tilewise
