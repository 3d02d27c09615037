#pragma once

// What a call from Python needs of PyTorch, by way of python/tilewise/_torch/runtime.py.

#include "launch.hpp"
#include "module.hpp"

namespace tilewise::python {

using Address = std::uintptr_t;

template <typename T = void>
T* pointer_to(Address address) {
  return reinterpret_cast<T*>(address);  // NOLINT(performance-no-int-to-ptr)
}

/// A name that is quick to look up. It is never freed.
nb::handle interned(const char* name);

/// That module.
nb::handle torch_runtime();

/// Runs a job without the GIL, with any workspace that it lacks from PyTorch's allocator.
void run_job(const Job& job, const Settings& settings, Stream stream);

/// The same with half of an RMSNorm, as `folding.py` describes it. Where no kernel can, or the
/// norm's weight is wrong, it does nothing and returns false.
bool try_job_with_norm(const Job& job, nb::handle norm);

}  // namespace tilewise::python
