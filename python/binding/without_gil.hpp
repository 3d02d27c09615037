#pragma once

#include <Python.h>

#include <vector>

namespace tilewise::python {

/// Marks a thread as inside the library for a scope, so that an exit doesn't pull it away.
class InsideLibrary {
 public:
  InsideLibrary();
  InsideLibrary(const InsideLibrary&) = delete;
  InsideLibrary& operator=(const InsideLibrary&) = delete;
  ~InsideLibrary();
};

/// Gives up the GIL for a scope. Unlike nanobind's guard, it lets a program end while a daemon
/// thread is inside.
class WithoutGil {
 public:
  WithoutGil();
  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;
  ~WithoutGil();

  /// Keeps the library's statics, and CUDA's, from being destroyed while a thread is inside.
  static void guard_exit();

  /// From now on, any other thread stops for good at the end of such a scope. Gives those that
  /// have, as `threading.get_ident` names them.
  static std::vector<unsigned long> stop_other_threads();
  /// One more place for them to stop.
  static void stop_if_exiting();

 private:
  PyThreadState* thread_;
};

}  // namespace tilewise::python
