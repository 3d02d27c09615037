#pragma once

// The last step of every GEMM from Python or PyTorch. Nothing here needs the GIL.

#include <memory>

#include "jit/routes.hpp"

namespace tilewise::python {

/// Tests force these on any GPU.
enum class Fallback : std::uint8_t { none, vendor, portable };

struct Settings {
  Options options;
  Fallback fallback = Fallback::none;
};

/// Those of `tilewise.configure`.
Settings current_settings();
void change_settings(const Settings& settings);

struct Job {
  Problem problem;
  Operands operands;
  int gpu = 0;
};

/// A default stream is that of the thread's current GPU, which need not be the tensors'.
cuda::ContextHandle context_for(int gpu);

/// Tests set this to run jobs in the host's memory.
inline void (*emulate)(const Job& job) = nullptr;

/// A job whose kernel is found, and which lacks only the workspace that this wants.
class Launch {
 public:
  /// It may compile.
  Launch(const Job& job, const Settings& settings, Stream stream);

  bool is_handed_over() const;
  /// 0 if the job came with one.
  std::size_t missing_workspace_bytes() const;

  /// It may wait for room in the GPU's queue. The workspace can be freed as soon as it returns.
  void run(void* missing_workspace);

 private:
  const Job& job_;
  Fallback fallback_;
  Stream stream_;
  gemm::Call call_;
  jit::Request request_{};
  jit::Route route_;
};

}  // namespace tilewise::python
