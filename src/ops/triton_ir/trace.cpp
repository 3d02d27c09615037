#include "ops/triton_ir/trace.hpp"

#include <algorithm>
#include <cmath>
#include <optional>
#include <ranges>

#include "base/error.hpp"
#include "ops/triton_ir/indices.hpp"

namespace tilewise::triton_ir {
namespace {

constexpr int most_samples = 16;
/// A long kernel is followed through fewer programs, so that a trace takes about 100 µs.
constexpr double steps_in_budget = 4000;
/// Of a `while` loop that depends on data, or whose end can't be foreseen.
constexpr double assumed_trips = 2;
constexpr double most_trips = 1 << 30;

/// Evenly spread over 0 to 1, with no period that a tile's index could share.
double golden_phase(int place) { return std::fmod(0.5 + 0.6180339887498949 * place, 1.0); }

/// One program from each of `count` equal parts of every axis. The second half mirrors the first,
/// so that work which grows along an axis, as causal attention's does, comes out right.
Grid sampled_program(const Grid& grid, int sample, int count) {
  const bool mirrors = sample % 2 == 1;
  const int pair = sample / 2;
  constexpr std::array<int, 3> shuffles{1, 7, 11};
  Grid id;
  for (int axis = 0; axis < 3; ++axis) {
    const double place = (pair * shuffles[axis] % count + golden_phase(3 * pair + axis)) / count;
    id[axis] = std::min(grid[axis] - 1, static_cast<std::int64_t>(place * grid[axis]));
    if (mirrors) id[axis] = grid[axis] - 1 - id[axis];
  }
  return id;
}

Moved moved_by(const Indices& pointer, const Indices& mask, const Type& tile) {
  const double element = tile.element_bytes();
  if (mask.true_share() <= 0) return {};
  // From the densest axis outwards, each one lengthens a run of memory or repeats it.
  PerAxis<std::pair<double, double>> axes;
  for (int axis = 0; axis < most_axes; ++axis) {
    const bool is_scattered = (pointer.scattered >> axis & 1) != 0;
    axes[axis] = {is_scattered ? HUGE_VAL : std::abs(pointer.strides[axis]),
                  std::max<double>(1, tile.shape[axis] * mask.shares[axis])};
  }
  PerAxis<double> strides;
  std::ranges::copy(std::views::keys(axes), strides.begin());
  std::ranges::sort(axes);
  double run = element;
  double runs = mask.first;
  double distinct = mask.first;
  bool is_aligned = pointer.guessed || std::fmod(pointer.first, 32) == 0;
  for (const auto& [stride, extent] : axes) {
    if (stride == 0 || extent == 1) continue;
    distinct *= stride < element ? std::ceil(extent * stride / element) : extent;
    if (stride <= std::max(run, 32.0)) {
      run += stride * (extent - 1);
    } else {
      runs *= extent;
      is_aligned = is_aligned && (std::isinf(stride) || std::fmod(stride, 32) == 0);
    }
  }
  const auto units = [&](double size) {
    return runs * (is_aligned ? std::ceil(run / size) : 1 + (run - element) / size);
  };
  return {distinct * element, 32 * units(32), units(128), mask.true_share(), strides};
}

}  // namespace

/// One call of `trace`.
class Tracer::Run {
 public:
  Run(const Tracer& tracer, std::span<const Argument> arguments, const Grid& grid)
      : tracer_(tracer), arguments_(arguments), grid_(grid) {
    const std::span<const Id> parameters = program_.parameters();
    for (std::size_t place = 0; place < parameters.size(); ++place) {
      const Type& type = program_.type(parameters[place]);
      Indices& value = values_[parameters[place]] = {.first = arguments[place].value};
      if (type.kind >= Type::Kind::pointer) value.argument = static_cast<std::int16_t>(place);
      if (type.kind != Type::Kind::descriptor) continue;
      // The host's descriptor is followed by its shape.
      for (int axis = 0; axis < type.rank && place + axis + 1 < arguments.size(); ++axis) {
        value.strides[axis] = arguments[place + axis + 1].value;
      }
    }
  }

