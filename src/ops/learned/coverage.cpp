#include "ops/learned/coverage.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>
#include <tuple>

#include "base/text.hpp"
#include "gemm/spec.cuh"
#include "ops/gemm/names.hpp"

namespace tilewise::selection {
namespace {

using CoarseSettings = std::array<int, KernelCoverage::settings>;

int octave(int value) {
  return std::min(15, static_cast<int>(std::bit_width(static_cast<unsigned>(value))));
}

/// Each is below 16. Stored models depend on their order and their steps.
CoarseSettings coarse_settings(const Problem& problem, const RankerInput& input) {
  const Config& config = input.kernel.config;
  const int element_bytes = kernel::size_of(problem.dtype);
  const int sums_per_thread = config.tile_m * config.tile_n / (128 * input.kernel.consumers);
  return {octave(element_bytes),
          config.swap_ab ? 1 : 0,
          std::min(config.tile_m / 64, 15),
          octave(config.tile_n - 1),
          octave(config.tile_k * element_bytes - 1),
          octave(config.stages - 1),
          static_cast<int>(config.schedule),
          octave(config.cluster_m - 1),
          octave(config.cluster_n - 1),
          octave(config.split_k - 1),
          input.stream_k ? 2 : static_cast<int>(config.persistent),
          static_cast<int>(config.store),
          std::min((sums_per_thread - 1) / 64, 15),
          input.spilled_registers > 0 ? 1 : 0};
}

/// Calls `visit(word, bit)` for each pair.
template <typename Visit>
void each_setting_pair(const CoarseSettings& values, const Visit& visit) {
  std::size_t pair = 0;
  for (std::size_t first = 0; first < values.size(); ++first) {
    for (std::size_t second = first + 1; second < values.size(); ++second, ++pair) {
      visit(16 * pair + values[first], static_cast<std::uint16_t>(1U << values[second]));
    }
  }
}

/// What sets a workload apart from a plain product. The two 16-bit types run alike, as do the two
/// 8-bit ones, and the activations that keep the output's shape.
std::vector<std::string> workload_traits(const gemm::Workload& workload) {
  const Problem& problem = workload.problem;
  std::vector<std::string> traits{
      fmt::format("{}-bit inputs", 8 * kernel::size_of(problem.dtype)),
      fmt::format("{}-bit outputs", 8 * kernel::size_of(gemm::output_type(problem))),
      fmt::format("{}/{} layouts", gemm::name_of(problem.a_layout),
                  gemm::name_of(problem.b_layout))};
  const auto add_if = [&](bool holds, const char* trait) {
    if (holds) traits.emplace_back(trait);
  };
  const Epilogue& epilogue = problem.epilogue;
  add_if(epilogue.bias || epilogue.activation != Activation::none, "a fused epilogue");
  add_if(epilogue.activation == Activation::swiglu, "SwiGLU");
  add_if(epilogue.residual, "a residual");
  add_if(problem.scaling == Scaling::block, "block scales");
  add_if(problem.fast_accumulation, "fast accumulation");
  add_if(problem.batch > 1 && problem.grouping == Grouping::none, "a batch");
  add_if(problem.grouping == Grouping::contiguous, "contiguous groups");
  add_if(problem.grouping == Grouping::masked, "masked groups");
  add_if(!workload.aligned_inputs(), "unaligned inputs");
  add_if(!workload.aligned_output, "an unaligned output");
  add_if(workload.constraints.sms != 0, "a limit on SMs");
  return traits;
}

}  // namespace

void KernelCoverage::add(const Problem& problem, const RankerInput& input) {
  each_setting_pair(coarse_settings(problem, input),
                    [&](std::size_t word, std::uint16_t bit) { seen[word] |= bit; });
}

bool KernelCoverage::is_familiar(const Problem& problem, const RankerInput& input) const {
  unsigned unseen = 0;
  each_setting_pair(coarse_settings(problem, input),
                    [&](std::size_t word, std::uint16_t bit) { unseen |= bit & ~seen[word]; });
  return unseen == 0;
}

void ProblemCoverage::add(const gemm::Workload& workload, const DeviceDescription& device) {
  devices.insert(device.product);
  for (std::string& trait : workload_traits(workload)) traits.insert(std::move(trait));
  const auto widen = [](Range& range, std::int64_t size) {
    range = {std::min(range.low, size), std::max(range.high, size)};
  };
  widen(m, workload.problem.m);
  widen(n, workload.problem.n);
  widen(k, workload.problem.k);
}

std::string ProblemCoverage::objection(const gemm::Workload& workload,
                                       const DeviceDescription& device) const {
  if (!devices.contains(device.product)) {
    return fmt::format("it was trained on {}, not {}",
                       join(std::vector(devices.begin(), devices.end()), " and "), device.product);
  }
  return objection(workload);
}

std::string ProblemCoverage::objection(const gemm::Workload& workload) const {
  for (const std::string& trait : workload_traits(workload)) {
    if (!traits.contains(trait)) return fmt::format("it was trained on no problem with {}", trait);
  }
  const Problem& problem = workload.problem;
  for (const auto& [name, range, size] :
       {std::tuple{'m', m, problem.m}, {'n', n, problem.n}, {'k', k, problem.k}}) {
    if (2 * size < range.low || size / 2 > range.high) {
      return fmt::format("it was trained on {} from {} to {}, not {}", name, range.low, range.high,
                         size);
    }
  }
  return "";
}

}  // namespace tilewise::selection
