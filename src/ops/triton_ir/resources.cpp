// Registers and shared memory: the most that is live at any one instruction.

#include <algorithm>
#include <cmath>

#include "ops/triton_ir/mapping.hpp"

namespace tilewise::triton_ir {
namespace {

/// For each access that a thread makes in a loop: its address and its mask. A load that doesn't run
/// ahead can more often share them.
constexpr double registers_per_copy = 2;
constexpr double registers_per_load = 0.5;
/// A change of spread passes through shared memory in parts of so many bytes a thread.
constexpr double scratch_bytes_per_thread = 64;

/// An amount for each instruction.
class Demand {
 public:
  explicit Demand(std::size_t instructions) : changes_(instructions + 1) {}

  /// From `first` up to `end`.
  void add(Id first, Id end, double amount) {
    if (first >= end) return;
    changes_[first] += amount;
    changes_[end] -= amount;
  }

  double peak() const {
    double level = 0;
    double most = 0;
    for (const double change : changes_) most = std::max(most, level += change);
    return most;
  }

 private:
  std::vector<double> changes_;
};

class Liveness {
 public:
  explicit Liveness(const Mapping& mapping) : mapping_(mapping) {}

  Resources measure() {
    for (const Instruction& one : program_.instructions) fleeting_.push_back(is_fleeting(one));
    for (auto value = static_cast<Id>(program_.values.size()); value-- > 0;) find_end(value);
    for (Id value = 0; value < std::ssize(program_.values); ++value) hold(value);
    for (Id place = 0; place < std::ssize(program_.instructions); ++place) add_working_space(place);
    return {registers_.peak(), shared_.peak()};
  }

 private:
  Id start_of(Id value) const {
    const Variable& variable = program_.values[value];
    if (variable.definition != nowhere) return variable.definition;
    return program_.instructions[program_.blocks[variable.block].instructions.front()].first;
  }

  /// Of the loops around an instruction that start after `since`, the outermost or the innermost.
  Id loop_around(Id place, Id since, bool outermost) const {
    Id found = nowhere;
    while ((place = program_.blocks[program_.instructions[place].block].owner) != nowhere) {
      const Instruction& owner = program_.instructions[place];
      if (owner.first <= since) break;
      if (is_loop(owner.op)) found = place;
      if (found != nowhere && !outermost) break;
    }
    return found;
  }

  /// Such a value never exists as a whole. It is a view, or a widening that is done where it is
  /// needed, or is used up element by element before the threads next work together.
  bool is_fleeting(const Instruction& instruction) const {
    if (is_view(instruction.op) || instruction.op == Op::constant) return true;
    if (!is_elementwise(instruction.op) || instruction.results.size() != 1) return false;
    const Id result = instruction.results[0];
    const Variable& variable = program_.values[result];
    if (!mapping_.holdings[result].feeds_data || variable.uses.empty()) return true;
    if (mapping_.holdings[result].is_staged) return true;
    const bool widens = instruction.operands.size() == 1 &&
                        program_.type(instruction.operands[0]).bits < variable.type.bits;
    const bool streams = std::ranges::all_of(variable.uses, [&](Id place) {
      const Op op = program_.instructions[place].op;
      return is_elementwise(op) || op == Op::reduce || op == Op::store;
    });
    const auto between =
        std::span(program_.instructions)
            .subspan(variable.definition, variable.uses.back() - variable.definition);
    return streams &&
           std::ranges::all_of(between,
                               [&](const Instruction& one) {
                                 return widens ? !is_loop(one.op)
                                               : one.block == instruction.block && one.op < Op::dot;
                               }) &&
           program_.instructions[variable.uses.back()].block == instruction.block;
  }

  /// The last instruction that needs a value. In a loop, each trip needs it again.
  void find_end(Id value) {
    const Id start = start_of(value);
    Ends& ends = ends_[value] = {start, start};
    for (const Id use : program_.values[value].uses) {
      const Instruction& user = program_.instructions[use];
      Ends reach{is_loop(user.op) ? user.first : use, start};
      if (user.op == Op::dot && user.operands[2] != value) {
        reach.in_shared = use;
        if (mapping_.holdings[mapping_.untransposed(value)].is_staged) reach.in_registers = start;
      } else if (user.op == Op::transpose) {
        reach = ends_[user.results[0]];
        if (reach.in_shared == use) reach.in_shared = start;
        if (reach.in_registers == use) reach.in_registers = start;
      } else if (fleeting_[use]) {
        reach.in_registers = ends_[user.results[0]].in_registers;
      }
      const Id loop = loop_around(use, start, true);
      const auto extended = [&](Id end) { return end > start ? std::max(end, loop) : end; };
      ends.in_registers = std::max(ends.in_registers, extended(reach.in_registers));
      ends.in_shared = std::max(ends.in_shared, extended(reach.in_shared));
    }
  }