  Trace finish() && {
    trace_.programs = 1.0 * grid_[0] * grid_[1] * grid_[2];
    if (trace_.programs == 0) return std::move(trace_);
    const bool is_whole = trace_.programs <= most_samples;
    int count = is_whole ? static_cast<int>(trace_.programs) : samples_in_budget();
    double longest = 0;
    double total = 0;
    for (int sample = 0; sample < count; ++sample) {
      id_ = is_whole ? Grid{sample % grid_[0], sample / grid_[0] % grid_[1],
                            sample / (grid_[0] * grid_[1])}
                     : sampled_program(grid_, sample, count);
      phase_ = golden_phase(sample);
      length_ = 0;
      run_program(1.0 / count);
      longest = std::max(longest, length_ * count);
      total += length_;
    }
    trace_.imbalance = longest / total;
    for (std::size_t place = 0; place < arguments_.size(); ++place) {
      const double size = arguments_[place].bytes;
      trace_.read_footprint += std::min(size, trace_.programs * read_[place]);
      trace_.written_footprint += std::min(size, trace_.programs * written_[place]);
    }
    return std::move(trace_);
  }

 private:
  int samples_in_budget() {
    run_program(0);
    return 2 * static_cast<int>(std::clamp(steps_in_budget / steps_ / 2, 2.0, most_samples / 2.0));
  }

  void run_program(double weight) {
    std::size_t visits = 0;
    for (Id block = program_.entry; block != nowhere;) {
      if (++visits > program_.blocks.size()) reject("it has a loop of jumps");
      run(block, weight);
      const Instruction& last = program_.instructions[program_.blocks[block].instructions.back()];
      block = last.op == Op::jump ? jump(last) : nowhere;
    }
  }

  /// Counts all that the block does `weight` times.
  void run(Id block, double weight) {
    trace_.runs[block] += weight;
    length_ += weight * static_cast<double>(program_.blocks[block].instructions.size());
    steps_ += static_cast<double>(tracer_.steps_[block].size()) + 1;
    for (const Id place : tracer_.steps_[block]) {
      const Instruction& instruction = program_.instructions[place];
      if (instruction.op == Op::for_loop) {
        run_for(instruction, weight);
      } else if (instruction.op == Op::while_loop) {
        run_while(instruction, weight);
      } else if (instruction.op == Op::branch) {
        run_branch(instruction, weight);
      } else {
        if (is_access(instruction.op) && weight > 0) access(instruction, place, weight);
        for (const Id result : instruction.results) {
          if (tracer_.steers_[result]) values_[result] = result_of(instruction, result);
        }
      }
    }
  }

  const Indices& operand(const Instruction& instruction, std::size_t place) const {
    return values_[instruction.operands[place]];
  }

  Indices result_of(const Instruction& instruction, Id result) const {
    const Type& type = program_.type(result);
    const auto axis = static_cast<std::size_t>(instruction.number);
    switch (instruction.op) {
      case Op::program_id: return {.first = static_cast<double>(id_[axis])};
      case Op::program_count: return {.first = static_cast<double>(grid_[axis])};
      case Op::load: return loaded(operand(instruction, 0), type);
      case Op::describe: {
        Indices descriptor{.argument = operand(instruction, 0).argument};
        for (int one = 0; one < type.rank && one + 1 < std::ssize(instruction.operands); ++one) {
          descriptor.strides[one] = operand(instruction, one + 1).first;
          descriptor.guessed |= operand(instruction, one + 1).guessed;
        }
        return descriptor;
      }
      default: return evaluate(program_, instruction, values_);
    }
  }

