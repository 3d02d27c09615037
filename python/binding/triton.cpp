#include <nanobind/stl/array.h>
#include <nanobind/stl/vector.h>

#include "base/error.hpp"
#include "blas/device_state.hpp"
#include "keywords.hpp"
#include "ops/gemm/triton/selector.hpp"

namespace tilewise::python {
namespace {

namespace triton = gemm::triton;
using selection::Ranker;

/// In the order of triton::Candidate's members.
using CandidateFields = std::array<int, 9>;

triton::Candidate candidate_from(const CandidateFields& fields) {
  const auto [m, n, k, warps, stages, group_m, split_k, stream_k, registers] = fields;
  return {m, n, k, warps, stages, group_m, split_k, stream_k != 0, registers};
}

nb::tuple candidate_fields(const triton::Candidate& one) {
  return nb::make_tuple(one.tile_m, one.tile_n, one.tile_k, one.warps, one.stages, one.group_m,
                        one.split_k, static_cast<int>(one.stream_k), one.register_limit);
}

gemm::Workload read_triton_workload(Keywords& keywords) {
  const Problem problem = read_problem(keywords);
  // Unlike the other families, Triton takes every type in every layout.
  Problem usual = problem;
  usual.a_layout = Layout::row;
  usual.b_layout = Layout::col;
  gemm::Workload workload = gemm::Workload::packed(usual);
  workload.problem = problem;
  bool aligned = workload.aligned_inputs();
  keywords.read("aligned", aligned);
  workload.aligned_a = workload.aligned_b = aligned;
  return workload;
}

std::optional<Ranker> triton_ranker(const std::string& selector) {
  if (selector == "analytical") return std::nullopt;
  if (selector != "auto") return Ranker::load(selector, "triton");
  const Ranker* built_in = Ranker::preferred("triton");
  return built_in != nullptr ? std::optional(*built_in) : std::nullopt;
}

/// Each pick's place among the candidates, its fields, and its predicted microseconds.
nb::list rank_triton(const nb::dict& arguments,
                     const std::optional<std::vector<CandidateFields>>& candidates,
                     std::size_t count) {
  Keywords keywords(arguments);
  const gemm::Workload workload = read_triton_workload(keywords);
  const Device device = read_device(keywords);
  std::string selector = "auto";
  keywords.read("selector", selector);
  keywords.finish();

  std::vector<selection::triton::Choice> picks;
  {
    const nb::gil_scoped_release released;
    std::vector<triton::Listed> listed;
    if (!candidates) listed = triton::built_in_candidates(workload.problem.dtype);
    for (const CandidateFields& fields : candidates.value_or(std::vector<CandidateFields>())) {
      listed.push_back({std::to_string(listed.size()), candidate_from(fields)});
    }
    const DeviceDescription& description = device.state().description;
    const auto is_legal = [&](const triton::Listed& one) {
      return triton::objection(workload, one.candidate, description) == nullptr;
    };
    const std::optional<Ranker> ranker = triton_ranker(selector);
    // A user's own list may run although our rules say that none of it can.
    if (!candidates || std::ranges::any_of(listed, is_legal)) {
      picks = selection::triton::select(workload, description, listed, ranker ? &*ranker : nullptr)
                  .picks;
    }
  }
  nb::list rows;
  for (const auto& pick : std::span(picks).first(std::min(count, picks.size()))) {
    rows.append(nb::make_tuple(pick.index, candidate_fields(pick.rated.candidate),
                               pick.rated.microseconds()));
  }
  return rows;
}

/// In the order of triton::Launch's members.
nb::tuple launch_triton(const nb::dict& arguments, const CandidateFields& fields) {
  Keywords keywords(arguments);
  const gemm::Workload workload = read_triton_workload(keywords);
  const Device device = read_device(keywords);
  keywords.finish();
  const triton::Candidate candidate = candidate_from(fields);
  const DeviceDescription& description = device.state().description;
  if (const char* reason = triton::objection(workload, candidate, description)) {
    reject("{} can't run {}: {}", describe(candidate), gemm::describe(workload.problem), reason);
  }
  const triton::Launch launch = triton::launch_of(workload.problem, candidate, description);
  return nb::make_tuple(launch.programs, launch.shared_tiles, launch.streams, launch.stream_steps,
                        launch.tile_steps);
}

}  // namespace

void bind_triton(nb::module_& module) {
  module.def("triton_rank", rank_triton, nb::arg("arguments"), nb::arg("candidates").none(),
             nb::arg("count"));
  module.def("triton_launch", launch_triton);
}

}  // namespace tilewise::python
