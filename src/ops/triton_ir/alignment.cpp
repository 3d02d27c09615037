// What Triton can prove of indices and pointers, which decides how wide its loads are. All the
// numbers are powers of two, so a minimum is a greatest common divisor. A pointer's divisibility is
// in bytes.

#include <algorithm>
#include <bit>

#include "ops/triton_ir/program.hpp"

namespace tilewise::triton_ir {
namespace {

constexpr int any_divisor = 1 << 20;

/// An Alignment's numbers for one axis.
struct AxisFacts {
  int contiguity = 1;
  int divisibility = 1;
  int constancy = 1;

  /// What divides every element, and not only the first of a run.
  int common_divisor() const { return contiguity > 1 ? 1 : divisibility; }
};

AxisFacts facts_along(const Alignment& all, int axis) {
  return {all.contiguity[axis], all.divisibility[axis], all.constancy[axis]};
}

AxisFacts weaker(const AxisFacts& a, const AxisFacts& b) {
  return {std::min(a.contiguity, b.contiguity), std::min(a.divisibility, b.divisibility),
          std::min(a.constancy, b.constancy)};
}

int divisor_of(double number) {
  const auto whole = static_cast<std::uint64_t>(static_cast<std::int64_t>(number));
  return 1 << std::countr_zero(whole | any_divisor);
}

int product_of_divisors(int a, int b) {
  return static_cast<int>(std::min<std::int64_t>(std::int64_t{a} * b, any_divisor));
}

class Inference {
 public:
  explicit Inference(Program& program) : program_(program) {}

  void through(Id block) {
    for (const Id place : program_.blocks[block].instructions) {
      const Instruction& instruction = program_.instructions[place];
      if (is_control(instruction.op)) {
        follow(instruction);
      } else if (instruction.results.size() == 1) {
        infer(instruction);
      }
    }
  }

 private:
  AxisFacts operand(const Instruction& instruction, int place, int axis) const {
    return facts_along(program_.values[instruction.operands[place]].alignment, axis);
  }

  void set(Id value, int axis, const AxisFacts& facts) {
    Alignment& all = program_.values[value].alignment;
    all.contiguity[axis] = facts.contiguity;
    all.divisibility[axis] = facts.divisibility;
    all.constancy[axis] = facts.constancy;
    known_[value] = true;
  }

  void infer(const Instruction& instruction) {
    const Id result = instruction.results[0];
    const Type& type = program_.type(result);
    const bool from_folded =
        !instruction.operands.empty() && program_.type(instruction.operands[0]).folded;
    for (int axis = 0; axis < std::max(type.rank, 1); ++axis) {
      AxisFacts facts = type.folded || from_folded ? AxisFacts{} : along(instruction, axis, type);
      const AxisFacts hint = facts_along(instruction.hint, axis);
      if (hint.contiguity > 0) facts.contiguity = hint.contiguity;
      if (hint.divisibility > 0) facts.divisibility = hint.divisibility;
      if (hint.constancy > 0) facts.constancy = hint.constancy;
      set(result, axis, facts);
    }
  }

  AxisFacts along(const Instruction& instruction, int axis, const Type& type) const {
    const int extent = type.shape[axis];
    switch (instruction.op) {
      case Op::constant: return {1, divisor_of(instruction.number), extent};
      case Op::range: return {extent, divisor_of(instruction.number), 1};
      case Op::splat: return {1, operand(instruction, 0, 0).divisibility, extent};
      case Op::expand: return expanded(instruction, axis, type);
      case Op::transpose: return operand(instruction, 0, instruction.order[axis] % most_axes);
      case Op::cast: return operand(instruction, 0, axis);
      case Op::broadcast: {
        AxisFacts facts = operand(instruction, 0, axis);
        if (program_.type(instruction.operands[0]).shape[axis] == 1) facts.constancy = extent;
        return facts;
      }
      case Op::select: {
        const AxisFacts facts =
            weaker(operand(instruction, 1, axis), operand(instruction, 2, axis));
        if (program_.type(instruction.operands[0]).rank == 0) return facts;
        const int run = operand(instruction, 0, axis).constancy;
        return weaker(facts, {run, facts.contiguity > run ? run : any_divisor, run});
      }
      default:
        if (instruction.op < Op::add || instruction.op > Op::offset) return {};
        return combined(instruction, operand(instruction, 0, axis), operand(instruction, 1, axis),
                        type);
    }
  }

