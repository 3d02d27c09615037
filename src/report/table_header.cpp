#include "report/table_header.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "base/error.hpp"
#include "base/ranges.hpp"
#include "base/text.hpp"
#include "measure/spec_fields.hpp"
#include "report/c_text.hpp"
#include "space/derived_expressions.hpp"
#include "tune/table/lookup.hpp"

namespace tilewise::report {
namespace {

using Lines = std::vector<std::string>;

constexpr std::string_view answer_source = R"(
enum class Status { tuned, estimated, out_of_range, unsuitable, other_device };

struct Answer {
  Status status;
  /// In `configurations`, or -1 if the table has no answer.
  int index = -1;

  constexpr explicit operator bool() const { return index >= 0; }
  constexpr const Configuration* operator->() const { return index < 0 ? nullptr : &configurations[index]; }
  constexpr const char* why() const {
    switch (status) {
      case Status::tuned: return "this size was tuned";
      case Status::estimated: return "this size is near those that were tuned";
      case Status::out_of_range: return "this size is far outside those that were tuned";
      case Status::unsuitable: return "no configuration in the table suits this size";
      default: return "the table was not tuned on this device";
    }
  }
};

namespace detail {

constexpr bool same(const char* a, const char* b) {
  if (a == nullptr) return false;
  while (*a != 0 && *a == *b) ++a, ++b;
  return *a == *b;
}

/// A row is a size's places on the axes, and then its configuration. The rows are sorted.
template <int Rows, int Width>
constexpr int find_tuned(const double (&rows)[Rows][Width], const double* size) {
  for (int low = 0, high = Rows; low < high;) {
    const int middle = (low + high) / 2;
    int axis = 0;
    while (axis < Width - 1 && rows[middle][axis] == size[axis]) ++axis;
    if (axis == Width - 1) return static_cast<int>(rows[middle][axis]);
    if (rows[middle][axis] < size[axis]) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return -1;
}
)";

constexpr std::string_view arithmetic_source = R"(
constexpr double abs(double x) { return x < 0 ? -x : x; }
constexpr double min(double a, double b) { return b < a ? b : a; }
constexpr double max(double a, double b) { return a < b ? b : a; }
constexpr double trunc(double x) { return abs(x) < 9e18 ? double((long long)x) : x; }
constexpr double floor(double x) { return trunc(x) > x ? trunc(x) - 1 : trunc(x); }
constexpr double ceil(double x) { return -floor(-x); }
constexpr double mod(double a, double b) { return a - b * floor(a / b); }
constexpr double pow(double x, int n) { return n == 0 ? 1 : x * pow(x, n - 1); }
)";

/// Identifiers for users' names, none of them a keyword, a name in `taken` or the same as another.
Lines c_identifiers(const Lines& names, std::set<std::string> taken) {
  constexpr std::string_view keywords =
      "alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t "
      "char16_t "
      "char32_t class co_await co_return co_yield compl concept const const_cast consteval "
      "constexpr "
      "constinit continue decltype default delete do double dynamic_cast else enum explicit export "
      "extern false float for friend goto if inline int linux long mutable namespace new noexcept "
      "not not_eq nullptr operator or or_eq private protected public register reinterpret_cast "
      "requires return short signed sizeof static static_assert static_cast struct switch template "
      "this thread_local throw true try typedef typeid typename typeof union unix unsigned using "
      "virtual void volatile wchar_t while xor xor_eq Answer Configuration Status detail";
  for (const std::string_view keyword : split(keywords, ' ')) taken.emplace(keyword);
  Lines identifiers;
  for (const std::string& name : names) {
    std::string identifier = macro_name(name);
    while (!taken.insert(identifier).second) identifier += '_';
    identifiers.push_back(identifier);
  }
  return identifiers;
}

/// The C++ type that holds all the values that a parameter has in a table.
class ColumnType {
 public:
  explicit ColumnType(std::span<const Value> values) {
    const auto all = [&](auto is) { return std::ranges::all_of(values, is); };
    const auto is_like_the_first = [&](const Value& value) {
      return value.is_list() && value.as_list().size() == values[0].as_list().size() &&
             !value.as_list().empty() && std::ranges::all_of(value.as_list(), &Value::is_integer);
    };
    if (all([](const Value& value) { return value.kind() == Value::Kind::boolean; })) {
      name_ = "bool";
    } else if (all([](const Value& value) {
                 return value.is_integer() && value > INT32_MIN && value <= INT32_MAX;
               })) {
      name_ = "int";
    } else if (all(&Value::is_number)) {
      name_ = all(&Value::is_integer) ? "long long" : "double";
    } else if (all(is_like_the_first)) {
      name_ = "long long";
      length_ = values[0].as_list().size();
    }
  }

