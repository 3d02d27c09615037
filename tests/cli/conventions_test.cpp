// What every command has in common. The commands and options are read from --help, so a new one is
// held to this too.
#include <set>

#include "base/text.hpp"
#include "support/support.hpp"

namespace tilewise::test {
namespace {

using testing::HasSubstr;
using testing::MatchesRegex;
using testing::StartsWith;

using Words = std::vector<std::string>;

struct HelpPage {
  Words command;
  std::string text;
  bool has_subcommands = false;
  /// Each option's placeholder, which for a flag is empty.
  std::map<std::string, std::string> options;
  Words examples;

  std::string path() const { return std::string(trim("tilewise " + join(command, " "))); }

  RunResult run(const Words& arguments) const {
    Words words = command;
    words.insert(words.end(), arguments.begin(), arguments.end());
    return run_tilewise(words);
  }

  /// The message that these arguments are refused with.
  std::string refusal(const Words& arguments) const {
    const RunResult result = run(arguments);
    EXPECT_EQ(result.status.code, 2);
    EXPECT_EQ(result.out, "");
    EXPECT_THAT(result.err, MatchesRegex("tilewise: error: [^\n]+\n"));
    return result.err;
  }
};

void read_help_pages(const Words& command, std::vector<HelpPage>& pages) {
  HelpPage page{command};
  page.text = page.run({"--help"}).out;
  std::string_view heading;
  for (const std::string_view line : split(page.text, '\n')) {
    if (!line.starts_with("  ")) heading = line;
    if (!line.starts_with("  ") || line.starts_with("   ")) continue;
    const auto words = split(line.substr(2), ' ');
    if (heading == "Examples:") {
      page.examples.emplace_back(trim(line));
    } else if (heading.starts_with("Commands")) {
      page.has_subcommands = true;
      Words below = command;
      below.emplace_back(words[0]);
      read_help_pages(below, pages);
    } else if (words[0].starts_with("--")) {
      page.options.emplace(words[0], words.size() > 1 ? words[1] : "");
    }
  }
  pages.push_back(std::move(page));
}

const std::vector<HelpPage>& help_pages() {
  static const std::vector<HelpPage> pages = [] {
    std::vector<HelpPage> all;
    read_help_pages({}, all);
    return all;
  }();
  return pages;
}

TEST(Conventions, EveryHelpHasASummaryAUsageAndAnExample) {
  ASSERT_GE(help_pages().size(), 20);
  for (const HelpPage& page : help_pages()) {
    SCOPED_TRACE(page.path());
    EXPECT_THAT(page.text, MatchesRegex("[A-Z][^\n]+\nUsage: " + page.path() + " .*"));
    EXPECT_THAT(page.examples, testing::Each(HasSubstr(page.path() + " ")));
    EXPECT_FALSE(page.examples.empty());
    EXPECT_THAT(page.text, testing::Not(testing::ContainsRegex("\\(default [^:]|DIR")));
    EXPECT_EQ(page.run({"-h"}).out, page.text);
  }
}

TEST(Conventions, AnOptionTakesTheSameKindOfValueEverywhere) {
  // A study's model is a formula, `doe analyze` has several tables, and a new study has a goal of
  // its own. The rest take more words in one command than in another.
  const std::set<std::string> exceptions{"--csv",    "--goal",   "--model",   "--device",
                                         "--family", "--format", "--selector"};
  std::map<std::string, std::string> placeholders;
  for (const HelpPage& page : help_pages()) {
    for (const auto& [name, placeholder] : page.options) {
      SCOPED_TRACE(page.path() + " " + name);
      EXPECT_THAT(name, MatchesRegex("-(-[a-z]+)+"));
      if (name == "--device") {
        EXPECT_THAT(placeholder, StartsWith("NAME"));
      } else if (name == "--format") {
        EXPECT_THAT(split(placeholder, '|'), testing::IsSupersetOf({"table", "csv", "json"}));
      } else if (name == "--table" && page.path() == "tilewise tune") {
        // It writes a dispatch table, where `doe analyze` prints one of its own.
        EXPECT_EQ(placeholder, "FILE");
      } else if (!exceptions.contains(name)) {
        EXPECT_EQ(placeholders.emplace(name, placeholder).first->second, placeholder);
      }
    }
  }
}

TEST(Conventions, EveryCommandRefusesBadWordsAlike) {
  for (const HelpPage& page : help_pages()) {
    SCOPED_TRACE(page.path());
    EXPECT_THAT(page.refusal({"--no-such-option"}),
                HasSubstr("unknown option '--no-such-option'; see '" + page.path() + " --help'"));
    if (!page.has_subcommands) continue;
    EXPECT_THAT(page.refusal({}), HasSubstr("a command is missing"));
    EXPECT_THAT(page.refusal({"zzz"}), HasSubstr("unknown command 'zzz'"));
  }
}

TEST(Conventions, EveryOptionRefusesBadValuesAlike) {
  for (const HelpPage& page : help_pages()) {
    for (const auto& [name, placeholder] : page.options) {
      SCOPED_TRACE(page.path() + " " + name);
      if (placeholder.empty()) {
        EXPECT_THAT(page.refusal({name + "=no"}), HasSubstr("disallowed flag override"));
      } else if (placeholder == "N" || placeholder == "X") {
        EXPECT_THAT(page.refusal({name, "0x10"}),
                    MatchesRegex(".* " + name + ": expected a [a-z]+ number, got '0x10'\n"));
      } else {
        EXPECT_THAT(page.refusal({name, "--version"}), HasSubstr(name + " needs a value"));
      }
    }
  }
}

TEST(Conventions, ErrorsSayWhatWasMeant) {
  const std::pair<Words, const char*> cases[] = {
      {{"selcet"}, "did you mean 'select'?"},
      {{"doe", "analyse"}, "did you mean 'analyze'?"},
      {{"select", "--explian"}, "did you mean '--explain'?"},
      {{"select", "-x"}, "not expected: -x"},
      {{"select", "--format", "xml"}, "--format: xml not in {table,csv,json}"},
      {{"select", "--top", "1", "--top=2"}, "--top: At Most 1 required but received 2"},
      {{"select", "--top", "-1"}, "--top: Value -1 not in range 1 to"},
      {{"select", "--problems=", "1x1x1"}, "--problems needs a value"},
      {{"tune", "--jobs", "4294967297"}, "--jobs: Value 4294967297 not in range 1 to 1024"},
      {{"tune", "a.json", "b.json"}, "not expected: b.json"},
      {{"tune", "a.json", "--dtype", "f16"}, "use them with --gemm"},
      {{"export", "stray"}, "not expected: stray"},
      {{"tune", "--jobs", "02000"}, "Value 2000 not in range"},
      {{"doe", "info"}, "--config is required"},
      {{"import", "--", "--odd.json"}, "--odd.json"}};
  for (const auto& [words, message] : cases) {
    EXPECT_THAT(HelpPage{}.refusal(words), HasSubstr(message));
  }
}

}  // namespace
}  // namespace tilewise::test
