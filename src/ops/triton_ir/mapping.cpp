#include "ops/triton_ir/mapping.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <ranges>

namespace tilewise::triton_ir {
namespace {

using Origin = Spread::Origin;

/// Lanes, and then warps, fill the fastest axis first.
Spread blocked(const Type& type, int fastest, int run, int warps, Origin origin) {
  Spread spread{.origin = origin, .fastest = fastest};
  spread.run[fastest] = std::clamp(static_cast<int>(type.size() / (32 * warps)), 1, run);
  int lanes = 32;
  const auto fill = [&](int axis) {
    const int threads = std::max(1, type.shape[axis] / spread.run[axis]);
    lanes /= spread.lanes[axis] = std::min(threads, lanes);
    warps /= spread.warps[axis] = std::clamp(threads / spread.lanes[axis], 1, warps);
  };
  fill(fastest);
  for (int place = 0; place < type.rank; ++place) {
    const int axis = origin == Origin::free ? type.rank - 1 - place : place;
    if (axis != fastest) fill(axis);
  }
  return spread;
}

Spread free_spread(const Type& type, int warps) {
  const int last = std::max(type.rank - 1, 0);
  return blocked(type, last, 1, warps, Origin::free);
}

/// Axis i of the result is `source(i)` of the operand.
template <typename Source>
Spread rearranged(const Spread& from, int rank, const Source& source) {
  Spread to{.origin = from.origin};
  for (int axis = 0; axis < rank; ++axis) {
    const int old = std::min(source(axis), most_axes - 1);
    to.run[axis] = from.run[old];
    to.lanes[axis] = from.lanes[old];
    to.warps[axis] = from.warps[old];
    if (old == from.fastest) to.fastest = axis;
  }
  return to;
}

Spread without_axis(const Spread& from, int rank, double removed) {
  return rearranged(from, rank, [&](int axis) { return axis + (axis >= removed ? 1 : 0); });
}

/// Whether a tensor's elements would be in other threads.
bool differ(const Spread& a, const Spread& b, const Type& type) {
  const auto along = [&](const Spread& spread, int axis) {
    const int run = std::min(spread.run[axis], type.shape[axis]);
    const int lanes = std::min(spread.lanes[axis], type.shape[axis] / run);
    return std::array{run, lanes, std::min(spread.warps[axis], type.shape[axis] / (run * lanes))};
  };
  for (int axis = 0; axis < type.rank; ++axis) {
    if (along(a, axis) != along(b, axis)) return true;
  }
  return a.origin != b.origin && std::max(a.origin, b.origin) == Origin::tensor_cores;
}

class Mapper {
 public:
  Mapper(Mapping& mapping, int stages, const DeviceDescription& device)
      : mapping_(mapping), stages_(stages), has_wgmma_(device.compute_capability == 90) {}

  void map() {
    for (Id value = 0; value < std::ssize(program_.values); ++value) {
      const Type& type = program_.type(value);
      if (type.rank > 0) mapping_.holdings[value].spread = free_spread(type, mapping_.warps);
      mapping_.holdings[value].is_data = type.kind == Type::Kind::real;
    }
    coalesce();
    // What a loop carries is known only after its body.
    for (int round = 0; round < 2; ++round) {
      for (Id place = 0; place < count_; ++place) spread_forward(place);
    }
    for (Id place = count_; place-- > 0;) {
      mark_operands(program_.instructions[place]);
      spread_backward(place);
    }
    for (const Instruction& loop : program_.instructions) {
      if (loop.op == Op::for_loop) pipeline(loop);
    }
  }

 private:
  Spread& spread(Id value) { return mapping_.holdings[value].spread; }