  AxisFacts expanded(const Instruction& instruction, int axis, const Type& type) const {
    const auto added = static_cast<int>(instruction.number);
    if (axis != added) return operand(instruction, 0, axis > added ? axis - 1 : axis);
    int divisor = any_divisor;
    for (int old = 0; old < type.rank - 1; ++old) {
      divisor = std::min(divisor, operand(instruction, 0, old).common_divisor());
    }
    return {1, divisor, 1};
  }

  AxisFacts combined(const Instruction& instruction, const AxisFacts& a, const AxisFacts& b,
                     const Type& type) const {
    const int equal = std::min(a.constancy, b.constancy);
    const int divisor = std::min(a.divisibility, b.divisibility);
    // A run that starts at a multiple of the other operand's divisor never passes that operand.
    const int run_of_a = std::min({a.contiguity, b.constancy, divisor});
    const int run_of_b = std::min({b.contiguity, a.constancy, divisor});
    const int shifted = std::min(a.contiguity, b.constancy);
    const int summed = std::max(shifted, std::min(b.contiguity, a.constancy));
    const Instruction* right = program_.definition(instruction.operands[1]);
    const double constant = right != nullptr && right->op == Op::constant ? right->number : 0;
    const int power = 1 << static_cast<int>(std::clamp(constant, 0.0, 20.0));
    switch (instruction.op) {
      case Op::add: return {summed, divisor, equal};
      case Op::subtract: return {shifted, divisor, equal};
      case Op::offset: {
        const int bytes = product_of_divisors(b.divisibility, type.element_bytes());
        return {summed, std::min(a.divisibility, bytes), equal};
      }
      case Op::multiply:
        return {1, product_of_divisors(a.common_divisor(), b.common_divisor()), equal};
      case Op::shift_left: return {1, product_of_divisors(a.common_divisor(), power), equal};
      case Op::divide: {
        const int left = constant > 0 ? a.common_divisor() / b.divisibility : 1;
        return {1, std::max(1, left), std::max(equal, run_of_a)};
      }
      case Op::remainder: return {run_of_a, divisor, equal};
      case Op::minimum:
      case Op::maximum: return weaker(a, b);
      case Op::compare: {
        const Comparison kind = instruction.comparison;
        if (kind == Comparison::equal || kind == Comparison::unequal) return {1, 1, equal};
        const bool a_rises = kind == Comparison::less || kind == Comparison::at_least;
        return {1, 1, std::max(equal, a_rises ? run_of_a : run_of_b)};
      }
      default: return {1, 1, equal};
    }
  }

  void hand_over(const Instruction& control) {
    for (const auto& [from, to] : program_.handovers(control)) {
      if (!known_[from]) continue;
      const Alignment given = program_.values[from].alignment;
      const Alignment had = known_[to] ? program_.values[to].alignment : given;
      for (int axis = 0; axis < most_axes; ++axis) {
        set(to, axis, weaker(facts_along(given, axis), facts_along(had, axis)));
      }
    }
  }

  /// The second time round a loop, its values are as weak as its first steps make them.
  void follow(const Instruction& control) {
    if (control.op == Op::for_loop) {
      const int divisor =
          std::min(operand(control, 0, 0).divisibility, operand(control, 2, 0).divisibility);
      set(program_.blocks[control.blocks[0]].arguments[0], 0, {1, divisor, 1});
    }
    hand_over(control);
    if (control.op == Op::jump) return;
    for (int round = is_loop(control.op) ? 2 : 1; round > 0; --round) {
      for (const Id block : control.blocks) {
        through(block);
        hand_over(control);
      }
    }
  }

  std::vector<bool> parameters_only() const {
    std::vector<bool> known(program_.values.size());
    for (const Id parameter : program_.parameters()) known[parameter] = true;
    return known;
  }

  Program& program_;
  std::vector<bool> known_ = parameters_only();
};

}  // namespace

void infer_alignments(Program& program) {
  Inference inference(program);
  for (Id block = 0; block < std::ssize(program.blocks); ++block) {
    if (program.blocks[block].owner == nowhere) inference.through(block);
  }
}

}  // namespace tilewise::triton_ir
