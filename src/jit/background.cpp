#include "jit/background.hpp"

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <set>
#include <thread>

#include "base/log.hpp"
#include "jit/catalog.hpp"
#include "ops/gemm/sm90/source.hpp"

namespace tilewise::jit {
namespace {

/// At exit it ends the compile in hand and drops the rest.
class BackgroundCompiler {
 public:
  BackgroundCompiler() {
    // What a compile needs is set up first, so that it is torn down after the thread has ended.
    cuda::compile_cache();
    gemm::native::kernel_headers();
    cuda::compile({.source = "__global__ void nothing() {}", .architecture = "sm_90a"});
    thread_ = std::jthread([this](const std::stop_token& stop) { work(stop); });
  }

  void add(std::string name, std::function<void()> job) {
    const std::scoped_lock lock(mutex_);
    if (!names_.insert(std::move(name)).second) return;
    jobs_.push_back(std::move(job));
    wake_.notify_one();
  }

 private:
  void work(const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    while (wake_.wait(lock, stop, [&] { return !jobs_.empty(); }) && !stop.stop_requested()) {
      const std::function<void()> job = std::move(jobs_.front());
      jobs_.pop_front();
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
  std::condition_variable_any wake_;
  std::set<std::string> names_;
  std::deque<std::function<void()>> jobs_;
  std::jthread thread_;
};

}  // namespace

bool compile_in_background(const gemm::Workload& workload, const Config& config,
                           const DeviceDescription& device) {
  if (!cuda::has_nvrtc()) return false;
  static BackgroundCompiler compiler;
  compiler.add(fmt::format("{} {}", device.compute_capability,
                           gemm::native::kernel_name(gemm::native::binary_of(workload, config))),
               [=] { compile_config(workload, config, device); });
  return true;
}

}  // namespace tilewise::jit
