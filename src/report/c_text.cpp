#include "report/c_text.hpp"

#include <algorithm>
#include <array>
#include <map>

#include "base/ranges.hpp"
#include "base/text.hpp"
#include "space/language/evaluator.hpp"

namespace tilewise::report {
namespace {

using language::Node;
using language::Op;

bool reads_variables(const Node& node) {
  return node.op == Op::variable || std::ranges::any_of(node.children, reads_variables);
}

std::string c_number(const Value& value) {
  if (!value.is_number()) language::fault("it compares a size with {:.60}", value.repr());
  return fmt::format("({})", Value(value.as_real()).repr());
}

class ConditionWriter {
 public:
  ConditionWriter(const SyntaxTree& tree, std::span<const std::string> names)
      : tree_(tree), names_(names) {}

  std::string write(const Node& node) const {
    static const std::map<Op, const char*> forms{
        {Op::negate, "(-{})"},
        {Op::positive, "{}"},
        {Op::logical_not, "double(!{})"},
        {Op::add, "({} + {})"},
        {Op::subtract, "({} - {})"},
        {Op::multiply, "({} * {})"},
        {Op::divide, "({} / {})"},
        {Op::floor_divide, "floor({} / {})"},
        {Op::modulo, "mod({}, {})"},
        {Op::bit_and, "double((long long){} & (long long){})"},
        {Op::bit_or, "double((long long){} | (long long){})"},
        {Op::logical_and, "({0} ? {1} : 0.0)"},
        {Op::logical_or, "({0} ? {0} : {1})"},
        {Op::conditional, "({1} ? {0} : {2})"}};
    if (!reads_variables(node)) return c_number(value_of(node));
    if (node.op == Op::variable) {
      return fmt::format("size[{}]",
                         std::ranges::find(names_, node.value.as_string()) - names_.begin());
    }
    if (node.op == Op::comparison) return comparison(node);
    if (node.op == Op::call) return call(node);
    if (node.op == Op::power) return power(node);
    const auto form = forms.find(node.op);
    if (form == forms.end()) refuse(node);
    std::array<std::string, 3> operands;
    for (std::size_t i = 0; i < node.children.size(); ++i) operands.at(i) = write(node.children[i]);
    return fmt::format(fmt::runtime(form->second), operands[0], operands[1], operands[2]);
  }

 private:
  [[noreturn]] static void refuse(const Node& node) {
    language::fault_at(
        node.position,
        "a header can't do this with a size; simplify it, or write the table as JSON");
  }

  Value value_of(const Node& node) const {
    const SyntaxTree part{.root = node, .locals = tree_.locals};
    return language::Evaluator(part, {}).run();
  }

  std::string comparison(const Node& node) const {
    static const std::map<Op, const char*> signs{{Op::less, "<"},    {Op::less_equal, "<="},
                                                 {Op::greater, ">"}, {Op::greater_equal, ">="},
                                                 {Op::equal, "=="},  {Op::not_equal, "!="}};
    std::vector<std::string> links;
    const Node* left = node.children.data();
    for (const Node& link : std::span(node.children).subspan(1)) {
      const Node& right = link.children[0];
      if (const auto sign = signs.find(link.op); sign != signs.end()) {
        links.push_back(fmt::format("{} {} {}", write(*left), sign->second, write(right)));
      } else {
        links.push_back(membership(*left, link));
      }
      left = &right;
    }
    return fmt::format("double({})", join(links, " && "));
  }

  std::string membership(const Node& item, const Node& link) const {
    if ((link.op != Op::in && link.op != Op::not_in) || reads_variables(link)) refuse(link);
    std::string any = "false";
    const Value list = value_of(link.children[0]);
    for (const Value& value : list.as_list())
      any += fmt::format(" || {} == {}", write(item), c_number(value));
    return fmt::format("{}({})", link.op == Op::in ? "" : "!", any);
  }

  std::string power(const Node& node) const {
    constexpr int largest_exponent = 64;
    const Value exponent = reads_variables(node.children[1]) ? Value() : value_of(node.children[1]);
    if (!exponent.is_integer() || exponent < 0 || exponent > largest_exponent) refuse(node);
    return fmt::format("pow({}, {})", write(node.children[0]), exponent.as_integer());
  }

  std::string call(const Node& node) const {
    std::string name = node.value.as_string();
    name = name == "int" ? "trunc" : name.substr(name.find('.') + 1);
    const bool is_unary = std::ranges::count(std::array{"floor", "ceil", "trunc", "abs"}, name) > 0;
    const bool is_extremum = (name == "min" || name == "max") && node.children.size() > 1;
    if (!is_unary && !is_extremum) refuse(node);
    std::string text = write(node.children[0]);
    if (is_unary) return fmt::format("{}({})", name, text);
    for (const Node& operand : std::span(node.children).subspan(1)) {
      text = fmt::format("{}({}, {})", name, text, write(operand));
    }
    return text;
  }

  const SyntaxTree& tree_;
  std::span<const std::string> names_;
};

}  // namespace

bool is_control_character(unsigned char c) { return c < ' ' || c == 0x7F; }

std::string c_string(std::string_view text) {
  std::string literal = "\"";
  for (const char c : text) {
    const bool makes_trigraph = c == '?' && literal.ends_with('?');
    if (c == '"' || c == '\\' || makes_trigraph) literal += '\\';
    if (c == '\n') {
      literal += "\\n";
    } else if (is_control_character(c)) {
      literal += fmt::format("\\{:03o}", static_cast<int>(c));
    } else {
      literal += c;
    }
  }
  return literal + '"';
}

std::string c_condition(const Expression& condition, std::span<const std::string> names) try {
  return ConditionWriter(condition.tree(), names).write(condition.tree().root) + " != 0";
} catch (const language::Fault& fault) {
  if (fault.division_by_zero) return "false";
  condition.tree().report(fault);
}

}  // namespace tilewise::report
