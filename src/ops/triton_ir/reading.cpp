// From a walk of Triton's IR to a Program.

#include <algorithm>
#include <charconv>
#include <deque>
#include <map>
#include <unordered_map>

#include "base/error.hpp"
#include "base/text.hpp"
#include "ops/triton_ir/program.hpp"

namespace tilewise::triton_ir {
namespace {

using Handle = WalkedOperation::Handle;

struct Meaning {
  Op op = Op::arithmetic;
  /// The fewest operands that it has.
  std::size_t operands = 0;
  float cost = 0;
  float special_cost = 0;
};

/// Any other operation counts as one instruction for each element. A multiplication often merges
/// with an addition, and a narrowing takes two numbers at once.
Meaning meaning_of(std::string_view name) {
  // clang-format off
  static const std::unordered_map<std::string_view, Meaning> known{
      {"arith.constant", {Op::constant}}, {"ub.poison", {Op::constant}},
      {"tt.get_program_id", {Op::program_id}}, {"tt.get_num_programs", {Op::program_count}},
      {"tt.make_range", {Op::range}}, {"tt.splat", {Op::splat, 1}},
      {"tt.expand_dims", {Op::expand, 1}}, {"tt.broadcast", {Op::broadcast, 1}},
      {"tt.trans", {Op::transpose, 1}}, {"tt.reshape", {Op::reshape, 1}},
      {"tt.join", {Op::reshape, 2}}, {"tt.split", {Op::reshape, 1}}, {"tt.cat", {Op::reshape, 2}},
      {"tt.unsplat", {Op::reshape, 1}},
      {"arith.extsi", {Op::cast, 1, 0.5}}, {"arith.extui", {Op::cast, 1, 0.5}},
      {"arith.trunci", {Op::cast, 1, 0.5}}, {"arith.bitcast", {Op::cast, 1}},
      {"tt.bitcast", {Op::cast, 1}}, {"tt.int_to_ptr", {Op::cast, 1}},
      {"tt.ptr_to_int", {Op::cast, 1}},
      {"arith.addi", {Op::add, 2, 1}}, {"arith.subi", {Op::subtract, 2, 1}},
      {"arith.muli", {Op::multiply, 2, 1}}, {"tt.addptr", {Op::offset, 2, 2}},
      {"arith.divsi", {Op::divide, 2, 16, 1}}, {"arith.divui", {Op::divide, 2, 16, 1}},
      {"arith.remsi", {Op::remainder, 2, 16, 1}}, {"arith.remui", {Op::remainder, 2, 16, 1}},
      {"arith.shli", {Op::shift_left, 2, 1}}, {"arith.shrsi", {Op::shift_right, 2, 1}},
      {"arith.shrui", {Op::shift_right, 2, 1}},
      {"arith.minsi", {Op::minimum, 2, 1}}, {"arith.minui", {Op::minimum, 2, 1}},
      {"arith.maxsi", {Op::maximum, 2, 1}}, {"arith.maxui", {Op::maximum, 2, 1}},
      {"arith.andi", {Op::bit_and, 2, 1}}, {"arith.ori", {Op::bit_or, 2, 1}},
      {"arith.xori", {Op::bit_xor, 2, 1}}, {"arith.cmpi", {Op::compare, 2, 1}},
      {"arith.select", {Op::select, 3, 1}},
      {"arith.mulf", {Op::arithmetic, 2, 0.6}}, {"arith.truncf", {Op::arithmetic, 1, 0.5}},
      {"arith.divf", {Op::arithmetic, 2, 3, 0.5}}, {"tt.precise_divf", {Op::arithmetic, 2, 9, 1}},
      {"arith.sitofp", {Op::arithmetic, 1, 1, 1}}, {"arith.uitofp", {Op::arithmetic, 1, 1, 1}},
      {"arith.fptosi", {Op::arithmetic, 1, 1, 1}}, {"arith.fptoui", {Op::arithmetic, 1, 1, 1}},
      {"math.exp", {Op::arithmetic, 1, 4, 1}}, {"math.exp2", {Op::arithmetic, 1, 1, 1}},
      {"math.sqrt", {Op::arithmetic, 1, 1, 1}}, {"math.rsqrt", {Op::arithmetic, 1, 1, 1}},
      {"tt.precise_sqrt", {Op::arithmetic, 1, 8, 1}},
      {"math.log", {Op::arithmetic, 1, 22}}, {"math.log2", {Op::arithmetic, 1, 22}},
      {"math.sin", {Op::arithmetic, 1, 25}}, {"math.cos", {Op::arithmetic, 1, 25}},
      {"math.erf", {Op::arithmetic, 1, 25, 1}},
      {"tt.extern_elementwise", {Op::arithmetic, 0, 12, 1}},
      {"llvm.intr.assume", {Op::arithmetic}},
      {"tt.load", {Op::load, 1}}, {"tt.store", {Op::store, 2}},
      {"tt.atomic_rmw", {Op::atomic, 2}}, {"tt.atomic_cas", {Op::atomic, 3}},
      {"tt.make_tensor_descriptor", {Op::describe, 3, 30}},
      {"tt.descriptor_load", {Op::tile_load, 1}}, {"tt.descriptor_gather", {Op::tile_load, 1}},
      {"tt.descriptor_store", {Op::tile_store, 2}}, {"tt.descriptor_reduce", {Op::tile_store, 2}},
      {"tt.dot", {Op::dot, 3}}, {"tt.dot_scaled", {Op::dot, 3}},
      {"tt.reduce", {Op::reduce, 1}}, {"tt.scan", {Op::scan, 1}},
      {"tt.gather", {Op::permute, 1, 2}}, {"tt.histogram", {Op::permute, 1, 8}},
      {"gpu.barrier", {Op::barrier}}, {"ttg.barrier", {Op::barrier}},
      {"scf.for", {Op::for_loop, 3}}, {"scf.while", {Op::while_loop}}, {"scf.if", {Op::branch, 1}},
      {"scf.yield", {Op::yield}}, {"scf.condition", {Op::yield, 1}},
      {"tt.reduce.return", {Op::yield}}, {"tt.scan.return", {Op::yield}},
      {"cf.br", {Op::jump}}, {"cf.cond_br", {Op::jump, 1}}, {"tt.return", {Op::finish}}};
  // clang-format on
  const auto found = known.find(name);
  return found == known.end() ? Meaning{.cost = 1} : found->second;
}

/// What follows the first `mark`, or nothing.
std::string_view after(std::string_view text, std::string_view mark) {
  const std::size_t place = text.find(mark);
  return place == std::string_view::npos ? "" : text.substr(place + mark.size());
}

/// Takes the number that `text` starts with. 0 if there is none.
std::int64_t take_number(std::string_view& text) {
  std::int64_t number = 0;
  const char* end = std::from_chars(text.data(), text.data() + text.size(), number).ptr;
  text.remove_prefix(end - text.data());
  return number;
}

std::int64_t number_after(std::string_view text, std::string_view mark) {
  text = after(text, mark);
  return take_number(text);
}

/// From "16", "16, 8" or "[16, 8]".
PerAxis<int> numbers_in(std::string_view text) {
  if (text.starts_with('[')) text.remove_prefix(1);
  PerAxis<int> numbers{};
  std::int64_t number = take_number(text);
  for (int& one : numbers) {
    one = static_cast<int>(std::clamp<std::int64_t>(number, 0, 1 << 20));
    if (text.starts_with(", ")) number = take_number(text = text.substr(2));
  }
  return numbers;
}

/// Such as "i32", "tensor<64x32x!tt.ptr<bf16>>" or "!tt.tensordesc<tensor<32x64xf8E5M2>>".
Type type_from(const std::string_view spelling) {
  Type type;
  std::string_view text = spelling;
  const auto skip = [&](std::string_view prefix) {
    const bool found = text.starts_with(prefix);
    if (found) text.remove_prefix(prefix.size());
    return found;
  };
  const bool is_descriptor = skip("!tt.tensordesc<");
  skip("tensor<");
  for (std::int64_t extent = take_number(text); skip("x"); extent = take_number(text)) {
    if (type.rank == most_axes) {
      type.shape = {type.shape[0] * type.shape[1], type.shape[2], type.shape[3], 1};
      type.folded = true;
      --type.rank;
    }
    type.shape[type.rank++] = static_cast<int>(std::max<std::int64_t>(extent, 1));
  }
  const bool is_pointer = skip("!tt.ptr<");
  if (skip("f") || skip("bf")) {
    type.kind = Type::Kind::real;
  } else if (!skip("i") && !skip("si") && !skip("ui")) {
    reject("it has a value of type {}", in_quotes(spelling));
  }
  type.bits = static_cast<int>(take_number(text));
  if (type.bits <= 0) reject("it has a value of type {}", in_quotes(spelling));
  if (is_pointer) type.kind = Type::Kind::pointer;
  if (is_descriptor) type.kind = Type::Kind::descriptor;
  return type;
}

/// Each operation's text after its name, in the order of the walk. One that holds others has its
/// first line and its last.
std::map<std::string, std::deque<std::string>, std::less<>> texts_in(std::string_view printed) {
  std::map<std::string, std::deque<std::string>, std::less<>> texts;
  std::vector<std::string> open;
  for (std::string_view line : split(printed, '\n')) {
    line = trim(line);
    if (line.empty() || line.starts_with('^')) continue;
    std::string whole(line.starts_with('%') ? after(line, " = ") : line);
    if (line.starts_with('}') && !open.empty()) {
      whole.insert(0, open.back());
      open.pop_back();
    }
    if (line.ends_with('{')) {
      open.push_back(std::move(whole));
      continue;
    }
    const std::size_t start = whole.starts_with('"') ? 1 : 0;
    const std::size_t end = std::min(whole.find_first_of(" \"(", start), whole.size());
    texts[whole.substr(start, end - start)].push_back(whole.substr(end));
  }
  return texts;
}

Comparison comparison_in(std::string_view text) {
  if (text.starts_with(" eq")) return Comparison::equal;
  if (text.starts_with(" ne")) return Comparison::unequal;
  const std::string_view relation = text.substr(std::min<std::size_t>(2, text.size()), 2);
  if (relation == "lt") return Comparison::less;
  if (relation == "le") return Comparison::at_most;
  return relation == "gt" ? Comparison::greater : Comparison::at_least;
}

double number_in(Op op, std::string_view text) {
  const auto has = [&](std::string_view word) { return text.find(word) != std::string_view::npos; };
  switch (op) {
    case Op::constant:
      return has("true") ? 1 : static_cast<double>(number_after(text, has("<") ? "<" : " "));
    case Op::program_id:
    case Op::program_count: return text.starts_with(" x") ? 0 : text.starts_with(" y") ? 1 : 2;
    case Op::range: return static_cast<double>(number_after(text, "start = "));
    case Op::for_loop: return static_cast<double>(number_after(text, "tt.num_stages = "));
    case Op::dot: return has("= tf32x3") || has("= bf16x") ? 3 : has("= tf32") ? 1 : 0;
    default: return static_cast<double>(number_after(text, "axis = "));
  }
}

void read_attributes(std::string_view text, Instruction& instruction) {
  instruction.number = number_in(instruction.op, text);
  if (instruction.op == Op::compare) instruction.comparison = comparison_in(text);
  if (instruction.op == Op::transpose) instruction.order = numbers_in(after(text, "array<i32: "));
  instruction.hint = {numbers_in(after(text, "tt.contiguity = dense<")),
                      numbers_in(after(text, "tt.divisibility = dense<")),
                      numbers_in(after(text, "tt.constancy = dense<"))};
}

class Reader {
 public:
  Reader(std::span<const WalkedBlock> blocks, std::string_view printed)
      : texts_(texts_in(printed)) {
    for (const WalkedBlock& walked : blocks) {
      const auto block = static_cast<Id>(program_.blocks.size());
      blocks_[walked.block] = block;
      regions_[walked.region].push_back(block);
      block_regions_.push_back(walked.region);
      program_.blocks.push_back({define(walked.arguments, nowhere, block)});
    }
  }