  void spread_forward(Id place) {
    const Instruction& instruction = program_.instructions[place];
    const Op op = instruction.op;
    if (is_control(op)) {
      for (const auto& [from, to] : program_.handovers(instruction)) {
        if (spread(from).origin > spread(to).origin) spread(to) = spread(from);
        mapping_.holdings[to].is_data |= mapping_.holdings[from].is_data;
      }
      return;
    }
    const bool is_data = is_access(op) || std::ranges::any_of(instruction.operands, [&](Id value) {
                           return program_.type(value).rank > 0 && mapping_.holdings[value].is_data;
                         });
    const Spread chosen = spread_of(instruction, mapping_.placements[place]);
    for (const Id result : instruction.results) {
      // Gathered pointers are computed again from their indices.
      mapping_.holdings[result].is_data |=
          is_data && program_.type(result).kind < Type::Kind::pointer;
      if (chosen.origin != Origin::free) spread(result) = chosen;
    }
  }

  Spread spread_of(const Instruction& instruction, Placement& placement) {
    const Op op = instruction.op;
    if (is_access(op)) return placement.spread;
    if (op == Op::dot) return spread_of_dot(instruction, placement);
    if (instruction.operands.empty() || instruction.results.empty()) return {};
    const Spread& first = spread(instruction.operands[0]);
    const int rank = program_.type(instruction.results[0]).rank;
    if (op == Op::transpose) {
      return rearranged(first, rank, [&](int axis) { return instruction.order[axis]; });
    }
    if (op == Op::reduce) return without_axis(first, rank, instruction.number);
    if (!is_elementwise(op) && op != Op::scan) return {};
    Spread chosen;
    for (const Id operand : instruction.operands) {
      if (program_.type(operand).rank == rank && spread(operand).origin > chosen.origin)
        chosen = spread(operand);
    }
    return chosen;
  }

  /// A free value is made in the spread that its last user wants. Any other is converted where it
  /// is made, unless it is read from a pipeline's buffer.
  void want(Id value, const Spread& wanted, Placement& user) {
    const Type& type = program_.type(value);
    if (type.rank == 0) return;
    if (spread(value).origin == Origin::free) {
      if (!is_wanted_[value]) spread(value) = wanted;
      spread(value).origin = Origin::free;
      is_wanted_[value] = true;
    } else if (differ(spread(value), wanted, type) && !is_converted_[value]) {
      is_converted_[value] = true;
      const Id source = program_.values[value].definition;
      Placement& placement = source == nowhere ? user : mapping_.placements[source];
      placement.conversions += 1;
      placement.converted_bytes += type.bytes();
    }
  }

  void spread_backward(Id place) {
    const Instruction& instruction = program_.instructions[place];
    Placement& placement = mapping_.placements[place];
    const Op op = instruction.op;
    if (is_access(op)) {
      if (op == Op::load && placement.spread.origin == Origin::free)
        follow_user(instruction, placement);
      if (op == Op::tile_store) want(instruction.operands[1], placement.spread, placement);
      if (op > Op::describe) return;
      for (const Id operand : instruction.operands) want(operand, placement.spread, placement);
    } else if (is_control(op)) {
      for (const auto& [from, to] : program_.handovers(instruction))
        want(from, spread(to), placement);
    } else if (op == Op::dot) {
      want(instruction.operands[2], spread(instruction.results[0]), placement);
    } else if (op == Op::expand) {
      const Id operand = instruction.operands[0];
      const Spread& whole = spread(instruction.results[0]);
      if (is_wanted_[instruction.results[0]] || spread(operand).origin == Origin::free)
        want(operand, sliced(whole, operand, instruction.number), placement);
    } else if ((is_elementwise(op) || op == Op::broadcast) && !instruction.results.empty()) {
      Spread wanted = spread(instruction.results[0]);
      for (const Id operand : instruction.operands) {
        if (op == Op::broadcast) wanted.origin = spread(operand).origin;
        want(operand, wanted, placement);
      }
    }
  }

  Spread sliced(const Spread& whole, Id operand, double axis) {
    Spread slice = without_axis(whole, program_.type(operand).rank, axis);
    slice.origin = spread(operand).origin;
    return slice;
  }

