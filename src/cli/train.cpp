#include "base/error.hpp"
#include "base/files.hpp"
#include "cli/common_options.hpp"
#include "cli/timing_options.hpp"
#include "learn/training.hpp"
#include "report/table.hpp"

namespace tilewise::cli {
namespace {

using ops::Ranker;
using ranking::FeatureSet;
using ranking::Kind;

struct TrainArguments {
  TimingOptions timings;
  std::string output;
  std::optional<std::string> from;
  // These are empty unless given, since their defaults depend on the ranker and on --from.
  std::string ranker;
  std::string loss;
  std::string features;
  std::optional<int> rounds;
  std::optional<int> depth;
  std::optional<int> width;
  std::optional<int> leaders;
  int visit_size = 0;
  std::optional<double> learning_rate;
  std::int64_t seed = 1;
  std::string format = "table";
};

learn::TrainingOptions training_options(const TrainArguments& arguments,
                                        const Ranker::Shared& start,
                                        const learn::Timings& timings) {
  const Kind kind = arguments.ranker == "gbdt" ? Kind::gbdt : Kind::mlp;
  auto options = start ? learn::fine_tuning_options(*start, timings.family())
                       : learn::TrainingOptions::defaults(kind);
  options.lengthen_for(timings.problems.size());
  if (!arguments.ranker.empty()) options.kind = kind;
  if (!arguments.loss.empty()) options.loss = ranking::parse_loss(arguments.loss);
  if (!arguments.features.empty()) {
    options.features =
        arguments.features == "hardware" ? FeatureSet::hardware : FeatureSet::structural;
  }
  if (arguments.width && options.kind == Kind::gbdt) {
    reject("--width is for a network; drop it, or use --ranker mlp");
  }
  options.rounds = arguments.rounds.value_or(options.rounds);
  options.depth = arguments.depth.value_or(options.depth);
  options.width = arguments.width.value_or(options.width);
  options.leaders = arguments.leaders.value_or(options.leaders);
  options.visit_size = arguments.visit_size;
  options.learning_rate = arguments.learning_rate.value_or(options.learning_rate);
  options.seed = arguments.seed;
  return options;
}

void train_ranker(const TrainArguments& arguments) {
  const learn::Timings timings = arguments.timings.read();
  Ranker::Shared start;
  if (arguments.from) start = learn::find_start(*arguments.from, timings.family());
  const learn::TrainingOptions options = training_options(arguments, start, timings);
  const ranking::Model model = learn::train(timings, options, start.get()).model;
  const std::string bytes = model_bytes(model);
  write_file(arguments.output, bytes);

  report::ResultTable table({{"model"},
                             {"family"},
                             {"ranker"},
                             {"loss"},
                             {"features"},
                             {"problems"},
                             {"timings"},
                             {"bytes"}});
  table.add_row({arguments.output, model.family, kind_name(options.kind), model.loss,
                 model.features.size(), timings.problems.size(), timings.count(), bytes.size()});
  table.print(report::parse_format(arguments.format));
}

void declare_train(Command& command) {
  TrainArguments& arguments = command.action(train_ranker);
  arguments.timings.declare(command, TimingOptions::Side::training);
  command.section("Training")
      .choice("--ranker", &arguments.ranker, {"mlp", "gbdt"},
              "A network, or boosted trees, which need XGBoost (default: mlp)")
      .choice("--loss", &arguments.loss, {"ranking", "regression"},
              "Learn the kernels' order, or their share of the best speed (default: ranking)")
      .choice(
          "--features", &arguments.features, {"hardware", "structural"},
          "With the hardware estimates, or the problem and configuration alone (default: hardware)")
      .option("--from NAME|FILE", &arguments.from,
              "Fine-tune this model: a file, the built-in mlp or gbdt, or for Triton cutlass-mlp")
      .offering({"mlp", "gbdt", "cutlass-mlp"})
      .option("--rounds N", &arguments.rounds, "Passes over the problems, or trees")
      .option("--depth N", &arguments.depth, "Hidden layers, or a tree's levels")
      .option("--width N", &arguments.width, "Units in a hidden layer: a multiple of 32")
      .option("--learning-rate X", &arguments.learning_rate, "The size of a step")
      .option("--leaders N", &arguments.leaders,
              "Learn from a problem's N fastest kernels, and a thinning sample of the rest")
      .option("--visit-size N", &arguments.visit_size,
              "Weigh a problem once for each N of its leaders (default: all alike)")
      .option("--seed N", &arguments.seed,
              "The same seed and timings give the same model (default: 1)");
  declare_format(command, arguments.format);
  command.option("--output FILE", &arguments.output, "Where to write the model")
      .required()
      .example("tilewise train models/data/cutlass/train_times.csv.gz --output my.model")
      .example("tilewise train h200.csv --device h200 --from mlp --output h200.model");
}

const Registration train_command("train", "Train a ranker of GEMM kernels on measured times",
                                 declare_train);

}  // namespace
}  // namespace tilewise::cli
