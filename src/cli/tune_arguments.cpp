#include "cli/tune_arguments.hpp"

#include "base/files.hpp"
#include "base/option_values.hpp"
#include "base/text.hpp"
#include "cli/interrupt.hpp"
#include "learn/timings.hpp"
#include "measure/spec_fields.hpp"
#include "store/read_results.hpp"
#include "tune/spec_options.hpp"

namespace tilewise::cli {

SearchOptions search_options(const TuneArguments& arguments, SearchOptions options) {
  options.strategy = arguments.strategy.value_or(options.strategy);
  options.seed = arguments.seed;
  if (arguments.budget || arguments.time_limit || arguments.target) {
    options.budget = arguments.budget;
    options.time_limit_seconds.reset();
    if (arguments.time_limit)
      options.time_limit_seconds = parse_seconds(*arguments.time_limit, "--time-limit");
    options.target = arguments.target;
  }
  if (!arguments.objectives.empty()) options.objectives.clear();
  for (const std::string& list : arguments.objectives) {
    for (const std::string_view text : split(list, ','))
      options.objectives.push_back(Objective::parse(trim(text)));
  }
  for (const std::string& text : arguments.metrics)
    options.metrics.push_back(parse_derived_metric(text));
  if (arguments.prior) options.prior = read_all_results(*arguments.prior);
  if (arguments.timeout) options.timeout_seconds = parse_seconds(*arguments.timeout, "--timeout");
  options.jobs = arguments.jobs;
  options.retime_rounds = arguments.retime;
  if (!arguments.replay) options.store = arguments.scale.store(arguments.store);
  options.shard = arguments.scale.shard();
  options.pool = arguments.scale.pool();
  if (options.pool.ray && arguments.runner.device) {
    reject("Ray gives each worker its GPU; drop --gpu");
  }
  options.keep_spills |= arguments.keep_spills;
  options.resume = !arguments.fresh;
  options.show_progress = true;
  options.cancel = catch_interrupts();
  return options;
}

RunnerSettings runner_settings(const TuneArguments& arguments, const Variables& timing) {
  RunnerSettings settings = arguments.runner;
  Variables given = timing_of(arguments);
  given.insert(timing.begin(), timing.end());
  if (given.contains("cache")) settings.cold_cache = given.at("cache") == "cold";
  if (given.contains("repeats")) settings.repeats = given.at("repeats").as_integer();
  return settings;
}

Variables timing_of(const TuneArguments& arguments) {
  Variables timing;
  if (!arguments.cache.empty()) timing["cache"] = arguments.cache;
  if (arguments.runner.repeats) timing["repeats"] = *arguments.runner.repeats;
  return timing;
}

SizeList sizes_of(const TuneArguments& arguments, Variables own) {
  own.erase("ProblemSize");
  SizeList list;
  if (arguments.problems) list = SizeList::read(*arguments.problems, names_with({}, own));
  for (const std::string& setting : arguments.constants) list.cross(setting);
  if (list.names.empty() && !arguments.files.tables.empty()) return {names_with({}, own), {own}};
  return list;
}

std::vector<Results> replayed_results(const TuneArguments& arguments) {
  const std::string& file = arguments.replay.value();
  if (!lower(file).ends_with(".csv") && !lower(file).ends_with(".csv.gz"))
    return read_all_results(file);
  const TempDir folder;
  Store store = Store::open(folder / "timings.db");
  learn::import_file(store, file, {find_device(arguments.device.value_or("h100"))});
  return read_all_results(folder / "timings.db");
}

}  // namespace tilewise::cli
