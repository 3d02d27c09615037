#include "base/embedded.hpp"
#include "base/error.hpp"
#include "ops/gemm/columns.hpp"
#include "ops/gemm/tables.hpp"
#include "ops/gemm/triton/model.hpp"

namespace tilewise {
std::span<const EmbeddedFile> triton_candidate_files();
}

namespace tilewise::gemm::triton {
namespace {

class TritonFamily final : public Family {
 public:
  TritonFamily()
      : Family({.operation = operation(),
                .name = "triton",
                .stored_name = "Triton GEMM",
                .columns = "tile_m,tile_n,tile_k,warps,stages,group_m,split_k,stream_k",
                .telltale_column = "warps",
                .python_worker = "tilewise.triton._worker",
                .costs = {TILEWISE_TRITON_COSTS(TILEWISE_COST_ENTRY)}}) {}

  std::vector<Kernel> kernels_in(const Table& table) const override {
    std::vector<Candidate> candidates(table.rows());
    read_column(table, "tile_m", &Candidate::tile_m, candidates, true);
    read_column(table, "tile_n", &Candidate::tile_n, candidates, true);
    read_column(table, "tile_k", &Candidate::tile_k, candidates, true);
    read_column(table, "warps", &Candidate::warps, candidates, true);
    read_column(table, "stages", &Candidate::stages, candidates, true);
    read_column(table, "group_m", &Candidate::group_m, candidates);
    read_column(table, "split_k", &Candidate::split_k, candidates);
    read_column(table, "stream_k", &Candidate::stream_k, candidates);
    std::vector<Kernel> kernels(candidates.size());
    std::ranges::transform(candidates, kernels.begin(), kernel_of);
    return kernels;
  }

  std::vector<ops::Listed> candidates_in(const Table& table) const override {
    std::vector<ops::Listed> rows = Family::candidates_in(table);
    for (std::size_t row = 0; row < rows.size(); ++row) {
      const char* reason = build_objection(candidate_of(rows[row].kernel));
      if (reason != nullptr) reject("{}: this is no Triton kernel: {}", table.place(row), reason);
    }
    return rows;
  }

  std::string cells(const Kernel& kernel) const override {
    const Candidate one = candidate_of(kernel);
    return fmt::format("{},{},{},{},{},{},{},{:d}", one.tile_m, one.tile_n, one.tile_k, one.warps,
                       one.stages, one.group_m, one.split_k, one.stream_k);
  }

  std::string describe(const Kernel& kernel) const override {
    const Candidate one = candidate_of(kernel);
    std::string text = fmt::format("{}x{}x{}, {} warps, {} stages, groups of {}", one.tile_m,
                                   one.tile_n, one.tile_k, one.warps, one.stages, one.group_m);
    if (one.split_k > 1) text += fmt::format(", split-K {}", one.split_k);
    return one.stream_k ? text + ", stream-K" : text;
  }

  const char* refusal(const Task& task, const DeviceDescription& device) const override {
    return triton::refusal(workload_of(task), device);
  }

  const char* objection(const Task& task, const Kernel& kernel,
                        const DeviceDescription& device) const override {
    return triton::objection(workload_of(task), candidate_of(kernel), device);
  }

  Prediction predict(const Task& task, const Kernel& kernel, const DeviceDescription& device,
                     CostValues costs) const override {
    const Candidate one = candidate_of(kernel);
    return triton::predict(problem_of(task), one, work_of(workload_of(task), one, device), device,
                           ops::costs_from<Costs>(costs));
  }

  /// What `tilewise.triton.matmul` chooses from. Steps span the same bytes whatever the type.
  std::span<const ops::Listed> built_in(const Task& task) const override {
    static const std::array lists{list_for(1), list_for(2), list_for(4)};
    return lists.at(multiplied_bytes(problem_of(task)) / 2);
  }

