#include "cuda/context.hpp"

#include "base/error.hpp"

namespace tilewise::cuda {

ContextHandle primary_context(int device) {
  if (device < 0 || device >= device_count()) {
    reject("there is no GPU {}; expected 0 to {}", device, device_count() - 1);
  }
  ContextHandle context = nullptr;
  check(driver().device_primary_ctx_retain(&context, device), "opening the GPU");
  return context;
}

void use_device(int device) {
  check(driver().ctx_set_current(primary_context(device)), "choosing the GPU");
}

ContextHandle current_context() {
  ContextHandle context = nullptr;
  check(driver().ctx_get_current(&context), "finding the CUDA context");
  if (context != nullptr) return context;
  context = primary_context(0);
  check(driver().ctx_set_current(context), "choosing the GPU");
  return context;
}

ContextHandle current_context_on(int device) {
  ContextHandle current = nullptr;
  check(driver().ctx_get_current(&current), "finding the CUDA context");
  return current != nullptr && device_of(current) == device ? current : nullptr;
}

ContextHandle context_of(StreamHandle stream) {
  constexpr std::uintptr_t last_default_stream = 2;  // Null, legacy and per-thread.
  if (reinterpret_cast<std::uintptr_t>(stream) <= last_default_stream) return current_context();
  ContextHandle context = nullptr;
  check(driver().stream_get_ctx(stream, &context), "finding the stream's context");
  return context;
}

int device_of(ContextHandle context) {
  const ScopedContext scope(context);
  int device = 0;
  check(driver().ctx_get_device(&device), "finding the context's GPU");
  return device;
}

std::uint64_t context_id(ContextHandle context) {
  unsigned long long id = 0;
  check(driver().ctx_get_id(context, &id), "identifying the CUDA context");
  return id;
}

bool is_capturing(StreamHandle stream) {
  const ScopedContext scope(context_of(stream));
  CaptureStatus status = CaptureStatus::none;
  check(driver().stream_is_capturing(stream, &status), "asking whether the stream is capturing");
  return status != CaptureStatus::none;
}

void synchronize() {
  current_context();
  check(driver().ctx_synchronize(), "work on the GPU");
}

std::size_t free_memory_bytes() {
  current_context();
  std::size_t free = 0;
  std::size_t total = 0;
  check(driver().mem_get_info(&free, &total), "reading the GPU's free memory");
  return free;
}

ScopedContext::ScopedContext(ContextHandle context) {
  ContextHandle current = nullptr;
  check(api_.ctx_get_current(&current), "finding the CUDA context");
  if (current == context) return;
  check(api_.ctx_push_current(context), "entering a CUDA context");
  pushed_ = true;
}

ScopedContext::~ScopedContext() {
  ContextHandle popped = nullptr;
  if (pushed_) api_.ctx_pop_current(&popped);
}

ScopedRelaxedCapture::ScopedRelaxedCapture() {
  check(api_.thread_exchange_stream_capture_mode(&other_mode_), "relaxing the capture mode");
}

ScopedRelaxedCapture::~ScopedRelaxedCapture() {
  api_.thread_exchange_stream_capture_mode(&other_mode_);
}

}  // namespace tilewise::cuda
