#pragma once

#include <algorithm>

#include "base/error.hpp"
#include "base/json.hpp"

namespace tilewise::fuzz {

/// Refuses a document with any text that, as a path, could lead out of its folder.
inline void refuse_outside_paths(const JsonView& json) {
  if (json.is_array()) {
    std::ranges::for_each(json.items(), refuse_outside_paths);
  } else if (json.is_object()) {
    for (const auto& member : json.members()) refuse_outside_paths(member.second);
  } else if (json.is_text()) {
    const std::string text = json.text();
    if (text.starts_with('/') || text.find("..") != std::string::npos)
      reject("it may lead outside");
  }
}

}  // namespace tilewise::fuzz
