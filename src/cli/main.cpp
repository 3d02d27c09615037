#include <cstdio>

#include "base/error.hpp"
#include "base/log.hpp"
#include "cli/outputs.hpp"
#include "measure/worker.hpp"

namespace tilewise::cli {
namespace {

constexpr int exit_failure = 1;
constexpr int exit_bad_input = 2;

int run_command_line(std::span<char*> arguments) {
  try {
    Command::root().run(std::vector<std::string>(arguments.begin(), arguments.end()),
                        check_outputs);
    if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) fail("cannot write to stdout");
    return 0;
  } catch (const InputError& error) {
    log_line("error", error.what());
    return exit_bad_input;
  } catch (const std::exception& error) {
    log_line("error", error.what());
    return exit_failure;
  }
}

}  // namespace
}  // namespace tilewise::cli

int main(int argc, char** argv) {
  tilewise::use_this_program_as_worker();
  return tilewise::cli::run_command_line({argv + 1, argv + argc});
}
