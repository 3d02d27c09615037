#include "ops/backend.hpp"

#include <unistd.h>

#include "base/math.hpp"
#include "base/parallel.hpp"
#include "base/progress.hpp"

namespace tilewise::ops {

std::unique_ptr<Fixture> Operation::fixture() const { return nullptr; }
std::unique_ptr<Backend> Family::backend() const { return nullptr; }

int affordable_compiles(const Family& family, int cores) {
  if (family.facts.compile_bytes == 0) return cores;
  const auto memory = static_cast<double>(::sysconf(_SC_PHYS_PAGES) * ::sysconf(_SC_PAGESIZE));
  return std::min(cores, std::max(static_cast<int>(0.75 * memory / family.facts.compile_bytes), 1));
}

std::map<std::string, std::string> compile_all(const Backend& backend, std::span<const Job> jobs,
                                               int compute_capability,
                                               const CompileOptions& options) {
  const Family& family = backend.family;
  std::map<std::string, std::string> faults;
  std::vector<Job> missing;
  for (const Job& job : jobs) {
    if (faults.emplace(family.binary(job.task, job.kernel), "").second && !backend.has(job))
      missing.push_back(job);
  }
  const int threads =
      options.threads > 0 ? options.threads : affordable_compiles(family, available_cores());
  const auto together = std::clamp<std::size_t>(ceil_div(std::ssize(missing), threads), 1,
                                                family.facts.most_per_compile);
  const auto compile = [&](std::span<const Job> some) -> std::string {
    if (options.cancel != nullptr && *options.cancel) return "compiling was stopped";
    return backend.compile(some, compute_capability, options.cancel);
  };
  std::optional<Progress> progress;
  if (options.show_progress) progress.emplace("compiling", std::ssize(missing));
  const auto compile_share = [&](std::size_t index) {
    const auto rest = std::span(missing).subspan(index * together);
    const auto share = rest.first(std::min(together, rest.size()));
    const std::string fault = compile(share);
    for (const Job& job : share) {
      faults.at(family.binary(job.task, job.kernel)) =
          fault.empty() || share.size() == 1 ? fault : compile({&job, 1});
    }
    if (progress) progress->advance(std::ssize(share));
  };
  parallel_for(ceil_div(missing.size(), together), compile_share, threads);
  std::erase_if(faults, [](const auto& entry) { return entry.second.empty(); });
  return faults;
}

}  // namespace tilewise::ops
