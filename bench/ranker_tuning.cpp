// Compares training settings on a held-out fold of the training problems.
//
//     ranker_tuning_bench TIMINGS FOLD SETTINGS...
//
// FOLD is 0 to 3. SETTINGS are "ranker,loss,features,rounds,depth,width,learning rate,leaders",
// such as mlp,ranking,hardware,30,3,96,0.003,32.

#include <fmt/core.h>

#include <ctime>

#include "base/text.hpp"
#include "learn/evaluation.hpp"
#include "learn/training.hpp"
#include "tilewise/error.hpp"

namespace tilewise::learn {
namespace {

TrainingOptions tuning_options(std::string_view settings) {
  const std::vector<std::string_view> cells = split(settings, ',');
  if (cells.size() != 8) throw InputError("expected eight settings, got " + in_quotes(settings));
  const auto count = [&](int i) { return static_cast<int>(parse_integer(cells[i], settings)); };
  return {.kind = cells[0] == "gbdt" ? ranking::Kind::gbdt : ranking::Kind::mlp,
          .loss = ranking::parse_loss(cells[1]),
          .features = cells[2] == "structural" ? ranking::FeatureSet::structural
                                               : ranking::FeatureSet::hardware,
          .rounds = count(3),
          .depth = count(4),
          .width = count(5),
          .learning_rate = parse_real(cells[6], settings),
          .leaders = count(7)};
}

void try_settings(const Timings& training, const Timings& held_out, std::string_view settings) {
  const std::clock_t start = std::clock();
  const auto ranker = std::make_shared<ops::Ranker>(
      ops::Ranker{training.family(), train(training, tuning_options(settings)).model, "the model"});
  const double seconds = static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC;
  const RegretSummary summary = summarise(regrets_of(held_out, ranker_ordering(ranker)));
  fmt::print("{:<50}", settings);
  for (std::size_t i = 0; i < summary.size(); ++i) {
    fmt::print("  {} {:.2f}%", statistic_names[i].key, 100 * summary[i].value);
  }
  fmt::print("  {:.0f} s\n", seconds);
  std::fflush(stdout);
}

}  // namespace
}  // namespace tilewise::learn

int main(int argc, char** argv) try {
  using namespace tilewise;
  if (argc < 4) throw InputError("usage: ranker_tuning_bench TIMINGS FOLD SETTINGS...");
  const auto [training, held_out] =
      split_fold(learn::read_timings({{argv[1]}}, {.device = find_device("h100")}),
                 static_cast<int>(parse_integer(argv[2], "FOLD")), 4);
  if (held_out.problems.empty()) throw InputError("that fold has no problems");
  for (int i = 3; i < argc; ++i) learn::try_settings(training, held_out, argv[i]);
  return 0;
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
