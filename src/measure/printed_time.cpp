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

/// How surely a label names the time of the work, most surely first.
enum class Certainty : std::uint8_t { plain_time, named_time, only_a_unit, preliminary };

struct TimeMention {
  std::string line;
  /// Empty if it can't be read, or may be the time of something else.
  std::optional<double> milliseconds;
};

using TimeMentions = std::map<Certainty, std::map<LabelWords, TimeMention>>;

bool is_word_byte(unsigned char c) { return std::isalpha(c) != 0 || c > 127; }
bool is_digit_byte(unsigned char c) { return std::isdigit(c) != 0; }

bool mentions_any(const LabelWords& words, const std::set<std::string_view>& wanted) {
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

/// Adds the figure if it is a time, and returns whether it has a unit of time.
bool add_mention(std::string_view label, const Figure& figure, const std::string& line,
                 TimeMentions& mentions) {
  static const std::set<std::string_view> settings{
      "timeout", "limit", "budget", "deadline", "interval", "eta",      "remaining", "sleep",
      "start",   "end",   "date",   "current",  "step",     "sleeping", "started",   "resolution"};
  static const std::set<std::string_view> preliminaries{
      "setup", "init", "initialization", "compile", "compilation", "build",
      "load",  "jit",  "warmup",         "warm",    "loading",     "startup"};
  static const std::set<std::string_view> summaries{
      "in", "avg", "average", "mean", "median", "best", "kernel", "gpu", "total", "run", "result"};
  LabelWords words = words_in(label);
  const std::optional<double> own_scale = milliseconds_in(figure.unit);
  std::optional<double> label_scale;
  std::erase_if(words, [&](const std::string& word) {
    const auto scale = word == "min" || word == "second" ? std::nullopt : milliseconds_in(word);
    if (scale) label_scale = scale;
    return scale || word == "taken" || word == "spent" || word == "info";
  });
  const bool is_assigned = label.find_first_of(":=") != std::string_view::npos;
  const bool is_rate = label.find('/') != std::string_view::npos || mentions_any(words, {"per"});
  const bool is_named = std::ranges::any_of(words, is_time_word);
  // "Time: 3" is a time, whereas "time steps: 3" and "took 3 steps" are not.
  const bool is_called_so = is_named ? is_assigned && (is_time_word(words.back()) || label_scale)
                                     : is_assigned && label_scale && words.size() < 2 && !is_rate &&
                                           words_in(label).back().size() > 1 &&
                                           words_in(label).back() != "ns";
  if ((!own_scale && !is_called_so) || mentions_any(words, settings)) return own_scale.has_value();

  Certainty certainty = is_named ? Certainty::named_time : Certainty::only_a_unit;
  if (words == LabelWords{"time"}) certainty = Certainty::plain_time;
  if (mentions_any(words, preliminaries)) certainty = Certainty::preliminary;
  const bool is_the_work = certainty != Certainty::preliminary &&
                           (is_named || words.empty() || mentions_any(words, summaries));
  const bool is_known_unit = own_scale || label_scale || figure.unit.empty();
  TimeMention& mention = mentions[certainty][words] = {line};
  if (is_the_work && is_known_unit && figure.value) {
    mention.milliseconds = *figure.value * own_scale.value_or(label_scale.value_or(1));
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
    follows_time = is_aside || add_mention(label, figure, line, mentions);
    if (follows_time || label.find_first_of(":=") != std::string::npos) {
      label.clear();
    } else {  // as in "Time for 10 runs: 3 ms"
      rest = from;
      take_number(rest);
      label += ' ';
    }
  }
  // A heading such as "size,time_ms", or a time that is no number.
  const LabelWords words = words_in(line);
  const auto time = std::ranges::find_if(words, is_time_word);
  if (time == words.end() || time + 1 == words.end() || std::ranges::any_of(line, is_digit_byte)) {
    return;
  }
  const std::string& next = *(time + 1);
  if (next == "nan" || next == "inf") mentions[Certainty::named_time][{*time}] = {line, NAN};
  if (milliseconds_in(next)) mentions[Certainty::only_a_unit][words] = {line};
}

TimeMentions mentions_in(std::string_view output) {
  TimeMentions mentions;
  for (const std::string_view line : split(output, '\n')) {
    add_mentions_in(without_colours(trim(line).substr(0, longest_timed_line)), mentions);
  }
  return mentions;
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
  if (!std::isfinite(*first.milliseconds)) return {.is_void = true};
  return {first.milliseconds};
}

std::optional<double> leading_time_unit(std::string_view text) {
  return milliseconds_in(take_word(text));
}

}  // namespace tilewise
