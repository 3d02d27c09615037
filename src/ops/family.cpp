#include "ops/family.hpp"

#include <fmt/core.h>

#include <unordered_set>

#include "base/text.hpp"

namespace tilewise::ops {

ranking::Profile Operation::profile(const Task& task, const DeviceDescription& device) const {
  ranking::Profile profile{traits(task, device)};
  profile.sizes.reserve(size_columns.size());
  for (const std::int64_t size : sizes(task)) {
    profile.sizes.emplace_back(size_columns[profile.sizes.size()], size);
  }
  return profile;
}

std::int64_t draw_size(Random& random, double low, double high, const std::vector<int>& multiples) {
  const double size = low * std::pow(high / low, random.uniform());
  const int multiple = random.pick(multiples);
  return std::max<std::int64_t>(std::llround(size / multiple), 1) * multiple;
}

std::string_view candidate_name(std::string_view cell) {
  const std::string_view whole = cell.substr(0, cell.size() - 2);
  return cell.ends_with(".0") && to_integer(whole) ? whole : cell;
}

std::vector<Listed> Family::candidates_in(const Table& table) const {
  const std::optional<std::size_t> column = table.find("candidate");
  std::unordered_set<std::string> seen;
  std::vector<Listed> rows;
  for (const Kernel& kernel : kernels_in(table)) {
    const std::size_t row = rows.size();
    std::string name(column ? candidate_name(table.text(row, *column)) : std::to_string(row));
    if (column && (name.empty() || !seen.insert(name).second)) {
      table.expected(row, *column, "a name that no other row has");
    }
    rows.push_back({std::move(name), kernel});
  }
  return rows;
}

std::string Family::doubt(const ranking::Model& model, const Task& task,
                          const DeviceDescription& device, const Kernel* /*favourite*/) const {
  const std::string doubt = model.problems.doubt_about_device(device.product);
  return doubt.empty() ? model.problems.doubt(facts.operation.profile(task, device)) : doubt;
}

std::vector<Rated> Family::prospects(const Task& task, const DeviceDescription& device,
                                     Random& /*random*/) const {
  if (refusal(task, device) != nullptr) return {};
  std::vector<Rated> legal = shortlist(task, device, nullptr);
  for (const Listed& row : built_in(task)) {
    if (objection(task, row.kernel, device) == nullptr)
      legal.push_back(rate(task, row.kernel, device));
  }
  return legal;
}

void keep_fastest(std::vector<Rated>& all, std::size_t count) {
  std::vector<std::pair<double, std::size_t>> times(all.size());
  for (std::size_t i = 0; i < all.size(); ++i) times[i] = {all[i].microseconds, i};
  const auto fastest = std::span(times).first(std::min(count, all.size()));
  std::ranges::nth_element(times, times.begin() + std::ssize(fastest));
  std::ranges::sort(fastest);
  std::vector<Rated> kept;
  kept.reserve(fastest.size());
  for (const auto& [microseconds, place] : fastest) kept.push_back(all[place]);
  all = std::move(kept);
}

std::string labelled(std::string_view label, std::string_view content) {
  return fmt::format("  {:<11}{}\n", label, content);
}

}  // namespace tilewise::ops
