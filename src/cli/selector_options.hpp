#pragma once

// The options of `select`, `emit` and `bench` that say what ranks which kernels.

#include "cli/command.hpp"
#include "jit/device_state.hpp"

namespace tilewise::cli {

class SelectorOptions {
 public:
  /// With just one family, that is the default.
  void declare(Command& command, const std::vector<std::string>& families = ops::family_names());

  /// Reads the model and the list of candidates.
  ops::Selector selector() const;

 private:
  ops::Ranker::Shared ranker(const ops::Family& family) const;

  std::string family_;
  std::string selector_ = "auto";
  std::optional<std::string> model_;
  std::optional<std::string> candidates_;
  bool stock_ = false;
};

/// As `Device::State::select`, with a warning if a ranker was used outside what it was trained on.
ops::Selection select_or_warn(const Device::State& device, const ops::Task& task,
                              std::size_t count);

}  // namespace tilewise::cli
