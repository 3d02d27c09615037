#include "doe/results_folder.hpp"

#include <fcntl.h>
#include <sys/file.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/json.hpp"
#include "base/text.hpp"

namespace tilewise::doe {
namespace {

/// The number of a result file, or 0.
std::int64_t run_of(const std::filesystem::path& file) {
  const std::string stem = file.stem().string();
  if (file.extension() != ".json" || !stem.starts_with("run_")) return 0;
  return to_integer(stem.substr(4)).value_or(0);
}

/// What the study has that another tool may have laid out differently, if anything.
std::optional<std::string> doubt_about_seed(const Study& study) {
  const DesignOptions& options = study.design;
  if (options.operation != Operation::full_factorial) {
    return fmt::format("a {} design", name_of(options.operation));
  }
  if (options.replicates > 1) return "a design with replicates";
  for (const Factor& factor : study.factors) {
    const bool plain_middle =
        factor.continuous() && factor.levels.size() == 2 && !factor.integer && !factor.untyped;
    if (options.center_points > 0 && !plain_middle) {
      return fmt::format("centre points, where '{}' could have been set in several ways",
                         factor.name);
    }
  }
  return std::nullopt;
}

/// Whether the saved runs are those of `design` and additions that the study still allows.
bool extends(const Study& study, const Design& saved, const Design& design) {
  const auto is_same = [](const Run& a, const Run& b) {
    return a.settings == b.settings && a.block == b.block;
  };
  return !saved.additions.empty() &&
         std::ranges::equal(std::span(saved.runs).first(saved.additions.front().first_run - 1),
                            design.runs, is_same) &&
         std::ranges::all_of(saved.runs,
                             [&](const Run& run) { return study.allows(run.settings); });
}

/// Told without the study, which may have been rewritten since an order that no longer counts.
bool was_handed_out(const std::filesystem::path& order_file) {
  std::error_code absent;
  return std::filesystem::exists(order_file, absent) &&
         read_bytes(order_file).find("\"handed_out\": true") != std::string::npos;
}

}  // namespace

Descriptor lock_path(const std::filesystem::path& path, int flags, int kind) {
  Descriptor file(::open(path.c_str(), flags | O_CLOEXEC, 0666));
  // Some network file systems have no locks.
  if (::flock(file.get(), kind | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    reject("another 'tilewise doe run' holds {}; let it finish", path.string());
  }
  return file;
}

std::filesystem::path ResultsFolder::result_file(int run) const {
  return path_ / fmt::format("run_{}.json", run);
}

std::filesystem::path ResultsFolder::unfinished_mark(int run) const {
  return path_ / fmt::format(".unfinished_{}", run);
}

std::filesystem::path ResultsFolder::failed_file(int run) const {
  return path_ / fmt::format("failed_{}.txt", run);
}

std::filesystem::path ResultsFolder::replaced_file(int run) const {
  for (int copy = 1;; ++copy) {
    std::filesystem::path file = path_ / fmt::format("replaced_{}.{}.json", run, copy);
    if (!std::filesystem::exists(file)) return file;
  }
}

ResultsFolder ResultsFolder::with_results() const {
  const ResultsFolder session(*study_, path_ / "latest");
  return last_result() == 0 && session.last_result() > 0 ? session : *this;
}

Descriptor ResultsFolder::lock(bool shared) const {
  std::error_code error;
  std::filesystem::create_directories(path_, error);
  if (error) reject("cannot make the folder {}: {}", path_.string(), error.message());
  return lock_path(path_, O_RDONLY | O_DIRECTORY, shared ? LOCK_SH : LOCK_EX);
}

bool ResultsFolder::is_own_file(const std::filesystem::path& file) const {
  return file == order_file() || file == matrix_file() || file == script_file() ||
         file == experiment_file() || file == inputs_file() || run_of(file) > 0 ||
         file.filename().native().starts_with("replaced_");
}

bool ResultsFolder::has_result(int run) const {
  std::error_code absent;
  return std::filesystem::file_size(result_file(run), absent) > 0 && !absent &&
         !std::filesystem::exists(unfinished_mark(run), absent);
}

int ResultsFolder::last_result() const {
  std::int64_t last = 0;
  std::error_code absent;
  for (const auto& entry : std::filesystem::directory_iterator(path_, absent)) {
    last = std::max(last, run_of(entry.path()));
  }
  return static_cast<int>(std::min<std::int64_t>(last, INT32_MAX));
}

std::vector<std::optional<double>> ResultsFolder::read_result(int run) const {
  const JsonDocument document(result_file(run), {.limit = 64 * mebibyte});
  std::vector<std::optional<double>> values;
  for (const Response& response : study_->responses) {
    const std::optional<JsonView> value = document.root().find(response.name);
    values.push_back(value ? std::optional(value->real()) : std::nullopt);
  }
  return values;
}

std::optional<SavedOrder> ResultsFolder::read_order() const {
  std::error_code absent;
  std::optional<SavedOrder> ours;
  if (std::filesystem::exists(order_file(), absent)) ours = read_order_file(*study_, order_file());
  if (!std::filesystem::exists(matrix_file(), absent)) return ours;
  SavedOrder theirs = read_design_matrix(*study_, matrix_file());
  if (!ours) return theirs;
  const std::vector<Run>& runs = ours->design.runs;
  const auto [our_rest, their_rest] = std::ranges::mismatch(runs, theirs.design.runs);
  if (their_rest == theirs.design.runs.end()) {
    ours->design.unseeded = true;
    return ours;
  }
  if (our_rest == runs.end()) {  // doehelper has added runs
    theirs.same_fixed_factors = ours->same_fixed_factors;
    return theirs;
  }
  reject("{} and {} disagree on run {}; remove the one that the results were not made by",
         order_file().string(), matrix_file().string(), our_rest->number);
}

Design ResultsFolder::order_from_seed(std::optional<std::int64_t> seed) const {
  constexpr std::string_view otherwise =
      "To analyse them, give a table of factors and responses with --data; to start afresh, name "
      "another --results-dir";
  if (const auto doubt = doubt_about_seed(*study_)) {
    reject("{} has results but no saved run order, and a seed cannot recover it for {}. {}",
           path_.string(), *doubt, otherwise);
  }
  if (!seed) {
    reject(
        "{} has results but no saved run order, so there is no telling which run gave which. Give "
        "the --seed that they were run with, if you know it. {}",
        path_.string(), otherwise);
  }
  Study exact = *study_;
  exact.rounding = 0;  // as in Python
  Design design = make_design(exact, seed);
  if (last_result() > std::ssize(design.runs)) {
    reject(
        "there is {}, and the design has only {} runs, so these results are of another design. {}",
        result_file(last_result()).string(), design.runs.size(), otherwise);
  }
  return design;
}

Design ResultsFolder::plan(std::optional<std::int64_t> seed) const {
  const bool has_results = last_result() > 0;
  // doehelper's order holds even before any result, since it would pair ours by it.
  std::error_code absent;
  const bool is_begun = has_results || was_handed_out(order_file());
  if (!is_begun && !std::filesystem::exists(matrix_file(), absent))
    return fresh_design(*study_, seed);
  const std::optional<SavedOrder> saved =
      is_begun ? read_order() : read_design_matrix(*study_, matrix_file());
  if (!saved) return order_from_seed(seed);
  const auto refuse = [&](std::string_view how) {
    reject("the runs in {} were {} with {}; name another --results-dir, or remove {}",
           saved->file.string(), has_results || !is_begun ? "made" : "handed out", how,
           has_results ? "the results" : "that file");
  };
  if (seed && seed != saved->design.seed) refuse(order_origin(saved->design));
  if (!saved->same_fixed_factors) {
    refuse(study_->execution.withheld.empty()
               ? "other fixed factors"
               : "other fixed factors (the script gets only those under fixed_factors)");
  }
  if (saved->blocks_planned == study_->design.blocks) return saved->design;
  // An edit may leave the design as it was, or only add runs at its end.
  Design design = make_design(*study_, saved->design.seed);
  design.handed_out = saved->design.handed_out;
  if (extends(*study_, saved->design, design)) return saved->design;
  if (std::ranges::mismatch(saved->design.runs, design.runs).in1 == saved->design.runs.end())
    return design;
  if (!saved->blocks_planned || saved->blocks_planned > study_->design.blocks)
    refuse("another design");
  return with_more_blocks(*study_, saved->design, study_->design.blocks - *saved->blocks_planned);
}

Design fresh_design(const Study& study, std::optional<std::int64_t> seed) {
  if (!seed && study.design.randomize) seed = study.design.seed.value_or(0);
  return make_design(study, seed);
}

}  // namespace tilewise::doe
