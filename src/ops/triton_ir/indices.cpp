#include "ops/triton_ir/indices.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

namespace tilewise::triton_ir {
namespace {

bool has_axis(unsigned axes, int axis) { return (axes >> axis & 1) != 0; }

/// Where no rule applies.
Indices jumbled(const Indices& a, const Indices& b, double first) {
  return {.first = first,
          .scattered = static_cast<std::uint8_t>(a.varying() | b.varying()),
          .guessed = a.guessed || b.guessed};
}

/// a + factor × b.
Indices sum_of(Indices a, const Indices& b, double factor) {
  a.first += factor * b.first;
  for (int axis = 0; axis < most_axes; ++axis) {
    double& stride = a.strides[axis];
    const double other = factor * b.strides[axis];
    // In i / n * pitch + i % n, the remainder alone says how far apart neighbours are.
    const bool a_wraps = has_axis(a.wrapped, axis);
    if (has_axis(b.wrapped, axis)) {
      if (!a_wraps || std::abs(other) < std::abs(stride)) stride = other;
    } else if (!a_wraps) {
      stride += other;
    }
  }
  a.scattered |= b.scattered;
  a.wrapped |= b.wrapped;
  a.guessed |= b.guessed;
  a.argument = std::max(a.argument, b.argument);
  return a;
}

Indices product_of(const Indices& a, const Indices& b) {
  if (b.varying() != 0)
    return a.varying() != 0 ? jumbled(a, b, a.first * b.first) : product_of(b, a);
  return sum_of({.guessed = b.guessed}, a, b.first);
}

Indices quotient_of(const Indices& a, const Indices& b) {
  if (b.varying() != 0 || b.first == 0) return jumbled(a, b, a.first);
  Indices quotient = sum_of({.guessed = b.guessed}, a, 1 / b.first);
  quotient.first = std::trunc(a.first / b.first);
  return quotient;
}

Indices remainder_of(Indices a, const Indices& b, const Type& type) {
  if (b.varying() != 0 || b.first == 0) return jumbled(a, b, 0);
  a.first -= std::trunc(a.first / b.first) * b.first;
  a.guessed |= b.guessed;
  for (int axis = 0; axis < type.rank; ++axis) {
    if (std::abs(a.strides[axis]) * type.shape[axis] > b.first) a.wrapped |= 1 << axis;
  }
  return a;
}

Indices power_of_two(Indices exponent) {
  exponent.first = std::exp2(std::clamp(exponent.first, 0.0, 62.0));
  return exponent;
}

/// A clamp leaves most elements as they were.
Indices clamped(const Indices& a, const Indices& b, double first) {
  Indices result = a.varying() != 0 ? a : b;
  result.first = first;
  result.guessed = a.guessed || b.guessed;
  return result;
}

std::int64_t whole_of(const Indices& value) {
  return static_cast<std::int64_t>(std::clamp(value.first, -0x1p62, 0x1p62));
}

Indices bits_of(Op op, const Indices& a, const Indices& b, const Type& type) {
  const std::int64_t x = whole_of(a);
  const std::int64_t y = whole_of(b);
  if (op == Op::bit_and && a.varying() != 0 && b.varying() == 0 &&
      std::has_single_bit(static_cast<std::uint64_t>(y + 1))) {
    return remainder_of(a, {.first = b.first + 1}, type);
  }
  const std::int64_t bits = op == Op::bit_and ? x & y : op == Op::bit_or ? x | y : x ^ y;
  return jumbled(a, b, static_cast<double>(bits));
}

Indices logic_of(Op op, Indices a, const Indices& b) {
  const double x = a.true_share();
  const double y = b.true_share();
  const bool guessed = a.guessed || b.guessed;
  if (op == Op::bit_or) return {.first = std::max(x, y), .guessed = guessed};
  if (op == Op::bit_xor) return {.first = std::abs(x - y), .guessed = guessed};
  a.first *= b.first;
  a.guessed = guessed;
  std::ranges::transform(a.shares, b.shares, a.shares.begin(), std::ranges::min);
  return a;
}

/// The mask of the elements that are below zero.
Indices negatives_of(const Indices& gap, const Type& type) {
  double low = gap.first;
  double high = gap.first;
  for (int axis = 0; axis < type.rank; ++axis) {
    (gap.strides[axis] < 0 ? low : high) += gap.strides[axis] * (type.shape[axis] - 1);
  }
  if (high < 0 || low >= 0) return {.first = high < 0 ? 1.0 : 0.0};
  const unsigned axes = gap.varying();
  if (!std::has_single_bit(axes)) return {.first = -low / (high - low)};
  const int axis = std::countr_zero(axes);
  Indices mask{.first = 1};
  mask.shares[axis] = std::ceil(-low / std::abs(gap.strides[axis])) / type.shape[axis];
  return mask;
}

/// An unknown condition is as likely true as false, and an unknown mask is true.
Indices comparison_of(Comparison kind, const Indices& a, const Indices& b, const Type& type) {
  const bool is_reversed = kind == Comparison::greater || kind == Comparison::at_least;
  Indices gap = is_reversed ? sum_of(b, a, -1) : sum_of(a, b, -1);
  if (gap.guessed || gap.scattered != 0) return Indices::unknown(type);
  if (kind == Comparison::equal || kind == Comparison::unequal) {
    const double equal = gap.varying() != 0 ? 1 / type.size() : gap.first == 0 ? 1 : 0;
    return {.first = kind == Comparison::equal ? equal : 1 - equal};
  }
  if (gap.wrapped != 0) return {.first = 1};
  if (kind == Comparison::at_most || kind == Comparison::at_least) gap.first -= 1;
  return negatives_of(gap, type);
}

/// Axis i of the result is `source(i)` of the operand, or new if that is negative.
template <typename Source>
Indices with_axes(const Indices& from, int rank, const Source& source) {
  Indices to{.first = from.first, .guessed = from.guessed, .argument = from.argument};
  for (int axis = 0; axis < rank; ++axis) {
    const int old = source(axis);
    if (old < 0 || old >= most_axes) continue;
    to.strides[axis] = from.strides[old];
    to.shares[axis] = from.shares[old];
    to.scattered |= (from.scattered >> old & 1) << axis;
    to.wrapped |= (from.wrapped >> old & 1) << axis;
  }
  return to;
}

/// Only a line keeps its order when it is reshaped.
Indices reshaped(const Indices& from, const Type& before, const Type& type) {
  Indices to = Indices::unknown(type);
  to.argument = from.argument;
  if (before.size() != type.size() || (before.rank != 1 && from.varying() != 0)) return to;
  if (type.is_mask()) return {.first = from.true_share()};
  if (from.scattered != 0) return to;
  to = from;
  double stride = from.strides[0];
  for (int axis = type.rank; axis-- > 0; stride *= type.shape[axis]) to.strides[axis] = stride;
  return to;
}

Indices from_one(const Instruction& instruction, const Indices& a, const Type& before,
                 const Type& type) {
  const auto added = static_cast<int>(instruction.number);
  switch (instruction.op) {
    case Op::splat: return type.is_mask() && a.guessed ? Indices::unknown(type) : a;
    case Op::expand:
      return with_axes(a, type.rank, [&](int axis) {
        return axis == added ? -1 : axis - (axis > added ? 1 : 0);
      });
    case Op::transpose:
      return with_axes(a, type.rank, [&](int axis) { return instruction.order[axis]; });
    case Op::reshape: return reshaped(a, before, type);
    default: return before.kind == Type::Kind::real ? Indices::unknown(type) : a;
  }
}

Indices from_two(const Instruction& instruction, const Indices& a, const Indices& b,
                 const Type& type) {
  switch (instruction.op) {
    case Op::add: return sum_of(a, b, 1);
    case Op::offset: return sum_of(a, b, type.element_bytes());
    case Op::subtract: {
      Indices difference = sum_of(a, b, -1);
      // An end less a start.
      if (a.guessed && b.guessed && difference.first == 0) difference.first = Indices::assumed;
      return difference;
    }
    case Op::multiply: return product_of(a, b);
    case Op::divide: return quotient_of(a, b);
    case Op::remainder: return remainder_of(a, b, type);
    case Op::shift_left:
    case Op::shift_right:
      if (b.varying() != 0) return jumbled(a, b, a.first);
      return (instruction.op == Op::shift_left ? product_of : quotient_of)(a, power_of_two(b));
    case Op::minimum: return clamped(a, b, std::min(a.first, b.first));
    case Op::maximum: return clamped(a, b, std::max(a.first, b.first));
    case Op::compare: return comparison_of(instruction.comparison, a, b, type);
    default:
      return type.is_mask() ? logic_of(instruction.op, a, b) : bits_of(instruction.op, a, b, type);
  }
}

}  // namespace

Indices Indices::unknown(const Type& type) {
  if (type.is_mask()) return {.first = type.rank == 0 ? 0.5 : 1, .guessed = true};
  Indices value{.first = assumed, .guessed = true};
  for (int axis = 0; axis < type.rank; ++axis) {
    if (type.shape[axis] > 1) value.scattered |= 1 << axis;
  }
  return value;
}

unsigned Indices::varying() const {
  unsigned axes = scattered;
  for (int axis = 0; axis < most_axes; ++axis) axes |= (strides[axis] != 0 ? 1U : 0U) << axis;
  return axes;
}

Indices evaluate(const Program& program, const Instruction& instruction,
                 std::span<const Indices> values) {
  const Type& type = program.type(instruction.results[0]);
  const auto operand = [&](int place) -> const Indices& {
    return values[instruction.operands[place]];
  };
  const Op op = instruction.op;
  if (op == Op::constant) return {.first = instruction.number};
  if (op == Op::range) return {instruction.number, {type.size() > 1 ? 1.0 : 0.0}};
  if (op < Op::splat || op > Op::offset) return Indices::unknown(type);
  const Type& before = program.type(instruction.operands[0]);
  if (type.folded || before.folded) {
    Indices unknown = Indices::unknown(type);
    unknown.argument = operand(0).argument;
    return unknown;
  }
  if (op <= Op::cast) return from_one(instruction, operand(0), before, type);
  if (op != Op::select) return from_two(instruction, operand(0), operand(1), type);
  // Of a tensor, the elements that are left out usually all get one harmless value.
  const double share = operand(0).true_share();
  const bool is_mixed = share > 0 && share < 1 && operand(2).varying() == 0;
  Indices chosen = operand(is_mixed || share >= 0.5 ? 1 : 2);
  chosen.guessed |= operand(0).guessed;
  return chosen;
}

}  // namespace tilewise::triton_ir
