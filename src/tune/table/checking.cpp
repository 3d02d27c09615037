#include "tune/table/checking.hpp"

#include <algorithm>
#include <cmath>

#include "base/progress.hpp"

namespace tilewise {
namespace {

/// One timing may meet an interruption, so all of these must disagree with the table.
constexpr int checking_rounds = 3;
constexpr double wall_time_noise_ms = 10;

void judge(EntryCheck& check, const Estimate& then, const SearchOutcome& again, double tolerance) {
  if (again.finalists.empty()) {
    const Measurement& failure =
        (again.state.repeats.empty() ? again.results.records : again.state.repeats)
            .back()
            .measurement;
    check.fault = fmt::format("{}: {}", status_name(failure.status), gist(failure.message));
    return;
  }
  const Estimate& now = again.finalists.front().estimate;
  check.now = now.median;
  const bool is_wall_time =
      again.results.records.front().measurement.message == timed_by_wall_clock &&
      again.results.objectives.front().metric == time_metric;
  const double allowed =
      (tolerance * std::abs(then.median)) + (is_wall_time ? wall_time_noise_ms : 0);
  if (now.low - then.high > allowed) check.fault = "it has risen";
  if (then.low - now.high > allowed) check.fault = "it has fallen, so another may be better now";
}

const DeviceTable& part_to_check(const DispatchTable& table, const SubjectMaker& make_subject) {
  const std::string device =
      make_subject(table.size_of(table.devices.front().entries.front()), {}).device();
  try {
    return table.on(device);
  } catch (const InputError& error) {
    fail("{}", error.what());
  }
}

}  // namespace

TableCheck check_table(const DispatchTable& table, const SubjectMaker& make_subject,
                       SearchOptions options, double tolerance) {
  if (!(tolerance >= 0)) reject("the tolerance is {}; give a share such as 0.1", tolerance);
  const DeviceTable& part = part_to_check(table, make_subject);
  std::optional<Progress> progress;
  if (std::exchange(options.show_progress, false))
    progress.emplace("checking", part.entries.size());
  options.objectives = {{part.metric}};
  options.strategy = "exhaustive";
  options.store.clear();
  options.prior.clear();
  options.budget = 1;
  options.time_limit_seconds.reset();
  options.retime_rounds = checking_rounds;
  options.keep_spills = true;
  options.pool.workers = 1;

  TableCheck check{part.device, part.metric};
  for (const TableEntry& entry : part.entries) {
    EntryCheck checked{table.size_of(entry),
                       table.variables(part.configurations[entry.configuration]),
                       entry.figure.median};
    const Subject subject = make_subject(checked.size, part.timing);
    const std::optional<Configuration> matched = subject.space.match(checked.configuration);
    if (matched) {
      const SearchOutcome again =
          subject.search(Space::from_list(subject.space.names(), {&*matched, 1}), options);
      check.is_cancelled = again.stop == StopReason::cancelled;
      if (check.is_cancelled) break;
      judge(checked, entry.figure, again, tolerance);
    } else {
      checked.fault = "it is no longer in the space";
    }
    check.entries.push_back(std::move(checked));
    if (progress) progress->advance();
  }
  return check;
}

}  // namespace tilewise
