#include "space/language/lexer.hpp"

#include <algorithm>
#include <array>
#include <charconv>

#include "space/language/syntax.hpp"

namespace tilewise::language {
namespace {

bool is_digit(char c) { return c >= '0' && c <= '9'; }
char lowered(char c) { return c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c; }
bool is_letter(char c) { return (lowered(c) >= 'a' && lowered(c) <= 'z') || c == '_'; }

class Lexer {
 public:
  explicit Lexer(std::string_view text) : text_(text) {}

  Token next() {
    skip_blanks();
    start_ = at_;
    if (at_ == text_.size()) return token(Token::Kind::end);
    if (is_digit(peek()) || (peek() == '.' && is_digit(peek(1)))) return number();
    if (is_letter(peek())) return word();
    if (peek() == '"' || peek() == '\'') return string();
    return symbol();
  }

 private:
  char peek(std::size_t ahead = 0) const {
    return at_ + ahead < text_.size() ? text_[at_ + ahead] : '\0';
  }
  std::string_view taken() const { return text_.substr(start_, at_ - start_); }
  Token token(Token::Kind kind, Value value = {}) const {
    return {kind, static_cast<std::uint32_t>(start_), taken(), std::move(value)};
  }

  void skip_blanks() {
    at_ = std::min(text_.find_first_not_of(" \t\r\n", at_), text_.size());
    while (peek() == '#') {
      at_ = std::min(text_.find_first_not_of(" \t\r\n", text_.find('\n', at_)), text_.size());
    }
  }

  int read_base() {
    const auto prefix = std::string_view("xob").find(lowered(peek(1)));
    if (peek() != '0' || prefix == std::string_view::npos) return 10;
    at_ += 2;
    return std::array{16, 8, 2}[prefix];
  }

  Token number() {
    const int base = read_base();
    std::string digits;
    for (;; ++at_) {
      const char c = lowered(peek());
      const bool exponent_sign = base == 10 && (c == '+' || c == '-') && digits.ends_with('e');
      if (!is_digit(c) && !is_letter(c) && c != '.' && !exponent_sign) break;
      if (c != '_' || (base == 10 && !is_digit(peek(1)))) digits += c;
    }
    if (base == 10 && digits.find_first_of(".e") != std::string::npos) {
      return token(Token::Kind::literal, convert<double>(digits));
    }
    const auto integer = convert<std::int64_t>(digits, base);
    if (base == 10 && integer != 0 && digits[0] == '0') {
      fault_at(start_, "an integer may not start with 0; write 0o for octal");
    }
    return token(Token::Kind::literal, integer);
  }

  template <typename Number, typename... Base>
  Number convert(const std::string& digits, Base... base) const {
    Number number = 0;
    const char* last = digits.data() + digits.size();
    const auto [end, error] = std::from_chars(digits.data(), last, number, base...);
    if (error == std::errc::result_out_of_range) fault_at(start_, "the number needs over 64 bits");
    if (error != std::errc() || end != last) fault_at(start_, "'{:.40}' is not a number", taken());
    return number;
  }

  Token word() {
    static constexpr std::array keywords = {"and", "or", "not", "in", "is", "if", "else", "for"};
    while (is_letter(peek()) || is_digit(peek()) || (peek() == '.' && is_letter(peek(1)))) ++at_;
    const std::string_view word = taken();
    // The lower-case spellings are JSON's, which people carry over into lists of values.
    if (word == "True" || word == "true") return token(Token::Kind::literal, true);
    if (word == "False" || word == "false") return token(Token::Kind::literal, false);
    if (word == "None") return token(Token::Kind::literal);
    if (word == "lambda") fault_at(start_, "lambdas are not supported; write only the body");
    const bool keyword = std::ranges::find(keywords, word) != keywords.end();
    return token(keyword ? Token::Kind::symbol : Token::Kind::name);
  }

  Token string() {
    const char quote = text_[at_++];
    std::string contents;
    while (peek() != quote) {
      if (at_ == text_.size() || peek() == '\n') fault_at(start_, "the string is never closed");
      contents += peek() == '\\' ? escape() : text_[at_++];
    }
    ++at_;
    return token(Token::Kind::literal, std::move(contents));
  }

  char escape() {
    const auto known = std::string_view("nrt\\'\"").find(peek(1));
    if (known == std::string_view::npos) {
      fault_at(at_, R"(unknown escape; expected \n, \r, \t, \\, \' or \")");
    }
    at_ += 2;
    return "\n\r\t\\'\""[known];
  }

  Token symbol() {
    static constexpr std::array pairs = {"**", "//", "<<", ">>", "<=", ">=", "==", "!="};
    const std::string_view two = text_.substr(at_, 2);
    if (two == "&&") fault_at(at_, "write 'and' for '&&'");
    if (two == "||") fault_at(at_, "write 'or' for '||'");
    if (std::ranges::find(pairs, two) != pairs.end()) {
      at_ += 2;
      return token(Token::Kind::symbol);
    }
    if (peek() == '!') fault_at(at_, "write 'not' for '!'");
    if (peek() == '=') fault_at(at_, "write '==' to compare");
    if (std::string_view("+-*/%&|^~<>()[]{},:").find(peek()) == std::string_view::npos) {
      if (peek() > ' ' && peek() <= '~') fault_at(at_, "unexpected '{}'", peek());
      fault_at(at_, "unexpected character; outside strings, use plain ASCII");
    }
    ++at_;
    return token(Token::Kind::symbol);
  }

  std::string_view text_;
  std::size_t start_ = 0;
  std::size_t at_ = 0;
};

}  // namespace

std::vector<Token> tokenize(std::string_view text) {
  Lexer lexer(text);
  std::vector<Token> tokens = {lexer.next()};
  while (tokens.back().kind != Token::Kind::end) tokens.push_back(lexer.next());
  return tokens;
}

}  // namespace tilewise::language
