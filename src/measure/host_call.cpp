#include "measure/host_call.hpp"

#include <algorithm>
#include <cctype>

#include "base/error.hpp"
#include "base/text.hpp"

namespace tilewise {
namespace {

using Words = std::vector<std::string>;

std::string c_type_of(const KernelArgument& scalar) {
  const ElementType& type = scalar.type;
  if (type.lanes == 1 && type.is_integer()) {
    const bool is_signed = type.kind == ElementType::Kind::signed_integer;
    return fmt::format("__{}INT{}_TYPE__", is_signed ? "" : "U", 8 * type.bytes);
  }
  if (type.lanes == 1 && type.kind == ElementType::Kind::single) return "float";
  if (type.lanes == 1 && type.kind == ElementType::Kind::real) return "double";
  reject("{} can't be passed by value; make it an integer, a float, a double or a Vector",
         in_quotes(scalar.name));
}

std::string c_family_call(const KernelSpec& spec, const KernelProgram& function) {
  const bool is_cpp = spec.language == KernelSpec::Language::cpp;
  Words passed;
  for (const std::size_t place : function.arguments) {
    const KernelArgument& argument = spec.arguments[place];
    const std::string address = fmt::format("tilewise_at[{}]", passed.size());
    if (argument.memory == KernelArgument::Memory::scalar) {
      passed.push_back(fmt::format("*({}*){}", c_type_of(argument), address));
    } else {
      passed.push_back(is_cpp ? fmt::format("TilewiseAddress{{{}}}", address) : address);
    }
  }
  constexpr std::string_view cpp_prelude = R"(struct TilewiseAddress {
  void* tilewise_address;
  template <class Tilewise> operator Tilewise*() const { return (Tilewise*)tilewise_address; }
};
extern "C" )";
  // Unless it is kept, a result that nothing reads lets the compiler drop the work.
  return fmt::format(
      "#line 1 \"the call\"\n{}__attribute__((optimize(\"O0\"), optnone)) "
      "void {}(void** tilewise_at) {{ {}({}); }}\n",
      is_cpp ? cpp_prelude : "", host_entry, function.name, join(passed, ", "));
}

/// Each statement's words, in lower case, and its brackets, quoted texts and "::".
std::vector<Words> fortran_statements(std::string_view source) {
  const auto is_in_word = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; };
  std::vector<Words> statements(1);
  for (std::string_view line : split(source, '\n')) {
    line = trim(line.substr(0, line.find('!')));
    for (std::size_t at = 0, end = 0; at < line.size(); at = std::max(end, at + 1)) {
      if (is_in_word(line[at])) {
        end = std::find_if_not(line.begin() + at, line.end(), is_in_word) - line.begin();
        statements.back().push_back(lower(line.substr(at, end - at)));
      } else if (line[at] == '"' || line[at] == '\'') {
        end = std::min(line.find(line[at], at + 1), line.size()) + 1;
        statements.back().emplace_back(line.substr(at + 1, end - at - 2));
      } else if (line[at] == '(' || line[at] == ')') {
        statements.back().emplace_back(1, line[at]);
      } else if (line.substr(at).starts_with("::")) {
        statements.back().emplace_back("::");
      }
    }
    if (!line.ends_with('&') && !statements.back().empty()) statements.emplace_back();
  }
  statements.pop_back();
  return statements;
}

struct FortranProcedure {
  std::string symbol;
  Words dummies;
  Words by_value;
};

/// gfortran's name for it, unless `suffix`, which follows its arguments, binds it to C.
std::string fortran_symbol(const std::string& name, const std::string& module,
                           std::span<const std::string> suffix) {
  const auto bind = std::ranges::find(suffix, "bind");
  if (bind == suffix.end()) {
    return module.empty() ? name + '_' : fmt::format("__{}_MOD_{}", module, name);
  }
  const auto label = std::find(bind, suffix.end() - 1, "name");
  return label == suffix.end() - 1 ? name : label[1];
}

FortranProcedure find_procedure(const KernelProgram& function) {
  const std::string name = lower(function.name);
  const auto is_procedure = [](const std::string& word) {
    return word == "subroutine" || word == "function";
  };
  std::string module;
  std::optional<FortranProcedure> found;
  for (const Words& words : fortran_statements(function.source)) {
    const auto kind = std::ranges::find_if(words, is_procedure);
    if (found && (kind != words.end() || words == Words{"end"})) break;
    if (found) {
      const auto names = std::ranges::find(words, "::");
      if (std::find(words.begin(), names, "value") == names) continue;
      found->by_value.insert(found->by_value.end(), names, words.end());
    } else if (words.size() == 2 && words[0] == "module") {
      module = words[1];
    } else if (words.size() > 1 && words[0] == "end" && words[1] == "module") {
      module.clear();
    } else if (words.end() - kind > 2 && kind[1] == name && kind[2] == "(") {
      const auto close = std::find(kind + 3, words.end(), ")");
      found = {fortran_symbol(name, module, {close, words.end()}), {kind + 3, close}};
    }
  }
  if (found) return *found;
  reject("{} has no subroutine or function {}", function.file.filename().string(),
         in_quotes(function.name));
}

std::string fortran_call(const KernelSpec& spec, const KernelProgram& function) {
  const FortranProcedure procedure = find_procedure(function);
  if (procedure.dummies.size() != function.arguments.size()) {
    reject("{} takes {} arguments, and is given {}", in_quotes(function.name),
           procedure.dummies.size(), function.arguments.size());
  }
  Words types;
  Words passed;
  for (std::size_t i = 0; i < procedure.dummies.size(); ++i) {
    const bool is_by_value = std::ranges::count(procedure.by_value, procedure.dummies[i]) > 0;
    types.push_back(is_by_value ? c_type_of(spec.arguments[function.arguments[i]]) : "void*");
    passed.push_back(is_by_value ? fmt::format("*({}*)at[{}]", types.back(), i)
                                 : fmt::format("at[{}]", i));
  }
  return fmt::format("void {0}({1});\nvoid {2}(void** at) {{ {0}({3}); }}\n", procedure.symbol,
                     join(types, ", "), host_entry, join(passed, ", "));
}

}  // namespace

std::string host_call_source(const KernelSpec& spec, const KernelProgram& function) {
  return spec.language == KernelSpec::Language::fortran ? fortran_call(spec, function)
                                                        : c_family_call(spec, function);
}

}  // namespace tilewise
