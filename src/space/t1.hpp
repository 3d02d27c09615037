#pragma once

#include "base/json.hpp"
#include "space/space.hpp"

namespace tilewise {

/// A space as it is written, with conditions that may read the problem's constants too.
struct SpaceDefinition {
  std::vector<Parameter> parameters;
  std::vector<Expression> conditions;
  /// What errors start with.
  std::string place;

  /// A parameter hides a constant of its name.
  Space build(Variables constants = {}) const;
};

/// The ConfigurationSpace section of a T1 document. Throws InputError, naming the place.
SpaceDefinition read_t1_definition(const JsonView& document);
inline Space read_t1_space(const JsonView& document) {
  return read_t1_definition(document).build();
}

}  // namespace tilewise
