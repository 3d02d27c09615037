#include "store/json_cursor.hpp"

#include <algorithm>
#include <charconv>

#include "base/json.hpp"
#include "base/text.hpp"

namespace tilewise {
namespace {

bool is_json_blank(char c) { return c == ' ' || c == '\n' || c == '\t' || c == '\r'; }

template <typename Number>
bool spells(std::string_view word, Number& number) {
  const char* end = word.data() + word.size();
  const auto [stop, error] = std::from_chars(word.data(), end, number);
  return error == std::errc{} && stop == end;
}

}  // namespace

char JsonCursor::peek() {
  skip_blanks();
  if (at_ == text_.size()) cut_short();
  return text_[at_];
}

Value JsonCursor::value() {
  switch (peek()) {
    case '"': return string();
    case '{': skip(); return {};
    case '[': {
      Value::List items;
      elements([&] { items.push_back(value()); });
      return Value(std::move(items));
    }
    default: return literal();
  }
}

void JsonCursor::skip() {
  switch (peek()) {
    case '{': return members([&](const std::string&) { skip(); });
    case '[': return elements([&] { skip(); });
    case '"': string(); break;
    default: literal();
  }
}

std::string JsonCursor::string() {
  expect('"');
  const std::size_t start = at_;
  bool escaped = false;
  for (; at_ < text_.size() && text_[at_] != '"'; ++at_) {
    if (text_[at_] == '\\') {
      escaped = true;
      ++at_;
    }
  }
  if (at_ >= text_.size()) cut_short();
  const std::size_t length = at_++ - start;
  if (!escaped) return std::string(text_.substr(start, length));
  try {
    return JsonDocument(text_.substr(start - 1, length + 2), {}).root().text();
  } catch (const InputError&) {
    fault("a string has a malformed escape");
  }
}

double JsonCursor::number() {
  Value read = value();
  if (read.is_string()) read = Value::from_text(read.as_string());
  if (!read.is_number()) fault(fmt::format("expected a number, found {:.60}", read.repr()));
  return read.as_real();
}

Variables JsonCursor::variables() {
  Variables read;
  members([&](const std::string& key) { read[key] = value(); });
  return read;
}

Metrics JsonCursor::metrics() {
  Metrics read;
  members([&](const std::string& key) { read[key] = number(); });
  return read;
}

void JsonCursor::finish() {
  skip_blanks();
  if (at_ < text_.size()) fault("there is more text after the end of the document");
}

void JsonCursor::fault(std::string_view problem) const {
  reject("{}:{}: {}", source_, 1 + std::ranges::count(text_.substr(0, at_), '\n'), problem);
}

void JsonCursor::skip_blanks() {
  while (true) {
    while (at_ < text_.size() && is_json_blank(text_[at_])) ++at_;
    const std::string_view next = text_.substr(at_, 2);
    if (next != "//" && next != "/*") return;
    const std::string_view closer = next == "//" ? "\n" : "*/";
    const std::size_t end = text_.find(closer, at_ + 2);
    at_ = end == std::string_view::npos ? text_.size() : end + closer.size();
  }
}

void JsonCursor::expect(char wanted) {
  if (peek() != wanted) {
    fault(fmt::format("expected '{}', found {}", wanted, in_quotes(text_.substr(at_, 12))));
  }
  ++at_;
}

void JsonCursor::open(char bracket) {
  expect(bracket);
  if (++depth_ > json_nesting_limit)
    fault(fmt::format("nested deeper than the limit of {} levels", json_nesting_limit));
}

bool JsonCursor::more(char bracket) {
  if (peek() != bracket) return true;
  ++at_;
  --depth_;
  return false;
}

void JsonCursor::separate(char bracket) {
  if (peek() != bracket) expect(',');
}

Value JsonCursor::literal() {
  const std::size_t start = at_;
  const auto ends_word = [](char c) {
    return c == ',' || c == ']' || c == '}' || is_json_blank(c);
  };
  while (at_ < text_.size() && !ends_word(text_[at_])) ++at_;
  if (at_ == text_.size()) cut_short();  // "3.1" may be the start of "3.14"

  const std::string_view word = text_.substr(start, at_ - start);
  if (std::int64_t integer = 0; spells(word, integer)) return integer;
  if (double real = 0; spells(word, real)) return real;
  if (word == "true" || word == "false") return word == "true";
  if (word != "null") {
    fault(fmt::format("expected a JSON value, found {}", in_quotes(text_.substr(start, 12))));
  }
  return {};
}

void JsonCursor::cut_short() const {
  throw CutShort(fmt::format("{}: the file ends too soon, before any complete result", source_));
}

}  // namespace tilewise
