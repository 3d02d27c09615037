// Tables cross as the JSON that the commands print, so that both have the same columns.

#include <nanobind/stl/pair.h>
#include <nanobind/stl/vector.h>

#include "base/error.hpp"
#include "base/ranges.hpp"
#include "base/table.hpp"
#include "base/text.hpp"
#include "doe/results_folder.hpp"
#include "doe/sequence/batch.hpp"
#include "keywords.hpp"
#include "report/design_summary.hpp"
#include "report/study/sequence.hpp"
#include "report/study/summary.hpp"
#include "store/metric_names.hpp"

namespace tilewise::python {
namespace {

using analysis::Inquiry;
using Sentences = std::vector<std::string>;
using NotedTable = std::pair<std::string, Sentences>;

struct Plan {
  doe::Study study;
  doe::Design design;
};

Plan plan_of(const std::string& json) {
  const WithoutGil released;
  doe::Study study = doe::parse_study(JsonDocument(json, "design").root(), "design");
  doe::Design design = doe::fresh_design(study, std::nullopt);
  return {std::move(study), std::move(design)};
}

template <auto describe>
std::string description_of(const Plan& plan) {
  const WithoutGil released;
  return describe(plan.study, plan.design, doe::assess(plan.study, plan.design));
}

Plan extended(const doe::Study& study, doe::Extension extension) {
  std::ranges::move(extension.notes, std::back_inserter(extension.design.notes));
  return {study, std::move(extension.design)};
}

Plan augmented_plan(const Plan& plan, const nb::dict& options) {
  Keywords keywords(options);
  doe::Augmentation how;
  keywords.read("type", how.type);
  keywords.read("factors", how.factors);
  keywords.read("runs", how.runs);
  keywords.read("model", how.model);
  keywords.read("distance", how.distance);
  keywords.read("new_block", how.new_block);
  keywords.read("seed", how.seed);
  const WithoutGil released;
  return extended(plan.study, doe::augment(plan.study, plan.design, how));
}

Plan plan_with_batch(const Plan& plan, const Inquiry& inquiry, const nb::dict& options) {
  Keywords keywords(options);
  doe::Study study = plan.study;
  std::string strategy;
  bool new_block = false;
  std::optional<std::int64_t> seed;
  keywords.read("strategy", strategy);
  keywords.read("size", study.batches.size);
  keywords.read("new_block", new_block);
  keywords.read("seed", seed);
  study.batches.strategy = doe::parse_batch_strategy(strategy);
  if (study.batches.size < 1 || study.batches.size > doe::batch_limit)
    reject("size: expected from 1 to {} runs, got {}", doe::batch_limit, study.batches.size);
  const WithoutGil released;
  return extended(study, doe::next_batch(study, plan.design, inquiry.analyses(), new_block, seed));
}

NotedTable power_of_plan(const Plan& plan, const nb::dict& options) {
  Keywords keywords(options);
  analysis::PowerQuestion question;
  std::string model = "default";
  keywords.read("model", model);
  keywords.read("sigma", question.sigma);
  question.plot_sigma = question.sigma;
  question.delta = 2 * question.sigma;
  keywords.read("plot_sigma", question.plot_sigma);
  keywords.read("delta", question.delta);
  keywords.read("alpha", question.alpha);
  keywords.read("power", question.target);
  const WithoutGil released;
  const analysis::Formula formula(model);
  const report::ResponsePower power{"", power_of(plan.study, plan.design.runs, &formula, question)};
  return {report::power_table({&power, 1}, report::Reader::person).render(report::Format::json),
          power.power.notes};
}

/// A plan has no responses of its own, so they are those that the request names.
doe::Study study_for(const Plan& plan, const analysis::Request& request) {
  Sentences names = request.responses;
  for (const std::string& model : request.responses.empty() ? request.models : Sentences())
    names.push_back(analysis::Formula(model).response());
  doe::Study study = plan.study;
  study.file.clear();
  study.responses.clear();
  for (const std::string& name : names) {
    if (name.empty() || std::ranges::count(study.responses, name, &doe::Response::name) > 0)
      continue;
    if (std::ranges::count(study.factors, name, &doe::Factor::name) > 0)
      reject("{} cannot be both a response and a factor", in_quotes(name));
    const std::optional<bool> higher = higher_is_better(name);
    using enum doe::Response::Goal;
    study.responses.push_back(
        {.name = name, .goal = higher.value_or(true) ? maximize : minimize, .lacks_goal = !higher});
  }
  if (study.responses.empty()) reject("say which column to explain, with --response NAME");
  return study;
}

void make_inquiry(Inquiry* inquiry, const Plan* plan, const nb::dict& options) {
  Keywords keywords(options);
  analysis::Request request;
  std::optional<std::string> csv;
  keywords.read("csv", csv);
  keywords.read("path", request.source.data);
  keywords.read("config", request.config);
  keywords.read("partial", request.source.partial);
  keywords.read("response", request.responses);
  keywords.read("factors", request.factors);
  keywords.read("model", request.models);
  keywords.read("goals", request.goals);
  const WithoutGil released;
  if (csv) request.source.table = std::make_shared<Table>(Table::parse(*csv, "data"));
  if (plan != nullptr) request.study = study_for(*plan, request);
  new (inquiry) Inquiry(request);
}

template <typename Items>
Sentences notes_of(const Items& items) {
  Sentences notes;
  for (const auto& item : items) notes.insert(notes.end(), item.notes.begin(), item.notes.end());
  return notes;
}

NotedTable optima_of(const Inquiry& inquiry, bool together, std::size_t top) {
  const WithoutGil released;
  const auto optima = together ? std::vector{analysis::optimize_together(inquiry.analyses(), top)}
                               : analysis::optimize_each(inquiry.analyses(), top);
  return {report::optima_table(optima).render(report::Format::json), notes_of(optima)};
}

NotedTable paths_of(const Inquiry& inquiry, int steps) {
  const WithoutGil released;
  const auto paths = analysis::steepest_paths(inquiry.analyses(), steps);
  return {report::path_table(paths, report::Reader::program).render(report::Format::json),
          notes_of(paths)};
}

/// Each point has a text for each factor. An empty one stands for the average.
std::string predictions_of(const Inquiry& inquiry, const std::vector<Sentences>& points) {
  const WithoutGil released;
  const doe::Study& study = inquiry.data().study;
  std::vector<doe::Settings> all;
  for (const Sentences& point : points) {
    doe::Settings& settings = all.emplace_back();
    for (const doe::Factor& factor : study.factors) {
      const std::string& text = point.at(settings.size());
      const std::optional<double> setting = factor.numeric() ? to_real(text) : factor.parse(text);
      if (!setting && !text.empty()) {
        reject("{}: expected {:.200}, got {}", factor.name,
               factor.numeric() ? "a number" : "one of " + join(factor.levels, ", "),
               in_quotes(text));
      }
      settings.push_back(setting.value_or(analysis::unknown));
    }
  }
  return report::predictions_table(inquiry.analyses(), all).render(report::Format::json);
}

}  // namespace

void bind_doe(nb::module_& module) {
  nb::class_<Plan>(module, "Plan")
      .def("__init__", [](Plan* plan, const std::string& json) { new (plan) Plan(plan_of(json)); })
      .def("json", description_of<report::design_json>)
      .def("summary", description_of<report::design_summary>)
      .def("augmented", augmented_plan)
      .def("with_batch", plan_with_batch)
      .def("power", power_of_plan);
  nb::class_<Inquiry>(module, "Inquiry")
      .def("__init__", make_inquiry, nb::arg("plan").none(), nb::arg("options"))
      .def("json", report::analysis_json)
      .def("summary", report::analysis_summary)
      .def("page", report::study_page)
      .def("factors",
           [](const Inquiry& inquiry) {
             return transformed(inquiry.data().study.factors, &doe::Factor::name);
           })
      .def("optimize", optima_of)
      .def("steepest", paths_of)
      .def("predict", predictions_of);
}

}  // namespace tilewise::python
