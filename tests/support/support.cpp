#include "support/support.hpp"

#include <cstdlib>

#include "base/text.hpp"

namespace tilewise::test {

std::filesystem::path shared_path(const std::filesystem::path& relative) {
  return std::filesystem::absolute(
      environment_variable("TILEWISE_SHARED_DIR").value_or("../shared") / relative);
}

std::filesystem::path tilewise_path() { return executable_path().replace_filename("tilewise"); }

RunResult run_tilewise(std::vector<std::string> arguments,
                       const std::map<std::string, std::string>& environment,
                       const std::filesystem::path& directory) {
  arguments.insert(arguments.begin(), tilewise_path());
  return run_process({std::move(arguments), environment, directory}, {.timeout_seconds = 120});
}

ScopedVariable::ScopedVariable(std::string name, const std::string& value)
    : name_(std::move(name)), old_value_(environment_variable(name_.c_str())) {
  ::setenv(name_.c_str(), value.c_str(), /*overwrite=*/1);
}

ScopedVariable::~ScopedVariable() {
  if (old_value_) {
    ::setenv(name_.c_str(), old_value_->c_str(), /*overwrite=*/1);
  } else {
    ::unsetenv(name_.c_str());
  }
}

}  // namespace tilewise::test
