#include "measure/printed_time.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <cmath>
#include <cstdint>
#include <map>
#include <set>
#include <vector>

#include "base/numerals.hpp"
#include "base/text.hpp"
#include "store/metric_names.hpp"

namespace tilewise {
namespace {

constexpr std::size_t longest_timed_line = 4096;

using LabelWords = std::vector<std::string>;
using LabelVocabulary = std::set<std::string_view>;

const LabelVocabulary setting_words{
    "timeout", "limit", "budget", "deadline", "interval", "eta",      "remaining", "sleep",
    "start",   "end",   "date",   "current",  "step",     "sleeping", "started",   "resolution"};
const LabelVocabulary preliminary_words{
    "setup", "init",   "initialization", "compile", "compilation", "build",    "load",
    "jit",   "warmup", "warm",           "loading", "startup",     "simulated"};
const LabelVocabulary summary_words{"in",     "avg",  "average",   "mean",   "median", "best",
                                    "kernel", "gpu",  "cpu",       "total",  "run",    "result",
                                    "wall",   "exec", "execution", "compute"};

/// How surely a label names the time of the work, most surely first.
enum class Certainty : std::uint8_t { plain_time, named_time, only_a_unit, something_else };

struct TimeMention {
  std::string line;
  /// Empty if it can't be read, or may be the time of something else.
  std::optional<double> milliseconds;
  bool has_unit = false;
};

using TimeMentions = std::map<Certainty, std::map<LabelWords, TimeMention>>;

bool is_word_byte(unsigned char c) { return std::isalpha(c) != 0 || c > 127; }
bool is_digit_byte(unsigned char c) { return std::isdigit(c) != 0; }

bool mentions_any(const LabelWords& words, const LabelVocabulary& wanted) {
  return std::ranges::any_of(words, [&](const auto& word) { return wanted.contains(word); });
}

bool is_time_word(const std::string& word) {
  return word == "took" || word == "timing" || word == "cputime" ||
         (names_duration(word) && !milliseconds_in(word));
}

std::string without_colours(std::string_view line) {
  std::string plain;
  for (std::size_t at = 0; at < line.size(); ++at) {
    if (line[at] == '\x1b') {
      at = std::min(line.find('m', at), line.size());
    } else {
      plain += line[at];
    }
  }
  return plain;
}

/// Takes the word at the start of `text`, after any spaces or an opening bracket.
std::string_view take_word(std::string_view& text) {
  const std::size_t start = std::min(text.find_first_not_of(" \t(["), text.size());
  std::size_t end = start;
  while (end < text.size() && is_word_byte(text[end])) ++end;
  const std::string_view word = text.substr(start, end - start);
  if (!word.empty()) text.remove_prefix(end);
  return word;
}

/// Takes the numeral at the start of `text`. It has no value if it is "1,234" or "12:30".
std::optional<double> take_number(std::string_view& text) {
  std::size_t end = 1;
  while (end < text.size()) {
    const std::size_t digit = text.find_first_not_of("+-", end + 1);
    const bool goes_on = digit < text.size() && is_digit_byte(text[digit]) &&
                         (digit == end + 1 ? std::string_view(".,:'eE") : "eE").find(text[end]) !=
                             std::string_view::npos;
    if (!is_digit_byte(text[end]) && !goes_on) break;
    end = goes_on && !is_digit_byte(text[end]) ? digit : end + 1;
  }
  const std::string_view numeral = text.substr(0, end);
  text.remove_prefix(end);
  if (const auto plain = to_real(numeral)) return plain;
  const auto by_point = plain_numeral(numeral, '.');
  const auto by_comma = plain_numeral(numeral, ',');
  if (by_point.has_value() == by_comma.has_value()) return std::nullopt;
  return to_real(by_point ? *by_point : by_comma.value_or(""));
}

/// A number and what follows it.
struct Figure {
  std::optional<double> value;
  std::string_view unit;
};

/// "1m2.5s" and "1 min 2.5 s" come back in seconds.
Figure take_figure(std::string_view& text) {
  Figure figure{take_number(text)};
  std::string_view rest = text;
  figure.unit = take_word(rest);
  if (rest.starts_with('=') || rest.starts_with(':')) return {figure.value};  // the next label
  text = rest;
  rest = trim(rest);
  if ((figure.unit == "m" || figure.unit == "min") && figure.value && !rest.empty() &&
      is_digit_byte(rest.front())) {
    const std::optional<double> seconds = take_number(rest);
    if (!seconds || milliseconds_in(take_word(rest)) != 1e3) return figure;
    text = rest;
    return {(60 * *figure.value) + *seconds, "s"};
  }
  return figure;
}

/// The words before a figure.
struct Label {
  explicit Label(std::string_view text) : written(text), words(words_in(text)) {
    std::erase_if(words, [&](const std::string& word) {
      const auto unit = word == "min" || word == "second" ? std::nullopt : milliseconds_in(word);
      if (unit) scale = unit;
      return unit || word == "taken" || word == "spent" || word == "info";
    });
  }

