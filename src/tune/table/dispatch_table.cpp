#include "tune/table/dispatch_table.hpp"

#include <algorithm>
#include <functional>

#include "base/error.hpp"
#include "base/hash.hpp"
#include "base/ranges.hpp"
#include "base/text.hpp"
#include "measure/machine.hpp"
#include "measure/spec_fields.hpp"
#include "store/encoding.hpp"

namespace tilewise {
namespace {

constexpr int table_version = 1;
constexpr const char* table_version_key = "tilewise_table";
constexpr std::size_t most_table_bytes = 16 * mebibyte;
constexpr std::size_t most_table_conditions = 200;

Variables named_values(const std::vector<std::string>& names, const std::vector<Value>& values) {
  Variables variables;
  for (std::size_t i = 0; i < names.size(); ++i) variables[names[i]] = values.at(i);
  return variables;
}

/// It survives any change of layout, of the keys' order, and of how numbers are spelled.
std::string checksum_of(const JsonView& json) {
  if (json.is_number()) return digest(fmt::format("{:a}", json.real()));
  if (!json.is_array() && !json.is_object()) return digest(encode_value(read_scalar(json)));
  std::vector<std::string> parts;
  if (json.is_array()) return Hasher().add_list(transformed(json.items(), checksum_of)).hex();
  for (const auto& [key, value] : json.members()) parts.push_back(checksum_of(value) + key);
  std::ranges::sort(parts);
  return Hasher().add("object").add_list(parts).hex();
}

std::string table_checksum(const JsonView& root) {
  Hasher hasher;
  for (const char* key : {"kernel", "sizes", "parameters", "devices"}) {
    hasher.add(checksum_of(root.at(key)));
  }
  return hasher.hex();
}

std::vector<Value> read_named_values(const JsonView& json, const std::vector<std::string>& names) {
  json.allow_keys({names.begin(), names.end()});
  const Variables given = read_variables(json);
  if (given.size() != names.size()) json.expected("a value for each of " + join(names, ", "));
  return transformed(names, [&](const std::string& name) { return given.at(name); });
}

std::size_t read_configuration_number(const JsonView& json, const DeviceTable& part) {
  if (json.integer() < 0 || json.integer() >= std::ssize(part.configurations)) {
    json.expected(
        fmt::format("the number of a configuration, below {}", part.configurations.size()));
  }
  return json.integer();
}

TableAxis read_axis(const JsonView& json) {
  if (const auto values = json.find("values")) {
    if (values->items().empty()) values->expected("at least one value");
    return {transformed(values->items(), read_scalar)};
  }
  TableAxis axis{{},
                 json.at("low").real(),
                 json.at("high").real(),
                 transformed(json.at("edges").items(), &JsonView::real)};
  if (axis.low <= 0 || axis.low > axis.high || !std::ranges::is_sorted(axis.edges)) {
    json.refuse("expected 0 < low <= high, and edges that rise");
  }
  return axis;
}

TableEntry read_entry(const JsonView& json, const DispatchTable& table, const DeviceTable& part) {
  TableEntry entry{read_named_values(json.at("size"), table.sizes),
                   read_configuration_number(json.at("configuration"), part),
                   {json.at("value").real(), json.at("low").real(), json.at("high").real()}};
  for (std::size_t i = 0; i < part.axes.size(); ++i) {
    const TableAxis& axis = part.axes[i];
    const Value& value = entry.size[i];
    const bool fits = axis.is_exact() ? std::ranges::count(axis.values, value) > 0
                                      : value >= axis.low && value <= axis.high;
    if (!fits) json.at("size").refuse(fmt::format("its {} is not on that axis", table.sizes[i]));
  }
  return entry;
}

DeviceTable read_device_table(const JsonView& json, const DispatchTable& table) {
  DeviceTable part{json.at("device").text(),
                   json.at("versions").text(),
                   json.at("metric").text(),
                   read_variables(json.at("timing")),
                   read_strings(json.at("conditions")),
                   read_variables(json.at("constants"))};
  if (part.conditions.size() > most_table_conditions) {
    json.at("conditions").expected(fmt::format("at most {}", most_table_conditions));
  }
  std::vector<std::string> known = names_with(table.sizes, part.constants);
  known.insert(known.end(), table.parameters.begin(), table.parameters.end());
  for (const JsonView& condition : json.at("conditions").items()) read_expression(condition, known);
  for (const JsonView& configuration : json.at("configurations").items()) {
    part.configurations.push_back(read_named_values(configuration, table.parameters));
  }
  double cells = 1;
  for (const std::string& name : table.sizes) {
    part.axes.push_back(read_axis(json.at("axes").at(name)));
    cells *= static_cast<double>(part.axes.back().steps());
  }
  for (const JsonView& entry : json.at("entries").items()) {
    part.entries.push_back(read_entry(entry, table, part));
  }
  if (part.entries.empty()) json.at("entries").expected("at least one entry");
  for (const JsonView& cell : json.at("cells").items()) {
    part.cells.push_back(transformed(cell.items(), [&](const JsonView& number) {
      return read_configuration_number(number, part);
    }));
  }
  if (static_cast<double>(part.cells.size()) != cells) {
    json.at("cells").refuse(
        fmt::format("the axes make {} cells, and it has {}", cells, part.cells.size()));
  }
  return part;
}

DispatchTable read_table(const JsonView& root) {
  DispatchTable table{root.at("kernel").text(), root.text_or("specification", ""),
                      read_strings(root.at("sizes")), read_strings(root.at("parameters"))};
  if (table.sizes.size() > most_table_sizes) {
    root.at("sizes").expected(fmt::format("at most {} names", most_table_sizes));
  }
  for (const JsonView& part : root.at("devices").items()) {
    table.devices.push_back(read_device_table(part, table));
  }
  if (table.devices.empty()) root.at("devices").expected("at least one device");
  if (const auto checksum = root.find("checksum");
      checksum && checksum->text() != table_checksum(root)) {
    checksum->refuse(
        "it doesn't match the content; if that was edited on purpose, remove this key");
  }
  return table;
}

/// A list with an item on each line.
std::string json_lines(const std::vector<std::string>& items, std::string_view indent) {
  return fmt::format("[\n{0}{1}]", indent, join(items, fmt::format(",\n{}", indent)));
}

std::string axis_json(const TableAxis& axis) {
  if (axis.is_exact()) return json_object({{"values", encode_value(Value(axis.values))}});
  const Value edges(Value::List(axis.edges.begin(), axis.edges.end()));
  return json_object({{"low", encode_value(axis.low)},
                      {"high", encode_value(axis.high)},
                      {"edges", encode_value(edges)}});
}

std::string device_table_json(const DispatchTable& table, const DeviceTable& part) {
  constexpr std::string_view indent = "        ";
  const auto configuration_json = [&](const Configuration& configuration) {
    return encode_variables(table.variables(configuration), table.parameters);
  };
  const auto entry_json = [&](const TableEntry& entry) {
    return json_object({{"size", encode_variables(table.size_of(entry), table.sizes)},
                        {"configuration", std::to_string(entry.configuration)},
                        {"value", encode_value(entry.figure.median)},
                        {"low", encode_value(entry.figure.low)},
                        {"high", encode_value(entry.figure.high)}});
  };
  const auto cell_json = [](const std::vector<std::size_t>& cell) {
    return encode_value(Value(Value::List(cell.begin(), cell.end())));
  };
  JsonMembers axes;
  for (std::size_t i = 0; i < part.axes.size(); ++i)
    axes.emplace_back(table.sizes[i], axis_json(part.axes[i]));
  std::string object = json_object(
      {{"device", json_string(part.device)},
       {"versions", json_string(part.versions)},
       {"metric", json_string(part.metric)},
       {"timing", encode_variables(part.timing)},
       {"conditions", encode_strings(part.conditions)},
       {"constants", encode_variables(part.constants)},
       {"configurations", json_lines(transformed(part.configurations, configuration_json), indent)},
       {"entries", json_lines(transformed(part.entries, entry_json), indent)},
       {"axes", json_object(axes)},
       {"cells", encode_each("[]", part.cells, cell_json)}},
      "      ");
  return object.insert(object.size() - 1, "    ");
}

/// A header's copy of the JSON, or else the text as it is.
std::string json_in(std::string_view text) {
  std::string copy;
  for (const std::string_view line : split(text, '\n')) {
    if (line.starts_with(table_copy_mark)) copy.append(line.substr(table_copy_mark.size())) += '\n';
  }
  return copy.empty() ? std::string(text) : copy;
}

[[noreturn]] void refuse_device(const DispatchTable& table, std::string_view instead) {
  const auto quoted = [](const DeviceTable& part) { return Value(part.device).repr(); };
  reject("the table{} is for {}, not for {}; tune on that device too, or name one of those",
         table.kernel.empty() ? "" : " of " + in_quotes(table.kernel),
         join(transformed(table.devices, quoted), " and "), instead);
}

}  // namespace

DispatchTable DispatchTable::read(const std::filesystem::path& path) {
  return parse(read_text(path, {.limit = most_table_bytes}), path.string());
}

DispatchTable DispatchTable::parse(std::string_view text, const std::string& origin) {
  if (text.find(table_version_key) == std::string_view::npos) {
    reject("{} is no dispatch table, or has lost its content; 'tilewise tune --table' writes one",
           origin);
  }
  std::int64_t version = 0;
  try {
    const JsonDocument document(json_in(text), origin);
    const JsonView stated = document.root().at(table_version_key);
    version = stated.integer();
    if (version < 1) stated.expected("a version from 1 on");
    if (version <= table_version) return read_table(document.root());
  } catch (const InputError& error) {
    reject("the table is damaged, so restore it, or remove it and tune again: {}", error.what());
  }
  reject("{} is a table of version {}, and this release reads up to {}; upgrade Tilewise", origin,
         version, table_version);
}

std::string DispatchTable::json() const {
  const auto part_json = [&](const DeviceTable& part) { return device_table_json(*this, part); };
  JsonMembers members{
      {table_version_key, std::to_string(table_version)},
      {"kernel", json_string(kernel)},
      {"specification", specification.empty() ? "null" : json_string(specification)},
      {"sizes", encode_strings(sizes)},
      {"parameters", encode_strings(parameters)},
      {"devices", json_lines(transformed(devices, part_json), "    ")}};
  const JsonDocument written(json_object(members), "the table");
  members.emplace_back("checksum", json_string(table_checksum(written.root())));
  return json_object(members, "  ") + '\n';
}

const DeviceTable& DispatchTable::on(const std::string& device) const {
  const auto found = std::ranges::find(devices, device, &DeviceTable::device);
  if (found == devices.end()) refuse_device(*this, Value(device).repr());
  return *found;
}

const DeviceTable& DispatchTable::on_this_machine() const {
  const std::vector<std::string> local = local_devices(transformed(devices, &DeviceTable::device));
  const auto found = std::ranges::find(devices, local.back(), &DeviceTable::device);
  if (found == devices.end()) refuse_device(*this, "this machine's " + join(local, " or "));
  return *found;
}

Variables DispatchTable::size_of(const TableEntry& entry) const {
  return named_values(sizes, entry.size);
}

Variables DispatchTable::variables(const Configuration& configuration) const {
  return named_values(parameters, configuration);
}

}  // namespace tilewise
