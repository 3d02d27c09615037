#include "ops/gemm/cutlass/listing.hpp"

#include "base/error.hpp"
#include "ops/columns.hpp"
#include "ops/gemm/names.hpp"
#include "ops/gemm/tables.hpp"

namespace tilewise::gemm::cutlass {
namespace {

constexpr std::string_view scheduler_names[] = {"none", "persistent", "stream_k"};

Scheduler scheduler_in(const Table& table, std::size_t row, std::optional<std::size_t> column,
                       const Config& config) {
  if (column && !table.text(row, *column).empty()) {
    return static_cast<Scheduler>(table.keyword(row, *column, scheduler_names));
  }
  if (config.schedule == Schedule::warp_specialized) return Scheduler::none;
  return config.split_k > 1 ? Scheduler::stream_k : Scheduler::persistent;
}

}  // namespace

bool Listed::serves(const Problem& problem) const {
  return kind.dtype == problem.dtype && kind.a_layout == problem.a_layout &&
         kind.b_layout == problem.b_layout && kind.epilogue == problem.epilogue &&
         output_type(kind) == output_type(problem) &&
         kind.fast_accumulation == problem.fast_accumulation;
}

std::vector<Listed> candidates_in(const Table& table) {
  const std::vector<Config> configs = configs_in(table);
  const std::vector<Problem> kinds = kinds_in(table);
  const std::vector<std::string> names = candidate_names(table);
  const std::optional<std::size_t> schedulers = table.find("scheduler");
  std::vector<Listed> rows;
  rows.reserve(configs.size());
  for (std::size_t row = 0; row < configs.size(); ++row) {
    const Scheduler scheduler = scheduler_in(table, row, schedulers, configs[row]);
    Listed listed{names[row], kinds[row], {configs[row], scheduler == Scheduler::stream_k}};
    listed.candidate.config.persistent = scheduler != Scheduler::none;
    if (const char* reason = build_objection(listed.kind, listed.candidate)) {
      reject("{}: this is no CUTLASS kernel that Tilewise knows: {}", table.place(row), reason);
    }
    rows.push_back(std::move(listed));
  }
  return rows;
}

std::vector<Listed> read_candidates(const std::filesystem::path& path) {
  return candidates_in(read_candidate_table(path));
}

std::string csv_cells(const Candidate& candidate) {
  const Config& config = candidate.config;
  return fmt::format("{:d},{},{},{},{},{},{},{},{},{},{},{},{}", config.swap_ab, config.tile_m,
                     config.tile_n, config.tile_k, config.cluster_m, config.cluster_n,
                     config.stages, name_of(config.schedule), name_of(config.store),
                     scheduler_name(candidate.scheduler()), name_of(config.raster), config.swizzle,
                     config.split_k);
}

std::string_view scheduler_name(Scheduler scheduler) {
  return scheduler_names[static_cast<std::size_t>(scheduler)];
}

std::string describe(const Candidate& candidate) {
  const bool streams = candidate.stream_k && candidate.config.split_k == 1;
  return gemm::describe(candidate.config) + (streams ? ", stream-K" : "");
}

}  // namespace tilewise::gemm::cutlass
