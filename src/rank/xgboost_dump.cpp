#include "rank/xgboost_dump.hpp"

#include "base/json.hpp"
#include "base/text.hpp"

namespace tilewise::ranking {
namespace {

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

}  // namespace tilewise::ranking
