#pragma once

#include <rapidjson/fwd.h>

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/files.hpp"

namespace tilewise {

/// A value that knows its place, so that each InputError names the file and the key:
/// "gpu.json: caches[1].bytes: expected a whole number, got 1.5".
class JsonView {
 public:
  /// An object's member, which must be there.
  JsonView at(std::string_view key) const;
  /// An object's member, unless it is absent or null.
  std::optional<JsonView> find(std::string_view key) const;
  /// In their written order.
  std::vector<std::pair<std::string, JsonView>> members() const;
  /// An array's elements.
  std::vector<JsonView> items() const;
  /// Refuses an object with any other key, suggesting the nearest.
  void allow_keys(const std::vector<std::string_view>& known) const;

  std::string text() const;
  /// 4.0 counts as whole, and "4" as a number.
  std::int64_t integer() const;
  double real() const;
  bool boolean() const;

  std::string text_or(std::string_view key, std::string_view fallback) const;
  std::int64_t integer_or(std::string_view key, std::int64_t fallback) const;
  double real_or(std::string_view key, double fallback) const;
  bool boolean_or(std::string_view key, bool fallback) const;

  bool is_object() const;
  bool is_array() const;
  bool is_text() const;
  bool is_number() const;
  /// Whether it is a number with neither a point nor an exponent.
  bool is_integer() const;
  bool is_boolean() const;
  bool is_null() const;
  /// Whether it is null for having been written as NaN or Infinity.
  bool is_not_finite() const;

  /// "file: path.to[2].value", to start an error with.
  std::string place() const;
  /// Throws InputError: "<place>: expected <what>, got <the value>".
  [[noreturn]] void expected(std::string_view what) const;
  /// Throws InputError: "<place>: <fault>".
  [[noreturn]] void refuse(std::string_view fault) const;

 private:
  friend class JsonDocument;

  JsonView() = default;
  static JsonView child(std::shared_ptr<const JsonView> parent, const rapidjson::Value& value,
                        std::string_view key = {});
  const rapidjson::Value& object() const;

  /// Shares in the whole document.
  std::shared_ptr<const rapidjson::Value> value_;
  std::shared_ptr<const JsonView> parent_;
  /// Its key, or without a parent the document's origin.
  std::string_view name_;
};

/// JSON as people write it: comments and trailing commas are allowed, and Python's NaN and Infinity
/// read as null. A repeated key keeps its last value, and an integer past 64 bits its spelling, as
/// text. Throws InputError naming the origin, the line and the column.
class JsonDocument {
 public:
  explicit JsonDocument(const std::filesystem::path& path, const ReadOptions& options = {});
  /// Where it is allowed to end early, the root's members keep the items that are whole.
  JsonDocument(std::string_view text, std::string origin, bool allow_cut_short = false);

  JsonView root() const { return root_; }
  bool is_cut_short() const { return is_cut_short_; }

 private:
  JsonView root_;
  bool is_cut_short_ = false;
};

/// `text` as a JSON string, with its quotes. Bytes that aren't UTF-8 become U+FFFD.
std::string json_string(std::string_view text);

/// Brackets and commas round what `encode` makes of each item. `brackets` is "[]" or "{}".
template <typename Items, typename Encode>
std::string encode_each(std::string_view brackets, const Items& items, const Encode& encode) {
  std::string json(1, brackets[0]);
  for (const auto& item : items) {
    if (json.size() > 1) json += ',';
    json += encode(item);
  }
  return json += brackets[1];
}

/// Keys, each with its value already in JSON.
using JsonMembers = std::vector<std::pair<std::string, std::string>>;
/// With an `indent`, each member starts a line.
std::string json_object(const JsonMembers& members, std::string_view indent = "");

}  // namespace tilewise
