#pragma once

#include <span>
#include <string_view>

namespace tilewise {

/// A file built into the library by CMake's `tilewise_embed`. Both views end in a NUL.
struct EmbeddedFile {
  std::string_view name;
  std::string_view content;
};

}  // namespace tilewise
