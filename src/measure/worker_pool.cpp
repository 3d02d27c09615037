#include "measure/worker_pool.hpp"

#include <algorithm>
#include <map>

#include "base/log.hpp"
#include "base/parallel.hpp"
#include "measure/ray_cluster.hpp"

namespace tilewise {
namespace {

constexpr int most_workers = 1024;

std::string how_it_differs(const Experiment& other, const Experiment& wanted) {
  if (other.device != wanted.device) return fmt::format("{}, not {}", other.device, wanted.device);
  if (other.versions != wanted.versions) {
    return fmt::format("{}, not {}", other.versions, wanted.versions);
  }
  return "other source files";
}

WorkerPool::Member local_member(WorkerJob job) {
  return {make_worker_runner(std::move(job)), "", available_cores(), make_worker_runner};
}

}  // namespace

WorkerPool::WorkerPool(const JobOn& job_on, const PoolOptions& options) {
  if (options.workers && (*options.workers < 1 || *options.workers > most_workers)) {
    reject("--workers is {}; give a number from 1 to {}", *options.workers, most_workers);
  }
  if (options.ray) {
    cluster_ = std::make_shared<RayCluster>(*options.ray, options.workers, options.cancel);
    start_on_ray(job_on(std::nullopt));
  } else {
    start_here(job_on, options.workers);
  }
  if (members_.size() > 1 && members_.front().runner->describe().builds_in_place) {
    reject(
        "several workers would overwrite each other's builds; make the Build command write to "
        "{{dir}}, or use --workers 1");
  }
}

std::vector<Runner*> WorkerPool::runners() const {
  std::vector<Runner*> all;
  for (const Member& member : members_) all.push_back(member.runner.get());
  return all;
}

void WorkerPool::start_here(const JobOn& job_on, std::optional<int> workers) {
  const WorkerJob first = job_on(std::nullopt);
  members_.push_back(local_member(first));
  const int gpus = members_.front().runner->describe().gpus;
  const int usable = gpus > 0 && job_on(0) == job_on(1) ? 1 : gpus;
  if (gpus > 0 && workers > usable) {
    reject("--workers is {}, but two on one GPU would spoil each other's times; give at most {}",
           *workers, usable);
  }
  members_.resize(workers.value_or(std::max(usable, 1)));
  parallel_for(members_.size() - 1, [&](std::size_t i) {
    members_[i + 1] = local_member(gpus > 0 ? job_on(static_cast<int>(i) + 1) : first);
  });
  keep_those_like(experiment());
}

void WorkerPool::start_on_ray(const WorkerJob& job) {
  const std::vector<RayCluster::Slot>& slots = cluster_->slots();
  members_.resize(slots.size());
  const auto start = [&](std::size_t slot) {
    const auto start_beside = [cluster = cluster_.get(), slot](const WorkerJob& other) {
      return cluster->runner(slot, other);
    };
    try {
      members_[slot] = {start_beside(job), slots[slot].host, slots[slot].cores, start_beside};
    } catch (const WorkerLost& loss) {
      warn("{}", loss.what());
    }
  };
  parallel_for(slots.size(), start, static_cast<int>(slots.size()));
  std::erase_if(members_, [](const Member& member) { return !member.runner; });
  if (members_.empty()) fail("every Ray worker was lost before it could start");

  // Names settle a tie, so that a resumed search finds its results again.
  std::vector<Experiment> all;
  for (const Member& member : members_) all.push_back(member.runner->describe().experiment);
  keep_those_like(std::ranges::max(all, {}, [&](const Experiment& one) {
    return std::tuple(std::ranges::count(all, one), one.device, one.versions, one.source);
  }));
}

void WorkerPool::keep_those_like(const Experiment& wanted) {
  std::map<std::string, int> left_out;
  std::erase_if(members_, [&](const Member& member) {
    const Experiment its = member.runner->describe().experiment;
    if (its != wanted) ++left_out[how_it_differs(its, wanted)];
    return its != wanted;
  });
  for (const auto& [difference, count] : left_out) {
    warn("leaving out {} of the workers, whose times would not compare: there is {}", count,
         difference);
  }
}

}  // namespace tilewise
