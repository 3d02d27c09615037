// Choosing any Triton kernel's configuration from its IR, and keeping what was timed.

#include <nanobind/ndarray.h>
#include <nanobind/stl/array.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <cmath>

#include "base/error.hpp"
#include "jit/device_state.hpp"
#include "keywords.hpp"
#include "ops/triton_ir/choice.hpp"
#include "store/store.hpp"
#include "store/timestamp.hpp"

namespace tilewise::python {
namespace {

namespace ir = triton_ir;
using Handle = ir::WalkedOperation::Handle;
using TypedValues = std::vector<ir::WalkedOperation::Typed>;

// In the order of the members of WalkedOperation and WalkedBlock.
using OperationFields =
    std::tuple<std::string, Handle, std::vector<Handle>, TypedValues, std::vector<Handle>>;
using BlockFields = std::tuple<Handle, Handle, TypedValues>;

void construct_code(ir::Code* code, std::vector<OperationFields> operation_fields,
                    std::vector<BlockFields> block_fields, const std::string& printed) {
  std::vector<ir::WalkedOperation> operations;
  for (auto& [name, block, operands, results, regions] : operation_fields) {
    operations.push_back(
        {std::move(name), block, std::move(operands), std::move(results), std::move(regions)});
  }
  std::vector<ir::WalkedBlock> blocks;
  for (auto& [block, region, arguments] : block_fields)
    blocks.push_back({block, region, std::move(arguments)});
  new (code) ir::Code(ir::read_program(operations, blocks, printed));
}

struct Traced {
  const ir::Code* code;
  ir::Trace trace;
};

using Contents = nb::ndarray<const std::int64_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>;

/// `numbers` has a tensor's bytes, or a scalar's value.
Traced trace_code(const ir::Code& code, const ir::Grid& grid, const std::vector<double>& numbers,
                  const std::map<std::size_t, Contents>& contents) {
  const ir::Program& program = code.tracer.program();
  std::vector<ir::Argument> arguments;
  for (const double number : numbers) arguments.push_back({.value = number});
  for (std::size_t i = 0; i < std::min(numbers.size(), program.parameters().size()); ++i) {
    if (program.type(program.parameters()[i]).kind >= ir::Type::Kind::pointer)
      arguments[i] = {.bytes = numbers[i]};
  }
  for (const auto& [place, array] : contents)
    arguments.at(place).contents = {array.data(), array.size()};
  return {&code, code.tracer.trace(arguments, grid)};
}

/// A GPU, and what ranks for it.
struct Judge {
  Judge(const std::optional<std::string>& name, const std::string& selector)
      : device((name ? Device::named(*name) : Device::local()).state().description) {
    if (selector == "auto") ranker = ops::Ranker::built_in(ir::family());
    if (selector != "auto" && selector != "analytical")
      ranker = ops::Ranker::named(ir::family(), selector);
  }

  DeviceDescription device;
  ops::Ranker::Shared ranker;
};

/// A trace, and then the members of Configuration.
using ConfigurationFields = std::tuple<const Traced*, std::vector<int>, int, int, int, int>;

ir::Choice choose_among(const Judge& judge, const std::vector<ConfigurationFields>& candidates) {
  std::vector<ir::Configuration> all;
  for (const auto& [traced, settings, warps, stages, ctas, registers] : candidates) {
    all.push_back({settings, warps, stages, ctas, registers,
                   traced->code->plan(warps, stages, judge.device).counts(traced->trace)});
  }
  return {std::move(all), judge.device, judge.ranker};
}

std::map<std::string, double> counts_at(const ir::Choice& choice, std::size_t place) {
  std::map<std::string, double> named;
  for (const auto& [name, member] : ir::count_columns)
    named.emplace(name, choice.at(place).counts.*member);
  return named;
}

std::string explain_choice(const ir::Choice& choice, std::size_t pick,
                           const std::vector<std::string>& names) {
  if (names.size() != choice.order().size()) reject("expected a name for each configuration");
  return choice.explain(pick, names);
}

/// The kernel, its key, the device, the versions, the method and the source.
using Conditions = std::array<std::string, 6>;
/// Milliseconds for each configuration's text. They are infinite after a failure.
using KeptTimes = std::map<std::string, double>;

Experiment experiment_under(const Conditions& conditions) {
  const auto& [kernel, key, device, versions, method, source] = conditions;
  return {kernel, {{"key", key}}, device, versions, method, source};
}

KeptTimes kept_times(const Conditions& conditions) {
  const WithoutGil released;
  KeptTimes times;
  if (!std::filesystem::exists(Store::default_path())) return times;
  Store store = Store::open_existing(Store::default_path());
  for (const Record& record : store.records(experiment_under(conditions))) {
    const auto text = record.configuration.find("config");
    if (text != record.configuration.end())
      times[text->second.text()] = Objective().cost(record.measurement);
  }
  return times;
}

void keep_times(const Conditions& conditions, const KeptTimes& times) {
  const WithoutGil released;
  Results results{experiment_under(conditions), {"config"}};
  for (const auto& [text, milliseconds] : times) {
    results.records.push_back({.configuration = {{"config", text}},
                               .measurement = Measurement::of({{time_metric, milliseconds}}),
                               .timestamp = timestamp_now()});
  }
  Store::open(Store::default_path()).add(results);
}

}  // namespace

void bind_triton_ir(nb::module_& module) {
  nb::class_<Traced>(module, "TritonTrace");  // NOLINT(bugprone-unused-raii)
  nb::class_<ir::Code>(module, "TritonCode")
      .def("__init__", construct_code)
      .def_prop_ro("steering_parameters",
                   [](const ir::Code& code) { return code.tracer.steering_parameters(); })
      .def("trace", trace_code, nb::keep_alive<0, 1>());
  nb::class_<ir::Choice>(module, "TritonChoice")
      .def("order", &ir::Choice::order)
      .def("microseconds", &ir::Choice::microseconds)
      .def("seems_to_fit", &ir::Choice::seems_to_fit)
      .def("counts", counts_at)
      .def("correct", &ir::Choice::correct)
      .def("explain", explain_choice)
      .def("table_rows", [](const ir::Choice& choice, std::string kernel, std::string twins,
                            std::string problem) {
        return choice.table_rows({std::move(kernel), std::move(twins), std::move(problem)});
      });
  nb::class_<Judge>(module, "TritonJudge")
      .def(nb::init<const std::optional<std::string>&, const std::string&>(),
           nb::arg("device").none(), nb::arg("selector"))
      .def_prop_ro("product", [](const Judge& judge) { return judge.device.product; })
      .def_prop_ro("compute_capability",
                   [](const Judge& judge) { return judge.device.compute_capability; })
      .def("choose", choose_among);
  module.def("triton_table_header", ir::table_header);
  module.def("triton_kept_times", kept_times);
  module.def("triton_keep_times", keep_times);
}

}  // namespace tilewise::python
