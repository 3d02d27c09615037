#include "base/json.hpp"

#include <rapidjson/document.h>
#include <rapidjson/error/en.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <memory_resource>
#include <unordered_map>

#include "base/encoding.hpp"
#include "base/error.hpp"
#include "base/text.hpp"

namespace tilewise {
namespace {

constexpr std::size_t json_nesting_limit = 100;

/// RapidJSON's document, with a limit on nesting and correctly rounded numbers.
class JsonTree : public rapidjson::Document {
 public:
  JsonTree(std::string_view text, std::string origin)
      : origin_(std::move(origin)), text_(text), stream_(text.data(), text.size()) {}

  const std::string& origin() const { return origin_; }

  /// If the text may end early and does, gives its whole part with the brackets that close it.
  std::optional<std::string> parse(bool allow_cut_short) {
    constexpr unsigned flags = rapidjson::kParseCommentsFlag | rapidjson::kParseTrailingCommasFlag |
                               rapidjson::kParseNanAndInfFlag |
                               rapidjson::kParseNumbersAsStringsFlag;
    rapidjson::Reader reader;
    auto fill = [&](GenericDocument&) { return !reader.Parse<flags>(stream_, *this).IsError(); };
    Populate(fill);
    const rapidjson::ParseErrorCode error = reader.GetParseErrorCode();
    // A crash can leave zeros at the end of a file.
    const bool has_ended = text_.find_first_not_of('\0', stream_.Tell()) == std::string_view::npos;
    if (!has_ended) fault(reader.HasParseError() ? GetParseError_En(error) : "a zero byte");
    if (!reader.HasParseError()) return std::nullopt;
    if (error == rapidjson::kParseErrorDocumentEmpty) reject("{} is empty; expected JSON", origin_);
    if (!allow_cut_short || whole_size_ == 0) fault("it ends too soon");
    return std::string(text_.substr(0, whole_size_)) + whole_closers_;
  }

  // NOLINTBEGIN(readability-identifier-naming,bugprone-derived-method-shadowing-base-method)
  bool RawNumber(const char* text, rapidjson::SizeType size, bool copy) {
    const std::string_view spelling(text, size);
    if (const auto whole = to_integer(spelling)) return Int64(*whole);
    if (spelling.back() > '9') return Double(NAN);  // or Infinity
    if (spelling.find_first_of(".eE") == std::string_view::npos) return String(text, size, copy);
    if (const auto real = to_real(spelling)) return Double(*real);
    fault("a number is out of range");
  }
  bool Key(const char* text, rapidjson::SizeType size, bool copy) {
    if (is_utf8({text, size})) return GenericDocument::String(text, size, copy);
    const std::string mended = as_utf8({text, size});
    return GenericDocument::String(mended.data(), mended.size(), true);
  }
  bool String(const char* text, rapidjson::SizeType size, bool copy) {
    return Key(text, size, copy) && note_whole_value();
  }
  bool StartObject() { return open('}') && GenericDocument::StartObject(); }
  bool StartArray() { return open(']') && GenericDocument::StartArray(); }
  bool EndObject(rapidjson::SizeType count) { return close() && GenericDocument::EndObject(count); }
  bool EndArray(rapidjson::SizeType count) { return close() && GenericDocument::EndArray(count); }
  // NOLINTEND(readability-identifier-naming,bugprone-derived-method-shadowing-base-method)

 private:
  bool open(char closer) {
    closers_.insert(0, 1, closer);
    if (closers_.size() <= json_nesting_limit) return true;
    reject("{}: nested deeper than the limit of {} levels", origin_, json_nesting_limit);
  }

  bool close() {
    closers_.erase(0, 1);
    return note_whole_value();
  }

  bool note_whole_value() {
    if (closers_.size() > 2) return true;
    whole_size_ = stream_.Tell();
    whole_closers_ = closers_;
    return true;
  }