  void hold(Id value) {
    const Type& type = program_.type(value);
    const Holding& holding = mapping_.holdings[value];
    const Id source = program_.values[value].definition;
    const Id start = start_of(value);
    const Placement& placement = source == nowhere ? Placement{} : mapping_.placements[source];
    const bool is_ahead = placement.buffers > 0;
    if (holding.is_staged && !is_ahead)
      shared_.add(start, ends_[value].in_shared + 1, type.bytes());
    if (!holding.is_data || type.rank == 0) return;
    if (source != nowhere && fleeting_[source]) return;
    const bool is_loaded = source != nowhere && program_.instructions[source].op == Op::load;
    // Narrow elements share a register only if they were loaded together.
    const double bytes = std::max(type.element_bytes(), is_loaded ? 4.0 / placement.width : 0);
    const Id end = std::max(ends_[value].in_registers, start + (is_loaded && !is_ahead ? 1 : 0));
    registers_.add(start, end, std::ceil(mapping_.held(value) * bytes / 4));
  }

  void add_working_space(Id place) {
    const Instruction& instruction = program_.instructions[place];
    const Placement& placement = mapping_.placements[place];
    double scratch =
        std::min(placement.converted_bytes, scratch_bytes_per_thread * 32 * mapping_.warps);
    if (is_access(instruction.op)) {
      const Type& tile = program_.tile(instruction);
      if (instruction.op >= Op::tile_load && placement.buffers == 0 &&
          !(is_load(instruction.op) && mapping_.holdings[instruction.results[0]].is_staged)) {
        scratch = tile.bytes();
      }
      if (instruction.op < Op::describe && tile.rank > 0 && placement.lead == 0) {
        // Without contiguous pointers, each of a thread's accesses has an address of its own.
        const Alignment& pointer = program_.values[instruction.operands[0]].alignment;
        if (pointer.contiguity[placement.spread.fastest] == 1)
          registers_.add(place, place + 1, registers_per_copy * mapping_.accesses(place));
      }
      if (const Id loop = loop_around(place, nowhere, false); loop != nowhere && tile.rank > 0) {
        const Id first = program_.instructions[loop].first;
        // A descriptor's store goes on into the next trip.
        const bool lingers = instruction.op == Op::tile_store;
        shared_.add(first, loop, (lingers ? 1 : placement.buffers) * tile.bytes());
        if (lingers) scratch = 0;
        registers_.add(first, loop,
                       mapping_.accesses(place) *
                           (placement.lead > 0 ? registers_per_copy : registers_per_load));
      }
    } else if (instruction.op == Op::dot) {
      registers_.add(place, place + 1, operand_registers(instruction, placement.multiplier));
    } else if (instruction.op == Op::reduce || instruction.op == Op::scan) {
      scratch += partial_results_bytes(instruction);
    } else if (instruction.op == Op::permute) {
      scratch += program_.type(instruction.operands[0]).bytes();
    }
    shared_.add(place, place + 1, scratch);
  }

  /// What of its operands a dot has in registers at once.
  double operand_registers(const Instruction& dot, Multiplier multiplier) const {
    const DotShape shape(program_, dot);
    const Type& type = program_.type(dot.results[0]);
    const Spread& spread = mapping_.holdings[dot.results[0]].spread;
    const double rows = spread.held(type, shape.row_axis);
    const double columns = spread.held(type, shape.row_axis + 1);
    const double words = shape.k * shape.bytes / 4;
    if (multiplier == Multiplier::fma) return (rows + columns) * std::min(words, 16.0);
    const bool is_staged = mapping_.holdings[mapping_.untransposed(dot.operands[0])].is_staged;
    if (multiplier == Multiplier::wgmma) return is_staged ? 0 : rows * words / 4;
    // From shared memory, ptxas loads little more than one instruction's depth at a time.
    return rows * (is_staged ? std::min(words, 16.0) : words) / 4 + columns;
  }

  double partial_results_bytes(const Instruction& instruction) const {
    const Id operand = instruction.operands[0];
    const Type& type = program_.type(operand);
    const int axis = std::min(static_cast<int>(instruction.number), most_axes - 1);
    const int warps = mapping_.holdings[operand].spread.warps[axis];
    return warps > 1 ? type.bytes() / type.shape[axis] * warps : 0;
  }

  struct Ends {
    Id in_registers = 0;
    Id in_shared = 0;
  };

  const Mapping& mapping_;
  const Program& program_ = mapping_.program;
  std::vector<bool> fleeting_;
  std::vector<Ends> ends_ = std::vector<Ends>(program_.values.size());
  Demand registers_{program_.instructions.size()};
  Demand shared_{program_.instructions.size()};
};

}  // namespace

Resources resources_of(const Mapping& mapping) { return Liveness(mapping).measure(); }

}  // namespace tilewise::triton_ir