  Indices loaded(const Indices& pointer, const Type& type) const {
    if (pointer.argument != nowhere && !pointer.guessed && pointer.varying() == 0) {
      const std::span<const std::int64_t> contents = arguments_[pointer.argument].contents;
      const double place = pointer.first / type.element_bytes();
      if (place >= 0 && place < static_cast<double>(contents.size())) {
        return {.first = static_cast<double>(contents[static_cast<std::size_t>(place)])};
      }
    }
    return Indices::unknown(type);
  }

  /// A descriptor's tile is packed along its last axis, and cut off at the tensor's edges.
  Moved moved_through_descriptor(const Instruction& instruction) const {
    const Indices& descriptor = operand(instruction, 0);
    const Type& tile = program_.type(instruction.operands[0]);
    const std::size_t start = instruction.op == Op::tile_load ? 1 : 2;
    Indices pointer;
    Indices mask{.first = 1};
    for (int axis = 0; axis < tile.rank && start + axis < instruction.operands.size(); ++axis) {
      const Indices& corner = operand(instruction, start + axis);
      pointer.strides[axis] = axis == tile.rank - 1 ? tile.element_bytes() : HUGE_VAL;
      if (corner.guessed || descriptor.guessed || tile.folded) continue;
      mask.shares[axis] =
          std::clamp((descriptor.strides[axis] - corner.first) / tile.shape[axis], 0.0, 1.0);
    }
    return moved_by(pointer, mask, tile);
  }

  void access(const Instruction& instruction, Id place, double weight) {
    const Indices& pointer = operand(instruction, 0);
    Moved moved;
    if (instruction.op >= Op::tile_load) {
      moved = moved_through_descriptor(instruction);
    } else {
      const Id mask = program_.mask(instruction);
      moved = moved_by(pointer, mask == nowhere ? Indices{.first = 1} : values_[mask],
                       program_.tile(instruction));
    }
    Moved& total = trace_.moved[place];
    total.bytes += weight * moved.bytes;
    total.sector_bytes += weight * moved.sector_bytes;
    total.lines += weight * moved.lines;
    total.tiles += weight * moved.tiles;
    if (moved.tiles > 0) total.strides = moved.strides;
    if (pointer.argument == nowhere) return;
    (is_load(instruction.op) ? read_ : written_)[pointer.argument] += weight * moved.sector_bytes;
  }

  /// Bounds, counters and conditions come first, so the lists agree from their ends.
  void hand(std::span<const Id> from, std::span<const Id> to) {
    for (std::size_t back = std::min(from.size(), to.size()); back > 0; --back) {
      values_[to[to.size() - back]] = values_[from[from.size() - back]];
    }
  }

  /// A value that a loop carries, as its second trip starts, and what each trip adds to it.
  struct Carried {
    Id value = nowhere;
    Indices second;
    double gain = 0;
  };

  /// After the first trip. Only sums are taken to go on growing; other values stay as they are.
  std::vector<Carried> carried(std::span<const Id> arguments, std::span<const Id> yielded) const {
    std::vector<Carried> all;
    arguments = arguments.last(yielded.size());
    for (std::size_t place = 0; place < yielded.size(); ++place) {
      if (!tracer_.steers_[arguments[place]]) continue;
      const Indices& next = values_[yielded[place]];
      const Instruction* step = program_.definition(yielded[place]);
      const bool grows = step != nullptr && (step->op == Op::add || step->op == Op::subtract ||
                                             step->op == Op::offset);
      all.push_back(
          {arguments[place], next, grows ? next.first - values_[arguments[place]].first : 0});
    }
    return all;
  }

  void skip_to(double trip, std::span<const Carried> all) {
    for (const Carried& one : all) {
      values_[one.value] = one.second;
      values_[one.value].first += (trip - 1) * one.gain;
    }
  }

  /// After the first, one trip stands for those in the middle. The last may be cut short.
  template <typename Trip>
  void run_later_trips(double trips, double weight, const Trip& trip) const {
    if (trips > 2) trip(1 + std::floor(phase_ * (trips - 2)), weight * (trips - 2));
    if (trips > 1) trip(trips - 1, weight);
  }

