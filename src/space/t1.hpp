#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string_view>

#include "space/space.hpp"

namespace tilewise {

/// The space in the ConfigurationSpace section of a whole T1 document. Errors begin with `source`,
/// the file's name, and the key at fault.
Space read_t1_space(const nlohmann::json& document, std::string_view source);
Space read_t1_space(const nlohmann::ordered_json& document, std::string_view source);

}  // namespace tilewise