  void add(const WalkedOperation& walked) {
    if (walked.name == "builtin.module") return;
    if (walked.name == "tt.call") reject("it calls a function that is not inlined");
    if (walked.name == "tt.func") return enter(walked);
    const Meaning meaning = meaning_of(walked.name);
    if (walked.operands.size() < meaning.operands) reject("its {} lacks operands", walked.name);
    const auto place = static_cast<Id>(program_.instructions.size());
    Instruction instruction{.op = meaning.op,
                            .block = find(blocks_, walked.block),
                            .first = place,
                            .cost = meaning.cost,
                            .special_cost = meaning.special_cost};
    for (const Handle operand : walked.operands) {
      instruction.operands.push_back(find(values_, operand));
      program_.values[instruction.operands.back()].uses.push_back(place);
    }
    instruction.results = define(walked.results, place, instruction.block);
    for (const Handle region : walked.regions) adopt(region, place, instruction);
    // The printer leaves out a yield of nothing.
    if (instruction.op != Op::yield) {
      const std::string text = next_text(walked.name);
      read_attributes(text, instruction);
      if (instruction.op == Op::jump) aim(text, instruction);
    }
    program_.blocks[instruction.block].instructions.push_back(place);
    program_.instructions.push_back(std::move(instruction));
  }

  Program finish() && {
    if (program_.entry == nowhere) reject("it has no function");
    infer_alignments(program_);
    return std::move(program_);
  }

