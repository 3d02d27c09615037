// The other JSON documents: studies and their results, devices, lists of problems, trees and
// dispatch tables.

#include "base/encoding.hpp"
#include "device/description.hpp"
#include "doe/observations.hpp"
#include "doe/results_folder.hpp"
#include "ops/gemm/cutlass/formats.hpp"
#include "ops/gemm/sm90/funnel.hpp"
#include "paths.hpp"
#include "rank/training.hpp"
#include "readers.hpp"
#include "report/table_header.hpp"
#include "tune/table/lookup.hpp"

namespace tilewise::fuzz {
namespace {

void expect_key(std::string_view input, std::string_view key) {
  if (input.find(key) == std::string_view::npos) reject("it is for another reader");
}

/// The searches for large designs would take all the time, and are no part of reading.
bool is_quick_to_design(const doe::Study& study) {
  const doe::DesignOptions& options = study.design;
  return options.operation != doe::Operation::d_optimal && study.factors.size() <= 5 &&
         options.samples.value_or(0) <= 20 && options.sweep_points.value_or(0) <= 8 &&
         options.lattice_degree <= 8 && options.center_points <= 8 &&
         1.0 * options.blocks * options.replicates * options.whole_plot_replicates <= 8;
}

void read_study_document(std::string_view input) {
  expect_key(input, "factors");
  const JsonDocument document(input, "study.json");
  refuse_outside_paths(document.root());
  const doe::Study study = doe::parse_study(document.root(), scratch_folder() / "study.json");
  if (!is_quick_to_design(study)) return;
  const doe::Design design = doe::make_design(study, 1);
  require(!design.runs.empty() && design.runs.size() <= doe::run_limit, "a design has its runs");
  require(!study.text(design.runs.back().settings).empty(), "a run can be spelt");
}

const doe::Study& small_study() {
  using enum doe::Factor::Kind;
  static const doe::Study study{
      .factors = {{"size", continuous, {"1", "9"}, {1, 9}}, {"kind", categorical, {"a", "b"}}},
      .responses = {{"time"}}};
  return study;
}

void read_order_document(std::string_view input) {
  expect_key(input, "run order");
  const doe::ResultsFolder folder(small_study(), scratch_file("order.json", input).parent_path());
  const doe::Design design = folder.read_order()->design;
  scratch_file("order.json", folder.order_text(design));
  require(folder.read_order()->design.runs == design.runs, "an order reads back");
}

void read_result_document(std::string_view input) {
  expect_key(input, "\"time\"");
  const std::string folder = scratch_file("results/run_1.json", input).parent_path();
  doe::load_observations(small_study(), {.directory = folder, .seed = 1, .partial = true});
}

void read_device_document(std::string_view input) {
  expect_key(input, "rates");
  const DeviceDescription device = parse_device(input, "device.json");
  require(parse_device(device_json(device), "it").clusters == device.clusters, "it reads back");
  gemm::sm90::rank(gemm::Workload::packed({.m = 200, .n = 512, .k = 512}), device, 1);
}

void read_problem_document(std::string_view input) {
  if (!gemm::cutlass::is_problem_list(input)) reject("it is a table");
  expect_key(input, "dtype_d");
  for (const Problem& problem : gemm::cutlass::parse_problem_list(input, "problems.json")) {
    gemm::Workload::packed(problem);
  }
}

void read_tree_document(std::string_view input) {
  expect_key(input, "nodeid");
  const std::vector<float> row(8);
  ranking::Forest forest{.depth = 3};
  ranking::append_dumped_tree(input, row.size(), forest);
  float score = 0;
  forest.score(row, {&score, 1});
}

void read_dispatch_document(std::string_view input) {
  const DispatchTable table = DispatchTable::parse(input, "table.json");
  for (const DeviceTable& part : table.devices) {
    const TableLookup lookup(table, part);
    for (TableEntry entry : part.entries) {
      require(lookup.find(entry.size).has_value(), "a tuned size has an answer");
      for (Value& size : entry.size) size = size.is_number() ? Value(1.5 * size.as_real()) : size;
      require(lookup.find(entry.size).value_or(0) < part.configurations.size(), "it is listed");
    }
  }
  const std::string header = report::table_header(table, "table");
  require(DispatchTable::parse(header, "table.h").json() == table.json(), "a header reads back");
}

void read_any_document(std::string_view input) {
  const JsonDocument document(input, "any.json");
  if (!document.root().is_text()) return;
  const std::string text = document.root().text();
  require(is_utf8(text), "text is UTF-8");
  require(JsonDocument(json_string(text), "it").root().text() == text, "text reads back");
}

constexpr Reader readers_of_documents[] = {{"JSON", read_any_document},
                                           {"study", read_study_document},
                                           {"run order", read_order_document},
                                           {"run's result", read_result_document},
                                           {"device", read_device_document},
                                           {"problem list", read_problem_document},
                                           {"XGBoost's tree", read_tree_document},
                                           {"dispatch table", read_dispatch_document}};

}  // namespace

Readers document_readers() { return readers_of_documents; }

}  // namespace tilewise::fuzz