  void run_for(const Instruction& loop, double weight) {
    const Id body = loop.blocks[0];
    const std::span<const Id> arguments = program_.blocks[body].arguments;
    const Indices start = operand(loop, 0);
    const Indices step = operand(loop, 2);
    double extent = operand(loop, 1).first - start.first;
    if (start.guessed || operand(loop, 1).guessed) {
      trace_.guessed = true;
      if (extent <= 0) extent = Indices::assumed;
    }
    const double trips = step.first > 0 ? std::min(std::ceil(extent / step.first), most_trips) : 0;
    if (trips <= 0) return hand(loop.operands, loop.results);
    hand(loop.operands, arguments);
    values_[arguments[0]] = start;
    run(body, weight);
    const std::vector<Carried> all = carried(arguments, program_.yielded(body));
    run_later_trips(trips, weight, [&](double trip, double share) {
      skip_to(trip, all);
      values_[arguments[0]].first = start.first + trip * step.first;
      run(body, share);
    });
    hand(program_.yielded(body), loop.results);
  }

  /// Runs a `while` loop's test. Null if that depends on data.
  std::optional<bool> goes_on(const Instruction& loop, double weight) {
    run(loop.blocks[0], weight);
    const std::span<const Id> passed = program_.yielded(loop.blocks[0]);
    hand(passed, program_.blocks[loop.blocks[1]].arguments);
    hand(passed, loop.results);
    const Indices& condition = values_[passed[0]];
    return condition.guessed ? std::nullopt : std::optional(condition.first >= 0.5);
  }

  double trips_of_while(const Instruction& loop, std::span<const Carried> all) {
    const auto runs = [&](double trip) {
      skip_to(trip, all);
      return goes_on(loop, 0).value_or(true);
    };
    double low = 0;
    double high = 1;
    while (runs(high)) {
      low = high;
      high *= 4;
      if (low < most_trips) continue;
      trace_.guessed = true;
      return assumed_trips;
    }
    while (high - low > 1) {
      const double middle = std::floor((low + high) / 2);
      (runs(middle) ? low : high) = middle;
    }
    return high;
  }

  void run_while(const Instruction& loop, double weight) {
    const std::span<const Id> arguments = program_.blocks[loop.blocks[0]].arguments;
    hand(loop.operands, arguments);
    if (!goes_on(loop, weight).value_or(true)) return;
    run(loop.blocks[1], weight);
    const std::vector<Carried> all = carried(arguments, program_.yielded(loop.blocks[1]));
    const double trips = trips_of_while(loop, all);
    run_later_trips(trips, weight, [&](double trip, double share) {
      skip_to(trip, all);
      goes_on(loop, share);
      run(loop.blocks[1], share);
    });
    skip_to(trips, all);
    goes_on(loop, weight);
  }

  void run_branch(const Instruction& branch, double weight) {
    const double taken = std::clamp(operand(branch, 0).first, 0.0, 1.0);
    trace_.guessed |= taken > 0 && taken < 1;
    for (std::size_t side = branch.blocks.size(); side-- > 0;) {
      const double share = side == 0 ? taken : 1 - taken;
      if (share == 0) continue;
      run(branch.blocks[side], weight * share);
      hand(program_.yielded(branch.blocks[side]), branch.results);
    }
  }

  /// An early return that depends on data is not taken.
  Id jump(const Instruction& instruction) {
    for (const auto& [from, to] : program_.handovers(instruction)) values_[to] = values_[from];
    if (instruction.blocks.size() == 1) return instruction.blocks[0];
    const Indices& condition = operand(instruction, 0);
    if (!condition.guessed) return instruction.blocks[condition.first >= 0.5 ? 0 : 1];
    trace_.guessed = true;
    return std::ranges::max(instruction.blocks, {},
                            [&](Id block) { return program_.blocks[block].instructions.size(); });
  }

