#pragma once

#include <condition_variable>
#include <deque>
#include <future>
#include <mutex>
#include <thread>
#include <unordered_map>

#include "measure/runner.hpp"
#include "ops/family.hpp"

namespace tilewise::learn {

/// One machine's compilers. Each binary is built once, in the order of the requests.
class CompileFarm {
 public:
  CompileFarm(std::unique_ptr<Runner> runner, const ops::Family& family, int jobs);
  /// Abandons what is under way.
  ~CompileFarm();

  /// The result holds what the runner threw, if it did.
  std::shared_future<Build> request(const std::string& binary, const Variables& configuration);

  std::size_t compiled() const { return compiled_; }

 private:
  struct Order {
    Variables configuration;
    std::promise<Build> result;
  };

  std::vector<Order> take_orders();
  void fill(std::vector<Order> orders);

  std::unique_ptr<Runner> runner_;
  std::size_t most_per_compile_;
  std::size_t jobs_;
  std::atomic<bool> closed_ = false;
  std::atomic<std::size_t> compiled_ = 0;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Order> orders_;
  std::unordered_map<std::string, std::shared_future<Build>> builds_;
  std::vector<std::jthread> compilers_;
};

/// Waits for a build. Throws Cancelled once `stop` is true.
void await(const std::shared_future<Build>& build, const std::function<bool()>& stop);

}  // namespace tilewise::learn
