#include <nanobind/stl/pair.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "interruptible.hpp"
#include "jit/device_state.hpp"
#include "jit/precompile.hpp"
#include "keywords.hpp"

namespace tilewise::python {
namespace {

struct Question {
  Problem problem;
  Constraints constraints;
  Device device;
};

Question read_question(const nb::dict& arguments) {
  Keywords keywords(arguments);
  Question question{read_problem(keywords), read_constraints(keywords), read_device(keywords)};
  keywords.finish();
  return question;
}

/// In the order of tilewise.Pick's fields.
nb::tuple fields_of(const Pick& pick) {
  const Config& config = pick.config;
  return nb::make_tuple(config.swap_ab, config.tile_m, config.tile_n, config.tile_k, config.stages,
                        gemm::name_of(config.schedule), config.cluster_m, config.cluster_n,
                        config.split_k, config.persistent, gemm::name_of(config.store),
                        gemm::name_of(config.raster), config.swizzle, pick.predicted_us,
                        pick.tuned);
}

nb::list rank_picks(const nb::dict& arguments, std::size_t count) {
  const auto [problem, constraints, device] = read_question(arguments);
  std::vector<Pick> picks;
  {
    const WithoutGil released;
    picks = rank(problem, count, device, constraints);
  }
  nb::list rows;
  for (const Pick& pick : picks) rows.append(fields_of(pick));
  return rows;
}

std::string explain_pick(const nb::dict& arguments) {
  const auto [problem, constraints, device] = read_question(arguments);
  const WithoutGil released;
  return explain(problem, device, constraints);
}

std::size_t precompile_picks(const nb::list& problems,
                             std::optional<std::pair<std::int64_t, std::int64_t>> m_range,
                             const std::optional<std::string>& device_name) {
  const Device device = device_name ? Device::named(*device_name) : Device::local();
  std::vector<gemm::Workload> workloads;
  for (const nb::handle arguments : problems) {
    Keywords keywords(nb::cast<nb::dict>(arguments));
    workloads.push_back({read_problem(keywords), read_constraints(keywords)});
    keywords.finish();
  }
  return interruptibly([&](const std::atomic<bool>& cancel) {
    jit::CompileBatch batch(device);
    for (const gemm::Workload& asked : workloads) {
      if (cancel) break;
      if (m_range) {
        batch.add_range(asked.problem, asked.constraints, m_range->first, m_range->second);
      } else {
        batch.add(gemm::task_of(gemm::Workload::packed(asked.problem, asked.constraints)));
      }
    }
    batch.compile({.cancel = &cancel});
    return batch.size();
  });
}

}  // namespace

void bind_select(nb::module_& module) {
  module.def("rank", rank_picks);
  module.def("explain", explain_pick);
  module.def("precompile", precompile_picks, nb::arg("problems"), nb::arg("m_range").none(),
             nb::arg("device").none());
}

}  // namespace tilewise::python
