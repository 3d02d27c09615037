#include <benchmark/benchmark.h>
#include <fmt/core.h>
#include <sys/resource.h>

#include <cmath>

#include "report/study/summary.hpp"
#include "space/random.hpp"

#include "base/files.hpp"

namespace tilewise {
namespace {

std::string large_table(std::int64_t rows, std::int64_t levels) {
  Random random(1);
  std::string text = "a,b,c,d,e,f,g,h,i,j,k,l,m,n,time\n";
  for (std::int64_t row = 0; row < rows; ++row) {
    double time = 100 + random.normal();
    for (int factor = 1; factor <= 14; ++factor) {
      const std::uint64_t level = random.below(levels);
      time += std::sin(static_cast<double>(level * factor));
      text += fmt::format("{},", 16 * (level + 1));
    }
    text += fmt::format("{:.5f}\n", time);
  }
  return text;
}

/// From the file to the printed summary, for 250,000 rows of 14 factors with this many levels.
void analyze_table(benchmark::State& state, const char* model) {
  const TempDir folder;
  analysis::Request request{.responses = {"time"}};
  request.source.data = folder.write("runs.csv", large_table(250'000, state.range(0)));
  if (model != nullptr) request.models = {model};
  for ([[maybe_unused]] const auto iteration : state) {
    const analysis::Inquiry inquiry(request);
    benchmark::DoNotOptimize(report::analysis_summary(inquiry));
  }
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  state.counters["peak_MiB_so_far"] = static_cast<double>(usage.ru_maxrss) / 1024;
}
BENCHMARK_CAPTURE(analyze_table, default, nullptr)
    ->Arg(2)
    ->Arg(8)
    ->Arg(32)
    ->Arg(100)
    ->Unit(benchmark::kSecond);
BENCHMARK_CAPTURE(analyze_table, quadratic, "quadratic")->Arg(1000)->Unit(benchmark::kSecond);

}  // namespace
}  // namespace tilewise