 private:
  static Id find(const std::unordered_map<Handle, Id>& known, Handle handle) {
    const auto found = known.find(handle);
    if (found == known.end()) reject("it uses a value or a block before its definition");
    return found->second;
  }

  std::vector<Id> define(std::span<const WalkedOperation::Typed> typed, Id definition, Id block) {
    std::vector<Id> ids;
    for (const auto& [handle, type] : typed) {
      ids.push_back(values_[handle] = static_cast<Id>(program_.values.size()));
      program_.values.push_back({type_from(type), definition, block});
    }
    return ids;
  }

  std::string next_text(const std::string& name) {
    std::deque<std::string>& texts = texts_[name];
    if (texts.empty()) reject("its {} is not printed as expected", name);
    std::string text = std::move(texts.front());
    texts.pop_front();
    return text;
  }

  void adopt(Handle region, Id place, Instruction& owner) {
    for (const Id block : regions_[region]) {
      Block& held = program_.blocks[block];
      held.owner = place;
      owner.blocks.push_back(block);
      owner.first = std::min(owner.first, program_.instructions[held.instructions.at(0)].first);
    }
  }

  /// A label is its block's place in the region.
  void aim(std::string_view text, Instruction& jump) {
    const std::vector<Id>& siblings = regions_[block_regions_[jump.block]];
    while (!(text = after(text, "^bb")).empty()) {
      const auto label = static_cast<std::size_t>(take_number(text));
      if (label >= siblings.size()) reject("it has a jump that leads nowhere");
      jump.blocks.push_back(siblings[label]);
    }
    if (jump.blocks.empty()) reject("it has a jump that leads nowhere");
  }

