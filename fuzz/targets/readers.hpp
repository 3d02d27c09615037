#pragma once

// The fuzz targets. Each gives its input to all the readers of one syntax. A reader may refuse it
// with an InputError, and anything else that it throws is a find. None runs a command or a kernel,
// or touches a file outside the scratch folder.

#include <filesystem>
#include <span>
#include <string_view>

namespace tilewise::fuzz {

struct Reader {
  const char* name;
  void (*read)(std::string_view input);

  /// Whether it took the input, rather than refuse it.
  bool accepts(std::string_view input) const;
};

using Readers = std::span<const Reader>;

Readers binary_readers();
Readers document_readers();
Readers line_readers();
Readers results_readers();
Readers spec_readers();
Readers table_readers();

/// Throws std::logic_error unless the `claim` holds.
void require(bool holds, const char* claim);

const std::filesystem::path& scratch_folder();
/// Writes a file in the scratch folder, and returns its path.
std::filesystem::path scratch_file(const std::filesystem::path& name, std::string_view content);

}  // namespace tilewise::fuzz
