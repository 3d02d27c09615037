#include "space/language/parser.hpp"

#include <algorithm>
#include <array>
#include <numbers>

#include "space/language/lexer.hpp"
#include "space/language/operators.hpp"

namespace tilewise::language {
namespace {

enum Precedence : std::uint8_t {
  disjunction,
  conjunction,
  negation,
  comparing,
  bitwise_or,
  bitwise_xor,
  bitwise_and,
  shifting,
  summing,
  multiplying,
  signing,
};

struct Infix {
  std::string_view symbol;
  Op op;
  Precedence precedence;
};

constexpr auto infixes = std::to_array<Infix>({
    {"or", Op::logical_or, disjunction},
    {"and", Op::logical_and, conjunction},
    {"<", Op::less, comparing},
    {"<=", Op::less_equal, comparing},
    {">", Op::greater, comparing},
    {">=", Op::greater_equal, comparing},
    {"==", Op::equal, comparing},
    {"!=", Op::not_equal, comparing},
    {"in", Op::in, comparing},
    {"not", Op::not_in, comparing},
    {"is", Op::is, comparing},
    {"|", Op::bit_or, bitwise_or},
    {"^", Op::bit_xor, bitwise_xor},
    {"&", Op::bit_and, bitwise_and},
    {"<<", Op::shift_left, shifting},
    {">>", Op::shift_right, shifting},
    {"+", Op::add, summing},
    {"-", Op::subtract, summing},
    {"*", Op::multiply, multiplying},
    {"/", Op::divide, multiplying},
    {"//", Op::floor_divide, multiplying},
    {"%", Op::modulo, multiplying},
});

void adopt(Node& parent, Node child) {
  parent.height = std::max(parent.height, child.height + 1);
  if (parent.height > max_tree_height) {
    fault_at(parent.position, "more than {} operations in a row", max_tree_height);
  }
  parent.children.push_back(std::move(child));
}

template <typename... Children>
Node make_node(Op op, std::uint32_t position, Children... children) {
  Node node{.op = op, .position = position};
  (adopt(node, std::move(children)), ...);
  return node;
}

/// Python's expression grammar, by precedence climbing.
class Parser {
 public:
  explicit Parser(std::string_view text) : tokens_(tokenize(text)) {}

  Node whole() {
    Node node = sequence("", true);
    if (peek().kind != Token::Kind::end) unexpected("an operator");
    return node;
  }

 private:
  /// Bounds the parser's recursion.
  class Nested {
   public:
    explicit Nested(Parser& parser) : depth_(parser.depth_) {
      if (++depth_ > max_nesting) fault_at(parser.here(), "nested more than {} deep", max_nesting);
    }
    Nested(const Nested&) = delete;
    Nested& operator=(const Nested&) = delete;
    ~Nested() { --depth_; }

   private:
    int& depth_;
  };

  const Token& peek() const { return tokens_[next_]; }
  std::uint32_t here() const { return peek().position; }
  bool sees(std::string_view symbol) const { return peek().text == symbol; }
  bool accept(std::string_view symbol) {
    if (!sees(symbol)) return false;
    ++next_;
    return true;
  }
  void expect(std::string_view symbol) {
    if (!accept(symbol)) unexpected(fmt::format("'{}'", symbol));
  }
  [[noreturn]] void unexpected(std::string_view wanted) const {
    if (peek().kind == Token::Kind::end) fault_at(here(), "expected {}, but the text ends", wanted);
    fault_at(here(), "expected {}, but found '{}'", wanted, peek().text.substr(0, 40));
  }
  const Infix* infix() const {
    const auto* found = std::ranges::find(infixes, peek().text, &Infix::symbol);
    return found == infixes.end() ? nullptr : found;
  }

  Node expression() {
    const Nested nested(*this);
    Node then = binary(disjunction);
    const std::uint32_t position = here();
    if (!accept("if")) return then;
    Node condition = binary(disjunction);
    expect("else");
    return make_node(Op::conditional, position, std::move(then), std::move(condition),
                     expression());
  }

  Node binary(int lowest) {
    Node left = lowest <= negation && sees("not") ? prefixed(Op::logical_not, negation) : unary();
    for (const Infix* op = infix(); op != nullptr && op->precedence >= lowest; op = infix()) {
      if (op->precedence == comparing) {
        left = comparison(std::move(left));
      } else {
        const std::uint32_t position = tokens_[next_++].position;
        left = make_node(op->op, position, std::move(left), binary(op->precedence + 1));
      }
    }
    return left;
  }

  Node comparison(Node first) {
    Node chain = make_node(Op::comparison, here(), std::move(first));
    for (const Infix* op = infix(); op != nullptr && op->precedence == comparing; op = infix()) {
      const std::uint32_t position = tokens_[next_++].position;
      if (op->op == Op::not_in) expect("in");
      const Op link = op->op == Op::is && accept("not") ? Op::is_not : op->op;
      adopt(chain, make_node(link, position, binary(comparing + 1)));
    }
    return chain;
  }

  Node prefixed(Op op, Precedence operand) {
    const Nested nested(*this);
    const std::uint32_t position = tokens_[next_++].position;
    return make_node(op, position, binary(operand));
  }