  std::string member(const std::string& identifier) const {
    return fmt::format("  {} {}{};", name_, identifier,
                       length_ > 0 ? fmt::format("[{}]", length_) : "");
  }

  std::string literal(const Value& value) const {
    if (length_ > 0) return fmt::format("{{{}}}", value.text());
    if (name_ == "bool") return value.truthy() ? "true" : "false";
    if (name_ == "double") return Value(value.as_real()).repr();
    if (name_ != "const char*") return value.text();
    return value.kind() == Value::Kind::none ? "nullptr" : c_string(value.text());
  }

 private:
  std::string name_ = "const char*";
  std::size_t length_ = 0;
};

class TableHeaderWriter {
 public:
  explicit TableHeaderWriter(const DispatchTable& table) : table_(table) {
    for (std::size_t i = 0; i < table.sizes.size(); ++i) {
      is_text_.push_back(std::ranges::any_of(table.devices, [&](const DeviceTable& part) {
        return !std::ranges::all_of(part.axes[i].values, &Value::is_number);
      }));
    }
    sizes_ = c_identifiers(table.sizes, {"device", "extrapolate", "size"});
  }

  std::string write(const std::string& name_space) {
    add("// Tilewise's dispatch table for {}. Tune again to change it.\n#pragma once\n",
        c_string(table_.kernel));
    const std::string name = c_identifiers({name_space}, {"std", "main"}).front();
    add("namespace {} {{\n", name);
    add_configurations();
    text_ += answer_source;
    const auto has_conditions = [](const DeviceTable& part) { return !part.conditions.empty(); };
    if (std::ranges::any_of(table_.devices, has_conditions)) text_ += arithmetic_source;
    std::size_t first = 0;
    for (std::size_t i = 0; i < table_.devices.size(); ++i) {
      add_device(i, first);
      first += table_.devices[i].configurations.size();
    }
    add("\n}}  // namespace detail\n");
    add_lookup();
    add("\n}}  // namespace {}\n\n// The same table, for 'tilewise tune --check' and later "
        "searches:",
        name);
    const std::string json = table_.json();
    for (const std::string_view line : split(trim(json), '\n')) add("{}{}", table_copy_mark, line);
    return std::move(text_);
  }

 private:
  template <typename... Args>
  void add(fmt::format_string<Args...> line, Args&&... args) {
    text_ += fmt::format(line, std::forward<Args>(args)...) + '\n';
  }

  static std::string real(double value) { return Value(value).repr(); }

  void add_configurations() {
    std::vector<Configuration> all;
    for (const DeviceTable& part : table_.devices) {
      all.insert(all.end(), part.configurations.begin(), part.configurations.end());
    }
    const Lines members = c_identifiers(table_.parameters, {});
    std::vector<ColumnType> types;
    add("struct Configuration {{");
    for (std::size_t i = 0; i < members.size(); ++i) {
      types.emplace_back(transformed(all, [&](const Configuration& values) { return values[i]; }));
      add("{}", types.back().member(members[i]));
    }
    add("}};\n\ninline constexpr int configuration_count = {};", all.size());
    add("inline constexpr Configuration configurations[] = {{");
    for (const Configuration& values : all) {
      const auto literal = [&](std::size_t i) { return types[i].literal(values[i]); };
      add("    {{{}}},", join(transformed(indices(values.size()), literal), ", "));
    }
    add("}};");
  }

  /// The sizes, each with a comma after it.
  std::string parameter_list() const {
    std::string list;
    for (std::size_t i = 0; i < sizes_.size(); ++i) {
      list += fmt::format("{} {}, ", is_text_[i] ? "const char*" : "double", sizes_[i]);
    }
    return list;
  }

  /// A magnitude, or the number of an exact value, which is -1 for any other.
  std::string place_source(const TableAxis& axis, std::size_t i) const {
    if (!axis.is_exact()) return sizes_[i];
    std::string chain;
    for (std::size_t step = 0; step < axis.values.size(); ++step) {
      const Value& value = axis.values[step];
      chain += is_text_[i] ? fmt::format("detail::same({}, {})", sizes_[i], c_string(value.text()))
                           : fmt::format("{} == {}", sizes_[i], real(value.as_real()));
      chain += fmt::format(" ? {}.0 : ", step);
    }
    return chain + "-1.0";
  }

