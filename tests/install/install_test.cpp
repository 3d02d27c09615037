#include "base/text.hpp"
#include "support/support.hpp"

namespace tilewise {
namespace {

std::string output_of(const std::vector<std::string>& arguments) {
  const RunResult result = run_process({arguments}, {.timeout_seconds = 300});
  EXPECT_TRUE(result.succeeded()) << join(arguments, " ") << '\n' << result.out << result.err;
  return result.out;
}

std::vector<std::string> lines_of(const std::vector<std::string>& arguments) {
  const std::string output = output_of(arguments);
  const auto lines = split(trim(output), '\n');
  return {lines.begin(), lines.end()};
}

TEST(Install, AProjectBuildsAgainstAMovedInstallation) {
  const TempDir folder;
  output_of({CMAKE_COMMAND, "--install", BUILD_DIR, "--prefix", folder / "staged"});
  std::filesystem::rename(folder / "staged", folder / "moved");
  EXPECT_THAT(output_of({folder / "moved/bin/tilewise", "--version"}),
              testing::StartsWith("tilewise "));
  for (const auto& [shell, file] : {std::pair("bash", "bash-completion/completions/tilewise"),
                                    {"zsh", "zsh/site-functions/_tilewise"},
                                    {"fish", "fish/vendor_completions.d/tilewise.fish"}}) {
    EXPECT_EQ(read_bytes(folder / "moved/share" / file),
              output_of({folder / "moved/bin/tilewise", "completion", shell}));
  }
  output_of({CMAKE_COMMAND, "-G", GENERATOR, "-S", "tests/install/consumer", "-B", folder / "build",
             "-DCMAKE_PREFIX_PATH=" + (folder / "moved").string()});
  output_of({CMAKE_COMMAND, "--build", folder / "build"});
  EXPECT_THAT(output_of({folder / "build/consumer"}), testing::StartsWith("caught: "));
}

TEST(Install, TheLibraryExportsOnlyItsOwnNames) {
  EXPECT_THAT(lines_of({"nm", "-DCj", "--defined-only", BUILD_DIR "/libtilewise.so"}),
              testing::Each(testing::MatchesRegex("([a-z ]+ for )?tilewise(::|_).*")));
}

TEST(Install, BinariesNeedOnlyTheSystemsLibraries) {
  const std::pair<const char*, std::string> allowances[] = {
      {BUILD_DIR "/tilewise", ""}, {BUILD_DIR "/libtilewise.so", R"(|libstdc\+\+|libgcc_s)"}};
  for (const auto& [binary, also] : allowances) {
    const std::string allowed =
        R"(\[(ld-|(libc|libm|libdl|libpthread|lib[a-z]+san)" + also + ")\\.)";
    for (const std::string& line : lines_of({"readelf", "-d", binary})) {
      if (line.find("(NEEDED)") == std::string::npos) continue;
      EXPECT_THAT(line, testing::ContainsRegex(allowed)) << binary;
    }
  }
}

}  // namespace
}  // namespace tilewise
