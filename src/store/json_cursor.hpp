#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "base/error.hpp"
#include "store/results.hpp"

namespace tilewise {

/// The text ended in the middle of a value.
class CutShort : public InputError {
 public:
  using InputError::InputError;
};

/// Reads JSON from front to back without building a tree. Result files need this: they run to
/// hundreds of megabytes, end wherever their writer was killed, and hold Python's NaN and
/// Infinity. A fault is an InputError that gives the line.
class JsonCursor {
 public:
  /// Both views must outlive the cursor.
  JsonCursor(std::string_view text, std::string_view source) : text_(text), source_(source) {}

  /// The first character of the next value.
  char peek();

  /// Calls `visit(key)` for each member of an object. It must read or skip the member's value.
  template <typename Visit>
  void members(const Visit& visit) {
    for (open('{'); more('}'); separate('}')) {
      const std::string key = string();
      expect(':');
      visit(key);
    }
  }

  /// Calls `visit()` for each element of an array. It must read or skip the element.
  template <typename Visit>
  void elements(const Visit& visit) {
    for (open('['); more(']'); separate(']')) visit();
  }

  /// Any value. An object is passed over, and reads as None.
  Value value();
  void skip();
  std::string string();
  /// A number, or a string that holds one.
  double number();
  Variables variables();
  Metrics metrics();

  /// Rejects anything that follows the document.
  void finish();
  [[noreturn]] void fault(std::string_view problem) const;

 private:
  void skip_blanks();
  void expect(char wanted);
  void open(char bracket);
  bool more(char bracket);
  void separate(char bracket);
  Value literal();
  [[noreturn]] void cut_short() const;

  std::string_view text_;
  std::string_view source_;
  std::size_t at_ = 0;
  std::size_t depth_ = 0;
};

}  // namespace tilewise
