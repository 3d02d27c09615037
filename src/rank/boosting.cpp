// XGBoost grows the trees, from our losses' derivatives. Its C API is loaded at run time, so that
// everything else works without it.

#include <limits>
#include <memory>

#include "base/error.hpp"
#include "base/json.hpp"
#include "base/progress.hpp"
#include "base/shared_library.hpp"
#include "base/text.hpp"
#include "rank/training.hpp"

namespace tilewise::ranking {
namespace {

SharedLibrary open_xgboost() {
  const auto path = environment_variable("TILEWISE_XGBOOST");
  std::string why;
  for (const char* name : {"libxgboost.so.0", "libxgboost.so"}) {
    if (const auto library = SharedLibrary::open(path.value_or(name), &why)) return *library;
  }
  fail(
      "training a forest needs XGBoost ({}); install libxgboost0, set TILEWISE_XGBOOST to a "
      "libxgboost.so, or use --ranker mlp",
      why);
}

struct XgboostApi {
  using Size = std::uint64_t;

  XgboostApi() {
    const SharedLibrary library = open_xgboost();
    library.bind(last_error, "XGBGetLastError");
    library.bind(create_matrix, "XGDMatrixCreateFromMat");
    library.bind(free_matrix, "XGDMatrixFree");
    library.bind(create_booster, "XGBoosterCreate");
    library.bind(free_booster, "XGBoosterFree");
    library.bind(set_parameter, "XGBoosterSetParam");
    // XGBoost 2.1 deprecates the second for the first, and warns of it.
    if (library.find("XGBoosterTrainOneIter") != nullptr) {
      library.bind(train, "XGBoosterTrainOneIter");
    } else {
      library.bind(boost, "XGBoosterBoostOneIter");
    }
    library.bind(predict, "XGBoosterPredict");
    library.bind(dump, "XGBoosterDumpModelEx");
  }

  void check(int status) const {
    if (status != 0) fail("XGBoost: {}", last_error());
  }

  const char* (*last_error)() = nullptr;
  int (*create_matrix)(const float*, Size rows, Size columns, float missing, void**) = nullptr;
  int (*free_matrix)(void*) = nullptr;
  int (*create_booster)(void* const* matrices, Size count, void**) = nullptr;
  int (*free_booster)(void*) = nullptr;
  int (*set_parameter)(void*, const char* name, const char* value) = nullptr;
  int (*train)(void*, void* matrix, int round, const char* gradients,
               const char* curvatures) = nullptr;
  int (*boost)(void*, void* matrix, float* gradients, float* curvatures, Size) = nullptr;
  int (*predict)(void*, void* matrix, int options, unsigned trees, int training, Size*,
                 const float**) = nullptr;
  int (*dump)(void*, const char* names, int statistics, const char* format, Size*,
              const char***) = nullptr;
};

/// A column of floats, described as NumPy would.
std::string array_interface(std::span<const float> values) {
  return fmt::format(R"({{"data": [{}, true], "shape": [{}, 1], "typestr": "<f4", "version": 3}})",
                     reinterpret_cast<std::uintptr_t>(values.data()), values.size());
}

class Booster {
 public:
  Booster(const Examples& examples, const TrainingOptions& options) {
    void* handle = nullptr;
    api_.check(api_.create_matrix(examples.rows.data(), examples.size(), examples.width,
                                  std::numeric_limits<float>::quiet_NaN(), &handle));
    matrix_.reset(handle);
    void* booster = nullptr;
    api_.check(api_.create_booster(&handle, 1, &booster));
    booster_.reset(booster);
    // More threads would add the histograms in another order, and so change the trees.
    set("nthread", 1);
    set("verbosity", 0);
    set("tree_method", "hist");
    set("max_bin", 64);
    set("base_score", 0);
    set("max_depth", options.depth);
    set("eta", options.learning_rate);
    set("min_child_weight", 3);
    set("lambda", 10);
    set("colsample_bynode", 0.3);
    set("seed", options.seed % std::numeric_limits<int>::max());
  }

  void grow(int round, Slopes& slopes) {
    api_.check(api_.train != nullptr
                   ? api_.train(booster_.get(), matrix_.get(), round,
                                array_interface(slopes.gradients).c_str(),
                                array_interface(slopes.curvatures).c_str())
                   : api_.boost(booster_.get(), matrix_.get(), slopes.gradients.data(),
                                slopes.curvatures.data(), slopes.gradients.size()));
  }

