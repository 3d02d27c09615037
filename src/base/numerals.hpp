#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace tilewise {

/// Respells a number written with the given decimal mark, '.' or ',', as programs write it:
/// "1.234,5" becomes "1234.5". Thousands may be set apart by the other mark, a space or an
/// apostrophe. Nothing if `text` is no such number.
std::optional<std::string> plain_numeral(std::string_view text, char decimal_mark);

/// Whether `text` is a number with either decimal mark.
bool is_numeral(std::string_view text);

/// What a set of numbers shows of its decimal mark: "12,5" shows a comma, and "1,250" nothing.
class DecimalMarkEvidence {
 public:
  void add(std::string_view text);
  void add(const DecimalMarkEvidence& other);

  bool is_empty() const { return !point_ && !comma_; }
  /// Nothing if there is no evidence, or some for both.
  std::optional<char> mark() const;

 private:
  bool point_ = false;
  bool comma_ = false;
};

}  // namespace tilewise
