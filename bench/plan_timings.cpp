// Chooses which native kernels to time on each problem: those that the model ranks first, and a
// seeded sample of others that thins out with their predicted time.
//
//     plan_timings DEVICE PROBLEMS.csv KERNELS_EACH SPREAD > PLAN.csv
//
// A kernel predicted to be SPREAD slower (0.1 for 10%) is e times less likely to be drawn.

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <random>

#include "base/text.hpp"
#include "gemm/native/candidates.hpp"
#include "gemm/native/source.hpp"
#include "gemm/tables.hpp"
#include "select/scoring.hpp"
#include "tilewise/error.hpp"

namespace tilewise {
namespace {

/// Varies what the selector sets by rule, so that the fit sees those rules' effects.
void perturb(Config& config, std::mt19937_64& random) {
  if (random() % 3 == 0) config.raster = static_cast<Raster>(random() % 2);
  if (random() % 3 == 0 && config.persistent) config.swizzle = 1 << random() % 6;
  if (random() % 8 == 0) config.stages = 2 + static_cast<int>(random() % (config.stages - 1));
}

class Planner {
 public:
  Planner(const DeviceDescription& device, std::size_t count, double spread)
      : device_(device), count_(count), spread_(spread) {}

  void plan(const Problem& problem) {
    const gemm::Workload workload = gemm::Workload::packed(problem);
    // Now and then even what the selector rules out, to check that it is right to.
    using gemm::native::Breadth;
    const Breadth breadth = random_() % 4 == 0 ? Breadth::everything : Breadth::plausible;
    std::vector<Entry> entries;
    for (const Config& config : gemm::native::all_configs(workload, device_, breadth)) {
      const selection::Scored scored = selection::score_in_best_order(workload, config, device_);
      entries.push_back({std::log(scored.microseconds()), scored.config()});
    }
    std::ranges::sort(entries, {}, &Entry::log_time);
    entries.resize(std::min(entries.size(), 40 * count_));
    for (Entry& entry : entries) {
      entry.compiled =
          &compiled_[gemm::native::kernel_name(gemm::native::binary_of(workload, entry.config))];
    }
    for (std::size_t i = 0; i < std::min(count_, entries.size()); ++i) {
      const double temperature = spread_ * static_cast<double>(i) / static_cast<double>(count_);
      std::swap(entries[i], draw(std::span(entries).subspan(i), temperature));
      *entries[i].compiled = true;
      Config config = entries[i].config;
      if (i > 3) perturb(config, random_);
      if (gemm::native::objection(workload, config, device_) != nullptr) config = entries[i].config;
      fmt::print("{},{}\n", gemm::csv_cells(problem), gemm::csv_cells(config));
    }
  }

 private:
  struct Entry {
    double log_time;
    Config config;
    bool* compiled = nullptr;
  };

  /// A compile takes a hundred times as long as a timing, so kernels already planned are favoured.
  Entry& draw(std::span<Entry> entries, double temperature) {
    constexpr double compile_handicap = 3;
    std::extreme_value_distribution<double> noise;
    std::pair<double, Entry*> best{HUGE_VAL, entries.data()};
    for (Entry& entry : entries) {
      const double handicap = *entry.compiled ? 0 : compile_handicap;
      best = std::min(best, {entry.log_time + temperature * (handicap - noise(random_)), &entry});
    }
    return *best.second;
  }

  const DeviceDescription& device_;
  std::size_t count_;
  double spread_;
  std::mt19937_64 random_{1};
  std::map<std::string, bool> compiled_;
};

}  // namespace
}  // namespace tilewise

int main(int argc, char** argv) try {
  using namespace tilewise;
  if (argc != 5) throw InputError("usage: plan_timings DEVICE PROBLEMS.csv KERNELS_EACH SPREAD");
  const DeviceDescription device = find_device(argv[1]);
  Planner planner(device, parse_integer(argv[3], "KERNELS_EACH"), parse_real(argv[4], "SPREAD"));
  fmt::print("{},{}\n", gemm::problem_columns, gemm::config_columns);
  for (const Problem& problem : gemm::problems_in(Table::read(argv[2]))) planner.plan(problem);
  return 0;
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