  Footprint footprint(const Workload& workload, const Kernel& kernel,
                      const DeviceDescription& device) const override {
    const Candidate candidate = candidate_of(kernel);
    const Work work = work_of(workload, candidate, device);
    const Estimate& common = work.common;
    Footprint input{
        .kernel = work.kernel,
        .estimate = common,
        .stream_k = candidate.shares_k(),
        .spilled_registers = work.resources.spilled_registers,
        .band = static_cast<int>(std::min<std::int64_t>(candidate.group_m, common.rows.teams)),
        // The features multiply these two to count the programs.
        .tiles = work.tiles,
        .peers = common.clusters / work.tiles,
        .reduction_bytes = 2 * work.part_bytes};
    input.kernel.config.split_k = candidate.split_k;
    input.kernel.config.swizzle = input.band;
    input.estimate.clusters = work.tiles;
    if (candidate.stream_k && work.launch.whole_tiles() > 0 && work.launch.streams > 0) {
      const auto whole = static_cast<double>(work.launch.whole_tiles());
      input.steps = std::ceil(whole / common.resident_clusters) * common.steps +
                    static_cast<double>(work.launch.stream_steps);
    }
    return input;
  }

  /// A ranker puts kernels unlike those it has seen last, which is wrong if the best is one of
  /// them.
  std::string doubt(const ranking::Model& model, const Task& task, const DeviceDescription& device,
                    const Kernel* favourite) const override {
    std::string doubt = Family::doubt(model, task, device, favourite);
    const Footprint input = footprint(workload_of(task), *favourite, device);
    if (!doubt.empty() || model.kernels.is_familiar(coarse_settings(problem_of(task), input)))
      return doubt;
    return "it was trained on no kernel like " + describe(*favourite);
  }

  std::string explain(const Task& task, const Kernel& kernel,
                      const DeviceDescription& device) const override {
    const Work work = work_of(workload_of(task), candidate_of(kernel), device);
    const Resources& resources = work.resources;
    std::string text = explain_counts(work.kernel, work.common);
    text += labelled("code", fmt::format("{}, {}; about {} registers a thread, {} of them spilled",
                                         resources.uses_wgmma ? "wgmma" : "mma.sync",
                                         resources.pipelined ? "pipelined" : "not pipelined",
                                         resources.registers, resources.spilled_registers));
    if (work.part_bytes == 0) return text;
    return text +
           labelled("parts",
                    fmt::format("{} tiles' k is cut into {:.1f} parts each, of {:.0f} KiB in all",
                                work.launch.shared_tiles, work.peers, work.part_bytes / 1024));
  }

  /// The generic GEMM, which `collect` times, only multiplies.
  std::vector<Rated> prospects(const Task& task, const DeviceDescription& device,
                               Random& random) const override {
    const Problem& problem = problem_of(task);
    if (problem.epilogue != Epilogue{} || problem.scaling != Scaling::none) return {};
    return Family::prospects(task, device, random);
  }

  std::string binary(const Task& task, const Kernel& kernel) const override {
    const Workload& workload = workload_of(task);
    const Candidate one = candidate_of(kernel);
    Problem kind = workload.problem;
    kind.m = kind.n = kind.k = kind.batch = 1;
    return fmt::format("{} {} {} {}x{}x{} {} {} {}", csv_cells(kind), workload.aligned_inputs(),
                       workload.aligned_output, one.tile_m, one.tile_n, one.tile_k, one.warps,
                       one.stages, one.shares_k());
  }

 private:
  std::vector<ops::Listed> list_for(int element_bytes) const {
    std::vector<ops::Listed> rows =
        candidates_in(Table::parse(triton_candidate_files().front().content, "the built-in list"));
    for (ops::Listed& row : rows) {
      Candidate candidate = candidate_of(row.kernel);
      candidate.tile_k = 2 * candidate.tile_k / element_bytes;
      row.kernel = kernel_of(candidate);
    }
    return rows;
  }
};

}  // namespace

// The extra number has a bit for stream-K, six for the warps, and the registers that are withheld.

Kernel kernel_of(const Candidate& candidate) {
  const int warps = std::clamp(candidate.warps, 0, 63);
  const int withheld = max_registers - std::clamp(candidate.register_limit, 0, max_registers);
  return gemm::kernel_of(candidate.config(),
                         (candidate.stream_k ? 1 : 0) + 2 * warps + 128 * withheld);
}

Candidate candidate_of(const Kernel& kernel) {
  const Config config = config_of(kernel);
  const int extra = extra_of(kernel);
  return {config.tile_m,  config.tile_n,  config.tile_k,
          extra / 2 % 64, config.stages,  config.swizzle,
          config.split_k, extra % 2 == 1, max_registers - extra / 128};
}

const Family& family() {
  static const TritonFamily instance;
  return instance;
}

}  // namespace tilewise::gemm::triton
