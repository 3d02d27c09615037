#pragma once

#include <string_view>
#include <vector>

#include "space/value.hpp"

namespace tilewise::language {

struct Token {
  /// A keyword is a symbol. A name may have dots in it, as `math.ceil` has.
  enum class Kind : std::uint8_t { literal, name, symbol, end };

  Kind kind = Kind::end;
  std::uint32_t position = 0;
  std::string_view text;
  Value value;
};

/// The tokens of `text`, and then an `end`. Throws Fault.
std::vector<Token> tokenize(std::string_view text);

}  // namespace tilewise::language
