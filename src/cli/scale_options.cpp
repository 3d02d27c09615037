#include "cli/scale_options.hpp"

#include "cli/interrupt.hpp"
#include "store/store.hpp"

namespace tilewise::cli {

void ScaleOptions::declare(Command& command) {
  command.section("Scale-out")
      .option("--workers N", &pool_.workers, "Measure N at once (default: one on each GPU)")
      .within(1)
      .option("--ray ADDRESS|local", &pool_.ray, "Compile and measure on this Ray cluster")
      .offering({"auto", "local"})
      .option("--shard I/N", &shard_,
              "Take the I-th of N fixed slices, into a file beside the store; see 'merge'");
}

PoolOptions ScaleOptions::pool() const { return {pool_.ray, pool_.workers, catch_interrupts()}; }

std::optional<Shard> ScaleOptions::shard() const {
  return shard_ ? std::optional(Shard::parse(*shard_)) : std::nullopt;
}

std::filesystem::path ScaleOptions::store(const std::optional<std::string>& named) const {
  const std::filesystem::path whole = named.value_or(Store::default_path());
  return shard_ ? Shard::parse(*shard_).file_for(whole) : whole;
}

}  // namespace tilewise::cli
