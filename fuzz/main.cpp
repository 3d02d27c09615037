// libFuzzer's entry points, for the target whose readers TILEWISE_READERS gives.

#include <algorithm>
#include <cctype>
#include <cstdio>
#include <cstring>
#include <random>
#include <string>
#include <vector>

#include "targets/readers.hpp"

namespace {

const tilewise::fuzz::Readers readers = tilewise::fuzz::TILEWISE_READERS();

/// Shows at exit that each reader got past its first checks.
struct Tally {
  ~Tally() {
    for (std::size_t i = 0; i < readers.size(); ++i) {
      std::printf("%s accepted %zu\n", readers[i].name, accepted[i]);
    }
  }

  std::vector<std::size_t> accepted = std::vector<std::size_t>(readers.size());
} tally;

constexpr std::string_view edge_values[] = {
    "0",    "1",     "-1",         "3",          "64",
    "1024", "65536", "2147483647", "4294967296", "9223372036854775807",
    "0.5",  "1e308", "-1e308",     "5e-324",     "-9223372036854775808",
    "1e99", "NaN",   "Infinity",   "null",       "true",
    "[]",   "{}",    "\"\"",       "[[1]]",      ""};

/// The word or number at or after `at`.
std::string_view word_at(std::string_view text, std::size_t at) {
  const auto is_letter = [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '_' || c == '.';
  };
  const auto* begin = std::find_if(text.begin() + at, text.end(), is_letter);
  while (begin != text.begin() && is_letter(begin[-1])) --begin;
  return {begin, std::find_if_not(begin, text.end(), is_letter)};
}

}  // namespace

extern "C" {

std::size_t LLVMFuzzerMutate(char* data, std::size_t size, std::size_t room);

/// Most changes of bytes only break the syntax. Half of these replace a whole word instead.
std::size_t LLVMFuzzerCustomMutator(char* data, std::size_t size, std::size_t room, unsigned seed) {
  std::minstd_rand random(seed);
  if (size == 0 || random() % 2 == 0) return LLVMFuzzerMutate(data, size, room);
  const std::string_view text(data, size);
  const std::string_view word = word_at(text, random() % size);
  const std::string_view other = random() % 3 == 0 ? word_at(text, random() % size)
                                                   : edge_values[random() % std::size(edge_values)];
  const std::string changed = std::string(text).replace(word.data() - data, word.size(), other);
  return changed.copy(data, room);
}

int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  for (std::size_t i = 0; i < readers.size(); ++i) {
    if (readers[i].accepts({data, size})) ++tally.accepted[i];
  }
  return 0;
}
}
