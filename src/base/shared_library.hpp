#pragma once

#include <optional>
#include <string>

namespace tilewise {

/// A library loaded at run time. It is never unloaded: GPU libraries don't survive that.
class SharedLibrary {
 public:
  /// `name` is a path, or a file name for the loader to find. On failure, `why` gets its message.
  static std::optional<SharedLibrary> open(const std::string& name, std::string* why = nullptr);
  /// Succeeds only if the process has loaded the library already.
  static std::optional<SharedLibrary> already_loaded(const std::string& name);

  /// Null if there is no such symbol.
  void* find(const char* symbol) const;

  /// Points `function` at a symbol, or throws Error.
  template <typename Function>
  void bind(Function*& function, const char* symbol) const {
    function = reinterpret_cast<Function*>(require(symbol));
  }

  /// The file that the loader took.
  std::string path() const;

 private:
  explicit SharedLibrary(void* handle) : handle_(handle) {}
  void* require(const char* symbol) const;

  void* handle_;
};

}  // namespace tilewise
