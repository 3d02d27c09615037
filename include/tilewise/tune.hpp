#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "tilewise/error.hpp"

/// Searches a space of parameters for the configuration that measures best. See docs/tuning.md.
namespace tilewise::tuning {

/// A parameter's value. The list is a permutation's.
using Value = std::variant<bool, std::int64_t, double, std::string, std::vector<std::int64_t>>;
using Configuration = std::map<std::string, Value>;
/// Figures by name. `time` is in milliseconds.
using Metrics = std::map<std::string, double>;

/// What to search. A fault in it is an InputError, from here or from the search.
class TILEWISE_API Space {
 public:
  Space& choice(const std::string& name, const std::vector<Value>& values);
  /// Both ranges include their ends.
  Space& integer(const std::string& name, std::int64_t low, std::int64_t high,
                 std::int64_t step = 1);
  Space& real(const std::string& name, double low, double high, bool logarithmic = false);
  /// Any order of 0 to `count - 1`.
  Space& permutation(const std::string& name, int count);
  /// A Python expression, such as "32 <= x * y <= 1024", that a configuration must satisfy.
  Space& require(const std::string& condition);

 private:
  friend struct Access;
  struct Parts;
  std::shared_ptr<const Parts> parts_;
};

/// What is left empty comes from the specification, if there is one, or has its usual default.
struct Options {
  std::string strategy;
  std::uint64_t seed = 0;
  /// "time", "min:NAME" or "max:NAME". The first decides the winner.
  std::vector<std::string> objectives;

  /// With none of these three, `tune` makes 100 evaluations.
  std::optional<std::size_t> budget;
  std::optional<double> time_limit_seconds;
  std::optional<double> target;

  /// A file of results from another device or size, to start from.
  std::string prior;
  /// A file that keeps each result, and from which a later search resumes.
  std::string store;
  /// What a function's results are stored under. Change it when the code, sizes or device do.
  std::string name;

  /// How often the leaders are measured again before one is named.
  int retime_rounds = 6;
  bool show_progress = false;
  /// Once this is true, `tune` returns what it has.
  const std::atomic<bool>* cancel = nullptr;
};

struct Evaluation {
  Configuration configuration;
  /// "ok", "invalid", "compile_error", "runtime_error", "wrong_answer", "crash" or "timeout".
  std::string status;
  Metrics metrics;
  std::string message;
};

struct Result {
  /// Empty if no configuration worked.
  std::optional<Evaluation> best;
  /// The interval of the winner's first objective. It has no width unless that was measured again.
  double low = 0;
  double high = 0;
  /// In the order in which they were made.
  std::vector<Evaluation> evaluations;
  std::vector<Evaluation> pareto_front;
};

/// Tunes a function, which is called on this thread. An exception from it fails that
/// configuration only.
TILEWISE_API Result tune(const Space& space,
                         const std::function<Metrics(const Configuration&)>& measure,
                         const Options& options = {});

/// The same for a function with one figure, which takes the first objective's name.
TILEWISE_API Result tune(const Space& space,
                         const std::function<double(const Configuration&)>& measure,
                         const Options& options = {});

/// Tunes the kernel or command of a T1 file, in `tilewise worker` processes.
TILEWISE_API Result tune_file(const std::string& path, const Options& options = {});

/// A search that the caller drives. It is for one thread at a time, but any number of
/// configurations may await their results.
class TILEWISE_API Tuner {
 public:
  explicit Tuner(const Space& space, const Options& options = {});
  Tuner(Tuner&&) noexcept;
  Tuner& operator=(Tuner&&) noexcept;
  ~Tuner();

  /// A configuration not given before, or nothing once the space or a limit is spent.
  std::optional<Configuration> ask();
  void tell(const Configuration& configuration, const Metrics& metrics);
  void tell(const Configuration& configuration, double first_objective);
  void tell_failure(const Configuration& configuration, const std::string& message);

  Result result() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// A dispatch table from `tilewise tune --table`. Copies are cheap, and any thread may use one.
class TILEWISE_API Table {
 public:
  /// `device` is a name in the table; by default, this machine's. Throws InputError if the file is
  /// damaged or lacks the device. With `extrapolate`, no size is too far from those tuned.
  explicit Table(const std::string& path, const std::string& device = {}, bool extrapolate = false);

  /// The names of the sizes, in the order in which they are to be given.
  const std::vector<std::string>& sizes() const;
  /// Throws InputError, saying why, if the table has no answer. The result lives as long as it.
  const Configuration& lookup(std::initializer_list<Value> size) const;
  /// The same, but null if it has none.
  const Configuration* find(std::initializer_list<Value> size) const;

 private:
  struct State;
  std::shared_ptr<const State> state_;
};

}  // namespace tilewise::tuning