  Node unary() {
    if (sees("-")) return prefixed(Op::negate, signing);
    if (sees("+")) return prefixed(Op::positive, signing);
    if (sees("~")) return prefixed(Op::invert, signing);
    Node base = atom();
    while (sees("[")) base = subscript(std::move(base));
    const std::uint32_t position = here();
    if (!accept("**")) return base;
    const Nested nested(*this);
    return make_node(Op::power, position, std::move(base), unary());
  }

  Node subscript(Node sequence) {
    Node node = make_node(Op::index, tokens_[next_++].position, std::move(sequence));
    adopt(node, sees(":") ? Node{} : expression());
    if (sees(":")) {
      node.op = Op::slice;
      for (int part = 0; part < 2; ++part) {
        adopt(node, accept(":") && !sees(":") && !sees("]") ? expression() : Node{});
      }
    }
    expect("]");
    return node;
  }

  Node atom() {
    if (accept("(")) return enclosed(")", true);
    if (accept("[")) return enclosed("]", false);
    if (sees("{")) {
      const std::uint32_t position = tokens_[next_++].position;
      return call("set", make_node(Op::list, position, enclosed("}", false)));
    }
    const Token& token = peek();
    if (token.kind != Token::Kind::literal && token.kind != Token::Kind::name)
      unexpected("a value");
    ++next_;
    Node node{.position = token.position, .value = token.value};
    if (token.kind == Token::Kind::literal) return node;
    if (accept("(")) {
      Node arguments = enclosed(")", false);
      if (arguments.op != Op::list) arguments = make_node(Op::list, 0, std::move(arguments));
      arguments.position = token.position;
      return call(token.text, std::move(arguments));
    }
    if (token.text == "math.pi" || token.text == "math.e") {
      node.value = token.text == "math.pi" ? std::numbers::pi : std::numbers::e;
      return node;
    }
    if (token.text.find('.') != std::string_view::npos) {
      fault_at(token.position, "attributes such as '{:.40}' are not supported", token.text);
    }
    node.op = Op::variable;
    node.value = std::string(token.text);
    return node;
  }

  static Node call(std::string_view name, Node arguments) {
    arguments.op = Op::call;
    arguments.value = std::string(name);
    arguments.slot = find_builtin(name, arguments.children.size(), arguments.position);
    return arguments;
  }

  Node enclosed(std::string_view close, bool unwrap_lone_item) {
    Node node = sees(close) ? make_node(Op::list, here()) : sequence(close, unwrap_lone_item);
    expect(close);
    return node;
  }

  /// Items with commas between them, or a comprehension.
  Node sequence(std::string_view close, bool unwrap_lone_item) {
    const std::uint32_t position = here();
    Node first = expression();
    if (sees("for") && !close.empty()) return comprehension(std::move(first));
    if (unwrap_lone_item && !sees(",")) return first;
    Node list = make_node(Op::list, position, std::move(first));
    while (accept(",") && !sees(close)) adopt(list, expression());
    return list;
  }

  Node comprehension(Node element) {
    const Nested nested(*this);
    Node node = make_node(Op::comprehension, here(), std::move(element));
    while (sees("for") || sees("if")) {
      if (node.children.size() > max_nesting) fault_at(here(), "more than {} clauses", max_nesting);
      Node clause = make_node(sees("for") ? Op::for_clause : Op::if_clause, here());
      ++next_;
      if (clause.op == Op::for_clause) {
        if (peek().kind != Token::Kind::name) unexpected("a name");
        clause.value = std::string(tokens_[next_++].text);
        expect("in");
      }
      adopt(clause, binary(disjunction));
      adopt(node, std::move(clause));
    }
    return node;
  }

  std::vector<Token> tokens_;
  std::size_t next_ = 0;
  int depth_ = 0;
};

/// Gives each name its slot. `scope` holds the loops that enclose `node`, innermost last.
void resolve_names(Node& node, SyntaxTree& tree, std::vector<const Node*>& scope) {
  if (node.op == Op::comprehension) {
    const std::size_t outer = scope.size();
    for (Node& clause : std::span(node.children).subspan(1)) {
      resolve_names(clause, tree, scope);
      if (clause.op != Op::for_clause) continue;
      clause.slot = static_cast<std::uint32_t>(tree.locals++);
      scope.push_back(&clause);
    }
    resolve_names(node.children[0], tree, scope);
    scope.resize(outer);
    return;
  }
  for (Node& child : node.children) resolve_names(child, tree, scope);
  if (node.op != Op::variable) return;

  const auto loop = std::find_if(scope.rbegin(), scope.rend(),
                                 [&](const Node* clause) { return clause->value == node.value; });
  if (loop != scope.rend()) {
    node.op = Op::local;
    node.slot = (*loop)->slot;
    return;
  }
  const std::string& name = node.value.as_string();
  node.slot = static_cast<std::uint32_t>(std::ranges::find(tree.names, name) - tree.names.begin());
  if (node.slot < tree.names.size()) return;
  tree.names.push_back(name);
  tree.name_positions.push_back(node.position);
}

}  // namespace

void parse(SyntaxTree& tree) {
  if (tree.text.size() > max_text_bytes) {
    fault("{} bytes is longer than the limit of {}", tree.text.size(), max_text_bytes);
  }
  tree.root = Parser(tree.text).whole();
  std::vector<const Node*> scope;
  resolve_names(tree.root, tree, scope);
}

}  // namespace tilewise::language
