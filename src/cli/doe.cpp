#include "cli/command.hpp"

namespace tilewise::cli {
namespace {

void declare_doe(Command& command) {
  command.example("tilewise doe info --config config.json")
      .example("tilewise doe run --config config.json")
      .example("tilewise doe analyze --config config.json");
}

const Registration doe_registration("doe", "Run a designed experiment, and say what matters",
                                    declare_doe);

}  // namespace
}  // namespace tilewise::cli
