#include "without_gil.hpp"

#include <cxxabi.h>
#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <thread>

namespace tilewise::python {
namespace {

std::atomic<int> inside = 0;
/// The thread that is ending the program, or 0.
std::atomic<unsigned long> exiting_thread = 0;

struct Stopped {
  std::mutex mutex;
  std::vector<unsigned long> threads;
};

Stopped& stopped() {
  // Never destroyed, since a thread may stop at any point of the exit.
  static auto& all = *new Stopped;
  return all;
}

[[noreturn]] void stop_this_thread() {
  {
    const std::scoped_lock lock(stopped().mutex);
    stopped().threads.push_back(PyThread_get_thread_ident());
  }
  while (true) ::pause();
}

/// A thread may be held up for any time, by a compile or by a full queue on the GPU. Python has
/// finished by now, so it is better to skip the remaining destructors than to hang or to crash.
void wait_or_end_now(int status, void* /*unused*/) {
  constexpr int patience_ms = 3000;
  for (int waited_ms = 0; inside > 0; ++waited_ms) {
    if (waited_ms == patience_ms) {
      std::fflush(nullptr);
      ::_exit(status);
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

}  // namespace

InsideLibrary::InsideLibrary() { ++inside; }

InsideLibrary::~InsideLibrary() { --inside; }

WithoutGil::WithoutGil() {
  ++inside;
  thread_ = PyEval_SaveThread();
}

WithoutGil::~WithoutGil() {
  --inside;
  if (exiting_thread != 0 && exiting_thread != PyThread_get_thread_ident()) stop_this_thread();
  try {
    PyEval_RestoreThread(thread_);
  } catch (const abi::__forced_unwind&) {
    // Python ends a thread that wants the GIL during shutdown. Unwinding would touch its objects.
    stop_this_thread();
  }
}

void WithoutGil::guard_exit() {
  ::pthread_atfork(nullptr, nullptr, [] { inside = 0; });
  // Exit handlers run in reverse order, so one that is added this late runs before all others.
  Py_AtExit([] {
    if (inside > 0) ::on_exit(wait_or_end_now, nullptr);
  });
}

std::vector<unsigned long> WithoutGil::stop_other_threads() {
  exiting_thread = PyThread_get_thread_ident();
  const std::scoped_lock lock(stopped().mutex);
  return stopped().threads;
}

void WithoutGil::stop_if_exiting() {
  if (exiting_thread != 0) const WithoutGil released;
}

}  // namespace tilewise::python
