#pragma once

#include <cstdint>
#include <utility>

#include "cuda/driver.hpp"

namespace tilewise::cuda {

/// The context that the CUDA runtime uses for a device. It stays retained.
ContextHandle primary_context(int device);

/// Makes a device's primary context this thread's current one, as cudaSetDevice does.
void use_device(int device);

/// This thread's context. A thread without one gets device 0's, as it would from the runtime.
ContextHandle current_context();

/// This thread's context if that is on the device, as a green context may be. Otherwise null.
ContextHandle current_context_on(int device);

/// The context that a stream's work runs in: `current_context()` for the default streams.
ContextHandle context_of(StreamHandle stream);

int device_of(ContextHandle context);
inline int current_device() { return device_of(current_context()); }

/// Unlike the handle, this is never reused, not even after cudaDeviceReset. Key caches on it.
std::uint64_t context_id(ContextHandle context);

bool is_capturing(StreamHandle stream);

/// Waits for all work in the current context.
void synchronize();

std::size_t free_memory_bytes();

/// Makes a context current for a scope. It costs one query if it is current already.
class ScopedContext {
 public:
  explicit ScopedContext(ContextHandle context);
  ScopedContext(const ScopedContext&) = delete;
  ScopedContext& operator=(const ScopedContext&) = delete;
  ~ScopedContext();

 private:
  const Driver& api_ = driver();
  bool pushed_ = false;
};

/// Lets this thread allocate and load modules for a scope without breaking a stream capture.
class ScopedRelaxedCapture {
 public:
  ScopedRelaxedCapture();
  ScopedRelaxedCapture(const ScopedRelaxedCapture&) = delete;
  ScopedRelaxedCapture& operator=(const ScopedRelaxedCapture&) = delete;
  ~ScopedRelaxedCapture();

 private:
  const Driver& api_ = driver();
  CaptureMode other_mode_ = CaptureMode::relaxed;
};

/// Owns a driver object, and destroys it in the context that made it unless that has gone.
template <typename Handle, Result (*Driver::*destroy)(Handle)>
class Owned {
 public:
  Owned() = default;
  Owned(Owned&& other) noexcept { swap(other); }
  Owned& operator=(Owned&& other) noexcept {
    Owned(std::move(other)).swap(*this);
    return *this;
  }

  ~Owned() {
    if (handle_ == nullptr) return;
    try {
      if (context_id(context_) != context_id_) return;
      const ScopedContext scope(context_);
      const ScopedRelaxedCapture relaxed;
      (driver().*destroy)(handle_);
    } catch (const std::exception&) {
      return;  // The driver has shut down or the context has failed, and the object went with it.
    }
  }

  /// Where the driver should write the handle of a new object in the current context.
  Handle* receive() {
    context_ = current_context();
    context_id_ = context_id(context_);
    return &handle_;
  }

  Handle get() const { return handle_; }
  ContextHandle context() const { return context_; }

 private:
  void swap(Owned& other) noexcept {
    std::swap(handle_, other.handle_);
    std::swap(context_, other.context_);
    std::swap(context_id_, other.context_id_);
  }

  Handle handle_ = nullptr;
  ContextHandle context_ = nullptr;
  std::uint64_t context_id_ = 0;
};

}  // namespace tilewise::cuda
