#include "device/description.hpp"

#include <fmt/format.h>

#include <filesystem>

#include "base/embedded.hpp"
#include "base/error.hpp"
#include "base/json.hpp"
#include "base/log.hpp"
#include "base/text.hpp"

namespace tilewise {

std::span<const EmbeddedFile> device_files();

namespace {

constexpr int device_format_version = 1;

constexpr NamedConstant<Rates> rate_fields[] = {{"clock_ghz", &Rates::clock_ghz},
                                                {"tensor_tflops", &Rates::tensor_tflops},
                                                {"dram_gb_per_s", &Rates::dram_gb_per_s},
                                                {"l2_gb_per_s", &Rates::l2_gb_per_s},
                                                {"dram_latency_ns", &Rates::dram_latency_ns},
                                                {"l2_latency_ns", &Rates::l2_latency_ns},
                                                {"launch_us", &Rates::launch_us}};

std::int64_t whole_between(const JsonView& value, std::int64_t low, std::int64_t high) {
  const std::int64_t number = value.integer();
  if (number < low || number > high) value.expected(fmt::format("{} to {}", low, high));
  return number;
}

/// With `all`, exactly the fields must be there. Otherwise a missing one keeps its value, and an
/// unknown one may be another release's.
template <typename Owner>
void read_constants(const JsonView& object, std::span<const NamedConstant<Owner>> fields, bool all,
                    Owner& owner) {
  std::vector<std::string_view> names;
  for (const auto& field : fields) names.push_back(field.name);
  try {
    object.allow_keys(names);
  } catch (const InputError& error) {
    if (all) throw;
    warn("{}; it is ignored", error.what());
  }
  for (const auto& field : fields) {
    if (!all && !object.find(field.name)) continue;
    const JsonView value = object.at(field.name);
    if (value.real() < 1e-6 || value.real() > 1e6) value.expected("a number from 1e-6 to 1e6");
    owner.*field.member = value.real();
  }
}

template <typename Owner>
std::string constants_json(std::span<const NamedConstant<Owner>> fields, const Owner& owner) {
  std::vector<std::string> lines;
  for (const auto& field : fields) {
    lines.push_back(fmt::format("    \"{}\": {:.5g}", field.name, owner.*field.member));
  }
  return "{\n" + join(lines, ",\n") + "\n  }";
}

void read_clusters(const JsonView& root, DeviceDescription& device) {
  device.clusters[0][0] = device.sms;
  device.clusters[1][0] = 2 * device.sms;
  const std::optional<JsonView> table = root.find("resident_clusters");
  if (!table) return;
  const std::vector<JsonView> rows = table->items();
  if (rows.size() != device.clusters.size())
    table->expected("a list for one block an SM, and for two");
  for (std::size_t row = 0; row < rows.size(); ++row) {
    const std::vector<JsonView> counts = rows[row].items();
    if (counts.size() != DeviceDescription::largest_cluster) rows[row].expected("8 counts");
    for (std::size_t i = 0; i < counts.size(); ++i) {
      const auto most = static_cast<std::int64_t>((row + 1) * device.sms / (i + 1));
      const int least = row == 0 ? (i == 0 ? 1 : 0) : device.clusters[0][i];
      device.clusters[row][i] = static_cast<int>(whole_between(counts[i], least, most));
    }
  }
}

}  // namespace

DeviceDescription parse_device(std::string_view json, const std::string& origin) {
  const JsonDocument document(json, origin);
  const JsonView root = document.root();
  if (root.at("format").integer() != device_format_version) {
    root.at("format").expected("format 1; a later one needs a newer Tilewise");
  }
  root.allow_keys({"format", "name", "product", "source", "compute_capability", "sms",
                   "shared_bytes_per_sm", "l2_bytes", "resident_clusters", "rates", "costs"});
  const std::string source = root.at("source").text();
  if (source != "measured" && source != "datasheet") {
    root.at("source").expected("\"measured\" or \"datasheet\"");
  }
  DeviceDescription device{
      .name = root.at("name").text(),
      .product = root.text_or("product", ""),
      .measured = source == "measured",
      .compute_capability = static_cast<int>(whole_between(root.at("compute_capability"), 30, 999)),
      .sms = static_cast<int>(whole_between(root.at("sms"), 1, 4096)),
      .shared_bytes_per_sm =
          static_cast<int>(whole_between(root.at("shared_bytes_per_sm"), 48 << 10, 1 << 20)),
      .l2_bytes = whole_between(root.at("l2_bytes"), 1 << 16, std::int64_t{1} << 36)};
  read_clusters(root, device);
  read_constants<Rates>(root.at("rates"), rate_fields, true, device.rates);
  if (const auto costs = root.find("costs")) {
    read_constants(*costs, cost_fields(), false, device.costs);
  }
  return device;
}

std::string device_json(const DeviceDescription& device) {
  const auto& [alone, paired] = device.clusters;
  JsonMembers members{{"format", std::to_string(device_format_version)},
                      {"name", json_string(device.name)},
                      {"product", json_string(device.product)},
                      {"source", json_string(device.measured ? "measured" : "datasheet")},
                      {"compute_capability", std::to_string(device.compute_capability)},
                      {"sms", std::to_string(device.sms)},
                      {"shared_bytes_per_sm", std::to_string(device.shared_bytes_per_sm)},
                      {"l2_bytes", std::to_string(device.l2_bytes)},
                      {"resident_clusters", fmt::format("[[{}], [{}]]", fmt::join(alone, ", "),
                                                        fmt::join(paired, ", "))},
                      {"rates", constants_json<Rates>(rate_fields, device.rates)}};
  if (device.costs != Costs{})
    members.emplace_back("costs", constants_json(cost_fields(), device.costs));
  return json_object(members, "  ") + '\n';
}

std::span<const DeviceDescription> known_devices() {
  static const std::vector<DeviceDescription> devices = [] {
    std::vector<DeviceDescription> all;
    for (const EmbeddedFile& file : device_files()) {
      all.push_back(parse_device(file.content, std::string(file.name)));
    }
    return all;
  }();
  return devices;
}

DeviceDescription find_device(std::string_view name_or_file) {
  std::vector<std::string> names;
  for (const DeviceDescription& device : known_devices()) {
    if (device.name == lower(trim(name_or_file))) return device;
    names.push_back(device.name);
  }
  const std::filesystem::path path(name_or_file);
  std::error_code ignored;
  if (path.extension() != ".json" && !std::filesystem::exists(path, ignored)) {
    reject(
        "unknown device {}; expected one of {}, or a JSON file from 'tilewise device --calibrate'",
        in_quotes(name_or_file), join(names, ", "));
  }
  return parse_device(read_text(path, {.limit = mebibyte}), path.string());
}

}  // namespace tilewise