  bool is_assigned() const { return written.find_first_of(":=") != std::string_view::npos; }
  bool names_time() const { return std::ranges::any_of(words, is_time_word); }

  /// As in "total kernel time", but not "CUDA runtime" or "arrival time".
  bool is_plainly_the_work() const {
    return std::ranges::all_of(words, [](const std::string& word) {
      return is_time_word(word) || summary_words.contains(word);
    });
  }

  /// "Time: 3", "elapsed 3" and "seconds: 3" are times. "time steps: 3" and "ns: 3" are not.
  bool makes_a_time_of(const Figure& figure) const {
    if (names_time()) {
      return (scale || is_time_word(words.back())) &&
             (is_assigned() || (figure.unit.empty() && is_plainly_the_work()));
    }
    if (!is_assigned() || !scale || words.size() > 1) return false;
    const std::string last = words_in(written).back();
    const bool is_rate =
        written.find('/') != std::string_view::npos || mentions_any(words, {"per"});
    return !is_rate && last != "s" && last != "ns";
  }

  Certainty certainty(bool has_unit) const {
    if (mentions_any(words, preliminary_words)) return Certainty::something_else;
    if (!has_unit && !is_plainly_the_work()) return Certainty::something_else;
    // A solver's "Time = 0.5" may be the time that it has simulated.
    if (words == LabelWords{"time"} &&
        (has_unit || written.find("time") != std::string_view::npos)) {
      return Certainty::plain_time;
    }
    return names_time() ? Certainty::named_time : Certainty::only_a_unit;
  }

