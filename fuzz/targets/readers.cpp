#include "readers.hpp"

#include <fstream>
#include <stdexcept>

#include "base/files.hpp"
#include "tilewise/error.hpp"

namespace tilewise::fuzz {

bool Reader::accepts(std::string_view input) const {
  try {
    read(input);
    return true;
  } catch (const InputError& error) {
    require(*error.what() != '\0', "a refusal says why");
    return false;
  }
}

void require(bool holds, const char* claim) {
  if (!holds) throw std::logic_error(std::string("it should hold that ") + claim);
}

const std::filesystem::path& scratch_folder() {
  static const TempDir folder;
  return folder.path();
}

std::filesystem::path scratch_file(const std::filesystem::path& name, std::string_view content) {
  std::filesystem::path path = scratch_folder() / name;
  if (name.has_parent_path()) std::filesystem::create_directories(path.parent_path());
  // Some file systems flush a file that is overwritten.
  std::filesystem::remove(path);
  require((std::ofstream(path) << content).good(), "the scratch folder can be written");
  return path;
}

}  // namespace tilewise::fuzz
