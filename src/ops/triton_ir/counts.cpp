#include "ops/triton_ir/counts.hpp"

#include <algorithm>
#include <cmath>
#include <tuple>

namespace tilewise::triton_ir {
namespace {

/// Besides the access itself: its address and its mask.
constexpr double instructions_per_access = 4;
constexpr double instructions_per_trip = 4;
constexpr double most_unrolled_instructions = 100;
/// A warp moves so many bytes to or from shared memory with one instruction.
constexpr double shared_access_bytes = 512;

/// Counts one run of a block, without those that it holds.
class BlockCounter {
 public:
  BlockCounter(const Mapping& mapping, Id block) : mapping_(mapping), block_(block) {}

  Counts count() {
    const Block& block = program_.blocks[block_];
    for (const Id place : block.instructions) add(place);
    if (block.owner != nowhere && is_loop(program_.instructions[block.owner].op) &&
        program_.instructions[block.owner].blocks.back() == block_) {
      counts_.loop_trips = 1;
      counts_.instructions += instructions_per_trip;
      if (is_unrolled(block)) counts_.unrolled_waits = counts_.load_waits;
    }
    if (least_lead_ > 0) {
      counts_.pipelined_waits = 1.0 / least_lead_;
      counts_.shallow_waits = least_lead_ == 1 && counts_.wgmma_operations > 0 ? 1 : 0;
      counts_.barriers += 1;
    }
    return counts_;
  }

 private:
  bool is_unrolled(const Block& body) const {
    return counts_.barriers == 0 && counts_.instructions < most_unrolled_instructions &&
           std::ranges::none_of(
               body.instructions,
               [&](Id place) {
                 const Op op = program_.instructions[place].op;
                 return (is_access(op) && !is_load(op)) || is_loop(op);
               });
  }

  void add(Id place) {
    const Instruction& instruction = program_.instructions[place];
    const Op op = instruction.op;
    const bool needs_loads = std::ranges::any_of(
        instruction.operands, [&](Id value) { return waits_for_[value] == round_; });
    if (is_access(op)) {
      add_access(place, needs_loads);
    } else if (op == Op::dot) {
      add_dot(instruction, mapping_.placements[place].multiplier);
    } else if (op == Op::reduce || op == Op::scan) {
      add_reduction(instruction);
    } else if (op == Op::permute) {
      exchange(program_.type(instruction.operands[0]).bytes(), 2);
    } else if (op == Op::barrier) {
      exchange(0, 1);
    } else if (is_control(op)) {
      add_control(instruction);
    }
    if (const Placement& placement = mapping_.placements[place]; placement.conversions > 0) {
      const double parts = std::ceil(placement.converted_bytes / (64 * 32 * mapping_.warps));
      counts_.conversions += placement.conversions;
      exchange(placement.converted_bytes, 2 * std::max<double>(parts, placement.conversions));
    }
    if (instruction.cost > 0) add_arithmetic(instruction);
    lengthen_chain(instruction);
    for (const Id result : instruction.results) {
      if (needs_loads && !is_load(op)) waits_for_[result] = round_;
      if (mapping_.holdings[result].is_staged && mapping_.placements[place].lead == 0) {
        add_shared_traffic(program_.type(result).bytes());
        has_unshared_operands_ = true;
      }
    }
  }

  void lengthen_chain(const Instruction& instruction) {
    double steps = 0;
    for (const Id operand : instruction.operands) steps = std::max(steps, chains_[operand]);
    steps += instruction.cost + 4 * instruction.special_cost;
    for (const Id result : instruction.results) chains_[result] = steps;
    counts_.chained_steps = std::max(counts_.chained_steps, steps);
  }

  void add_arithmetic(const Instruction& instruction) {
    double cost = instruction.cost;
    double special_cost = instruction.special_cost;
    if (instruction.op == Op::divide || instruction.op == Op::remainder) {
      const Instruction* divisor = program_.definition(instruction.operands[1]);
      if (divisor != nullptr && divisor->op == Op::constant)
        std::tie(cost, special_cost) = std::pair(3, 0);
    }
    double elements = 1;
    if (!instruction.results.empty() && instruction.op != Op::describe) {
      const Id result = instruction.results[0];
      const Holding& holding = mapping_.holdings[result];
      if (holding.is_data || holding.feeds_data || instruction.special_cost > 0) {
        elements = mapping_.held(result);
      } else if (program_.type(result).rank > 0) {
        counts_.index_instructions += cost * distinct_indices(result);
      }
    }
    counts_.instructions += elements * cost;
    counts_.special_instructions += elements * special_cost;
  }

  /// Of a thread's indices, only the first of each regular run is computed.
  double distinct_indices(Id value) const {
    const Spread& spread = mapping_.holdings[value].spread;
    const Alignment& known = program_.values[value].alignment;
    const int axis = spread.fastest;
    const int regular = std::max(known.contiguity[axis], known.constancy[axis]);
    return std::ceil(mapping_.held(value) / std::min(spread.run[axis], regular));
  }

