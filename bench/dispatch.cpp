// What a lookup costs in tuning::Table, for the table that bench/table_lookup.py writes.
#include <fmt/core.h>

#include <algorithm>

#include "base/stopwatch.hpp"
#include "space/random.hpp"
#include "tilewise/tune.hpp"

int main(int count, char** words) try {
  if (count != 2) throw tilewise::InputError("usage: dispatch_bench TABLE.json");
  const tilewise::tuning::Table table(words[1]);
  constexpr std::size_t lookups = 1 << 14;
  tilewise::Random random(0);
  std::vector<std::int64_t> sizes(3 * lookups);
  for (std::int64_t& size : sizes)
    size = static_cast<std::int64_t>((16 + random.below(16)) << random.below(8));
  double least = 1;
  for (int round = 0; round < 100; ++round) {
    const tilewise::Stopwatch stopwatch;
    for (std::size_t i = 0; i < sizes.size(); i += 3)
      table.lookup({sizes[i], sizes[i + 1], sizes[i + 2]});
    least = std::min(least, stopwatch.seconds() / lookups);
  }
  fmt::print("tuning::Table {:.0f} ns\n", 1e9 * least);
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 2;
}