  /// Valid until the next call.
  std::span<const float> scores() {
    constexpr int raw_margins = 1;
    XgboostApi::Size count = 0;
    const float* values = nullptr;
    api_.check(api_.predict(booster_.get(), matrix_.get(), raw_margins, 0, 1, &count, &values));
    return {values, count};
  }

  /// A JSON document for each.
  std::span<const char*> trees() {
    XgboostApi::Size count = 0;
    const char** texts = nullptr;
    api_.check(api_.dump(booster_.get(), "", 0, "json", &count, &texts));
    return {texts, count};
  }

 private:
  template <typename T>
  void set(const char* name, const T& value) {
    api_.check(api_.set_parameter(booster_.get(), name, fmt::format("{}", value).c_str()));
  }

  XgboostApi api_;
  std::unique_ptr<void, int (*)(void*)> matrix_{nullptr, api_.free_matrix};
  std::unique_ptr<void, int (*)(void*)> booster_{nullptr, api_.free_booster};
};

std::uint8_t feature_of(const JsonView& split, std::size_t width) {
  const std::string name = split.text();
  const std::int64_t index =
      name.starts_with('f') ? parse_integer(name.substr(1), "XGBoost's feature") : -1;
  if (index < 0 || static_cast<std::size_t>(index) >= width)
    split.expected("a feature, such as f0");
  return static_cast<std::uint8_t>(index);
}

/// Copies a node to place `index` of the last tree. An early leaf fills all the leaves below it.
void copy_node(const JsonView& node, std::size_t index, std::size_t width, Forest& forest) {
  const std::size_t tree = forest.trees() - 1;
  const std::size_t splits = forest.splits_per_tree();
  if (index >= splits) {
    forest.leaves[tree * (splits + 1) + index - splits] =
        static_cast<float>(node.at("leaf").real());
    return;
  }
  const std::optional<JsonView> children = node.find("children");
  if (!children) {
    copy_node(node, 2 * index + 1, width, forest);
    copy_node(node, 2 * index + 2, width, forest);
    return;
  }
  forest.features[tree * splits + index] = feature_of(node.at("split"), width);
  forest.thresholds[tree * splits + index] = static_cast<float>(node.at("split_condition").real());
  for (const JsonView& child : children->items()) {
    const bool is_below = child.at("nodeid").integer() == node.at("yes").integer();
    copy_node(child, 2 * index + (is_below ? 1 : 2), width, forest);
  }
}

}  // namespace

void append_dumped_tree(std::string_view json, std::size_t width, Forest& forest) {
  forest.features.resize(forest.features.size() + forest.splits_per_tree());
  forest.thresholds.resize(forest.features.size());
  forest.leaves.resize(forest.leaves.size() + forest.leaves_per_tree());
  const JsonDocument document(json, "XGBoost's tree");
  copy_node(document.root(), 0, width, forest);
}

double boost_forest(Examples all, const TrainingOptions& options, Forest& forest) {
  Random random(options.seed);
  Examples sample{.width = all.width};
  for (std::size_t problem = 0; problem < all.problems(); ++problem) {
    sample.draw(all, problem, options.leaders, random);
  }
  all = {};  // XGBoost's copy of the sample needs the room
  forest.depth = options.depth;
  std::vector<float> inherited(sample.size());
  forest.score(sample.rows, inherited);

  Booster booster(sample, options);
  std::vector<float> scores = inherited;
  Slopes slopes;
  Progress progress("Growing trees", options.rounds);
  for (int round = 0; round < options.rounds; ++round, progress.advance()) {
    loss_slopes(options.loss, sample, scores, slopes);
    booster.grow(round, slopes);
    const std::span<const float> grown = booster.scores();
    for (std::size_t i = 0; i < scores.size(); ++i) scores[i] = inherited[i] + grown[i];
  }
  for (const char* tree : booster.trees()) append_dumped_tree(tree, sample.width, forest);

  std::vector<float> ours(sample.size());
  forest.score(sample.rows, ours);
  return score_difference(ours, scores);
}

}  // namespace tilewise::ranking