  const Tracer& tracer_;
  const Program& program_ = tracer_.program_;
  std::span<const Argument> arguments_;
  Grid grid_;
  std::vector<Indices> values_ = std::vector<Indices>(program_.values.size());
  Trace trace_{.runs = std::vector<double>(program_.blocks.size()),
               .moved = std::vector<Moved>(program_.instructions.size())};
  /// Bytes for each argument.
  std::vector<double> read_ = std::vector<double>(arguments_.size());
  std::vector<double> written_ = read_;
  double steps_ = 0;

  // Of the program that is being followed.
  Grid id_{};
  double phase_ = 0;
  double length_ = 0;
};

Tracer::Tracer(Program program)
    : program_(std::move(program)),
      steers_(program_.values.size()),
      steps_(program_.blocks.size()) {
  mark_steering();
  find_steering_parameters();
  for (Id place = 0; place < std::ssize(program_.instructions); ++place) {
    const Instruction& instruction = program_.instructions[place];
    if (is_access(instruction.op) || is_loop(instruction.op) || instruction.op == Op::branch ||
        std::ranges::any_of(instruction.results, [&](Id value) { return steers_[value]; })) {
      steps_[instruction.block].push_back(place);
    }
  }
}

void Tracer::mark_steering() {
  std::vector<Id> pending;
  std::vector<std::vector<Id>> sources(program_.values.size());
  for (const Instruction& instruction : program_.instructions) {
    const Op op = instruction.op;
    const std::span<const Id> operands = instruction.operands;
    std::size_t count = 0;
    if (is_access(op) || op == Op::branch || instruction.blocks.size() == 2) count = 1;
    if (op == Op::for_loop) count = 3;
    if (op == Op::while_loop) {
      pending.push_back(program_.yielded(instruction.blocks[0])[0]);
    } else {
      pending.insert(pending.end(), operands.begin(), operands.begin() + count);
    }
    if (op == Op::tile_load || op == Op::tile_store) {
      pending.insert(pending.end(), operands.begin() + (op == Op::tile_load ? 1 : 2),
                     operands.end());
    } else if (is_access(op) && program_.mask(instruction) != nowhere) {
      pending.push_back(program_.mask(instruction));
    }
    for (const auto& [from, to] : program_.handovers(instruction)) sources[to].push_back(from);
    if (op > Op::offset && op != Op::describe) continue;
    for (const Id result : instruction.results) sources[result] = instruction.operands;
  }
  while (!pending.empty()) {
    const Id value = pending.back();
    pending.pop_back();
    if (steers_[value] || program_.type(value).kind == Type::Kind::real) continue;
    steers_[value] = true;
    pending.insert(pending.end(), sources[value].begin(), sources[value].end());
  }
}

void Tracer::find_steering_parameters() {
  const std::span<const Id> parameters = program_.parameters();
  for (const Instruction& load : program_.instructions) {
    if (load.op != Op::load || !steers_[load.results[0]] || program_.tile(load).rank > 0) continue;
    Id pointer = load.operands[0];
    for (const Instruction* step = nullptr;
         (step = program_.definition(pointer)) != nullptr && step->op == Op::offset;) {
      pointer = step->operands[0];
    }
    const auto place =
        static_cast<int>(std::ranges::find(parameters, pointer) - parameters.begin());
    if (place < std::ssize(parameters) && std::ranges::count(steering_parameters_, place) == 0) {
      steering_parameters_.push_back(place);
    }
  }
}

Trace Tracer::trace(std::span<const Argument> arguments, const Grid& grid) const {
  if (arguments.size() != program_.parameters().size()) {
    reject("it has {} parameters, but {} arguments were found for them",
           program_.parameters().size(), arguments.size());
  }
  if (std::ranges::min(grid) < 0) reject("its grid has a negative size");
  return Run(*this, arguments, grid).finish();
}

}  // namespace tilewise::triton_ir