  void add_shared_traffic(double bytes) {
    counts_.shared_traffic += bytes;
    counts_.instructions += bytes / (shared_access_bytes * mapping_.warps);
  }

  /// Threads swap data through shared memory. No load starts early across a barrier.
  void exchange(double bytes, double barriers) {
    add_shared_traffic(2 * bytes);
    counts_.barriers += barriers;
    is_round_open_ = false;
  }

  /// Loads that don't depend on each other are in flight together, unless a store lies between.
  void add_access(Id place, bool needs_loads) {
    const Instruction& access = program_.instructions[place];
    const double bytes = program_.tile(access).bytes();
    const int lead = mapping_.placements[place].lead;
    counts_.tile_bytes += bytes;
    counts_.memory_instructions += mapping_.accesses(place);
    counts_.instructions += instructions_per_access * mapping_.accesses(place);
    if (lead > 0) {
      least_lead_ = least_lead_ == 0 ? lead : std::min(least_lead_, lead);
      counts_.shared_traffic += bytes;
      if (!mapping_.holdings[access.results[0]].is_staged) add_shared_traffic(bytes);
      return;
    }
    if (access.op >= Op::tile_load) exchange(bytes / 2, 1);
    const bool is_awaited =
        !access.results.empty() && !program_.values[access.results[0]].uses.empty();
    if (is_awaited && (!is_round_open_ || needs_loads)) {
      counts_.load_waits += 1;
      ++round_;
    }
    if (is_awaited) waits_for_[access.results[0]] = round_;
    is_round_open_ = access.op == Op::load;
  }

  /// A pipelined loop waits once for its first loads.
  void add_control(const Instruction& control) {
    if (control.op == Op::yield) return;
    is_round_open_ = false;
    if (control.op == Op::for_loop &&
        std::ranges::any_of(program_.blocks[control.blocks[0]].instructions,
                            [&](Id place) { return mapping_.placements[place].lead > 0; })) {
      counts_.load_waits += 1;
    }
  }

  void add_dot(const Instruction& dot, Multiplier multiplier) {
    const DotShape shape(program_, dot);
    const Id result = dot.results[0];
    const Spread& spread = mapping_.holdings[result].spread;
    const double threads = 32.0 * mapping_.warps;
    const double sums = mapping_.held(result);
    // The rows and the columns of all the warps together.
    const double rows = spread.held(program_.type(result), shape.row_axis) * 8 * mapping_.warps;
    const double columns = sums * threads / rows * mapping_.warps;
    const double passes = shape.bytes == 4 ? dot.number : 1;
    const double operations = sums * threads * shape.k * shape.bytes * passes;
    const bool is_staged = mapping_.holdings[mapping_.untransposed(dot.operands[0])].is_staged;
    const double a_bytes = is_staged ? rows * shape.k * shape.bytes * passes : 0;
    const double b_bytes = columns * shape.k * shape.bytes * passes;
    counts_.dots += 1;
    counts_.dot_operations += 2 * shape.batch * shape.m * shape.n * shape.k;
    if (multiplier == Multiplier::wgmma) {
      counts_.wgmma_operations += operations;
      counts_.shared_traffic += a_bytes + b_bytes / 4;
      counts_.instructions += 8 + 3 * shape.k * shape.bytes / 32 * passes;
    } else if (multiplier == Multiplier::mma) {
      counts_.mma_operations += operations;
      counts_.instructions += operations / (4096 * mapping_.warps);
      add_shared_traffic(a_bytes + b_bytes);
    } else {
      counts_.instructions += sums * shape.k;
      add_shared_traffic(threads * std::sqrt(sums) * shape.k * shape.bytes);
    }
    if (has_unshared_operands_) exchange(0, 2);
    has_unshared_operands_ = false;
  }

  /// Within each thread, then across lanes, and then across warps through shared memory.
  void add_reduction(const Instruction& instruction) {
    const Id operand = instruction.operands[0];
    const Type& type = program_.type(operand);
    const Spread& spread = mapping_.holdings[operand].spread;
    const int axis = std::min(static_cast<int>(instruction.number), most_axes - 1);
    const double extent = type.folded ? 2 : type.shape[axis];
    const double lanes = std::min<double>(spread.lanes[axis], extent);
    const double warps =
        std::clamp<double>(extent / (lanes * spread.run[axis]), 1, spread.warps[axis]);
    const double held = mapping_.held(operand);
    const bool scans = instruction.op == Op::scan;
    // A scan goes across the lanes for each run, and a reduction just once.
    const double partials = held / (scans ? spread.run[axis] : spread.held(type, axis));
    const double steps = std::log2(lanes * warps);
    const auto operands = static_cast<double>(instruction.operands.size());
    const auto combining =
        static_cast<double>(program_.blocks[instruction.blocks.at(0)].instructions.size() - 1);
    counts_.reductions += 1;
    counts_.shuffle_steps += steps;
    counts_.shuffles += partials * steps * operands;
    counts_.instructions +=
        (scans ? 2 : 1) * held * combining + partials * steps * (combining + operands);
    if (warps > 1) exchange(operands * type.bytes() / extent * warps, scans ? 2 : 3);
  }

