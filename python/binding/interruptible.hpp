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
  const nb::gil_scoped_release released;
  std::atomic<bool> cancel = false;
  auto result = std::async(std::launch::async, [&] { return work(cancel); });
  while (result.wait_for(between_checks) != std::future_status::ready) {
    const nb::gil_scoped_acquire acquired;
    if (PyErr_CheckSignals() != 0) {
      cancel = true;
      throw nb::python_error();
    }
  }
  return result.get();
}

}  // namespace tilewise::python
