#include "base/json.hpp"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <unordered_map>
#include <utility>

#include "base/error.hpp"
#include "base/text.hpp"

namespace tilewise {
namespace {

/// Rewrites what JSON forbids but people write, keeping each line's number. Refuses deep nesting
/// before anything is built.
class JsonTidier {
 public:
  JsonTidier(std::string_view text, std::string_view origin) : rest_(text), origin_(origin) {}

  std::string tidy() && {
    out_.reserve(rest_.size());
    while (!rest_.empty()) step();
    return std::move(out_);
  }

 private:
  static constexpr std::size_t none = std::string_view::npos;

  void step() {
    const char c = rest_.front();
    if (c == ' ' || c == '\n' || c == '\t' || c == '\r') return copy(1);
    if (rest_.starts_with("//")) return blank(rest_.find_first_of("\r\n"));
    if (rest_.starts_with("/*")) return skip_block_comment();
    if ((c == ']' || c == '}') && comma_ != none) out_[comma_] = ' ';
    comma_ = c == ',' && last_ != '[' && last_ != '{' ? out_.size() : none;
    last_ = c;
    track_depth(c);
    if (c == '"') return copy(string_length());
    for (const std::string_view word : {"NaN", "Infinity", "-Infinity"}) {
      if (c != word.front() || !rest_.starts_with(word)) continue;
      out_ += "null";
      return rest_.remove_prefix(word.size());
    }
    copy(1);
  }

  void track_depth(char c) {
    if ((c == ']' || c == '}') && depth_ > 0) --depth_;
    if ((c == '[' || c == '{') && ++depth_ > json_nesting_limit) {
      reject("{}: nested deeper than the limit of {} levels", origin_, json_nesting_limit);
    }
  }

  void skip_block_comment() {
    const std::size_t end = rest_.find("*/", 2);
    if (end == none) return copy(none);  // The parser reports it.
    blank(end + 2);
  }

  std::size_t string_length() const {
    std::size_t end = 1;
    while (end < rest_.size() && rest_[end] != '"') end += rest_[end] == '\\' ? 2 : 1;
    return end + 1;
  }

  std::string_view take(std::size_t length) {
    const std::string_view taken = rest_.substr(0, length);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  void copy(std::size_t length) { out_ += take(length); }

  void blank(std::size_t length) {
    for (const char c : take(length)) out_ += c == '\n' ? c : ' ';
  }

  std::string_view rest_;
  std::string_view origin_;
  std::string out_;
  std::size_t depth_ = 0;
  std::size_t comma_ = none;
  char last_ = '\0';
};

/// Builds the value from the parser's events. nlohmann's own builder takes quadratic time over
/// an ordered object's keys, of which a tuning cache has 100,000.
class JsonBuilder {
 public:
  JsonBuilder(std::string_view text, std::string_view origin) : text_(text), origin_(origin) {}

  Json take() { return std::move(root_); }

  bool null() { return add(nullptr); }
  bool boolean(bool value) { return add(value); }
  bool number_integer(std::int64_t value) { return add(value); }
  bool number_unsigned(std::uint64_t value) { return add(value); }
  bool number_float(double value, const std::string& /*spelling*/) { return add(value); }
  bool string(std::string& value) { return add(value); }
  static bool binary(Json::binary_t& /*value*/) { return false; }

  bool start_array(std::size_t /*size*/) { return open(); }
  bool start_object(std::size_t /*size*/) { return open(); }

  bool key(std::string& name) {
    open_.back().keys.push_back(name);
    return true;
  }

  bool end_array() { return add(std::move(close().values)); }

  bool end_object() {
    Container container = close();
    Json::object_t object;
    object.reserve(container.keys.size());
    std::unordered_map<std::string_view, std::size_t> places;
    for (std::size_t i = 0; i < container.keys.size(); ++i) {
      const auto [place, is_new] = places.try_emplace(container.keys[i], object.size());
      if (is_new) object.emplace_back(container.keys[i], nullptr);
      object.data()[place->second].second = std::move(container.values[i]);
    }
    return add(std::move(object));
  }

  [[noreturn]] bool parse_error(std::size_t position, const std::string& /*token*/,
                                const std::exception& error) const {
    const std::string_view before = text_.substr(0, position > 0 ? position - 1 : 0);
    const std::size_t column = before.size() - (before.rfind('\n') + 1) + 1;
    std::string_view cause = error.what();
    const std::size_t dash = cause.find(" - ");
    cause.remove_prefix(dash != std::string_view::npos ? dash + 3 : cause.find("] ") + 2);
    reject("{}: line {}, column {}: not valid JSON: {}", origin_,
           std::ranges::count(before, '\n') + 1, column, cause.substr(0, 200));
  }

 private:
  struct Container {
    std::vector<std::string> keys;
    Json::array_t values;
  };

  bool add(Json value) {
    (open_.empty() ? root_ : open_.back().values.emplace_back()) = std::move(value);
    return true;
  }

  bool open() {
    open_.emplace_back();
    return true;
  }

  Container close() {
    Container container = std::move(open_.back());
    open_.pop_back();
    return container;
  }