  /// Each thread then loads all that it needs.
  void follow_user(const Instruction& load, Placement& placement) {
    if (!is_wanted_[load.results[0]]) spread(load.results[0]) = placement.spread;
    const int fastest = placement.spread.fastest;
    placement.spread = spread(load.results[0]);
    placement.width = std::min(widest(load).second, placement.spread.run[fastest]);
  }

  /// An access is as wide as its pointers are contiguous and aligned. Gives the axis too.
  std::pair<int, int> widest(const Instruction& access) const {
    const Type& tile = program_.tile(access);
    const auto element = static_cast<int>(tile.element_bytes());
    int fastest = std::max(tile.rank - 1, 0);
    if (access.op > Op::describe)
      return {fastest, std::clamp(16 / element, 1, tile.shape[fastest])};
    const Alignment& pointer = program_.values[access.operands[0]].alignment;
    for (int axis = fastest; axis-- > 0;) {
      if (pointer.contiguity[axis] >= pointer.contiguity[fastest]) fastest = axis;
    }
    return {fastest,
            std::max(1, std::min({16 / element, pointer.contiguity[fastest],
                                  pointer.divisibility[fastest] / element, tile.shape[fastest]}))};
  }

  /// Loads of one shape and order share the longest run of any such access. One with fewer elements
  /// than there are threads is free.
  void coalesce() {
    std::map<std::pair<PerAxis<int>, int>, int> runs;
    for (const Instruction& access : program_.instructions) {
      if (!is_access(access.op)) continue;
      const auto [fastest, width] = widest(access);
      int& run = runs[{program_.tile(access).shape, fastest}];
      run = std::max(run, width);
    }
    for (Id place = 0; place < count_; ++place) {
      const Instruction& access = program_.instructions[place];
      if (!is_access(access.op)) continue;
      const Type& tile = program_.tile(access);
      auto [fastest, width] = widest(access);
      const bool is_free = access.op == Op::load && tile.size() < 32 * mapping_.warps;
      Placement& placement = mapping_.placements[place];
      placement.spread =
          blocked(tile, fastest, access.op == Op::load ? runs[{tile.shape, fastest}] : width,
                  mapping_.warps, is_free ? Origin::free : Origin::memory);
      if (const Id mask = program_.mask(access); access.op < Op::describe && mask != nowhere)
        width = std::min(width, program_.values[mask].alignment.constancy[fastest]);
      placement.width = std::min(width, placement.spread.run[fastest]);
    }
  }

  /// Whether a dot's result leads to another dot of its block, or comes from one.
  bool is_chained(Id start, bool forward) const {
    const Id block = program_.instructions[start].block;
    std::vector<bool> seen(count_);
    std::vector<Id> pending{start};
    while (!pending.empty()) {
      const Id place = pending.back();
      pending.pop_back();
      if (place == nowhere || seen[place] || program_.instructions[place].block != block) continue;
      seen[place] = true;
      const Instruction& instruction = program_.instructions[place];
      if (instruction.op == Op::dot && place != start) return true;
      for (const Id value : forward ? instruction.results : instruction.operands) {
        const Variable& variable = program_.values[value];
        if (forward) pending.insert(pending.end(), variable.uses.begin(), variable.uses.end());
        if (!forward) pending.push_back(variable.definition);
      }
    }
    return false;
  }

  Multiplier multiplier_of(const Instruction& dot, const DotShape& shape) const {
    if (shape.bytes == 4 && dot.number == 0) return Multiplier::fma;
    const bool fits = shape.row_axis == 0 && shape.m >= 64 && shape.n >= 16 && shape.bytes <= 4;
    return has_wgmma_ && fits && mapping_.warps >= 4 ? Multiplier::wgmma : Multiplier::mma;
  }

