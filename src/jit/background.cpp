#include "jit/background.hpp"

#include <deque>
#include <functional>
#include <mutex>
#include <set>
#include <thread>

#include "base/log.hpp"
#include "jit/catalog.hpp"
#include "ops/gemm/native/source.hpp"

namespace tilewise::jit {
namespace {

/// Its thread lives only while there are jobs. Nothing joins it, since a forked child could not.
class BackgroundCompiler {
 public:
  /// An exit waits for a compile in hand, but only once NVRTC has made one.
  BackgroundCompiler() {
    cuda::compile({.source = "__global__ void nothing() {}", .architecture = "sm_80"});
  }

  void add(std::string name, std::function<void()> job) {
    const std::scoped_lock lock(mutex_);
    if (!names_.insert(std::move(name)).second) return;
    if (jobs_.empty()) std::thread([this] { work(); }).detach();
    jobs_.push_back(std::move(job));
  }

 private:
  void work() {
    for (std::unique_lock lock(mutex_); !jobs_.empty(); jobs_.pop_front()) {
      const std::function<void()> job = std::move(jobs_.front());
      lock.unlock();
      try {
        job();
      } catch (const std::exception& error) {
        warn("a background compile failed, so another kernel keeps its place: {}", error.what());
      }
      lock.lock();
    }
  }

  std::mutex mutex_;
  std::set<std::string> names_;
  /// The first is in hand.
  std::deque<std::function<void()>> jobs_;
};

}  // namespace

bool compile_in_background(const gemm::Workload& workload, const Config& config,
                           const DeviceDescription& device) {
  if (!cuda::has_nvrtc()) return false;
  // Never destroyed, since its thread may outlast main().
  static auto& compiler = *new BackgroundCompiler;
  compiler.add(fmt::format("{} {}", device.compute_capability,
                           gemm::native::kernel_name(gemm::native::binary_of(workload, config))),
               [=] { compile_config(workload, config, device); });
  return true;
}

}  // namespace tilewise::jit
