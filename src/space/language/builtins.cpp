#include "space/language/operators.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <set>

namespace tilewise::language {
namespace {

using Arguments = std::span<const Value>;

double real_argument(const Value& value) {
  if (!value.is_number()) fault("expected a number, but got a {}", type_name(value));
  return value.as_real();
}

/// `value` as an integer, by way of `rounding` if it is a real.
Value rounded_by(const Value& value, double (*rounding)(double)) {
  if (value.is_integer()) return value.as_integer();
  const double whole = rounding(real_argument(value));
  if (std::isnan(whole) || whole < -0x1p63 || whole >= 0x1p63) {
    fault("{} does not fit an integer of 64 bits", value.repr());
  }
  return static_cast<std::int64_t>(whole);
}

double finite_result(double result) {
  if (!std::isfinite(result)) fault("the argument is outside the function's domain");
  return result;
}

Value absolute(Arguments args, Meter& /*meter*/) {
  return apply_unary(std::signbit(real_argument(args[0])) ? Op::negate : Op::positive, args[0]);
}

template <Op Better>
Value extreme(Arguments args, Meter& meter) {
  const Value list = args.size() == 1 ? iterable(args[0], meter) : Value();
  const Arguments items = args.size() == 1 ? Arguments(list.as_list()) : args;
  if (items.empty()) fault("the list is empty");
  Value best = items[0];
  for (const Value& item : items.subspan(1)) {
    if (compare(Better, item, best, meter)) best = item;
  }
  return best;
}

template <Op Combine, int Identity>
Value folded(Arguments args, Meter& meter) {
  const Value items = iterable(args[0], meter);
  Value total = args.size() > 1 ? args[1] : Identity;
  for (const Value& item : items.as_list()) total = apply_binary(Combine, total, item, meter);
  return total;
}

template <bool Sought>
Value has_truth(Arguments args, Meter& meter) {
  const auto is_sought = [](const Value& item) { return item.truthy() == Sought; };
  return std::ranges::any_of(iterable(args[0], meter).as_list(), is_sought) == Sought;
}

Value range_list(Arguments args, Meter& meter) {
  const __int128_t start = args.size() > 1 ? strict_integer(args[0]) : 0;
  const __int128_t stop = strict_integer(args[args.size() > 1 ? 1 : 0]);
  const __int128_t step = args.size() > 2 ? strict_integer(args[2]) : 1;
  if (step == 0) fault("a range's step may not be zero");
  const __int128_t length =
      std::max<__int128_t>((stop - start + step - (step > 0 ? 1 : -1)) / step, 0);
  meter.allow(static_cast<double>(length));
  Value::List items;
  for (int i = 0; i < length; ++i)
    items.emplace_back(static_cast<std::int64_t>(start + (i * step)));
  return Value(std::move(items));
}

Value sorted_list(Arguments args, Meter& meter) {
  Value::List items = iterable(args[0], meter).as_list();
  std::ranges::stable_sort(items, [&](const Value& a, const Value& b) {
    if (a != a || b != b) fault("NaN cannot be sorted");  // NOLINT(misc-redundant-expression)
    meter.charge(1);
    return compare(Op::less, a, b, meter);
  });
  return Value(std::move(items));
}

Value reversed_list(Arguments args, Meter& meter) {
  return slice_of(iterable(args[0], meter), {}, {}, -1, meter);
}

/// Python promises no order for a set, so this keeps that of first appearance.
Value distinct_list(Arguments args, Meter& meter) {
  const Value items = iterable(args[0], meter);
  meter.charge(items.as_list().size() * 16);
  std::set<std::string> seen;
  Value::List kept;
  for (const Value& item : items.as_list()) {
    const auto key = item.is_number() ? fmt::format("{}", item.as_real() + 0.0) : item.repr();
    const bool exact = !item.is_integer() || item == item.as_real();
    if (seen.insert(exact ? key : item.repr()).second) kept.push_back(item);
  }
  return Value(std::move(kept));
}

Value number_in(const Value& value) {
  if (!value.is_string()) return value;
  Value number = Value::from_text(value.as_string());
  if (!number.is_number() || number.kind() == Value::Kind::boolean)
    fault("the str is not a number");
  return number;
}

Value to_integer(Arguments args, Meter& /*meter*/) {
  if (args[0].is_string()) return strict_integer(number_in(args[0]));
  return rounded_by(args[0], std::trunc);
}

/// Halves go to the even neighbour.
Value round_number(Arguments args, Meter& meter) {
  if (args.size() == 1) return rounded_by(args[0], std::nearbyint);
  const std::int64_t digits = std::clamp<std::int64_t>(strict_integer(args[1]), -308, 340);
  const double number = real_argument(args[0]);
  if (digits < 0) {
    const double unit = std::pow(10.0, static_cast<double>(-digits));
    const Value result = std::nearbyint(number / unit) * unit;
    return args[0].is_integer() ? rounded_by(result, std::trunc) : result;
  }
  if (args[0].is_integer()) return args[0].as_integer();
  if (!std::isfinite(number)) return number;
  // Printing rounds the exact binary value, where scaling by a power of ten would not.
  meter.charge(64 + digits);
  return Value::from_text(fmt::format("{:.{}f}e0", number, digits));
}

Value greatest_divisor(Arguments args, Meter& /*meter*/) {
  std::int64_t result = 0;
  for (const Value& value : args) {
    result = std::gcd(result, apply_unary(Op::negate, strict_integer(value)).as_integer());
  }
  return result;
}

Value logarithm(Arguments args, Meter& meter) {
  Value natural = finite_result(std::log(real_argument(args[0])));
  if (args.size() == 1) return natural;
  return apply_binary(Op::divide, natural, finite_result(std::log(real_argument(args[1]))), meter);
}

template <double (*Function)(double)>
Value real_function(Arguments args, Meter& /*meter*/) {
  return finite_result(Function(real_argument(args[0])));
}

Value as_iterable(Arguments args, Meter& meter) { return iterable(args[0], meter); }

struct Builtin {
  std::string_view name;
  std::size_t fewest;
  std::size_t most;
  Value (*call)(Arguments, Meter&);
};

constexpr auto builtins = std::to_array<Builtin>({
    {"abs", 1, 1, absolute},
    {"all", 1, 1, has_truth<false>},
    {"any", 1, 1, has_truth<true>},
    {"bool", 1, 1, [](Arguments args, Meter&) -> Value { return args[0].truthy(); }},
    {"ceil", 1, 1, [](Arguments args, Meter&) { return rounded_by(args[0], std::ceil); }},
    {"exp", 1, 1, real_function<std::exp>},
    {"float", 1, 1,
     [](Arguments args, Meter&) -> Value { return real_argument(number_in(args[0])); }},
    {"floor", 1, 1, [](Arguments args, Meter&) { return rounded_by(args[0], std::floor); }},
    {"gcd", 1, max_items, greatest_divisor},
    {"int", 1, 1, to_integer},
    {"len", 1, 1,
     [](Arguments args, Meter& meter) -> Value {
       return iterable(args[0], meter).as_list().size();
     }},
    {"list", 1, 1, as_iterable},
    {"log", 1, 2, logarithm},
    {"log10", 1, 1, real_function<std::log10>},
    {"log2", 1, 1, real_function<std::log2>},
    {"max", 1, max_items, extreme<Op::greater>},
    {"min", 1, max_items, extreme<Op::less>},
    {"pow", 2, 2,
     [](Arguments args, Meter& meter) { return apply_binary(Op::power, args[0], args[1], meter); }},
    {"prod", 1, 1, folded<Op::multiply, 1>},
    {"range", 1, 3, range_list},
    {"reversed", 1, 1, reversed_list},
    {"round", 1, 2, round_number},
    {"set", 1, 1, distinct_list},
    {"sorted", 1, 1, sorted_list},
    {"sqrt", 1, 1, real_function<std::sqrt>},
    {"str", 1, 1,
     [](Arguments args, Meter&) -> Value {
       return args[0].is_string() ? args[0] : args[0].repr();
     }},
    {"sum", 1, 2, folded<Op::add, 0>},
    {"tuple", 1, 1, as_iterable},
});

}  // namespace

std::uint32_t find_builtin(std::string_view name, std::size_t arguments, std::size_t position) {
  const std::string_view bare = name.starts_with("math.") ? name.substr(5) : name;
  const auto* found = std::ranges::find(builtins, bare, &Builtin::name);
  if (found == builtins.end()) {
    std::string known;
    for (const Builtin& builtin : builtins) known += fmt::format(" {}", builtin.name);
    fault_at(position, "unknown function '{:.40}'; the functions are{}", name, known);
  }
  if (arguments < found->fewest || arguments > found->most) {
    const bool few = arguments < found->fewest;
    fault_at(position, "{} was given {} arguments, but takes at {} {}", name, arguments,
             few ? "least" : "most", few ? found->fewest : found->most);
  }
  return static_cast<std::uint32_t>(found - builtins.begin());
}

Value call_builtin(std::uint32_t function, std::span<const Value> arguments, Meter& meter) {
  for (const Value& argument : arguments) meter.weigh(argument);
  Value result = builtins.at(function).call(arguments, meter);
  if (result.is_string()) meter.weigh(result);
  return result;
}

}  // namespace tilewise::language