  void enter(const WalkedOperation& function) {
    if (program_.entry != nowhere) reject("it has a function that is not inlined");
    program_.entry = regions_[function.regions.at(0)].at(0);
    const std::string text = next_text(function.name);
    const std::vector<std::string_view> declarations = split(text, '%');
    const std::span<const Id> parameters = program_.parameters();
    if (declarations.size() <= parameters.size()) reject("its parameters are not as expected");
    for (std::size_t place = 0; place < parameters.size(); ++place) {
      const std::int64_t divisor = number_after(declarations[place + 1], "tt.divisibility = ");
      program_.values[parameters[place]].alignment.divisibility[0] = std::max<int>(1, divisor);
    }
  }

  Program program_;
  std::map<std::string, std::deque<std::string>, std::less<>> texts_;
  std::unordered_map<Handle, Id> values_;
  std::unordered_map<Handle, Id> blocks_;
  std::unordered_map<Handle, std::vector<Id>> regions_;
  std::vector<Handle> block_regions_;
};

}  // namespace

Program read_program(std::span<const WalkedOperation> operations,
                     std::span<const WalkedBlock> blocks, std::string_view printed) {
  Reader reader(blocks, printed);
  for (const WalkedOperation& operation : operations) reader.add(operation);
  return std::move(reader).finish();
}

}  // namespace tilewise::triton_ir
