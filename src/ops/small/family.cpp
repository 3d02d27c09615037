#include "ops/small/family.hpp"

#include <fmt/format.h>

#include <bit>

#include "base/embedded.hpp"
#include "base/math.hpp"
#include "base/text.hpp"

namespace tilewise {
std::span<const EmbeddedFile> gemm_kernel_files();
std::span<const EmbeddedFile> gemm_public_files();
std::span<const EmbeddedFile> small_kernel_files();
}  // namespace tilewise

namespace tilewise::ops {

cuda::CompileRequest small_request(const std::string& name, std::string source,
                                   int compute_capability) {
  cuda::CompileRequest request{.name = name + ".cu",
                               .source = std::move(source),
                               .flags = {"-std=c++20", "-default-device", "-diag-suppress=177"},
                               .architecture = fmt::format("sm_{}{}", compute_capability,
                                                           compute_capability == 90 ? "a" : "")};
  for (const auto files : {gemm_public_files(), gemm_kernel_files(), small_kernel_files()}) {
    for (const EmbeddedFile& file : files) {
      if (std::ranges::count(file.name, '/') == 1)
        request.headers.push_back({std::string(file.name), std::string(file.content)});
    }
  }
  return request;
}

cuda::CompileRequest SmallFamily::request(const Job& job) const {
  return small_request(binary(job.task, job.kernel), source(job), 90);
}

std::vector<Kernel> SmallFamily::kernels_in(const Table& table) const {
  constexpr std::int64_t most = 1 << 16;
  std::vector<Kernel> kernels(table.rows());
  std::size_t place = 0;
  for (const std::string_view name : split(facts.columns, ',')) {
    const std::size_t column = table.column(name);
    for (std::size_t row = 0; row < kernels.size(); ++row) {
      const std::int64_t value = table.integer(row, column);
      if (value < 1 || value > most) table.expected(row, column, fmt::format("1 to {}", most));
      kernels[row][place] = static_cast<std::int32_t>(value);
    }
    ++place;
  }
  return kernels;
}

std::string SmallFamily::cells(const Kernel& kernel) const {
  const auto settings = std::span(kernel).first(std::ranges::count(facts.columns, ',') + 1);
  return fmt::format("{}", fmt::join(settings, ","));
}

std::vector<Rated> SmallFamily::shortlist(const Task& task, const DeviceDescription& device,
                                          Familiar familiar) const {
  constexpr std::size_t finalists = 24;
  return scan(task, device, familiar, finalists);
}

std::vector<Rated> SmallFamily::scan(const Task& task, const DeviceDescription& device,
                                     Familiar /*familiar*/, std::size_t count) const {
  std::vector<Rated> legal;
  if (refusal(task, device) != nullptr) return legal;
  for (const Kernel& kernel : space(task, device)) {
    if (objection(task, kernel, device) == nullptr) legal.push_back(rate(task, kernel, device));
  }
  keep_fastest(legal, count);
  return legal;
}

std::vector<Rated> SmallFamily::prospects(const Task& task, const DeviceDescription& device,
                                          Random& /*random*/) const {
  return scan(task, device, nullptr, SIZE_MAX);
}

ranking::Rows SmallFamily::rows(const Task& task, std::span<const Kernel> kernels,
                                const DeviceDescription& device,
                                std::span<const std::size_t> columns) const {
  ranking::Rows all;
  for (const Kernel& kernel : kernels) {
    const std::vector<double> values = features(task, kernel, device);
    for (const std::size_t column : columns)
      all.features.push_back(static_cast<float>(values[column]));
    std::ranges::transform(kernel, all.settings.emplace_back().begin(), [](int setting) {
      return std::min<int>(std::bit_width(static_cast<unsigned>(setting)), 15);
    });
  }
  return all;
}

const char* small_refusal(DType dtype, const DeviceDescription& device) {
  if (device.compute_capability != 90) return "it needs a Hopper GPU";
  return dtype == DType::bf16 || dtype == DType::f16 ? nullptr : "the type must be bf16 or f16";
}

bool starts_on_units(const void* data, std::initializer_list<std::int64_t> strides) {
  return data == nullptr ||
         (reinterpret_cast<std::uintptr_t>(data) % 16 == 0 &&
          std::ranges::all_of(strides, [](std::int64_t stride) { return stride % 8 == 0; }));
}

std::int64_t coarsened(std::int64_t size) {
  const auto highest = static_cast<std::int64_t>(std::bit_floor(static_cast<std::uint64_t>(size)));
  return std::min<std::int64_t>(round_up(size, std::max<std::int64_t>(highest / 8, 1)), INT32_MAX);
}

int blocks_per_sm(const DeviceDescription& device, int threads, int shared_bytes,
                  int register_threads) {
  constexpr int most_blocks = 32;
  return std::min({most_blocks, register_threads / threads, device.blocks_with(shared_bytes)});
}

}  // namespace tilewise::ops
