#include "ops/gemm/sm90/kit.hpp"

#include "base/embedded.hpp"
#include "ops/gemm/sm90/chain.hpp"
#include "ops/gemm/sm90/companions.hpp"
#include "ops/gemm/sm90/cover.hpp"
#include "ops/gemm/sm90/folding.hpp"
#include "ops/gemm/sm90/sample.hpp"
#include "ops/gemm/tables.hpp"

namespace tilewise {
std::span<const EmbeddedFile> gemm_kit_files();
}

namespace tilewise::gemm::sm90 {
namespace {

std::vector<Kit> read_kits(const Table& table) {
  const std::vector<Problem> kinds = kinds_in(table);
  const std::vector<Config> binaries = configs_in(table);
  std::vector<Kit> kits;
  for (std::size_t row = 0; row < table.rows(); ++row) {
    const auto flag = [&](std::string_view name) {
      return table.integer(row, table.column(name)) != 0;
    };
    Workload form{kinds[row], {}, flag("aligned_a"), flag("aligned_b"), flag("aligned_output")};
    form.is_chained = flag("chained");
    if (kits.empty() || kits.back().form != form) kits.push_back({form});
    kits.back().binaries.push_back(binaries[row]);
  }
  std::ranges::for_each(kits, add_companions);
  // The two 16-bit types run at the same speed.
  for (Kit twin : std::vector(kits)) {
    if (twin.form.problem.dtype != DType::bf16) continue;
    twin.form.problem.dtype = DType::f16;
    if (twin.form.problem.out_dtype == DType::bf16) twin.form.problem.out_dtype = DType::f16;
    kits.push_back(twin);
  }
  return kits;
}

Kit choose_small_kit(const Workload& form, const DeviceDescription& device) {
  constexpr std::size_t sampled = 96;
  // An SM unpacks no faster than DRAM feeds it, so the tile and the split must fit closely.
  const bool unpacks = is_packed(form.problem) && form.problem.grouping == Grouping::none;
  const std::size_t most_compiles = unpacks || form.is_chained ? 16 : 8;
  Kit kit{form, cover_own(broad_sample(form, sampled, 0), device, most_compiles, 0.002)};
  add_companions(kit);
  return kit;
}

}  // namespace

void add_companions(Kit& kit) {
  const Problem& problem = kit.form.problem;
  if (kit.form.is_chained) {
    for (const Config& binary : plainest_chain_binaries(problem)) {
      if (std::ranges::count(kit.binaries, binary) == 0) kit.binaries.push_back(binary);
    }
    return;
  }
  if (!has_companions(problem)) return;
  const bool is_forward = is_k_major(problem, false) && is_k_major(problem, true);
  const bool is_usual = multiplied_bytes(problem) == 2 && output_type(problem) == problem.dtype &&
                        problem.grouping == Grouping::none &&
                        problem.epilogue == Epilogue{.bias = is_forward && problem.epilogue.bias};
  std::ranges::copy(companions(kit.form, is_usual ? mma::Offer::usual : mma::Offer::essential),
                    std::back_inserter(kit.binaries));
}

std::span<const Kit> built_in_kits() {
  static const std::vector<Kit> kits =
      read_kits(Table::parse(gemm_kit_files().front().content, "the built-in kits"));
  return kits;
}

std::vector<native::Binary> built_in_binaries() {
  std::vector<native::Binary> binaries;
  const auto add = [&](const native::Binary& binary) {
    if (std::ranges::find(binaries, binary) == binaries.end()) binaries.push_back(binary);
  };
  for (const Kit& kit : built_in_kits()) {
    Workload unaligned = kit.form;
    unaligned.aligned_output = false;
    for (const Config& config : kit.binaries) {
      add(binary_of(kit.form, config));
      if (native::is_portable(config)) add(binary_of(unaligned, config));
      if (kit.form.is_chained && has_norming_twin(kit.form, config))
        add(binary_of(with_norm(kit.form), config));
    }
  }
  return binaries;
}

std::span<const Config> Kits::of(const Workload& workload, const DeviceDescription& device) const {
  const Constraints& constraints = workload.constraints;
  if (constraints.block_multiple_m == 1 && constraints.block_multiple_n == 1) {
    for (const Kit& kit : built_in_kits()) {
      if (has_same_form(kit.form, workload)) return kit.binaries;
    }
  }
  Workload form = workload;
  form.has_workspace = true;
  const std::scoped_lock lock(mutex_);
  for (const Kit& kit : chosen_) {
    if (has_same_form(kit.form, workload) && kit.form.constraints == constraints) {
      return kit.binaries;
    }
  }
  return chosen_.emplace_back(choose_small_kit(form, device)).binaries;
}

}  // namespace tilewise::gemm::sm90
