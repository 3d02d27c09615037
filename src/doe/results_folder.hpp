#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "base/descriptor.hpp"
#include "doe/saved_order.hpp"

namespace tilewise::doe {

/// The files that a study's runs leave. A result holds no settings, so the order is kept with them.
class ResultsFolder {
 public:
  /// `study` must outlive it.
  explicit ResultsFolder(const Study& study) : study_(&study), path_(study.results_directory) {}
  ResultsFolder(const Study& study, std::filesystem::path path)
      : study_(&study), path_(std::move(path)) {}

  const std::filesystem::path& path() const { return path_; }
  std::filesystem::path order_file() const { return path_ / "order.json"; }
  /// Where doehelper saves the order.
  std::filesystem::path matrix_file() const { return path_ / "design_matrix.json"; }
  /// What made the runs: a script's checksums, or a kernel's device and source.
  std::filesystem::path script_file() const { return path_ / "script.cksum"; }
  std::filesystem::path experiment_file() const { return path_ / "experiment.json"; }
  std::filesystem::path inputs_file() const { return path_ / "inputs.json"; }
  std::filesystem::path result_file(int run) const;
  /// There while a script runs, so that what a killed one leaves is not taken for a result.
  std::filesystem::path unfinished_mark(int run) const;
  /// Where the output of a script that failed is put aside.
  std::filesystem::path failed_file(int run) const;
  /// A free name under which to keep a result that is being replaced.
  std::filesystem::path replaced_file(int run) const;

  /// This folder, or if only its `latest` session has results, that. doehelper makes such sessions.
  ResultsFolder with_results() const;
  /// Makes the folder, and keeps other commands from writing there while the descriptor is open.
  /// Throws InputError if one is. Those that say `shared` admit each other.
  Descriptor lock(bool shared = false) const;

  /// Whether a file in the folder is a result, or says how the results were made.
  bool is_own_file(const std::filesystem::path& file) const;
  bool has_result(int run) const;
  /// The highest number of any result file, or 0.
  int last_result() const;
  /// One run's value for each of the study's responses, or none where it is absent or null. Throws
  /// InputError for a file that is damaged, or a value that is no number.
  std::vector<std::optional<double>> read_result(int run) const;

  /// Ours or doehelper's. Throws InputError if it is damaged, from a newer release or of other
  /// factors, or if there are both and they disagree.
  std::optional<SavedOrder> read_order() const;
  /// What `order_file` holds for this design.
  std::string order_text(const Design& design) const { return order_file_text(*study_, design); }

  /// The order of results that came without one. Only a full factorial's follows from a seed alone,
  /// so this throws InputError for any other design, or without a seed.
  Design order_from_seed(std::optional<std::int64_t> seed) const;

  /// The runs to make here: those that have results or were handed out, and else a new design.
  /// Throws InputError rather than mix results that don't belong together.
  Design plan(std::optional<std::int64_t> seed) const;

 private:
  const Study* study_;
  std::filesystem::path path_;
};

/// Held until the descriptor closes or the process dies. `flags` are open's, and `kind` is flock's.
Descriptor lock_path(const std::filesystem::path& path, int flags, int kind);

/// The design that would be run in an empty folder: shuffled by `seed`, or else as the study says.
Design fresh_design(const Study& study, std::optional<std::int64_t> seed);

}  // namespace tilewise::doe
