#include "ops/gemm/family.hpp"

#include <fmt/core.h>

#include "ops/gemm/names.hpp"
#include "ops/gemm/tables.hpp"

namespace tilewise::gemm {

std::vector<Kernel> Family::kernels_in(const Table& table) const {
  std::vector<Kernel> kernels;
  for (const Config& config : configs_in(table)) kernels.push_back(kernel_of(config));
  return kernels;
}

std::string Family::cells(const Kernel& kernel) const { return csv_cells(config_of(kernel)); }
std::string Family::describe(const Kernel& kernel) const {
  return gemm::describe(config_of(kernel));
}

std::string Family::explain(const Task& task, const Kernel& kernel,
                            const DeviceDescription& device) const {
  const Footprint counts = footprint(workload_of(task), kernel, device);
  return explain_counts(counts.kernel, counts.estimate);
}

ranking::Rows Family::rows(const Task& task, std::span<const Kernel> kernels,
                           const DeviceDescription& device,
                           std::span<const std::size_t> columns) const {
  const Workload& workload = workload_of(task);
  ranking::Rows all{std::vector<float>(kernels.size() * columns.size()),
                    std::vector<ranking::CoarseSettings>(kernels.size())};
  for (std::size_t i = 0; i < kernels.size(); ++i) {
    const Footprint input = footprint(workload, kernels[i], device);
    write_features(workload.problem, device, input, columns,
                   all.features.data() + i * columns.size());
    all.settings[i] = coarse_settings(workload.problem, input);
  }
  return all;
}

bool Family::is_variant(const Kernel& a, const Kernel& b) const {
  const auto partition = [](const Config& config) {
    return std::tuple(config.swap_ab, config.tile_m, config.tile_n, config.split_k);
  };
  return partition(config_of(a)) == partition(config_of(b));
}

std::string explain_counts(const KernelTraits& kernel, const Estimate& estimate) {
  const auto mebibytes = [](double bytes) { return fmt::format("{:.2f} MiB", bytes / (1 << 20)); };
  std::string text;
  text += labelled(
      "occupancy",
      fmt::format(
          "{} threads and {} KiB of shared memory a block; {} an SM, {} at once in clusters of {}",
          kernel.threads, kernel.shared_bytes / 1024, estimate.blocks_per_sm,
          estimate.resident_clusters * estimate.cluster_size, estimate.cluster_size));
  text += labelled(
      "waves",
      fmt::format("{:.0f} blocks' work in {:.0f}, the last {:.0f}% full; {:.0f} steps a tile",
                  estimate.blocks(), estimate.waves,
                  100 * estimate.last_wave_clusters / estimate.resident_clusters, estimate.steps));
  text += labelled("waste", fmt::format("{:.1f}% of the multiplications are padding",
                                        100 * (1 - estimate.tile_efficiency)));
  if (estimate.touched_groups != 0) {
    text += labelled("groups", fmt::format("about {:.1f} have rows, in {:.1f} tiles along m",
                                           estimate.touched_groups, estimate.matrices));
  }
  if (estimate.unpacking != 0) {
    text += labelled("unpacking", fmt::format("{:.0f} instructions for a warp's 16 rows of a slab",
                                              estimate.unpacking));
  }
  text += labelled(
      "traffic",
      fmt::format("shared memory {}, into SMs {}, L2 {} ({:.0f}% hits), DRAM {}, written {}",
                  mebibytes(estimate.shared_read_bytes), mebibytes(estimate.delivered_bytes),
                  mebibytes(estimate.l2_read_bytes), 100 * estimate.l2_hit_rate(),
                  mebibytes(estimate.dram_read_bytes), mebibytes(estimate.written_bytes)));
  return text;
}

}  // namespace tilewise::gemm
