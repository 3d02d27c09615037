#include "ops/triton_ir/program.hpp"

#include <algorithm>

namespace tilewise::triton_ir {

const Type& Program::tile(const Instruction& access) const {
  return type(access.results.empty() ? access.operands[1] : access.results[0]);
}

Id Program::mask(const Instruction& access) const {
  const std::size_t place = access.op == Op::load ? 1 : 2;
  if (place >= access.operands.size()) return nowhere;
  return type(access.operands[place]).is_mask() ? access.operands[place] : nowhere;
}

std::vector<std::pair<Id, Id>> Program::handovers(const Instruction& control) const {
  std::vector<std::pair<Id, Id>> pairs;
  // Bounds, counters and conditions come first, so the lists agree from their ends.
  const auto hand = [&](std::span<const Id> from, std::span<const Id> to) {
    for (std::size_t back = std::min(from.size(), to.size()); back > 0; --back) {
      pairs.emplace_back(from[from.size() - back], to[to.size() - back]);
    }
  };
  const auto arguments = [&](std::size_t place) {
    return std::span(blocks[control.blocks[place]].arguments);
  };
  std::span<const Id> operands = control.operands;
  if (control.op == Op::for_loop) {
    hand(operands.subspan(3), arguments(0));
    hand(yielded(control.blocks[0]), arguments(0));
    hand(arguments(0), control.results);
  } else if (control.op == Op::while_loop) {
    hand(operands, arguments(0));
    hand(yielded(control.blocks[0]), arguments(1));
    hand(yielded(control.blocks[1]), arguments(0));
    hand(yielded(control.blocks[0]), control.results);
  } else if (control.op == Op::branch) {
    for (const Id block : control.blocks) hand(yielded(block), control.results);
  } else if (control.op == Op::jump) {
    for (std::size_t place = control.blocks.size(); place-- > 0;) {
      hand(operands, arguments(place));
      operands = operands.first(operands.size() - arguments(place).size());
    }
  }
  return pairs;
}

}  // namespace tilewise::triton_ir
