#include "base/table.hpp"

#include <benchmark/benchmark.h>
#include <fmt/core.h>

namespace tilewise {
namespace {

/// Fourteen factors and a response, as a large experiment has.
std::string experiment_csv(std::int64_t rows) {
  std::string text = "a,b,c,d,e,f,g,h,i,j,k,l,m,n,time\n";
  for (std::int64_t row = 0; row < rows; ++row) {
    for (int factor = 0; factor < 14; ++factor)
      text += fmt::format("{},", 8 << (row >> factor & 3));
    text += fmt::format("{:.4f}\n", static_cast<double>(row * 7919 % 100003) / 97);
  }
  return text;
}

void read_every_number(benchmark::State& state) {
  const std::string text = experiment_csv(state.range(0));
  for ([[maybe_unused]] const auto iteration : state) {
    const Table table = Table::parse(text, "runs.csv");
    for (std::size_t i = 0; i < table.names().size(); ++i) benchmark::DoNotOptimize(table.reals(i));
  }
  state.SetBytesProcessed(state.iterations() * std::ssize(text));
}
BENCHMARK(read_every_number)->Arg(250'000)->Arg(2'500'000)->Unit(benchmark::kMillisecond);

}  // namespace
}  // namespace tilewise
