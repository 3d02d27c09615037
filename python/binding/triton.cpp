#include <nanobind/stl/array.h>
#include <nanobind/stl/vector.h>

#include "base/error.hpp"
#include "jit/device_state.hpp"
#include "keywords.hpp"
#include "ops/gemm/triton/model.hpp"
#include "ops/selector.hpp"

namespace tilewise::python {
namespace {

namespace triton = gemm::triton;
using ops::Ranker;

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

Ranker::Shared triton_ranker(const std::string& selector) {
  if (selector == "analytical") return nullptr;
  return selector == "auto" ? Ranker::built_in(triton::family())
                            : Ranker::load(triton::family(), selector);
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

  const ops::Task task = gemm::task_of(workload);
  const DeviceDescription& description = device.state().description;
  ops::Selector among{&triton::family(), triton_ranker(selector)};
  std::vector<ops::Listed>& listed = among.listed.rows;
  bool can_run = !candidates;
  for (const CandidateFields& fields : candidates.value_or(std::vector<CandidateFields>())) {
    listed.push_back({std::to_string(listed.size()), kernel_of(candidate_from(fields))});
    can_run |= among.family->objection(task, listed.back().kernel, description) == nullptr;
  }
  nb::list rows;
  // A user's own list may run although our rules say that none of it can.
  if (!can_run) return rows;
  const ops::Selection selection = [&] {
    const WithoutGil released;
    return among.select(task, description, count);
  }();
  const ops::Listed* first = candidates ? listed.data() : among.family->built_in(task).data();
  for (const ops::Rated& pick : selection.picks) {
    rows.append(nb::make_tuple(pick.listed - first,
                               candidate_fields(triton::candidate_of(pick.kernel)),
                               pick.microseconds));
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
    reject("{} can't run {}: {}", triton::family().describe(kernel_of(candidate)),
           gemm::describe(workload.problem), reason);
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
