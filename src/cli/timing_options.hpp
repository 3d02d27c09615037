#pragma once

#include "cli/command.hpp"
#include "learn/timings.hpp"

namespace tilewise::cli {

/// What tables of GEMM timings don't say themselves.
class TableOptions {
 public:
  void declare(Command& command);
  learn::ReadingOptions reading() const;

 private:
  std::string device_ = "h100";
  std::optional<std::string> candidates_;
};

/// The timings that `train` and `evaluate` work on.
class TimingOptions {
 public:
  enum class Side : std::uint8_t { training, held_out };

  void declare(Command& command, Side side);
  /// With --fold, only the declared side of it.
  learn::Timings read() const;

 private:
  Side side_ = Side::training;
  std::vector<std::string> files_;
  TableOptions tables_;
  std::string family_;
  std::optional<std::string> fold_;
};

}  // namespace tilewise::cli
