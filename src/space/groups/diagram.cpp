// A decision diagram with a layer for each parameter, in which each path from the root is a valid
// combination. Prefixes that agree on everything that later constraints read share one node, so
// a chain of constraints over 10^20 combinations takes a few hundred nodes.
#include <algorithm>
#include <unordered_map>

#include "space/groups/group.hpp"

namespace tilewise {
namespace {

constexpr std::size_t max_diagram_entries = 3'000'000;
constexpr long double max_layer_values = 1 << 22;

/// A run of values that all lead to one node.
struct DiagramEdge {
  long double paths_before;  // through the node's earlier edges
  std::uint32_t first;
  std::uint32_t length;
  std::uint32_t child;
};

struct DiagramNode {
  long double paths;
  std::uint32_t first_edge;
  std::uint32_t edges;
};

struct Diagram {
  static constexpr std::uint32_t dead_end = 0;
  static constexpr std::uint32_t goal = 1;

  std::span<const DiagramEdge> edges_of(std::uint32_t node) const {
    return std::span(edges).subspan(nodes[node].first_edge, nodes[node].edges);
  }
  /// The edge on the node's `path`-th path.
  const DiagramEdge& edge_on(std::uint32_t node, long double path) const {
    return *(std::ranges::upper_bound(edges_of(node), path, {}, &DiagramEdge::paths_before) - 1);
  }

  std::vector<DiagramNode> nodes = {{0, 0, 0}, {1, 0, 0}};
  std::vector<DiagramEdge> edges;
  std::uint32_t root = dead_end;
};

/// Completes the cheapest constraint next, preferring those already begun. This prunes early and
/// leaves few parameters for later constraints to remember.
std::vector<std::size_t> layer_order(const PointLayout& layout,
                                     std::span<const Constraint> constraints) {
  std::vector<std::size_t> order;
  std::vector<bool> placed(layout.parameters.size());
  while (true) {
    const Constraint* best = nullptr;
    std::pair<bool, long double> lowest;
    for (const Constraint& constraint : constraints) {
      std::pair<bool, long double> cost = {true, 1};
      for (const std::size_t i : constraint.scope()) {
        cost.first = cost.first && !placed[i];
        cost.second *= placed[i] ? 1 : layout.parameters[i].size();
      }
      if (cost.second == 1 || (best != nullptr && cost >= lowest)) continue;
      best = &constraint;
      lowest = cost;
    }
    if (best == nullptr) return order;
    for (const std::size_t i : best->scope()) {
      if (!placed[i]) order.push_back(i);
      placed[i] = true;
    }
  }
}

class DiagramBuilder {
 public:
  DiagramBuilder(const PointLayout& layout, std::span<const std::size_t> order,
                 std::span<const Constraint> constraints, std::uint64_t allowance)
      : layout_(layout),
        layers_(order.size()),
        chosen_(order.size()),
        point_(layout.origin),
        values_(layout.decode(layout.origin)),
        allowance_(allowance) {
    std::vector<std::size_t> depth_of(layout.parameters.size());
    for (std::size_t depth = 0; depth < order.size(); ++depth) {
      layers_[depth].parameter = order[depth];
      depth_of[order[depth]] = depth;
    }
    std::vector<std::size_t> last_read(order.size());
    for (const Constraint& constraint : constraints) {
      std::size_t last = 0;
      for (const std::size_t i : constraint.scope()) last = std::max(last, depth_of[i]);
      layers_[last].checks.push_back(&constraint);
      for (const std::size_t i : constraint.scope()) {
        last_read[depth_of[i]] = std::max(last_read[depth_of[i]], last);
      }
    }
    for (std::size_t depth = 1; depth < order.size(); ++depth) {
      Layer& layer = layers_[depth];
      for (std::size_t above = 0; above < depth; ++above) {
        if (last_read[above] >= depth) layer.remembered.push_back(above);
      }
      layer.merges = layer.remembered.size() <= layers_[depth - 1].remembered.size();
    }
  }

  std::optional<Diagram> build() {
    diagram_.root = node_at(0);
    if (exhausted()) return {};
    return std::move(diagram_);
  }
  std::uint64_t work() const { return work_; }

 private:
  struct Layer {
    std::size_t parameter = 0;
    std::vector<const Constraint*> checks;
    /// The earlier layers that this or a later one still reads.
    std::vector<std::size_t> remembered;
    /// Whether one was just forgotten. If none was, no two prefixes can meet here.
    bool merges = false;
    std::unordered_map<Point, std::uint32_t, PointHash> known;
    std::vector<DiagramEdge> edges;
  };

  bool exhausted() const { return work_ > allowance_ || entries_ > max_diagram_entries; }

