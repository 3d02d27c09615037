// The CPU time to build each T1 file's space, and the process's peak memory so far.
#include <fmt/core.h>
#include <sys/resource.h>

#include <ctime>

#include "base/json.hpp"
#include "space/t1.hpp"

int main(int argc, char** argv) try {
  if (argc < 2) throw std::invalid_argument("Usage: space_building SPEC.json...");
  for (const char* path : std::span(argv, argc).subspan(1)) {
    const std::clock_t start = std::clock();
    const tilewise::JsonDocument document(path);
    const tilewise::Space space = tilewise::read_t1_space(document.root());
    const double seconds = static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC;
    rusage usage{};
    getrusage(RUSAGE_SELF, &usage);
    fmt::print("{}: {} configurations, {:.3f} s, {} MiB\n", path, space.count().text(), seconds,
               usage.ru_maxrss / 1024);
  }
} catch (const std::exception& error) {
  std::fputs(error.what(), stderr);
  std::fputc('\n', stderr);
  return 2;
}
