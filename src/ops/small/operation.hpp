#pragma once

#include "ops/gemm/columns.hpp"
#include "ops/operation.hpp"
#include "ops/small/arena.hpp"

namespace tilewise::ops {

/// An operation whose tasks hold a `Workload`, which has a public `problem`.
template <typename Workload>
class SmallOperation : public Operation {
 public:
  using Problem = decltype(Workload::problem);

  SmallOperation(std::string_view columns, std::vector<std::string> size_columns,
                 std::span<const std::string_view> features, std::size_t structural_features)
      : Operation(columns, std::move(size_columns)),
        features_(features),
        structural_features_(structural_features) {}

  static const Problem& problem_of(const Task& task) { return task.as<Workload>().problem; }

  std::vector<Task> tasks_in(const Table& table, int /*sms*/) const final {
    std::vector<Problem> problems(table.rows());
    read(table, problems);
    std::vector<Task> tasks;
    for (std::size_t row = 0; row < problems.size(); ++row) {
      const bool repeats = row > 0 && problems[row] == problems[row - 1];
      tasks.push_back(repeats ? tasks.back() : Task(*this, Workload{problems[row]}));
    }
    return tasks;
  }

  std::uint64_t hash(const Task& task) const final {
    std::uint64_t hash = 0;
    for (const char letter : cells(task)) hash = Random::scramble(hash + letter);
    return hash;
  }

  std::span<const std::string_view> features(ranking::FeatureSet set) const final {
    return set == ranking::FeatureSet::structural ? features_.first(structural_features_)
                                                  : features_;
  }

  void compile_fixture(const std::string& architecture) const final { compile_arena(architecture); }

 private:
  virtual void read(const Table& table, std::vector<Problem>& problems) const = 0;

  std::span<const std::string_view> features_;
  std::size_t structural_features_;
};

}  // namespace tilewise::ops
