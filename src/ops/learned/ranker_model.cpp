#include "ops/learned/ranker_model.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

#include "base/error.hpp"
#include "base/hash.hpp"
#include "base/json.hpp"
#include "base/text.hpp"
#include "ops/learned/dense.hpp"

namespace tilewise::selection {
namespace {

static_assert(std::endian::native == std::endian::little, "the arrays are stored as in memory");

constexpr std::string_view model_magic = "tilewise-ranker";
constexpr std::int64_t most_layer_width = 4096;
constexpr std::int64_t most_forest_trees = 1'000'000;

template <typename Items, typename Spell>
std::string json_list(const Items& items, const Spell& spell) {
  std::vector<std::string> spelt;
  for (const auto& item : items) spelt.push_back(spell(item));
  return "[" + join(spelt, ",") + "]";
}

std::string run_json(const TrainingRun& run) {
  return fmt::format(R"({{"data":{},"digest":{},"problems":{},"timings":{},"settings":{}}})",
                     json_list(run.data, json_string), json_string(run.digest), run.problems,
                     run.timings, json_string(run.settings));
}

std::string shape_json(const Forest& forest) {
  return fmt::format(R"("kind":"gbdt","trees":{},"depth":{})", forest.trees(), forest.depth);
}

std::string shape_json(const Network& network) {
  const auto width = [](const Network::Layer& layer) { return std::to_string(layer.width()); };
  return R"("kind":"mlp","widths":)" + json_list(network.hidden, width);
}

std::string header_json(const RankerModel& model) {
  const ProblemCoverage& covered = model.problems;
  return fmt::format(
      R"({{"family":{},{},"loss":{},"devices":{},"traits":{},"m":[{},{}],"n":[{},{}],"k":[{},{}],)"
      R"("history":{},"features":{}}})",
      json_string(model.family),
      std::visit([](const auto& scorer) { return shape_json(scorer); }, model.scorer),
      json_string(model.loss), json_list(covered.devices, json_string),
      json_list(covered.traits, json_string), covered.m.low, covered.m.high, covered.n.low,
      covered.n.high, covered.k.low, covered.k.high, json_list(model.history, run_json),
      json_list(model.features, json_string));
}

template <typename T>
void append_array(std::string& bytes, const std::vector<T>& values) {
  bytes.append(reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T));
}

void append_scorer(std::string& bytes, const Forest& forest) {
  append_array(bytes, forest.features);
  append_array(bytes, forest.thresholds);
  append_array(bytes, forest.leaves);
}

void append_scorer(std::string& bytes, const Network& network) {
  append_array(bytes, network.inputs);
  for (const Network::Layer& layer : network.hidden) {
    append_array(bytes, layer.weights);
    append_array(bytes, layer.biases);
  }
  append_array(bytes, network.output_weights);
  append_array(bytes, std::vector{network.output_bias});
}

bool is_sound(float weight) { return std::isfinite(weight); }

bool is_sound(const Network::Scaling& input) {
  return is_sound(input.low) && is_sound(input.high) && is_sound(input.centre) &&
         is_sound(input.factor);
}

class ArrayReader {
 public:
  ArrayReader(std::string_view bytes, std::string_view origin) : rest_(bytes), origin_(origin) {}

  template <typename T>
  std::vector<T> take(std::size_t count) {
    require(count <= rest_.size() / sizeof(T), "it has fewer numbers than its header says");
    std::vector<T> values(count);
    std::memcpy(values.data(), rest_.data(), count * sizeof(T));
    rest_.remove_prefix(count * sizeof(T));
    if constexpr (!std::is_integral_v<T>) {
      require(std::ranges::all_of(values, [](const T& value) { return is_sound(value); }),
              "a weight is not a number");
    }
    return values;
  }

  void finish() const { require(rest_.empty(), "it has more numbers than its header says"); }

  void require(bool holds, std::string_view otherwise) const {
    if (!holds) reject("{} is damaged: {}; copy or train it again", origin_, otherwise);
  }

