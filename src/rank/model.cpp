#include "rank/model.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

#include "base/error.hpp"
#include "base/hash.hpp"
#include "base/json.hpp"
#include "base/text.hpp"
#include "rank/dense.hpp"

namespace tilewise::ranking {
namespace {

static_assert(std::endian::native == std::endian::little, "the arrays are stored as in memory");

constexpr std::string_view model_magic = "tilewise-ranker";
constexpr std::int64_t most_layer_width = 4096;
constexpr std::int64_t most_forest_trees = 1'000'000;

std::string run_json(const TrainingRun& run) {
  return json_object({{"data", encode_each("[]", run.data, json_string)},
                      {"digest", json_string(run.digest)},
                      {"problems", std::to_string(run.problems)},
                      {"timings", std::to_string(run.timings)},
                      {"settings", json_string(run.settings)}});
}

std::string header_json(const Model& model) {
  JsonMembers header{{"family", json_string(model.family)},
                     {"kind", json_string(kind_name(model.kind()))}};
  if (const auto* forest = std::get_if<Forest>(&model.scorer)) {
    header.emplace_back("trees", std::to_string(forest->trees()));
    header.emplace_back("depth", std::to_string(forest->depth));
  } else {
    const auto width = [](const Network::Layer& layer) { return std::to_string(layer.width()); };
    header.emplace_back("widths", encode_each("[]", std::get<Network>(model.scorer).hidden, width));
  }
  header.emplace_back("loss", json_string(model.loss));
  header.emplace_back("devices", encode_each("[]", model.problems.devices, json_string));
  header.emplace_back("traits", encode_each("[]", model.problems.traits, json_string));
  for (const auto& [size, low, high] : model.problems.ranges)
    header.emplace_back(size, fmt::format("[{},{}]", low, high));
  header.emplace_back("history", encode_each("[]", model.history, run_json));
  header.emplace_back("features", encode_each("[]", model.features, json_string));
  return json_object(header);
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

/// Each size has a member of its own, with its least and its greatest value.
std::vector<ProblemCoverage::Range> ranges_in(const JsonView& header) {
  const std::set<std::string> other_lists{"widths", "devices", "traits", "history", "features"};
  std::vector<ProblemCoverage::Range> ranges;
  for (const auto& [size, value] : header.members()) {
    if (!value.is_array() || other_lists.contains(size)) continue;
    const std::vector<JsonView> ends = value.items();
    if (ends.size() != 2) value.expected("the least and the greatest size");
    ranges.push_back({size, ends[0].integer(), ends[1].integer()});
  }
  return ranges;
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
  if (*version > Model::format_version) {
    reject("{} is a version {} model, and this release reads up to version {}; upgrade Tilewise",
           origin, *version, Model::format_version);
  }
  const std::string_view body = bytes.substr(std::min(line_end + 1, bytes.size()));
  ArrayReader(body, origin)
      .require(words.size() == 3 && words[2] == digest(body), "its checksum doesn't match");
  return body;
}

}  // namespace

std::string model_bytes(const Model& model) {
  std::string body = header_json(model) + '\n';
  append_array(body, model.kernels.seen);
  std::visit([&](const auto& scorer) { append_scorer(body, scorer); }, model.scorer);
  return fmt::format("{} {} {}\n", model_magic, Model::format_version, digest(body)) + body;
}

Model parse_model(std::string_view bytes, const std::string& origin) {
  const std::string_view body = checked_body(bytes, origin);
  const std::string_view line = body.substr(0, body.find('\n'));
  const JsonDocument document(line, origin);
  const JsonView header = document.root();
  Model model{
      .family = header.at("family").text(),
      .loss = header.at("loss").text(),
      .features = strings_in(header.at("features")),
      .problems = {strings_in<std::set<std::string>>(header.at("devices")),
                   strings_in<std::set<std::string>>(header.at("traits")), ranges_in(header)}};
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

}  // namespace tilewise::ranking
