#include "space/language/operators.hpp"

#include <algorithm>
#include <array>
#include <cmath>

namespace tilewise::language {
namespace {

[[noreturn]] void divided_by_zero() { throw Fault{"division by zero", {}, true}; }

[[noreturn]] void mismatched(const Value& left, const Value& right) {
  fault("the operator does not apply to {} and {}", type_name(left), type_name(right));
}

std::int64_t narrowed(__int128_t wide) {
  const auto narrow = static_cast<std::int64_t>(wide);
  if (narrow != wide) fault("the integer result needs over 64 bits");
  return narrow;
}

std::int64_t integer_power(std::int64_t base, std::int64_t exponent) {
  std::int64_t result = 1;
  for (; exponent > 0; exponent /= 2) {
    if (exponent % 2 == 1) result = narrowed(__int128_t{result} * base);
    if (exponent > 1) base = narrowed(__int128_t{base} * base);
  }
  return result;
}

double real_power(double base, double exponent) {
  if (base == 0 && exponent < 0) divided_by_zero();
  const double result = std::pow(base, exponent);
  if (std::isfinite(base) && std::isfinite(exponent) && !std::isfinite(result)) {
    fault("the power is {}", std::isnan(result) ? "not a real number" : "too large");
  }
  return result;
}

/// The quotient rounds down, and the remainder takes the divisor's sign.
std::int64_t integer_division(Op op, std::int64_t a, std::int64_t b) {
  if (b == 0) divided_by_zero();
  if (b == -1) return op == Op::modulo ? 0 : narrowed(-__int128_t{a});
  const std::int64_t remainder = a % b;
  const bool adjust = remainder != 0 && (remainder < 0) != (b < 0);
  if (op == Op::modulo) return adjust ? remainder + b : remainder;
  return adjust ? (a / b) - 1 : a / b;
}

double real_division(Op op, double a, double b) {
  if (b == 0) divided_by_zero();
  if (op == Op::divide) return a / b;
  const double remainder = std::fmod(a, b);
  const bool adjust = remainder != 0 && (remainder < 0) != (b < 0);
  if (op == Op::modulo) return std::copysign(adjust ? remainder + b : remainder, b);
  // Not floor(a / b), whose rounding would make 1 // 0.1 ten rather than nine.
  const double quotient = ((a - remainder) / b) - (adjust ? 1 : 0);
  const double whole = std::floor(quotient);
  return std::copysign(quotient - whole > 0.5 ? whole + 1 : whole, a / b);
}

std::int64_t shifted(Op op, std::int64_t a, std::int64_t count) {
  if (count < 0) fault("cannot shift by {}", count);
  if (op == Op::shift_right) return a >> std::min<std::int64_t>(count, 63);
  return narrowed(a * (__int128_t{1} << std::min<std::int64_t>(count, 64)));
}

Value integer_binary(Op op, std::int64_t a, std::int64_t b) {
  switch (op) {
    case Op::add: return narrowed(__int128_t{a} + b);
    case Op::subtract: return narrowed(__int128_t{a} - b);
    case Op::multiply: return narrowed(__int128_t{a} * b);
    case Op::divide: return real_division(op, static_cast<double>(a), static_cast<double>(b));
    case Op::floor_divide:
    case Op::modulo: return integer_division(op, a, b);
    case Op::power:
      if (b < 0) return real_power(static_cast<double>(a), static_cast<double>(b));
      return integer_power(a, b);
    case Op::bit_and: return a & b;
    case Op::bit_or: return a | b;
    case Op::bit_xor: return a ^ b;
    default: return shifted(op, a, b);
  }
}

Value real_binary(Op op, const Value& left, const Value& right) {
  const double a = left.as_real();
  const double b = right.as_real();
  switch (op) {
    case Op::add: return a + b;
    case Op::subtract: return a - b;
    case Op::multiply: return a * b;
    case Op::divide:
    case Op::floor_divide:
    case Op::modulo: return real_division(op, a, b);
    case Op::power: return real_power(a, b);
    default: mismatched(left, right);
  }
}

template <typename Sequence>
Value concatenated(Sequence left, const Sequence& right, Meter& meter) {
  meter.allow(static_cast<double>(left.size() + right.size()));
  left.insert(left.end(), right.begin(), right.end());
  return Value(std::move(left));
}

template <typename Sequence>
Value repeated(const Sequence& items, std::int64_t times, Meter& meter) {
  Sequence result;
  if (items.empty() || times <= 0) return Value(result);
  meter.allow(static_cast<double>(items.size()) * static_cast<double>(times));
  while (times-- > 0) result.insert(result.end(), items.begin(), items.end());
  return Value(std::move(result));
}

Value sequence_binary(Op op, const Value& left, const Value& right, Meter& meter) {
  if (op == Op::add && left.kind() == right.kind()) {
    if (left.is_list()) return concatenated(left.as_list(), right.as_list(), meter);
    if (left.is_string()) return concatenated(left.as_string(), right.as_string(), meter);
  }
  const Value& items = left.is_integer() ? right : left;
  const Value& times = left.is_integer() ? left : right;
  if (op == Op::multiply && times.is_integer()) {
    if (items.is_list()) return repeated(items.as_list(), times.as_integer(), meter);
    if (items.is_string()) return repeated(items.as_string(), times.as_integer(), meter);
  }
  mismatched(left, right);
}

bool holds_item(const Value& container, const Value& item, Meter& meter) {
  if (container.is_list()) {
    return std::ranges::find(container.as_list(), item) != container.as_list().end();
  }
  if (!container.is_string() || !item.is_string()) mismatched(item, container);
  meter.charge(container.as_string().size() * item.as_string().size() / 64);
  return container.as_string().find(item.as_string()) != std::string::npos;
}

}  // namespace

void Meter::refuse() { fault("it takes more than {} steps to evaluate", max_steps); }

void Meter::allow(double length) {
  if (length > max_items) fault("a list or string may have at most {} items", max_items);
  charge(static_cast<std::uint64_t>(length));
}

void Meter::weigh_contents(const Value& value, int depth) {
  if (value.is_string()) charge(value.as_string().size());
  if (!value.is_list()) return;
  if (depth > max_nesting) fault("lists nest more than {} deep", max_nesting);
  charge(value.as_list().size());
  for (const Value& item : value.as_list()) weigh_contents(item, depth + 1);
}

Value apply_unary(Op op, const Value& operand) {
  if (operand.is_integer()) {
    const std::int64_t number = operand.as_integer();
    if (op == Op::negate) return narrowed(-__int128_t{number});
    return op == Op::invert ? ~number : number;
  }
  if (!operand.is_number() || op == Op::invert) {
    fault("the operator does not apply to {}", type_name(operand));
  }
  return op == Op::negate ? -operand.as_real() : operand.as_real();
}

Value apply_binary(Op op, const Value& left, const Value& right, Meter& meter) {
  if (left.is_integer() && right.is_integer()) {
    const bool logical = (op == Op::bit_and || op == Op::bit_or || op == Op::bit_xor) &&
                         left.kind() == Value::Kind::boolean && right.kind() == left.kind();
    if (logical) return integer_binary(op, left.as_integer(), right.as_integer()).truthy();
    return integer_binary(op, left.as_integer(), right.as_integer());
  }
  if (left.is_number() && right.is_number()) return real_binary(op, left, right);
  Value result = sequence_binary(op, left, right, meter);
  meter.weigh(result);
  return result;
}

bool compare(Op op, const Value& left, const Value& right, Meter& meter) {
  meter.weigh(left);
  meter.weigh(right);
  switch (op) {
    case Op::equal: return left == right;
    case Op::not_equal: return left != right;
    case Op::in: return holds_item(right, left, meter);
    case Op::not_in: return !holds_item(right, left, meter);
    case Op::is: return left.kind() == right.kind() && left == right;
    case Op::is_not: return left.kind() != right.kind() || left != right;
    default: break;
  }
  const std::partial_ordering order = left <=> right;
  if (order == std::partial_ordering::unordered && !(left.is_number() && right.is_number())) {
    mismatched(left, right);
  }
  if (std::is_eq(order)) return op == Op::less_equal || op == Op::greater_equal;
  return op == Op::less || op == Op::less_equal ? std::is_lt(order) : std::is_gt(order);
}

Value item_at(const Value& sequence, const Value& index, Meter& meter) {
  const Value items = iterable(sequence, meter);
  const std::int64_t length = std::ssize(items.as_list());
  const std::int64_t at = strict_integer(index);
  if (at < -length || at >= length) fault("index {} is outside the {} items", at, length);
  return items.as_list()[at < 0 ? at + length : at];
}

Value slice_of(const Value& sequence, const Value& start, const Value& stop, const Value& step,
               Meter& meter) {
  const Value items = iterable(sequence, meter);
  const std::int64_t length = std::ssize(items.as_list());
  const std::int64_t stride =
      step == Value() ? 1 : std::clamp(strict_integer(step), -length - 1, length + 1);
  if (stride == 0) fault("a slice's step may not be zero");
  const std::int64_t low = stride > 0 ? 0 : -1;
  const std::int64_t high = length + low;
  const auto bound = [&](const Value& given, std::int64_t otherwise) {
    if (given == Value()) return otherwise;
    const std::int64_t at = strict_integer(given);
    return std::clamp(at < 0 ? at + length : at, low, high);
  };
  const std::int64_t end = bound(stop, stride > 0 ? high : low);
  Value::List taken;
  for (auto at = bound(start, stride > 0 ? low : high); (end - at) * stride > 0; at += stride) {
    taken.push_back(items.as_list()[at]);
  }
  meter.charge(taken.size());
  if (sequence.is_list()) return Value(std::move(taken));
  std::string text;
  for (const Value& character : taken) text += character.as_string();
  return text;
}

Value iterable(const Value& value, Meter& meter) {
  if (value.is_list()) return value;
  if (!value.is_string())
    fault("expected a list, but got the {} {}", type_name(value), value.repr());
  const std::string& text = value.as_string();
  meter.charge(text.size() * 16);  // Each character becomes a string of its own.
  Value::List characters;
  for (std::size_t at = 0, end = 1; at < text.size(); at = end++) {
    while (end < text.size() && (static_cast<unsigned char>(text[end]) & 0xc0U) == 0x80U) ++end;
    characters.emplace_back(text.substr(at, end - at));
  }
  return Value(std::move(characters));
}

std::int64_t strict_integer(const Value& value) {
  if (!value.is_integer()) fault("expected an int, but got a {}", type_name(value));
  return value.as_integer();
}

std::string_view type_name(const Value& value) {
  static constexpr std::array names = {"None", "bool", "int", "float", "str", "list"};
  return names.at(static_cast<std::size_t>(value.kind()));
}

}  // namespace tilewise::language