  const Mapping& mapping_;
  const Program& program_ = mapping_.program;
  Id block_;
  Counts counts_;
  int least_lead_ = 0;
  /// Whether a dot's operand has been written to shared memory since the last dot.
  bool has_unshared_operands_ = false;

  // The loads that are in flight together make a round.
  int round_ = 1;
  bool is_round_open_ = false;
  std::vector<int> waits_for_ = std::vector<int>(program_.values.size());
  std::vector<double> chains_ = std::vector<double>(program_.values.size());
};

/// The pieces of memory of `unit` bytes that one instruction of one warp touches.
double touched_at_once(const Placement& placement, const Type& tile, const Moved& moved,
                       double unit) {
  const Spread& spread = placement.spread;
  PerAxis<std::pair<double, int>> axes;
  for (int axis = 0; axis < most_axes; ++axis) {
    axes[axis] = {moved.strides[axis] * spread.run[axis],
                  std::clamp(tile.shape[axis] / spread.run[axis], 1, spread.lanes[axis])};
  }
  std::ranges::sort(axes);
  double span = placement.width * tile.element_bytes();
  double spans = 1;
  for (const auto& [stride, lanes] : axes) {
    if (stride <= std::max(span, unit)) {
      span += stride * (lanes - 1);
    } else {
      spans *= lanes;
    }
  }
  return std::min(spans * std::ceil(span / unit), 32.0);
}

/// ptxas streams values that no dot needs whole, but takes more registers to overlap a long
/// program's instructions, and to address shared memory. The factors are fitted to its results.
double registers_for(double live, std::span<const Counts> blocks) {
  double spare = 0;
  bool has_dots = false;
  for (const Counts& block : blocks) {
    spare += 0.019 * block.instructions + block.barriers;
    has_dots |= block.dots > 0;
  }
  return 17 + std::min(spare, 160.0) + (has_dots ? 0.86 : 0.58) * live;
}

}  // namespace

Plan::Plan(const Program& program, int warps, int stages, const DeviceDescription& device)
    : mapping_(program, warps, stages, device), resources_(resources_of(mapping_)) {
  for (Id block = 0; block < std::ssize(program.blocks); ++block) {
    blocks_.push_back(BlockCounter(mapping_, block).count());
  }
  registers_ = registers_for(resources_.live_registers, blocks_);
}

Counts Plan::counts(const Trace& trace) const {
  const Program& program = mapping_.program;
  Counts all{.programs = trace.programs,
             .imbalance = trace.imbalance,
             .read_footprint = trace.read_footprint,
             .written_footprint = trace.written_footprint,
             .guessed = trace.guessed ? 1.0 : 0.0,
             .live_registers = resources_.live_registers,
             .registers = registers_,
             .shared_bytes = resources_.shared_bytes};
  for (std::size_t block = 0; block < blocks_.size(); ++block) {
    if (trace.runs[block] == 0) continue;
    all.code_instructions += blocks_[block].instructions;
    for (const auto& [name, member] : program_counts)
      all.*member += trace.runs[block] * blocks_[block].*member;
  }
  double most_work = 0;
  for (std::size_t place = 0; place < program.instructions.size(); ++place) {
    const Instruction& instruction = program.instructions[place];
    if (instruction.op == Op::dot) {
      const DotShape shape(program, instruction);
      const double work = trace.runs[instruction.block] * shape.m * shape.n * shape.k;
      if (work > most_work)
        std::tie(all.dot_m, all.dot_n, all.dot_k) = std::tie(shape.m, shape.n, shape.k);
      most_work = std::max(most_work, work);
    }
    if (!is_access(instruction.op)) continue;
    const Moved& moved = trace.moved[place];
    const bool loads = is_load(instruction.op);
    (loads ? all.loaded_bytes : all.stored_bytes) += moved.bytes;
    (loads ? all.loaded_sector_bytes : all.stored_sector_bytes) += moved.sector_bytes;
    all.lines += moved.lines;
    if (instruction.op < Op::describe) {
      const double requests =
          moved.tiles * mapping_.accesses(static_cast<Id>(place)) * mapping_.warps;
      const auto touched = [&](double unit) {
        return requests *
               touched_at_once(mapping_.placements[place], program.tile(instruction), moved, unit);
      };
      all.requested_lines += touched(128);
      if (!loads) all.restored_bytes += std::max(0.0, 32 * touched(32) - moved.sector_bytes);
    }
    if (instruction.op == Op::atomic) all.atomic_bytes += moved.bytes;
    if (instruction.op >= Op::tile_load) all.descriptor_bytes += moved.bytes;
    if (mapping_.placements[place].lead > 0) all.pipelined_bytes += moved.bytes;
  }
  return all;
}

}  // namespace tilewise::triton_ir
