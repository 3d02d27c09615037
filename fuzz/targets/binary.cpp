// Bytes: packed and encoded files, models, and the compile cache's entries. A fuzzer can't guess a
// checksum, so the readers of sealed files add one.

#include <algorithm>

#include "base/encoding.hpp"
#include "base/error.hpp"
#include "base/files.hpp"
#include "base/hash.hpp"
#include "cuda/compile_cache.hpp"
#include "ops/gemm/family.hpp"
#include "ops/ranker.hpp"
#include "rank/model.hpp"
#include "readers.hpp"

namespace tilewise::fuzz {
namespace {

void read_packed_bytes(std::string_view input) {
  if (!input.starts_with("\x1F\x8B")) reject("it isn't packed");
  const ReadOptions options{.limit = 100'000, .allow_cut_short = input.size() % 2 == 0};
  require(read_file(scratch_file("packed", input), options).size() <= options.limit,
          "the limit holds");
}

void read_encoded_bytes(std::string_view input) {
  const std::string text = read_text(scratch_file("text", input), {.limit = 100'000});
  require(is_utf8(text) && is_utf8(compose_accents(text)), "all text is UTF-8");
}

/// The input is a model's header and weights, without the table of kernels that lies between them.
void read_model_bytes(std::string_view input) {
  std::string body(input);
  const std::size_t header_end = std::min(body.find('\n'), body.size() - 1) + 1;
  body.insert(header_end, ranking::KernelCoverage::words * sizeof(std::uint16_t), '\xFF');
  const std::string sealed = fmt::format("tilewise-ranker 1 {}\n{}", digest(body), body);
  const ranking::Model model = ranking::parse_model(input.starts_with('{') ? sealed : input, "it");
  require(ranking::parse_model(ranking::model_bytes(model), "it") == model, "it reads back");

  static const DeviceDescription device = find_device("h100");
  const ops::Task task = gemm::task_of(gemm::Workload::packed({.m = 512, .n = 512, .k = 512}));
  const ops::Kernel kernel =
      gemm::kernel_of({.tile_m = 64, .tile_n = 64, .tile_k = 64, .stages = 4});
  const ops::Ranker ranker{gemm::sm90::family(), model, "it"};
  ranker.family.doubt(model, task, device, nullptr);
  require(ranker.scores(task, {&kernel, 1}, device).size() == 1, "it ranks");
}

void read_cache_bytes(std::string_view input) {
  const std::string sealed = fmt::format("tilewise kernel 1\n{}\n{}", digest(input), input);
  scratch_file("kernels-v1/key/nvrtc-12.3", input.starts_with("key") ? sealed : input);
  const auto kernel = cuda::CompileCache(scratch_folder()).find(std::string("key"));
  if (!kernel) reject("it is damaged");
  require(!kernel->cubin.empty(), "an entry has code");
}

constexpr Reader readers_of_bytes[] = {{"gzip", read_packed_bytes},
                                       {"encodings", read_encoded_bytes},
                                       {"model", read_model_bytes},
                                       {"cache entry and compiler's log", read_cache_bytes}};

}  // namespace

Readers binary_readers() { return readers_of_bytes; }

}  // namespace tilewise::fuzz
