#include "store/metric_names.hpp"

#include <algorithm>
#include <cctype>
#include <map>
#include <set>

#include "base/text.hpp"

namespace tilewise {
namespace {

using Vocabulary = std::set<std::string_view>;

bool has_any(const std::vector<std::string>& words, const Vocabulary& vocabulary) {
  return std::ranges::any_of(words, [&](const auto& word) { return vocabulary.contains(word); });
}

/// The words without a unit in brackets, or a statistic or a scale at the end. The last is then the
/// noun that says what is measured.
std::vector<std::string> noun_phrase(std::string_view name) {
  static const Vocabulary qualifiers{"avg", "mean", "median",  "p",     "pct", "percent", "total",
                                     "j",   "w",    "joules",  "watts", "kb",  "mb",      "gb",
                                     "mib", "gib",  "average", "mpa",   "usd", "count"};
  std::vector<std::string> words = words_in(name.substr(0, name.find_first_of("([")));
  while (words.size() > 1 && qualifiers.contains(words.back())) words.pop_back();
  return words;
}

bool is_duration_noun(const std::string& word) {
  static const Vocabulary nouns{"time", "runtime", "walltime", "duration", "elapsed", "latency"};
  return nouns.contains(word) || (word.size() > 1 && word != "min" && milliseconds_in(word));
}

std::optional<bool> direction_of_phrase(const std::vector<std::string>& words) {
  static const Vocabulary higher{
      "accuracy", "acc",        "auc",      "bandwidth", "efficiency", "fitness", "fps",
      "gbps",     "goodput",    "iops",     "mbps",      "occupancy",  "purity",  "qps",
      "recall",   "throughput", "strength", "speedup",   "tops",       "tps",     "yield"};
  static const Vocabulary lower{"cost", "defects", "energy",     "error",  "errors", "loss",
                                "mae",  "misses",  "perplexity", "regret", "mse",    "rmse"};
  // Unlike "batch_size" or "free_memory".
  static const Vocabulary lower_alone{"bytes", "cycles", "memory", "power", "size"};
  if (words.empty()) return std::nullopt;
  const std::string& noun = words.back();
  if (higher.contains(noun) || noun.ends_with("flops")) return true;
  if (lower.contains(noun) || is_duration_noun(noun)) return false;
  if (words.size() == 1) return lower_alone.contains(noun) ? std::optional(false) : std::nullopt;
  // "elapsed_s" and "error_rate", but not "hit_rate".
  if (noun != "s" && noun != "rate") return std::nullopt;
  return direction_of_phrase({words.begin(), words.end() - 1});
}

/// Words after which a noun may mean its opposite, as in "neg_loss" or "battery time".
bool is_reversed(const std::vector<std::string>& words) {
  static const Vocabulary reversing{
      "neg",   "negative", "negated",   "minus",   "inv",      "inverse",   "reciprocal",
      "saved", "reduced",  "remaining", "failure", "survival", "battery",   "flight",
      "life",  "up",       "free",      "impact",  "output",   "retention", "between"};
  return has_any(words, reversing);
}

}  // namespace

std::vector<std::string> words_in(std::string_view name) {
  std::vector<std::string> words;
  unsigned char last = ' ';
  const auto is_letter = [](unsigned char c) { return std::isalpha(c) != 0 || c > 127; };
  for (const unsigned char c : name) {
    if (is_letter(c)) {
      if (!is_letter(last) || (std::islower(last) != 0 && std::isupper(c) != 0)) {
        words.emplace_back();
      }
      words.back() += static_cast<char>(c > 127 ? c : std::tolower(c));
    }
    last = c;
  }
  return words;
}

std::optional<double> milliseconds_in(std::string_view unit) {
  // Both of Unicode's micro signs, and the misspelling in public T4 files.
  static const std::map<std::string_view, double> prefixes{
      {"", 1e3},        {"m", 1},         {"milli", 1},    {"mili", 1}, {"u", 1e-3},
      {"\u00b5", 1e-3}, {"\u03bc", 1e-3}, {"micro", 1e-3}, {"n", 1e-6}, {"nano", 1e-6}};
  const std::string name = lower(unit);
  if (name == "min" || name == "mins" || name == "minute" || name == "minutes") return 60e3;
  for (const std::string_view second : {"seconds", "second", "secs", "sec", "s"}) {
    if (!name.ends_with(second)) continue;
    const auto prefix = prefixes.find(name.substr(0, name.size() - second.size()));
    if (prefix != prefixes.end()) return prefix->second;
  }
  return std::nullopt;
}

bool names_duration(std::string_view name) {
  // These can rightly be zero, or less.
  static const Vocabulary parts{"delta", "diff", "extra", "gc",    "idle", "log",
                                "pause", "wait", "stall", "queue", "lost", "overhead"};
  std::vector<std::string> words = noun_phrase(name);
  if (words.size() > 1 && words.back() == "s") words.pop_back();
  return higher_is_better(name) == false && is_duration_noun(words.back()) &&
         !has_any(words, parts);
}

std::optional<bool> higher_is_better(std::string_view name) {
  std::string text(trim(name));
  if (text.starts_with('-') || is_reversed(words_in(text))) return std::nullopt;
  text.erase(std::min(text.find_first_of("(["), text.size()));
  for (const std::string_view per : {"_per_", " per ", "Per"}) {
    if (const std::size_t at = text.find(per); at != std::string::npos && at > 0) {
      text.erase(at + 1, per.size() - 1)[at] = '/';
    }
  }
  const std::size_t slash = text.rfind('/');
  const std::vector<std::string> above = noun_phrase(text.substr(0, slash));
  const std::optional<bool> direction = direction_of_phrase(above);
  if (slash == std::string::npos) return direction;

  // Work for a second, a watt or a joule is a gain, and a cost for each piece of work is a cost.
  static const Vocabulary resources{"w", "watt", "j", "joule"};
  static const Vocabulary work{"bytes", "gb", "mb"};
  const std::string below = lower(trim(text.substr(slash + 1)));
  if (!resources.contains(below) && !milliseconds_in(below)) {
    return direction == false && !higher_is_better(below) ? direction : std::nullopt;
  }
  return direction != false || has_any(above, work) ? std::optional(true) : std::nullopt;
}

}  // namespace tilewise
