// How far a network trained on plain BF16 carries to FP8 or to bias + GELU, and how far the
// built-in CUTLASS one carries to Triton.
//
//     ranker_transfer_bench models/data/cutlass fp8|bias_gelu [DRAWS]
//     ranker_transfer_bench models/data/triton triton [DRAWS]
//
// For each share of a target's training problems it fine-tunes that network, and trains one from
// nothing, on each of DRAWS seeded draws (10). It prints CSV: the mean regret on the target's
// validation problems, with 95% intervals from resampling the draws and the problems.

#include <fmt/core.h>

#include <cmath>

#include "base/text.hpp"
#include "learn/evaluation.hpp"
#include "learn/training.hpp"
#include "ops/gemm/family.hpp"
#include "space/random.hpp"
#include "tilewise/error.hpp"

namespace tilewise::learn {
namespace {

using ops::Ranker;
using ranking::Kind;

std::string_view domain_of(const Problem& problem) {
  if (gemm::is_fp8(problem.dtype)) return "fp8";
  return problem.epilogue == Epilogue{} ? "plain" : "bias_gelu";
}

Timings within_domain(Timings timings, std::string_view domain) {
  std::erase_if(timings.problems, [&](const TimedProblem& timed) {
    return domain_of(gemm::problem_of(timed.task)) != domain;
  });
  return timings;
}

/// `draws` has the regrets of each draw's model on every problem.
void print_point(const std::string& label, const std::vector<std::vector<Regrets>>& draws) {
  std::vector<Regrets> by_draw(draws.size());
  std::vector<Regrets> by_problem(draws.front().size());
  for (std::size_t draw = 0; draw < by_draw.size(); ++draw) {
    for (std::size_t problem = 0; problem < by_problem.size(); ++problem) {
      by_draw[draw].first += draws[draw][problem].first / static_cast<double>(by_problem.size());
      by_problem[problem].first += draws[draw][problem].first / static_cast<double>(draws.size());
    }
  }
  const Statistic over_draws = summarise(by_draw).front();
  const Statistic over_problems = summarise(by_problem).front();
  fmt::print("{},{:.4f},{:.4f},{:.4f},{:.4f},{:.4f}\n", label, over_draws.value, over_draws.low,
             over_draws.high, over_problems.low, over_problems.high);
  std::fflush(stdout);
}

Ranker::Shared as_ranker(const Timings& timings, Trained trained) {
  return std::make_shared<Ranker>(Ranker{timings.family(), std::move(trained.model), "the model"});
}

Ranker::Shared train_on_draw(Timings pool, std::size_t problems, int seed, const Ranker* start) {
  Random(seed).shuffle(pool.problems);
  pool.problems.erase(pool.problems.begin() + static_cast<std::ptrdiff_t>(problems),
                      pool.problems.end());
  TrainingOptions options = start != nullptr ? fine_tuning_options(*start, pool.family())
                                             : TrainingOptions::defaults(Kind::mlp);
  options.lengthen_for(problems);
  options.seed = seed;
  return as_ranker(pool, train(pool, options, start));
}

void print_curves(std::string_view target, const Ranker::Shared& source, const Timings& pool,
                  const Timings& validation, int draws) {
  print_point(fmt::format("{},0,0,fine-tuned", target),
              {regrets_of(validation, ranker_ordering(source))});
  for (const int percent : {1, 5, 25, 100}) {
    const auto problems = static_cast<std::size_t>(
        std::ceil(static_cast<double>(pool.problems.size()) * percent / 100));
    for (const Ranker* start : {source.get(), static_cast<const Ranker*>(nullptr)}) {
      std::vector<std::vector<Regrets>> regrets;
      for (int seed = 1; seed <= draws; ++seed) {
        regrets.push_back(
            regrets_of(validation, ranker_ordering(train_on_draw(pool, problems, seed, start))));
      }
      print_point(fmt::format("{},{},{},{}", target, percent, problems,
                              start != nullptr ? "fine-tuned" : "from nothing"),
                  regrets);
    }
  }
}

void study_transfer(const std::string& folder, std::string_view target, int draws) {
  if (target != "fp8" && target != "bias_gelu" && target != "triton") {
    throw InputError("TARGET is fp8, bias_gelu or triton");
  }
  if (draws < 1) throw InputError("DRAWS must be 1 or more");
  const ReadingOptions reading{.device = find_device("h100")};
  const Timings training = read_timings({{folder + "/train_times.csv.gz"}}, reading);
  const Timings validation = read_timings({{folder + "/validation_times.csv.gz"}}, reading);
  fmt::print(
      "target,percent,problems,start,regret,draws_low,draws_high,problems_low,problems_high\n");
  if (target == "triton") {
    return print_curves(target, Ranker::built_in(gemm::cutlass::family()), training, validation,
                        draws);
  }
  const Ranker::Shared source = as_ranker(
      training, train(within_domain(training, "plain"), TrainingOptions::defaults(Kind::mlp)));
  print_curves(target, source, within_domain(training, target), within_domain(validation, target),
               draws);
}

}  // namespace
}  // namespace tilewise::learn

int main(int argc, char** argv) try {
  using namespace tilewise;
  if (argc < 3) throw InputError("usage: ranker_transfer_bench FOLDER TARGET [DRAWS]");
  learn::study_transfer(argv[1], argv[2],
                        argc > 3 ? static_cast<int>(parse_integer(argv[3], "DRAWS")) : 10);
  return 0;
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
