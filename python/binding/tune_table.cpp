#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "base/ranges.hpp"
#include "base/text.hpp"
#include "tune/table/lookup.hpp"
#include "tune_parts.hpp"

namespace tilewise::python {
namespace {

class BoundTable {
 public:
  BoundTable(const std::string& path, const std::optional<std::string>& device, bool extrapolates)
      : table_(DispatchTable::read(path)),
        lookup_(table_, device ? table_.on(*device) : table_.on_this_machine(), extrapolates),
        names_(transformed(table_.sizes, text_to_python)) {
    for (const Configuration& configuration : lookup_.part().configurations) {
      configurations_.push_back(to_python(table_.variables(configuration), table_.parameters));
    }
  }

  nb::object lookup(const nb::kwargs& given) const { return copy_of(lookup_.at(size_from(given))); }

  nb::object get(const nb::kwargs& given) const {
    const std::optional<std::size_t> found = lookup_.find(size_from(given));
    return found ? copy_of(*found) : nb::none();
  }

  /// The device, the sizes' names, the configurations, and each entry's size and configuration.
  nb::tuple content() const {
    const auto entry_fields = [&](const TableEntry& entry) {
      return nb::make_tuple(to_python(table_.size_of(entry), table_.sizes),
                            copy_of(entry.configuration));
    };
    const auto copy = [&](std::size_t number) { return copy_of(number); };
    return nb::make_tuple(text_to_python(lookup_.part().device), names_,
                          transformed(indices(configurations_.size()), copy),
                          transformed(lookup_.part().entries, entry_fields));
  }

 private:
  nb::object copy_of(std::size_t configuration) const {
    return nb::steal(PyDict_Copy(configurations_[configuration].ptr()));
  }

  /// A size that was tuned at one value may be left out.
  std::vector<Value> size_from(const nb::kwargs& given) const {
    std::vector<Value> size;
    size.reserve(names_.size());
    std::size_t found = 0;
    for (std::size_t i = 0; i < names_.size(); ++i) {
      const TableAxis& axis = lookup_.part().axes[i];
      if (PyObject* value = PyDict_GetItem(given.ptr(), names_[i].ptr())) {
        size.push_back(value_from(value));
        ++found;
      } else if (axis.is_exact() ? axis.values.size() == 1 : axis.low == axis.high) {
        size.push_back(lookup_.part().entries.front().size[i]);
      }
    }
    if (size.size() == names_.size() && found == given.size()) return size;
    throw nb::type_error(fmt::format("the table takes {}, and was given {}",
                                     names_.empty() ? "no size" : join(table_.sizes, ", "),
                                     nb::repr(given).c_str())
                             .c_str());
  }

  DispatchTable table_;
  TableLookup lookup_;
  std::vector<nb::object> names_;
  std::vector<nb::dict> configurations_;
};

}  // namespace

void bind_table(nb::module_& module) {
  nb::class_<BoundTable>(module, "Table")
      .def(nb::init<const std::string&, const std::optional<std::string>&, bool>(), nb::arg(),
           nb::arg().none(), nb::arg())
      .def("lookup", &BoundTable::lookup,
           "The configuration for a size. Raises InputError, saying why, if there is none.")
      .def("get", &BoundTable::get, "The configuration for a size, or None.")
      .def("_content", &BoundTable::content);
}

}  // namespace tilewise::python
