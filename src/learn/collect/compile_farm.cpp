#include "learn/collect/compile_farm.hpp"

#include <algorithm>

#include "learn/collect/timing_worker.hpp"
#include "store/encoding.hpp"

namespace tilewise::learn {

CompileFarm::CompileFarm(std::unique_ptr<Runner> runner, const ops::Family& family, int jobs)
    : runner_(std::move(runner)), most_per_compile_(family.facts.most_per_compile), jobs_(jobs) {
  for (int i = 0; i < jobs; ++i) {
    compilers_.emplace_back([this] {
      while (!closed_) fill(take_orders());
    });
  }
}

CompileFarm::~CompileFarm() {
  const std::scoped_lock lock(mutex_);
  closed_ = true;
  changed_.notify_all();
}

std::shared_future<Build> CompileFarm::request(const std::string& binary,
                                               const Variables& configuration) {
  const std::scoped_lock lock(mutex_);
  const auto [build, is_new] = builds_.try_emplace(binary);
  if (is_new) {
    build->second = orders_.emplace_back(Order{configuration}).result.get_future();
    changed_.notify_one();
  }
  return build->second;
}

std::vector<CompileFarm::Order> CompileFarm::take_orders() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return closed_ || !orders_.empty(); });
  std::vector<Order> taken;
  // Several share a compile only while that leaves work for every core.
  const auto count = std::clamp<std::size_t>(orders_.size() / jobs_, 1, most_per_compile_);
  for (; !closed_ && taken.size() < count; orders_.pop_front()) {
    taken.push_back(std::move(orders_.front()));
  }
  return taken;
}

/// The first build is asked to compile the others too, which then find themselves in the cache.
void CompileFarm::fill(std::vector<Order> orders) {
  if (orders.size() > 1) {
    Value::List others;
    for (const Order& order : std::span(orders).subspan(1)) {
      others.emplace_back(encode_variables(order.configuration));
    }
    orders.front().configuration[compiled_beside] = Value(std::move(others));
  }
  for (Order& order : orders) {
    try {
      if (closed_) throw Cancelled();
      Build build = runner_->build({.configuration = std::move(order.configuration),
                                    .build_timeout_seconds = 900,
                                    .cancel = &closed_});
      if (build.status == Status::ok) ++compiled_;
      order.result.set_value(std::move(build));
    } catch (...) {
      order.result.set_exception(std::current_exception());
    }
  }
}

void await(const std::shared_future<Build>& build, const std::function<bool()>& stop) {
  while (!stop()) {
    if (build.wait_for(std::chrono::milliseconds(20)) == std::future_status::ready) return;
  }
  throw Cancelled();
}

}  // namespace tilewise::learn
