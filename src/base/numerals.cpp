#include "base/numerals.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace tilewise {
namespace {

bool is_decimal_digit(char c) { return c >= '0' && c <= '9'; }

bool consume_prefix(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

std::string_view consume_digits(std::string_view& text) {
  const std::string_view digits(text.begin(), std::ranges::find_if_not(text, is_decimal_digit));
  text.remove_prefix(digits.size());
  return digits;
}

bool consume_thousands_mark(std::string_view& text, char decimal_mark) {
  const std::string_view marks[] = {decimal_mark == '.' ? "," : ".", " ", "'", "\u00A0", "\u202F"};
  return std::ranges::any_of(marks, [&](auto mark) { return consume_prefix(text, mark); });
}

}  // namespace

std::optional<std::string> plain_numeral(std::string_view text, char decimal_mark) {
  std::string plain;
  if (consume_prefix(text, "-") || consume_prefix(text, "\u2212")) {
    plain = "-";
  } else {
    consume_prefix(text, "+");
  }
  const std::string_view lead = consume_digits(text);
  plain += lead;
  const bool may_group = !lead.empty() && lead.size() <= 3 && lead.front() != '0';
  while (may_group && consume_thousands_mark(text, decimal_mark)) {
    const std::string_view group = consume_digits(text);
    if (group.size() != 3) return std::nullopt;
    plain += group;
  }
  if (consume_prefix(text, {&decimal_mark, 1})) (plain += '.') += consume_digits(text);
  if (!text.empty() && text.front() != 'e' && text.front() != 'E') return std::nullopt;
  plain += text;
  if (!to_real(plain)) return std::nullopt;
  return plain;
}

bool is_numeral(std::string_view text) {
  return to_real(text) || plain_numeral(text, '.') || plain_numeral(text, ',');
}

void DecimalMarkEvidence::add(std::string_view text) {
  const auto is_news = [&](char c) { return c == '.' ? !point_ : c == ',' && !comma_; };
  if (std::ranges::none_of(text, is_news)) return;
  const bool with_point = plain_numeral(text, '.').has_value();
  const bool with_comma = plain_numeral(text, ',').has_value();
  point_ |= with_point && !with_comma;
  comma_ |= with_comma && !with_point;
}

void DecimalMarkEvidence::add(const DecimalMarkEvidence& other) {
  point_ |= other.point_;
  comma_ |= other.comma_;
}

std::optional<char> DecimalMarkEvidence::mark() const {
  if (point_ == comma_) return std::nullopt;
  return point_ ? '.' : ',';
}

}  // namespace tilewise
