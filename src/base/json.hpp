#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/files.hpp"

namespace tilewise {

/// Keeps an object's keys in their written order. Include <nlohmann/json.hpp> to build one.
using Json = nlohmann::ordered_json;

constexpr std::size_t json_nesting_limit = 100;

/// Parses JSON as people write it: a byte-order mark, comments and trailing commas are allowed,
/// and Python's NaN and Infinity read as null. A repeated key keeps its last value. Throws
/// InputError naming `origin`, the line and the column.
Json parse_json(std::string_view text, std::string_view origin);

/// A view of a value that knows its place, so that each InputError names the file and the key:
/// "gpu.json: caches[1].bytes: expected a whole number, got 1.5". The value must outlive it.
/// Using one needs no other JSON header.
class JsonView {
 public:
  JsonView(const Json& value, std::string origin) : value_(&value), origin_(std::move(origin)) {}
  JsonView(Json&&, std::string) = delete;

  /// An object's member, which must be there.
  JsonView at(std::string_view key) const;
  /// An object's member, unless it is absent or null.
  std::optional<JsonView> find(std::string_view key) const;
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
  bool is_boolean() const;

  const Json& value() const { return *value_; }
  /// "file: path.to[2].value", to start an error with.
  std::string place() const;
  /// Throws InputError: "<place>: expected <what>, got <the value>".
  [[noreturn]] void expected(std::string_view what) const;

 private:
  JsonView child(const Json& value, std::string path) const;
  JsonView member(const Json& value, std::string_view key) const;
  const Json& object() const;

  const Json* value_;
  std::string origin_;
  std::string path_;
};

/// A parsed file that owns its value, for callers that would rather not include nlohmann's header.
class JsonDocument {
 public:
  explicit JsonDocument(const std::filesystem::path& path, const ReadOptions& options = {});
  JsonDocument(std::string_view text, std::string origin);

  JsonView root() const { return {*value_, origin_}; }

 private:
  std::shared_ptr<const Json> value_;
  std::string origin_;
};

/// `text` as a JSON string, with its quotes. Bytes that aren't UTF-8 become U+FFFD.
std::string json_string(std::string_view text);

}  // namespace tilewise
