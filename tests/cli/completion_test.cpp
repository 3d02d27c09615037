#include <fmt/core.h>

#include "base/text.hpp"
#include "support/support.hpp"

namespace tilewise::test {
namespace {

/// What is typed before Tab, and what the line then is.
constexpr std::pair<const char*, const char*> completions[] = {
    {"tilewise sel", "tilewise select"},
    {"tilewise doe ana", "tilewise doe analyze"},
    {"tilewise select 1x1x1 --expl", "tilewise select 1x1x1 --explain"},
    {"tilewise select --explain --format js", "tilewise select --explain --format json"},
    {"tilewise select --format=cs", "tilewise select --format=csv"},
    {"tilewise select --device h100-n", "tilewise select --device h100-nvl"},
    {"tilewise select --device min", "tilewise select --device mine.json"},
    {"tilewise select --problems=min", "tilewise select --problems=mine.json"},
    {"tilewise select --top min", "tilewise select --top min"},
    {"tilewise tune min", "tilewise tune mine.json"},
    {"tilewise doe run --results-dir r", "tilewise doe run --results-dir results"}};

class Completion : public testing::Test {
 protected:
  Completion() {
    folder.write("mine.json", "");
    folder.write("runs.csv", "");
    folder.write("results/run_1.json", "");
  }

  RunResult shell(const std::string& line) const {
    const std::string path =
        tilewise_path().parent_path().string() + ":" + environment_variable("PATH").value_or("");
    return run_process({{"sh", "-c", line},
                        {{"PATH", path}, {"HOME", folder / "home"}, {"TERM", "xterm"}},
                        folder.path()},
                       {.timeout_seconds = 60});
  }

  bool has(const std::string& program) const { return shell("command -v " + program).succeeded(); }

  /// Types each line and a Tab on a terminal, and has the shell echo the line instead of running
  /// it.
  void expect_completions(const std::string& program, const std::string& setup) const {
    constexpr const char* start_of_line = "\x01";
    std::string keys = setup + "\n";
    for (const auto& [typed, completed] : completions) {
      keys += fmt::format("{}\t{}echo >>lines \n", typed, start_of_line);
    }
    folder.write("keys", keys + "exit\n");
    const RunResult result = shell("script --quiet --command '" + program + "' /dev/null <keys");
    ASSERT_TRUE(result.succeeded()) << result.out << result.err;
    const std::string text = read_text(folder / "lines");
    const auto lines = split(trim(text), '\n');
    ASSERT_EQ(lines.size(), std::size(completions)) << result.out;
    for (std::size_t i = 0; i < lines.size(); ++i) {
      EXPECT_THAT(std::string(lines[i]),
                  testing::MatchesRegex(std::string(completions[i].second) + "/?"));
    }
  }

  TempDir folder;
};

TEST_F(Completion, WorksInBash) {
  expect_completions("bash --norc -i", "source <(tilewise completion bash)");
}

TEST_F(Completion, WorksInZshWhenSourcedOrInstalled) {
  if (!has("zsh")) GTEST_SKIP() << "needs zsh";
  const std::string start = "bindkey -e; autoload compinit; compinit -u -D";
  expect_completions("zsh -f -i", start + "; source <(tilewise completion zsh)");
  std::filesystem::remove(folder / "lines");
  folder.write("functions/_tilewise", run_tilewise({"completion", "zsh"}).out);
  expect_completions("zsh -f -i", "fpath+=($PWD/functions); " + start);
}

TEST_F(Completion, WorksInFish) {
  if (!has("fish")) GTEST_SKIP() << "needs fish";
  for (const auto& [typed, completed] : completions) {
    const RunResult result = shell(fmt::format(
        R"(fish --no-config -c 'tilewise completion fish | source; complete -C "{}"')", typed));
    const std::string word(split(completed, ' ').back());
    const bool stays = std::string_view(typed) == completed;
    EXPECT_THAT(result.out, testing::MatchesRegex(stays ? "" : word + "/?(\t[^\n]*)?\n")) << typed;
  }
}

TEST_F(Completion, OffersNoHiddenCommand) {
  EXPECT_EQ(run_tilewise({"complete", "--", "w"}).out, "words\n");
  EXPECT_THAT(run_tilewise({"complete", "--", ""}).out, testing::HasSubstr("\nselect\tPick"));
}

}  // namespace
}  // namespace tilewise::test
