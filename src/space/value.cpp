#include "space/value.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "base/error.hpp"
#include "base/ranges.hpp"
#include "base/text.hpp"

namespace tilewise {
namespace {

/// Holds every integer and every real exactly.
long double widened(const Value& number) {
  if (number.is_integer()) return static_cast<long double>(number.as_integer());
  return number.as_real();
}

std::string real_repr(double number) {
  if (std::isnan(number)) return "nan";
  std::string text = fmt::format("{}", number);
  if (text.find_first_of(".en") == std::string::npos) text += ".0";
  return text;
}

std::string string_repr(const std::string& text) {
  const bool only_single =
      text.find('\'') != std::string::npos && text.find('"') == std::string::npos;
  const char quote = only_single ? '"' : '\'';
  std::string result(1, quote);
  for (const char c : text) {
    if (c == quote || c == '\\') {
      result += {'\\', c};
    } else if (const auto at = std::string_view("\n\r\t").find(c); at != std::string_view::npos) {
      result += {'\\', "nrt"[at]};
    } else if (static_cast<unsigned char>(c) < 0x20 || c == 0x7f) {
      result += fmt::format("\\x{:02x}", static_cast<int>(c));
    } else {
      result += c;
    }
  }
  return result + quote;
}

template <typename Number>
bool read_whole(std::string_view text, Number& number) {
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc() && end == text.data() + text.size();
}

}  // namespace

Value::Value(std::string text) : data_(std::make_shared<const std::string>(std::move(text))) {}

Value::Value(List items) : data_(std::make_shared<const List>(std::move(items))) {}

Value Value::from_text(std::string_view text) {
  if (text == "true" || text == "True") return true;
  if (text == "false" || text == "False") return false;
  if (std::int64_t integer = 0; read_whole(text, integer)) return integer;
  if (double real = 0; read_whole(text, real) && std::isfinite(real)) return real;
  return std::string(text);
}

std::int64_t Value::convert_to_integer() const {
  if (const auto* truth = std::get_if<bool>(&data_)) return *truth ? 1 : 0;
  const auto* real = std::get_if<double>(&data_);
  if (real == nullptr || *real != std::floor(*real) || *real < -0x1p63 || *real >= 0x1p63) {
    reject("expected an integer, but got {:.60}", repr());
  }
  return static_cast<std::int64_t>(*real);
}

double Value::as_real() const {
  if (const auto* real = std::get_if<double>(&data_)) return *real;
  if (!is_integer()) reject("expected a number, but got {:.60}", repr());
  return static_cast<double>(as_integer());
}

const std::string& Value::as_string() const {
  if (!is_string()) reject("expected a string, but got {:.60}", repr());
  return *std::get<std::shared_ptr<const std::string>>(data_);
}

const Value::List& Value::as_list() const {
  if (!is_list()) reject("expected a list, but got {:.60}", repr());
  return *std::get<std::shared_ptr<const List>>(data_);
}

bool Value::truthy() const {
  switch (kind()) {
    case Kind::boolean: return std::get<bool>(data_);
    case Kind::integer: return as_integer() != 0;
    case Kind::real: return as_real() != 0;
    case Kind::string: return !as_string().empty();
    case Kind::list: return !as_list().empty();
    default: return false;
  }
}

std::string Value::repr() const {
  switch (kind()) {
    case Kind::boolean: return truthy() ? "True" : "False";
    case Kind::integer: return std::to_string(as_integer());
    case Kind::real: return real_repr(as_real());
    case Kind::string: return string_repr(as_string());
    case Kind::list: return "[" + join(transformed(as_list(), &Value::repr), ", ") + "]";
    default: return "None";
  }
}

std::string Value::text() const {
  switch (kind()) {
    case Kind::boolean: return truthy() ? "1" : "0";
    case Kind::string: return as_string();
    case Kind::list: return join(transformed(as_list(), &Value::text), ",");
    default: return repr();
  }
}

bool operator==(const Value& a, const Value& b) {
  if (a.is_list() && b.is_list()) return a.as_list() == b.as_list();
  if (a.kind() == Value::Kind::none) return b.kind() == Value::Kind::none;
  return std::is_eq(a <=> b);
}

std::partial_ordering operator<=>(const Value& a, const Value& b) {
  if (a.is_integer() && b.is_integer()) return a.as_integer() <=> b.as_integer();
  if (a.is_number() && b.is_number()) return widened(a) <=> widened(b);
  if (a.is_string() && b.is_string()) return a.as_string() <=> b.as_string();
  if (!a.is_list() || !b.is_list()) return std::partial_ordering::unordered;
  const auto& left = a.as_list();
  const auto& right = b.as_list();
  const auto [l, r] = std::mismatch(left.begin(), left.end(), right.begin(), right.end());
  if (l == left.end() || r == right.end()) return left.size() <=> right.size();
  return *l <=> *r;
}

}  // namespace tilewise
