#include "ops/gemm/native/parts.hpp"

#include <bit>
#include <numeric>

namespace tilewise::gemm::native {
namespace {

constexpr int most_parts = 4096;

double bytes_of_part(const Problem& problem) {
  return static_cast<double>(problem.batch * problem.m * round_up(problem.n, 2)) * sizeof(float);
}

}  // namespace

kernel::Parts lay_out_parts(const Problem& problem, int parts) {
  const std::int64_t pitch = round_up(problem.n, 2);
  return {.sums = nullptr,
          .count = kernel::Divisor::of(parts),
          .pitch = static_cast<kernel::u32>(pitch),
          .size = static_cast<kernel::u32>(problem.batch * problem.m * pitch)};
}

std::size_t workspace_bytes(const Problem& problem, const Config& config) {
  const int parts = parts_of(config);
  return parts == 1 ? 0 : static_cast<std::size_t>(parts * bytes_of_part(problem));
}

const char* parts_objection(const Workload& workload, const Config& config) {
  const Problem& problem = workload.problem;
  if (config.split_k < 1 || config.split_k > most_parts) return "split_k must be 1 to 4096";
  if (config.split_k == 1) return nullptr;
  if (workload.constraints.batch_invariant) return "split-K changes the order of the sums";
  if (std::int64_t{config.split_k - 1} * config.tile_k >= problem.k) {
    return "k is too short for this split";
  }
  if (problem.grouping == Grouping::along_k) return "groups along k can't be split further";
  if (problem.epilogue.quantize) return "a quantised result needs each tile in one block";
  if (parts_of(config) == 1) return nullptr;
  if (!workload.has_workspace) return "this split needs a workspace";
  if (problem.grouping != Grouping::none) return "groups can't be split through the workspace";
  if (config.split_k * bytes_of_part(problem) > most_workspace_bytes) {
    return "the splits' sums don't fit in the workspace";
  }
  return nullptr;
}

std::vector<int> part_counts(const Workload& workload, const DeviceDescription& device,
                             const Config& config, std::int64_t clusters, int resident) {
  const Problem& problem = workload.problem;
  const int team = config.cluster_m * config.cluster_n;
  const int limit = sm_limit(workload.constraints, device);
  const std::int64_t spread = limit != 0 ? limit / team : device.resident_clusters(team, 1);
  const auto most =
      std::min({ceil_div(problem.k, config.tile_k), std::int64_t{most_parts},
                static_cast<std::int64_t>(most_workspace_bytes / bytes_of_part(problem))});
  std::vector<int> counts;
  // Several waves are worth trying only while so few parts fit that one is left half empty.
  for (const int quarters : {1, 2, 4, 8, 12, 16, 24, 32}) {
    const std::int64_t count = std::min(spread * quarters / 4 / clusters, most);
    if (quarters > 4 * resident && (limit != 0 || count > 24)) break;
    if (count > (counts.empty() ? 1 : counts.back())) counts.push_back(static_cast<int>(count));
  }
  return counts;
}

std::pair<Workload, Config> as_batch(Workload workload, Config config) {
  const int parts = parts_of(config);
  if (parts == 1) return {workload, config};
  Problem& problem = workload.problem;
  // A part's lines lie across those of L2 as the whole's do, so its k gets the same power of two.
  const std::int64_t line = kernel::line_bytes / multiplied_bytes(problem);
  const std::int64_t grain = std::gcd(problem.k, std::min<std::int64_t>(line, config.tile_k));
  const std::int64_t grains = ceil_div(problem.k, grain * parts);
  problem.k =
      grain * (grain < line && grain < config.tile_k && grains % 2 == 0 ? grains - 1 : grains);
  problem.batch *= parts;
  problem.out_dtype = DType::f32;
  problem.epilogue = {};
  workload.aligned_output = true;
  config.split_k = 1;
  return {workload, config};
}

Footprint with_parts(Footprint batch, const Config& config) {
  batch.parts = parts_of(config);
  if (batch.parts == 1) return batch;
  batch.kernel.config = config;
  batch.peers = batch.parts;
  batch.reduction_bytes = batch.estimate.written_bytes;
  return batch;
}

kernel::ElementOrder element_order(const Problem& problem, int slots, bool along_m) {
  const auto m = static_cast<kernel::u32>(problem.m);
  const auto n = static_cast<kernel::u32>(output_n(problem));
  return {.total = static_cast<kernel::u32>(problem.batch) * m * n,
          .per_matrix = kernel::Divisor::of(m * n),
          .inner = kernel::Divisor::of(along_m ? m : n),
          .slots_log2 = static_cast<kernel::u32>(std::countr_zero(static_cast<unsigned>(slots))),
          .along_m = along_m,
          .slices_adjacent = false};
}

int adding_slots(const Problem& problem, int parts, const DeviceDescription& device) {
  // A thread has 8 loads in flight. Slices spare it more rounds, until the GPU is full of threads.
  const std::int64_t elements = problem.batch * problem.m * output_n(problem);
  int slices = 1;
  while (slices < kernel::element_threads && 8 * slices < parts &&
         elements * slices < std::int64_t{device.sms} * 512) {
    slices *= 2;
  }
  return kernel::element_threads / slices;
}

}  // namespace tilewise::gemm::native