 private:
  std::string_view rest_;
  std::string_view origin_;
};

std::int64_t count_in(const JsonView& value, std::int64_t most) {
  const std::int64_t count = value.integer();
  if (count < 1 || count > most) value.expected(fmt::format("1 to {}", most));
  return count;
}

template <typename Strings = std::vector<std::string>>
Strings strings_in(const JsonView& list) {
  Strings strings;
  for (const JsonView& item : list.items()) strings.insert(strings.end(), item.text());
  return strings;
}

ProblemCoverage::Range range_in(const JsonView& pair) {
  const std::vector<JsonView> ends = pair.items();
  if (ends.size() != 2) pair.expected("the least and the greatest size");
  return {ends[0].integer(), ends[1].integer()};
}

Forest forest_in(const JsonView& header, std::size_t features, ArrayReader& arrays) {
  Forest forest{.depth = static_cast<int>(count_in(header.at("depth"), Forest::max_depth))};
  const std::size_t trees = count_in(header.at("trees"), most_forest_trees);
  forest.features = arrays.take<std::uint8_t>(trees * forest.splits_per_tree());
  forest.thresholds = arrays.take<float>(trees * forest.splits_per_tree());
  forest.leaves = arrays.take<float>(trees * forest.leaves_per_tree());
  arrays.require(std::ranges::max(forest.features) < features, "a tree reads an unnamed feature");
  return forest;
}

Network network_in(const JsonView& header, std::size_t features, ArrayReader& arrays) {
  Network network{.inputs = arrays.take<Network::Scaling>(features)};
  std::size_t depth = features;
  for (const JsonView& item : header.at("widths").items()) {
    const std::size_t width = count_in(item, most_layer_width);
    if (width % dense_width_multiple != 0) item.expected("a multiple of 32");
    network.hidden.push_back({arrays.take<float>(depth * width), arrays.take<float>(width)});
    depth = width;
  }
  network.output_weights = arrays.take<float>(depth);
  network.output_bias = arrays.take<float>(1).front();
  return network;
}

/// Checks the first line, and returns what follows it.
std::string_view checked_body(std::string_view bytes, const std::string& origin) {
  const std::size_t line_end = std::min(bytes.find('\n'), bytes.size());
  const auto words = split(bytes.substr(0, std::min<std::size_t>(line_end, 100)), ' ');
  const auto version = words.size() > 1 ? to_integer(words[1]) : std::nullopt;
  if (!version || words[0] != model_magic) {
    reject("{} is not a Tilewise model; 'tilewise train' makes one", origin);
  }
  if (*version > RankerModel::format_version) {
    reject("{} is a version {} model, and this release reads up to version {}; upgrade Tilewise",
           origin, *version, RankerModel::format_version);
  }
  const std::string_view body = bytes.substr(std::min(line_end + 1, bytes.size()));
  ArrayReader(body, origin)
      .require(words.size() == 3 && words[2] == digest(body), "its checksum doesn't match");
  return body;
}

}  // namespace

std::string model_bytes(const RankerModel& model) {
  std::string body = header_json(model) + '\n';
  append_array(body, model.kernels.seen);
  std::visit([&](const auto& scorer) { append_scorer(body, scorer); }, model.scorer);
  return fmt::format("{} {} {}\n", model_magic, RankerModel::format_version, digest(body)) + body;
}

RankerModel parse_model(std::string_view bytes, const std::string& origin) {
  const std::string_view body = checked_body(bytes, origin);
  const std::string_view line = body.substr(0, body.find('\n'));
  const JsonDocument document(line, origin);
  const JsonView header = document.root();
  RankerModel model{
      .family = header.at("family").text(),
      .loss = header.at("loss").text(),
      .features = strings_in(header.at("features")),
      .problems = {strings_in<std::set<std::string>>(header.at("devices")),
                   strings_in<std::set<std::string>>(header.at("traits")), range_in(header.at("m")),
                   range_in(header.at("n")), range_in(header.at("k"))}};
  if (model.features.empty()) header.at("features").expected("at least one name");
  for (const JsonView& run : header.at("history").items()) {
    model.history.push_back({strings_in(run.at("data")), run.at("digest").text(),
                             run.at("problems").integer(), run.at("timings").integer(),
                             run.at("settings").text()});
  }

  ArrayReader arrays(body.substr(std::min(line.size() + 1, body.size())), origin);
  model.kernels.seen = arrays.take<std::uint16_t>(KernelCoverage::words);
  const std::string kind = header.at("kind").text();
  if (kind == "gbdt") {
    model.scorer = forest_in(header, model.features.size(), arrays);
  } else if (kind == "mlp") {
    model.scorer = network_in(header, model.features.size(), arrays);
  } else {
    header.at("kind").expected("gbdt or mlp");
  }
  arrays.finish();
  return model;
}

}  // namespace tilewise::selection
