#include <algorithm>

#include "readers.hpp"
#include "support/support.hpp"

namespace tilewise::fuzz {
namespace {

struct Target {
  std::string name;
  Readers readers;

  /// The files of fuzz/seeds or fuzz/finds that are this target's.
  std::vector<std::filesystem::path> files(const std::filesystem::path& kind) const {
    std::error_code absent;
    return {std::filesystem::directory_iterator("fuzz" / kind / name, absent), {}};
  }
};

void PrintTo(const Target& target, std::ostream* out) { *out << target.name; }

class Fuzzed : public testing::TestWithParam<Target> {};

TEST_P(Fuzzed, EachReaderTakesASeed) {
  for (const Reader& reader : GetParam().readers) {
    const auto is_taken = [&](const auto& file) { return reader.accepts(read_bytes(file)); };
    EXPECT_GT(std::ranges::count_if(GetParam().files("seeds"), is_taken), 0) << reader.name;
  }
}

TEST_P(Fuzzed, EachFindIsReadOrRefused) {
  for (const std::filesystem::path& file : GetParam().files("finds")) {
    for (const Reader& reader : GetParam().readers) {
      EXPECT_NO_THROW(reader.accepts(read_bytes(file))) << file << " as " << reader.name;
    }
  }
}

INSTANTIATE_TEST_SUITE_P(
    Targets, Fuzzed,
    testing::Values(Target{"binary", binary_readers()}, Target{"document", document_readers()},
                    Target{"line", line_readers()}, Target{"results", results_readers()},
                    Target{"spec", spec_readers()}, Target{"table", table_readers()}),
    testing::PrintToStringParamName());

}  // namespace
}  // namespace tilewise::fuzz
