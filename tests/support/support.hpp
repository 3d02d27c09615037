#pragma once

#include <gmock/gmock.h>

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "base/files.hpp"  // TempDir
#include "base/subprocess.hpp"
#include "tilewise/error.hpp"

namespace tilewise::test {

/// A path in the public data that is kept out of the repository: below TILEWISE_SHARED_DIR, or else
/// ../shared. Tests run from the repository's root.
std::filesystem::path shared_path(const std::filesystem::path& relative);

/// The `tilewise` executable beside this one.
std::filesystem::path tilewise_path();

/// Runs that executable, for two minutes at most.
RunResult run_tilewise(std::vector<std::string> arguments,
                       const std::map<std::string, std::string>& environment = {},
                       const std::filesystem::path& directory = {});

/// Sets an environment variable for a scope.
class ScopedVariable {
 public:
  ScopedVariable(std::string name, const std::string& value);
  ScopedVariable(const ScopedVariable&) = delete;
  ScopedVariable& operator=(const ScopedVariable&) = delete;
  ~ScopedVariable();

 private:
  std::string name_;
  std::optional<std::string> old_value_;
};

/// The message of the `Exception` that `action` throws.
template <typename Exception = InputError, typename Action>
std::string error_of(const Action& action) {
  try {
    action();
  } catch (const Exception& error) {
    return error.what();
  }
  return "(nothing was thrown)";
}

}  // namespace tilewise::test

/// Expects `expression` to throw InputError with `text` in its message.
#define EXPECT_REJECTED(expression, text)                                         \
  EXPECT_THAT(::tilewise::test::error_of([&] { static_cast<void>(expression); }), \
              ::testing::HasSubstr(text))

#define SKIP_WITHOUT_SHARED(relative)                                    \
  if (!std::filesystem::exists(::tilewise::test::shared_path(relative))) \
  GTEST_SKIP() << "needs the public data in " << ::tilewise::test::shared_path(relative)