  /// How many warps lie along the rows. In a chain of dots, each keeps whole rows or columns, even
  /// if that leaves some to repeat the others' work.
  int warps_along_rows(Id place, const DotShape& shape, Multiplier multiplier) const {
    const int warps = mapping_.warps;
    if (multiplier == Multiplier::wgmma) {
      return is_chained(place, true) ? warps : std::clamp(static_cast<int>(shape.m / 16), 4, warps);
    }
    if (is_chained(place, true) || is_chained(place, false)) return shape.m >= shape.n ? warps : 1;
    int rows = 1;
    for (int columns = 1; rows * columns < warps;) {
      (shape.m / (16 * rows) >= shape.n / (8 * columns) && 16 * rows < shape.m ? rows : columns) *=
          2;
    }
    return rows;
  }

  /// Without tensor cores, a thread sums squares of up to 4 by 4.
  Spread spread_of_sums(Type type, int row) const {
    const double each = type.size() / (32 * mapping_.warps);
    const int side = std::min(type.shape[row], each >= 16 ? 4 : each >= 4 ? 2 : 1);
    type.shape[row] /= side;
    Spread sums = blocked(type, row + 1, side, mapping_.warps, Origin::memory);
    sums.run[row] = side;
    return sums;
  }

  Spread spread_of_dot(const Instruction& dot, Placement& placement) {
    const Id result = dot.results[0];
    const DotShape shape(program_, dot);
    const int row = shape.row_axis;
    Spread chosen = spread(result);
    if (chosen.origin == Origin::free) {
      placement.multiplier = multiplier_of(dot, shape);
      chosen = spread_of_sums(program_.type(result), row);
    }
    if (placement.multiplier != Multiplier::fma && chosen.origin != Origin::tensor_cores) {
      chosen = {.origin = Origin::tensor_cores, .fastest = row + 1};
      chosen.run[row] = chosen.run[row + 1] = 2;
      chosen.lanes[row] = 8;
      chosen.lanes[row + 1] = 4;
      chosen.warps[0] = row > 0 ? mapping_.warps
                                : warps_along_rows(program_.values[result].definition, shape,
                                                   placement.multiplier);
      chosen.warps[row + 1] = mapping_.warps / chosen.warps[0];
    }
    return chosen;
  }

  /// The first operand stays in registers if the tensor cores left it there in whole rows.
  void stage_operands(const Instruction& dot) {
    const Spread& a = spread(dot.operands[0]);
    const Spread& result = spread(dot.results[0]);
    const int columns = result.fastest;
    const bool stays = a.origin == Origin::tensor_cores && a.fastest == columns &&
                       a.warps[columns] == 1 && result.warps[columns] == 1;
    mapping_.holdings[mapping_.untransposed(dot.operands[0])].is_staged |= !stays;
    mapping_.holdings[mapping_.untransposed(dot.operands[1])].is_staged = true;
  }

  void mark_operands(const Instruction& instruction) {
    const Op op = instruction.op;
    if (op == Op::dot) stage_operands(instruction);
    if (is_access(op)) {
      if (!is_load(op)) mapping_.holdings[instruction.operands[1]].feeds_data = true;
      return;
    }
    const bool feeds = std::ranges::any_of(instruction.results, [&](Id value) {
      return mapping_.holdings[value].feeds_data || program_.type(value).kind == Type::Kind::real;
    });
    if (is_control(op)) {
      for (const auto& [from, to] : program_.handovers(instruction))
        mapping_.holdings[from].feeds_data |= mapping_.holdings[to].is_data;
      return;
    }
    for (const Id operand : instruction.operands) mapping_.holdings[operand].feeds_data |= feeds;
  }

  /// For each instruction of a loop's body: how many loads lie between it and the dots that it
  /// feeds, or -1. A loop with its own `num_stages` has all of its loads run ahead.
  std::vector<int> indirections(const Instruction& loop) const {
    std::vector<int> levels(count_, -1);
    const std::vector<Id>& body = program_.blocks[loop.blocks[0]].instructions;
    for (const Id place : std::views::reverse(body)) {
      const Instruction& instruction = program_.instructions[place];
      int& level = levels[place];
      if (instruction.op == Op::dot || loop.number > 0) level = std::max(level, 0);
      if (level < 0) continue;
      std::span<const Id> operands = instruction.operands;
      for (const Id operand : instruction.op == Op::dot ? operands.first(2) : operands) {
        if (const Id source = program_.values[operand].definition; source != nowhere)
          levels[source] = std::max(levels[source], level + (is_load(instruction.op) ? 1 : 0));
      }
    }
    return levels;
  }