  std::string_view written;
  /// Without a unit, or words that say nothing.
  LabelWords words;
  /// The milliseconds in the unit that it names, as "time_us" does.
  std::optional<double> scale;
};

/// Adds the figure if it is a time, and returns whether it is one.
bool add_mention(const Label& label, const Figure& figure, const std::string& line,
                 TimeMentions& mentions) {
  const std::optional<double> own_scale = milliseconds_in(figure.unit);
  if ((!own_scale && !label.makes_a_time_of(figure)) || mentions_any(label.words, setting_words)) {
    return own_scale.has_value();
  }
  const std::optional<double> scale = own_scale ? own_scale : label.scale;
  const Certainty certainty = label.certainty(scale.has_value());
  const bool is_the_work =
      certainty != Certainty::something_else &&
      (label.names_time() || label.words.empty() || mentions_any(label.words, summary_words));
  TimeMention& mention = mentions[certainty][label.words];
  mention = {.line = line, .has_unit = scale.has_value()};
  if (is_the_work && figure.value && (scale || figure.unit.empty())) {
    mention.milliseconds = *figure.value * scale.value_or(1);
  }
  return true;
}

void add_mentions_in(const std::string& line, TimeMentions& mentions) {
  std::string label;
  bool follows_time = false;
  for (std::string_view rest = line; !rest.empty();) {
    const std::size_t digit = rest.find_first_not_of("+-.");
    const bool in_word =
        !label.empty() &&
        (std::isalnum(static_cast<unsigned char>(label.back())) != 0 || label.back() == '_');
    if (in_word || digit > 2 || !is_digit_byte(rest[digit])) {
      label += rest.front();
      if (std::string_view(",;|{").find(rest.front()) != std::string_view::npos) label.clear();
      rest.remove_prefix(1);
      continue;
    }
    const std::string_view from = rest;
    const Figure figure = take_figure(rest);
    // "3 ms ± 0.1 ms" and "3 ms (0.003 s)" each hold one time.
    const bool is_aside = follows_time && std::ranges::none_of(label, [](unsigned char c) {
                            return std::isalpha(c) != 0;
                          });
    follows_time = is_aside || add_mention(Label(label), figure, line, mentions);
    if (follows_time || label.find_first_of(":=") != std::string::npos) {
      label.clear();
    } else {  // as in "Time for 10 runs: 3 ms"
      rest = from;
      take_number(rest);
      label += ' ';
    }
  }
}

/// A line without digits may be a time that is no number, or the heading of a column of times.
void add_heading(const std::string& line, bool is_over_numbers, TimeMentions& mentions) {
  const LabelWords words = words_in(line);
  const auto time = std::ranges::find_if(words, is_time_word);
  if (time == words.end()) return;
  const std::string next = time + 1 == words.end() ? "" : *(time + 1);
  if (next == "nan" || next == "inf") mentions[Certainty::named_time][{*time}] = {line, NAN};
  if (is_over_numbers || milliseconds_in(next)) mentions[Certainty::only_a_unit][words] = {line};
}

TimeMentions mentions_in(std::string_view output) {
  TimeMentions mentions;
  const std::vector<std::string_view> lines = split(output, '\n');
  for (std::size_t i = 0; i < lines.size(); ++i) {
    const std::string line = without_colours(trim(lines[i]).substr(0, longest_timed_line));
    if (std::ranges::any_of(line, is_digit_byte)) {
      add_mentions_in(line, mentions);
    } else {
      const std::string_view below = i + 1 < lines.size() ? trim(lines[i + 1]) : "";
      add_heading(line, !below.empty() && is_digit_byte(below.front()), mentions);
    }
  }
  return mentions;
}

/// From a field such as `"time_unit": "ns"`.
std::optional<double> stated_unit(std::string_view output) {
  constexpr std::string_view key = R"(unit":)";
  const std::size_t at = output.rfind(key);
  if (at == std::string_view::npos) return std::nullopt;
  const LabelWords words = words_in(output.substr(at + key.size(), 20));
  return words.empty() ? std::nullopt : milliseconds_in(words.front());
}

}  // namespace

PrintedTime printed_time(std::string_view out, std::string_view err) {
  TimeMentions mentions = mentions_in(out);
  if (mentions.empty()) {
    // Tools that start a program say there how long they took to get ready.
    mentions = mentions_in(err);
    mentions.erase(mentions.lower_bound(Certainty::only_a_unit), mentions.end());
  }
  if (mentions.empty()) return {};
  const auto& surest = mentions.begin()->second;
  const TimeMention& first = surest.begin()->second;
  if (surest.size() > 1) {
    return {.doubt = fmt::format("it prints several times, such as {} and {}",
                                 in_quotes(first.line), in_quotes(surest.rbegin()->second.line))};
  }
  if (!first.milliseconds) {
    return {.doubt = fmt::format("it prints {}, which may be its time", in_quotes(first.line))};
  }
  const double time = *first.milliseconds * (first.has_unit ? 1 : stated_unit(out).value_or(1));
  return std::isfinite(time) ? PrintedTime{time} : PrintedTime{.is_void = true};
}

std::optional<double> leading_time_unit(std::string_view text) {
  return milliseconds_in(take_word(text));
}

}  // namespace tilewise
