#pragma once

#include "cli/gemm_options.hpp"
#include "cli/scale_options.hpp"
#include "report/search_files.hpp"
#include "tune/sizes/sizes.hpp"

namespace tilewise::cli {

struct TuneArguments {
  std::optional<std::string> spec;
  std::optional<std::string> replay;
  std::optional<std::string> gemm;
  GemmOptions gemm_options;
  bool count = false;
  bool compile_only = false;
  std::optional<std::string> device;

  std::vector<std::string> constants;
  std::optional<std::string> problems;
  std::optional<std::int64_t> most_configurations;
  std::optional<std::string> check;
  std::optional<double> tolerance;

  std::optional<std::string> strategy;
  std::int64_t seed = 0;
  std::optional<std::int64_t> budget;
  std::optional<std::string> time_limit;
  std::optional<double> target;
  std::vector<std::string> objectives;
  std::vector<std::string> metrics;
  std::optional<std::string> prior;

  RunnerSettings runner;
  std::string cache;
  std::optional<std::string> timeout;
  std::optional<int> jobs;
  int retime = SearchOptions{}.retime_rounds;
  std::optional<std::string> store;
  bool fresh = false;
  bool keep_spills = false;
  ScaleOptions scale;

  report::SearchFiles files;
  std::string format = "table";
};

/// Lays the command line over what a specification asks for.
SearchOptions search_options(const TuneArguments& arguments, SearchOptions options);

/// `timing` is a table's, which counts where the command line is silent.
RunnerSettings runner_settings(const TuneArguments& arguments, const Variables& timing = {});
/// The inverse: what a table keeps of the command line.
Variables timing_of(const TuneArguments& arguments);

/// From --problems and --constant. Without them, the one size that `own` constants describe if a
/// table needs it, and else one with no names.
SizeList sizes_of(const TuneArguments& arguments, Variables own);

/// The experiments of --replay, which may be a table of GEMM timings.
std::vector<Results> replayed_results(const TuneArguments& arguments);

// What `tune` can do instead of searching.
void compile_configurations(const TuneArguments& arguments, const TuningSpec& spec);
void check_dispatch_table(const TuneArguments& arguments, const std::string& file);

}  // namespace tilewise::cli