  std::string_view text_;
  std::string_view origin_;
  std::vector<Container> open_;
  Json root_;
};

std::vector<std::string_view> keys_of(const Json& object) {
  std::vector<std::string_view> keys;
  for (const auto& member : object.get_ref<const Json::object_t&>()) keys.push_back(member.first);
  return keys;
}

}  // namespace

Json parse_json(std::string_view text, std::string_view origin) {
  const std::string tidied = JsonTidier(text, origin).tidy();
  if (trim(tidied).empty()) reject("{} is empty; expected JSON", origin);
  JsonBuilder builder(tidied, origin);
  Json::sax_parse(tidied, &builder);
  return builder.take();
}

std::string json_string(std::string_view text) {
  // Stores write millions of short names, and the general way takes ten times as long.
  const auto is_plain = [](char c) { return c >= ' ' && c <= '~' && c != '"' && c != '\\'; };
  if (std::ranges::all_of(text, is_plain)) return std::string(1, '"').append(text).append(1, '"');
  return Json(text).dump(-1, ' ', false, Json::error_handler_t::replace);
}

JsonDocument::JsonDocument(const std::filesystem::path& path, const ReadOptions& options)
    : JsonDocument(read_text(path, options), path.string()) {}

JsonDocument::JsonDocument(std::string_view text, std::string origin)
    : value_(std::make_shared<const Json>(parse_json(text, origin))), origin_(std::move(origin)) {}

JsonView JsonView::at(std::string_view key) const {
  const auto found = object().find(std::string(key));
  if (found != value_->end()) return member(*found, key);
  for (const std::string_view name : keys_of(*value_)) {
    const std::string hint = did_you_mean(name, std::span(&key, 1));
    if (hint.empty()) continue;
    reject("{}: the key '{}' is missing, but there is {}{}", place(), key, in_quotes(name), hint);
  }
  reject("{}: the key '{}' is missing", place(), key);
}

std::optional<JsonView> JsonView::find(std::string_view key) const {
  const auto found = object().find(std::string(key));
  if (found == value_->end() || found->is_null()) return std::nullopt;
  return member(*found, key);
}

std::vector<std::pair<std::string, JsonView>> JsonView::members() const {
  std::vector<std::pair<std::string, JsonView>> members;
  for (const auto& [key, value] : object().get_ref<const Json::object_t&>()) {
    members.emplace_back(key, member(value, key));
  }
  return members;
}

std::vector<JsonView> JsonView::items() const {
  if (!is_array()) expected("a list");
  std::vector<JsonView> items;
  for (const Json& item : *value_) {
    items.push_back(child(item, fmt::format("{}[{}]", path_, items.size())));
  }
  return items;
}

void JsonView::allow_keys(const std::vector<std::string_view>& known) const {
  for (const std::string_view key : keys_of(object())) {
    if (std::ranges::find(known, key) != known.end()) continue;
    const std::string hint = did_you_mean(key, known);
    reject("{}: unknown key {}{}", place(), in_quotes(key),
           hint.empty() ? "; the keys are " + join(known, ", ") : hint);
  }
}

std::string JsonView::text() const {
  if (!is_text()) expected("text in double quotes");
  return value_->get<std::string>();
}

std::int64_t JsonView::integer() const {
  if (const auto spelt = is_text() ? to_integer(text()) : std::nullopt) return *spelt;
  if (!is_number()) expected("a whole number");
  const bool fits =
      !value_->is_number_unsigned() || std::in_range<std::int64_t>(value_->get<std::uint64_t>());
  if (value_->is_number_integer() && fits) return value_->get<std::int64_t>();
  const double number = real();
  if (number != std::trunc(number)) expected("a whole number");
  if (std::abs(number) >= 0x1p63) expected("a whole number that fits 64 bits");
  return static_cast<std::int64_t>(number);
}

double JsonView::real() const {
  if (const auto spelt = is_text() ? to_real(text()) : std::nullopt) return *spelt;
  if (!is_number()) expected("a number");
  return value_->get<double>();
}

bool JsonView::boolean() const {
  if (!is_boolean()) expected("true or false");
  return value_->get<bool>();
}

std::string JsonView::text_or(std::string_view key, std::string_view fallback) const {
  const auto found = find(key);
  return found ? found->text() : std::string(fallback);
}

std::int64_t JsonView::integer_or(std::string_view key, std::int64_t fallback) const {
  const auto found = find(key);
  return found ? found->integer() : fallback;
}

double JsonView::real_or(std::string_view key, double fallback) const {
  const auto found = find(key);
  return found ? found->real() : fallback;
}

bool JsonView::boolean_or(std::string_view key, bool fallback) const {
  const auto found = find(key);
  return found ? found->boolean() : fallback;
}

bool JsonView::is_object() const { return value_->is_object(); }
bool JsonView::is_array() const { return value_->is_array(); }
bool JsonView::is_text() const { return value_->is_string(); }
bool JsonView::is_number() const { return value_->is_number(); }
bool JsonView::is_boolean() const { return value_->is_boolean(); }

std::string JsonView::place() const { return path_.empty() ? origin_ : origin_ + ": " + path_; }

void JsonView::expected(std::string_view what) const {
  std::string got;
  if (value_->is_structured()) {
    got = is_array() ? "a list" : "an object";
  } else {
    got =
        is_text() ? "the text " + in_quotes(value_->get_ref<const std::string&>()) : value_->dump();
  }
  reject("{}: expected {}, got {}", place(), what, got);
}

JsonView JsonView::child(const Json& value, std::string path) const {
  // Each item copies its parent's path, so a long key must not make that costly.
  constexpr std::size_t longest_path = 200;
  if (path.size() > longest_path) path.replace(0, path.size() - longest_path / 2, "...");
  JsonView view(value, origin_);
  view.path_ = std::move(path);
  return view;
}

JsonView JsonView::member(const Json& value, std::string_view key) const {
  return child(value, fmt::format("{}{}{}", path_, path_.empty() ? "" : ".", key));
}

const Json& JsonView::object() const {
  if (!is_object()) expected("an object in braces");
  return *value_;
}

}  // namespace tilewise
