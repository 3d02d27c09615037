#pragma once

#include <Python.h>
#include <cxxabi.h>
#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <thread>

namespace tilewise::python {

/// Gives up the GIL for a scope. Unlike nanobind's guard, it lets a program end while a daemon
/// thread is inside.
class WithoutGil {
 public:
  WithoutGil() {
    ++inside;
    thread_ = PyEval_SaveThread();
  }
  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;

  ~WithoutGil() {
    --inside;
    try {
      PyEval_RestoreThread(thread_);
    } catch (const abi::__forced_unwind&) {
      // Python ends a thread that wants the GIL during shutdown. Unwinding would touch its objects.
      while (true) ::pause();
    }
  }

  /// Keeps the library's statics, and CUDA's, alive for a few seconds while a thread is inside.
  static void delay_exit() {
    ::pthread_atfork(nullptr, nullptr, [] { inside = 0; });
    Py_AtExit([] {
      for (int waited_ms = 0; inside > 0 && waited_ms < 5000; ++waited_ms) {
        std::this_thread::sleep_for(std::chrono::milliseconds(1));
      }
    });
  }

 private:
  static inline std::atomic<int> inside = 0;
  PyThreadState* thread_;
};

}  // namespace tilewise::python
