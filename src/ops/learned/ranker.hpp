#pragma once

// Ranking with a trained model. docs/rankers.md describes the models and their files.

#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "ops/gemm/features.hpp"

namespace tilewise::selection {

enum class RankerKind : unsigned char { gbdt, mlp };

std::string_view kind_name(RankerKind kind);

struct RankerModel;

struct Ranked {
  /// Its place among the inputs.
  std::size_t index = 0;
  /// Higher is faster. It compares only the kernels of one problem, and is not a time.
  float score = 0;
  /// Whether kernels like it were measured for training.
  bool familiar = true;
};

/// Immutable, cheap to copy, and safe to use from any thread.
class Ranker {
 public:
  /// `origin` names the model in messages. Throws InputError if it uses an unknown feature.
  Ranker(RankerModel model, std::string origin);

  /// Throws InputError, naming the file, if it is damaged, newer, or not for `family`.
  static Ranker load(const std::filesystem::path& path, std::string_view family);
  /// The model that ships for a family, or null. It is unpacked on first use.
  static const Ranker* embedded(std::string_view family, RankerKind kind);
  /// The one of those that `--selector auto` uses, or null.
  static const Ranker* preferred(std::string_view family);

  RankerKind kind() const;
  const RankerModel& model() const;
  const std::string& origin() const;

  /// How the workload lies outside the training data, as in "it was trained on h100, not a100".
  /// Empty if it doesn't.
  std::string objection(const gemm::Workload& workload, const DeviceDescription& device) const;

  /// A score for each input, at a few microseconds each.
  std::vector<float> scores(const gemm::Workload& workload, const DeviceDescription& device,
                            std::span<const RankerInput> inputs) const;

  /// All the inputs, fastest first. A score means little for a kernel unlike any that was measured,
  /// so those come after all the familiar ones.
  std::vector<Ranked> rank(const gemm::Workload& workload, const DeviceDescription& device,
                           std::span<const RankerInput> inputs) const;

  /// Cheap enough that a funnel can ask before it shortlists.
  bool is_familiar(const gemm::Workload& workload, const RankerInput& input) const;

 private:
  struct State;
  std::shared_ptr<const State> state_;
};

}  // namespace tilewise::selection