  /// `first` is the number of its first configuration among all devices'.
  void add_device(std::size_t number, std::size_t first) {
    const DeviceTable& part = table_.devices[number];
    const TableLookup lookup(table_, part);
    add("\n// {}\nnamespace device{} {{\n\ninline constexpr double tuned[][{}] = {{",
        c_string(part.device), number, sizes_.size() + 1);
    for (const TableLookup::Key& key : lookup.keys()) {
      Lines row = transformed(key.places, real);
      row.push_back(std::to_string(first + key.configuration));
      add("    {{{}}},", join(row, ", "));
    }
    add("}};");
    add_cells(part, first);
    if (!part.conditions.empty()) add_conditions(lookup, first);
    add("\nconstexpr Answer lookup(const double* size, [[maybe_unused]] bool extrapolate) {{\n  "
        "int cell = 0;");
    for (std::size_t i = 0; i < part.axes.size(); ++i) add_step(part.axes[i], i);
    add("  if (const int index = find_tuned(tuned, size); index >= 0) return {{Status::tuned, "
        "index}};");
    add("  for (const int index : cells[cell]) {{");
    add("    if (index >= 0{}) return {{Status::estimated, index}};",
        part.conditions.empty() ? "" : " && allows(index, size)");
    add("  }}\n  return {{Status::unsuitable}};\n}}\n\n}}  // namespace device{}", number);
  }

  void add_step(const TableAxis& axis, std::size_t i) {
    std::string step = fmt::format("static_cast<int>(size[{}])", i);
    if (axis.is_exact()) {
      add("  if (size[{}] < 0) return {{Status::out_of_range}};", i);
    } else {
      add("  if (!(extrapolate ? size[{0}] > 0 : size[{0}] >= {1} && size[{0}] <= {2})) return "
          "{{Status::out_of_range}};",
          i, real(axis.low / table_reach), real(axis.high * table_reach));
      step = "0";
      for (const double edge : axis.edges) step += fmt::format(" + (size[{}] > {})", i, real(edge));
    }
    add("  cell = cell * {} + {};", axis.steps(), step);
  }

  void add_cells(const DeviceTable& part, std::size_t first) {
    constexpr std::size_t cells_a_line = 16;
    std::size_t depth = 1;
    for (const auto& cell : part.cells) depth = std::max(depth, cell.size());
    text_ += fmt::format("inline constexpr int cells[][{}] = {{", depth);
    for (std::size_t i = 0; i < part.cells.size(); ++i) {
      Lines choices = transformed(
          part.cells[i], [&](std::size_t choice) { return std::to_string(first + choice); });
      choices.resize(depth, "-1");
      text_ +=
          fmt::format("{}{{{}}},", i % cells_a_line == 0 ? "\n    " : " ", join(choices, ", "));
    }
    add("\n}};");
  }

  /// C++ can't compare text with numbers, so each kind of problem has its own line.
  void add_conditions(const TableLookup& lookup, std::size_t first) {
    const DeviceTable& part = lookup.part();
    std::map<std::string, Variables> kinds;
    for (const TableLookup::Key& key : lookup.keys()) {
      std::string test;
      Variables kind;
      for (std::size_t i = 0; i < part.axes.size(); ++i) {
        if (!part.axes[i].is_exact()) continue;
        test += fmt::format("size[{}] == {} && ", i, key.places[i]);
        kind[table_.sizes[i]] = part.axes[i].values[static_cast<std::size_t>(key.places[i])];
      }
      kinds[test] = kind;
    }
    add("\nconstexpr bool allows(int index, [[maybe_unused]] const double* size) {{\n  switch "
        "(index) {{");
    for (std::size_t i = 0; i < part.configurations.size(); ++i) {
      Lines cases;
      for (const auto& kind : kinds) {
        const auto source = [&](const Expression& condition) {
          return c_condition(with_constants(condition, kind.second), table_.sizes);
        };
        cases.push_back(fmt::format("({}{})", kind.first,
                                    join(transformed(lookup.conditions(i), source), " && ")));
      }
      add("    case {}: return {};", first + i, join(cases, " || "));
    }
    add("    default: return false;\n  }}\n}}");
  }

  void add_lookup() {
    add("/// `device` is the name that the driver gives it. With `extrapolate`, no size is too "
        "far.");
    add("constexpr Answer lookup(const char* device, {}bool extrapolate = false) {{",
        parameter_list());
    for (std::size_t number = 0; number < table_.devices.size(); ++number) {
      const DeviceTable& part = table_.devices[number];
      Lines places = transformed(indices(sizes_.size()),
                                 [&](std::size_t i) { return place_source(part.axes[i], i); });
      if (places.empty()) places = {"0"};
      add("  if (detail::same(device, {})) {{\n    const double size[] = {{{}}};",
          c_string(part.device), join(places, ", "));
      add("    return detail::device{}::lookup(size, extrapolate);\n  }}", number);
    }
    add("  return {{Status::other_device}};\n}}");
  }

  const DispatchTable& table_;
  std::vector<bool> is_text_;
  Lines sizes_;
  std::string text_;
};

}  // namespace

std::string table_header(const DispatchTable& table, const std::string& name_space) {
  return TableHeaderWriter(table).write(name_space);
}

}  // namespace tilewise::report
