#pragma once

#include <atomic>
#include <chrono>
#include <future>

#include "module.hpp"

namespace tilewise::python {

/// Returns `work(cancel)`, which runs on another thread while this one gives up the GIL. If one of
/// Python's signal handlers raises, as Ctrl-C's does, that is thrown once `work` has heeded
/// `cancel`.
template <typename Work>
auto interruptibly(const Work& work) {
  constexpr std::chrono::milliseconds between_checks(20);
  std::atomic<bool> cancel = false;
  auto result = std::async(std::launch::async, [&] {
    const InsideLibrary inside;
    return work(cancel);
  });
  const auto has_ended = [&] {
    const WithoutGil released;
    return result.wait_for(between_checks) == std::future_status::ready;
  };
  while (!has_ended()) {
    if (PyErr_CheckSignals() == 0) continue;
    cancel = true;
    while (!has_ended()) continue;
    throw nb::python_error();
  }
  return result.get();
}

}  // namespace tilewise::python