  std::uint32_t node_at(std::size_t depth) {
    if (depth == layers_.size()) return Diagram::goal;
    Layer& layer = layers_[depth];
    if (!layer.merges) return expand(depth);
    Point key;
    key.reserve(layer.remembered.size());
    for (const std::size_t above : layer.remembered) key.push_back(chosen_[above]);
    work_ += 16 + key.size();
    const auto [entry, added] = layer.known.try_emplace(std::move(key));
    if (!added) return entry->second;
    entries_ += 2 + (layer.remembered.size() / 8);
    return entry->second = expand(depth);
  }

  std::uint32_t expand(std::size_t depth) {
    Layer& layer = layers_[depth];
    const Parameter& parameter = layout_.parameters[layer.parameter];
    const auto levels = layout_.levels(point_, layer.parameter);
    const auto size = static_cast<std::uint32_t>(parameter.size());
    const auto holds = [&](const Constraint* check) { return check->holds(values_, work_); };
    layer.edges.clear();
    long double paths = 0;
    for (std::uint32_t value = 0; value < size && !exhausted(); ++value) {
      work_ += 4 * levels.size();
      chosen_[depth] = value;
      parameter.spell(value, levels);
      values_[layer.parameter] = parameter.decode(levels);
      if (!std::ranges::all_of(layer.checks, holds)) continue;
      const std::uint32_t child = node_at(depth + 1);
      if (child == Diagram::dead_end) continue;
      DiagramEdge* last = layer.edges.empty() ? nullptr : &layer.edges.back();
      if (last != nullptr && last->child == child && last->first + last->length == value) {
        ++last->length;
      } else {
        layer.edges.push_back({paths, value, 1, child});
      }
      paths += diagram_.nodes[child].paths;
    }
    return layer.edges.empty() ? Diagram::dead_end : add_node(paths, layer.edges);
  }

  std::uint32_t add_node(long double paths, std::span<const DiagramEdge> edges) {
    entries_ += 1 + edges.size();
    diagram_.nodes.push_back({paths, static_cast<std::uint32_t>(diagram_.edges.size()),
                              static_cast<std::uint32_t>(edges.size())});
    diagram_.edges.insert(diagram_.edges.end(), edges.begin(), edges.end());
    return static_cast<std::uint32_t>(diagram_.nodes.size() - 1);
  }

  const PointLayout& layout_;
  std::vector<Layer> layers_;
  std::vector<std::uint32_t> chosen_;
  Point point_;
  Configuration values_;
  Diagram diagram_;
  std::uint64_t allowance_;
  std::uint64_t work_ = 0;
  std::size_t entries_ = 0;
};

class DiagramGroup : public Group {
 public:
  DiagramGroup(const PointLayout& layout, std::vector<std::size_t> order, Diagram diagram)
      : Group(std::move(order)), layout_(layout), diagram_(std::move(diagram)) {}

  Size size() const override { return {diagram_.nodes[diagram_.root].paths}; }

  bool valid(const Point& point) const override {
    std::uint32_t node = diagram_.root;
    for (const std::size_t i : members()) {
      const std::uint64_t value = layout_.parameters[i].index_of(layout_.levels(point, i));
      const auto edges = diagram_.edges_of(node);
      auto edge = std::ranges::upper_bound(edges, value, {}, &DiagramEdge::first);
      if (edge == edges.begin()) return false;
      --edge;
      if (value >= edge->first + edge->length) return false;
      node = edge->child;
    }
    return true;
  }

  void draw(Random& random, Point& point) const override {
    std::uint32_t node = diagram_.root;
    for (const std::size_t i : members()) {
      const auto& edge = diagram_.edge_on(node, random.uniform() * diagram_.nodes[node].paths);
      layout_.parameters[i].spell(edge.first + random.below(edge.length), layout_.levels(point, i));
      node = edge.child;
    }
  }

  void spell(std::uint64_t index, Point& point) const override {
    std::uint32_t node = diagram_.root;
    for (const std::size_t i : members()) {
      const auto& edge = diagram_.edge_on(node, static_cast<long double>(index));
      const auto paths = static_cast<std::uint64_t>(diagram_.nodes[edge.child].paths);
      index -= static_cast<std::uint64_t>(edge.paths_before);
      layout_.parameters[i].spell(edge.first + (index / paths), layout_.levels(point, i));
      index %= paths;
      node = edge.child;
    }
  }

 private:
  const PointLayout& layout_;
  Diagram diagram_;
};

}  // namespace

GroupPointer diagram_group(const PointLayout& layout, std::span<const Constraint> constraints,
                           std::uint64_t& allowance) {
  std::vector<std::size_t> order = layer_order(layout, constraints);
  for (const std::size_t i : order) {
    const Parameter& parameter = layout.parameters[i];
    if (parameter.continuous() || parameter.size() > max_layer_values) return nullptr;
  }
  DiagramBuilder builder(layout, order, constraints, allowance);
  std::optional<Diagram> diagram = builder.build();
  allowance -= std::min(allowance, builder.work());
  if (!diagram) return nullptr;
  return std::make_unique<DiagramGroup>(layout, std::move(order), std::move(*diagram));
}

}  // namespace tilewise