  [[noreturn]] void fault(std::string_view cause) const {
    const std::string_view before = text_.substr(0, stream_.Tell());
    reject("{}: line {}, column {}: not valid JSON: {}", origin_,
           std::ranges::count(before, '\n') + 1, before.size() - before.rfind('\n'), cause);
  }

  std::string origin_;
  std::string_view text_;
  rapidjson::MemoryStream stream_;
  std::string closers_;
  std::size_t whole_size_ = 0;
  std::string whole_closers_;
};

std::string_view text_of(const rapidjson::Value& value) {
  return {value.GetString(), value.GetStringLength()};
}

bool holds_nan(const rapidjson::Value& value) {
  return value.IsDouble() && std::isnan(value.GetDouble());
}

/// The last, if the key is repeated.
const rapidjson::Value::Member* member_named(const rapidjson::Value& object, std::string_view key) {
  const rapidjson::Value::Member* found = nullptr;
  for (const auto& member : object.GetObject()) {
    if (text_of(member.name) == key) found = &member;
  }
  return found;
}

}  // namespace

// Stores look rows up by this spelling, and RapidJSON's writer has another for control characters.
std::string json_string(std::string_view text) {
  std::string json = "\"";
  for (const char c : as_utf8(text)) {
    if (static_cast<unsigned char>(c) >= ' ' && c != '"' && c != '\\') {
      json += c;
    } else if (const auto i = std::string_view("\"\\\b\f\n\r\t").find(c); i != std::string::npos) {
      json += {'\\', R"("\bfnrt)"[i]};
    } else {
      json += fmt::format("\\u{:04x}", int{c});
    }
  }
  return json += '"';
}

std::string json_object(const JsonMembers& members, std::string_view indent) {
  const char* line_break = indent.empty() ? "" : "\n";
  std::string json = encode_each("{}", members, [&](const auto& member) {
    return fmt::format("{}{}{}:{}{}", line_break, indent, json_string(member.first),
                       indent.empty() ? "" : " ", trim(member.second));
  });
  return json.insert(json.size() - 1, line_break);
}

JsonDocument::JsonDocument(const std::filesystem::path& path, const ReadOptions& options)
    : JsonDocument(read_text(path, options), path.string(), options.allow_cut_short) {}

JsonDocument::JsonDocument(std::string_view text, std::string origin, bool allow_cut_short) {
  auto tree = std::make_shared<JsonTree>(text, std::move(origin));
  if (const std::optional<std::string> whole_part = tree->parse(allow_cut_short)) {
    is_cut_short_ = true;
    tree = std::make_shared<JsonTree>(*whole_part, tree->origin());
    tree->parse(false);
  }
  root_.name_ = tree->origin();
  root_.value_ = std::move(tree);
}

JsonView JsonView::at(std::string_view key) const {
  if (const auto* found = member_named(object(), key)) {
    return child(std::make_shared<JsonView>(*this), found->value, text_of(found->name));
  }
  for (const auto& [name, value] : members()) {
    const std::string hint = did_you_mean(name, std::span(&key, 1));
    if (hint.empty()) continue;
    reject("{}: the key '{}' is missing, but there is {}{}", place(), key, in_quotes(name), hint);
  }
  reject("{}: the key '{}' is missing", place(), key);
}

std::optional<JsonView> JsonView::find(std::string_view key) const {
  const auto* found = member_named(object(), key);
  if (found == nullptr || found->value.IsNull() || holds_nan(found->value)) return std::nullopt;
  return child(std::make_shared<JsonView>(*this), found->value, text_of(found->name));
}

std::vector<std::pair<std::string, JsonView>> JsonView::members() const {
  const auto parent = std::make_shared<JsonView>(*this);
  std::array<std::byte, 4096> room;
  std::pmr::monotonic_buffer_resource memory(room.data(), room.size());
  std::pmr::unordered_map<std::string_view, std::size_t> places(&memory);
  std::vector<std::pair<std::string, JsonView>> members;
  members.reserve(object().MemberCount());
  for (const auto& [name, value] : value_->GetObject()) {
    JsonView member = child(parent, value, text_of(name));
    if (const auto [place, is_new] = places.try_emplace(member.name_, members.size()); is_new) {
      members.emplace_back(text_of(name), std::move(member));
    } else {
      members[place->second].second = std::move(member);
    }
  }
  return members;
}

std::vector<JsonView> JsonView::items() const {
  if (!is_array()) expected("a list");
  const auto parent = std::make_shared<JsonView>(*this);
  std::vector<JsonView> items;
  items.reserve(value_->Size());
  for (const rapidjson::Value& item : value_->GetArray()) items.push_back(child(parent, item));
  return items;
}

void JsonView::allow_keys(const std::vector<std::string_view>& known) const {
  for (const auto& [key, value] : members()) {
    if (std::ranges::find(known, key) != known.end()) continue;
    const std::string hint = did_you_mean(key, known);
    reject("{}: unknown key {}{}", place(), in_quotes(key),
           hint.empty() ? "; the keys are " + join(known, ", ") : hint);
  }
}

std::string JsonView::text() const {
  if (!is_text()) expected("text in double quotes");
  return std::string(text_of(*value_));
}

std::int64_t JsonView::integer() const {
  if (const auto spelt = is_text() ? to_integer(text()) : std::nullopt) return *spelt;
  if (is_integer()) return value_->GetInt64();
  if (!is_number() && !(is_text() && to_real(text()))) expected("a whole number");
  const double number = real();
  if (number != std::trunc(number)) expected("a whole number");
  if (std::abs(number) >= 0x1p63) expected("a whole number that fits 64 bits");
  return static_cast<std::int64_t>(number);
}

double JsonView::real() const {
  if (const auto spelt = is_text() ? to_real(text()) : std::nullopt) return *spelt;
  if (!is_number()) expected("a number");
  return value_->GetDouble();
}

bool JsonView::boolean() const {
  if (!is_boolean()) expected("true or false");
  return value_->GetBool();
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

bool JsonView::is_object() const { return value_->IsObject(); }
bool JsonView::is_array() const { return value_->IsArray(); }
bool JsonView::is_text() const { return value_->IsString(); }
bool JsonView::is_number() const { return value_->IsNumber() && !is_not_finite(); }
bool JsonView::is_integer() const { return value_->IsInt64(); }
bool JsonView::is_boolean() const { return value_->IsBool(); }
bool JsonView::is_null() const { return value_->IsNull() || is_not_finite(); }
bool JsonView::is_not_finite() const { return holds_nan(*value_); }

std::string JsonView::place() const {
  if (!parent_) return std::string(name_);
  const std::string above = parent_->place() + (parent_->parent_ ? "" : ": ");
  if (parent_->is_array()) {
    return fmt::format("{}[{}]", above, value_.get() - parent_->value_->Begin());
  }
  return fmt::format("{}{}{:.100}", above, parent_->parent_ ? "." : "", name_);
}

void JsonView::expected(std::string_view what) const {
  std::string got = is_object() ? "an object" : is_array() ? "a list" : "null";
  if (is_text()) got = "the text " + in_quotes(text());
  if (is_number()) got = is_integer() ? std::to_string(integer()) : fmt::format("{}", real());
  if (is_boolean()) got = boolean() ? "true" : "false";
  reject("{}: expected {}, got {}", place(), what, got);
}

void JsonView::refuse(std::string_view fault) const { reject("{}: {}", place(), fault); }

JsonView JsonView::child(std::shared_ptr<const JsonView> parent, const rapidjson::Value& value,
                         std::string_view key) {
  JsonView view;
  view.value_ = {parent->value_, &value};
  view.parent_ = std::move(parent);
  view.name_ = key;
  return view;
}

const rapidjson::Value& JsonView::object() const {
  if (!is_object()) expected("an object in braces");
  return *value_;
}

}  // namespace tilewise