  /// An asynchronous copy moves at least 4 bytes.
  bool can_run_ahead(Id place) const {
    const Instruction& load = program_.instructions[place];
    if (load.op != Op::load) return load.op == Op::tile_load;
    return mapping_.placements[place].width * program_.tile(load).element_bytes() >= 4;
  }

  bool feeds_wgmma(Id value) const {
    return std::ranges::any_of(program_.values[value].uses, [&](Id place) {
      const Instruction& user = program_.instructions[place];
      return user.op == Op::transpose ? feeds_wgmma(user.results[0])
                                      : mapping_.placements[place].multiplier == Multiplier::wgmma;
    });
  }

  /// Only innermost loops without barriers are pipelined.
  void pipeline(const Instruction& loop) {
    const int stages = loop.number > 0 ? static_cast<int>(loop.number) : stages_;
    const std::vector<Id>& body = program_.blocks[loop.blocks[0]].instructions;
    if (stages < 2 || std::ranges::any_of(
                          body,
                          [&](Id place) {
                            const Op op = program_.instructions[place].op;
                            return is_loop(op) || op == Op::barrier;
                          })) {
      return;
    }
    const std::vector<int> levels = indirections(loop);
    std::vector<Id> loads;
    int deepest = 0;
    for (const Id place : body) {
      if (levels[place] < 0 || levels[place] >= stages - 1 || !can_run_ahead(place)) continue;
      loads.push_back(place);
      deepest = std::max(deepest, levels[place]);
    }
    for (const Id place : loads) {
      Placement& placement = mapping_.placements[place];
      placement.lead = (stages - 1) / (deepest + 1);
      placement.converted_bytes = placement.conversions = 0;
      // wgmma is still reading one buffer while the next trip's copies start.
      placement.buffers =
          placement.lead + (feeds_wgmma(program_.instructions[place].results[0]) ? 1 : 0);
    }
  }

  Mapping& mapping_;
  const Program& program_ = mapping_.program;
  const Id count_ = static_cast<Id>(program_.instructions.size());
  int stages_;
  bool has_wgmma_;
  std::vector<bool> is_wanted_ = std::vector<bool>(program_.values.size());
  std::vector<bool> is_converted_ = is_wanted_;
};

}  // namespace

double Spread::held(const Type& type, int axis) const {
  return std::max(std::min(run[axis], type.shape[axis]),
                  type.shape[axis] / (lanes[axis] * warps[axis]));
}

double Spread::held(const Type& type) const {
  double elements = 1;
  for (int axis = 0; axis < type.rank; ++axis) elements *= held(type, axis);
  return elements;
}

DotShape::DotShape(const Program& program, const Instruction& dot) {
  const Type& a = program.type(dot.operands[0]);
  const Type& result = program.type(dot.results[0]);
  row_axis = std::clamp(result.rank - 2, 0, most_axes - 2);
  m = result.shape[row_axis];
  n = result.shape[row_axis + 1];
  k = a.shape[row_axis + 1];
  batch = result.size() / (m * n);
  bytes = a.element_bytes();
}

Mapping::Mapping(const Program& program, int warps, int stages, const DeviceDescription& device)
    : program(program),
      warps(warps),
      placements(program.instructions.size()),
      holdings(program.values.size()) {
  Mapper(*this, stages, device).map();
}

double Mapping::accesses(Id place) const {
  const Instruction& access = program.instructions[place];
  if (access.op >= Op::tile_load) return 1;
  return placements[place].spread.held(program.tile(access)) / placements[place].width;
}

Id Mapping::untransposed(Id value) const {
  const Instruction* source = program.definition(value);
  return source != nullptr && source->op == Op::transpose ? untransposed(source->operands[0])
                                                          : value;
}

}  // namespace tilewise::triton_ir
