#include "cli/scale_options.hpp"

#include "base/text.hpp"
#include "cli/interrupt.hpp"
#include "store/store.hpp"

namespace tilewise::cli {

void ScaleOptions::declare(Command& command) {
  command.section("Scale-out")
      .option("--workers N", &crew_.workers, "Measure N at once (default: one on each GPU)")
      .within(1)
      .option("--ray ADDRESS|local", &crew_.ray, "Compile and measure on this Ray cluster")
      .offering({"auto", "local"})
      .option("--shard I/N", &shard_,
              "Take the I-th of N fixed slices, into a file beside the store; see 'merge'");
}

CrewOptions ScaleOptions::crew() const { return {crew_.ray, crew_.workers, catch_interrupts()}; }

std::optional<Shard> ScaleOptions::shard() const {
  return shard_ ? std::optional(Shard::parse(*shard_)) : std::nullopt;
}

std::filesystem::path ScaleOptions::store(const std::optional<std::string>& named) const {
  const std::filesystem::path whole = named.value_or(Store::default_path());
  return shard_ ? Shard::parse(*shard_).file_for(whole) : whole;
}

double parse_seconds(std::string_view text, std::string_view option) {
  for (const auto& [unit, seconds] :
       {std::pair("ms", 1e-3), {"s", 1}, {"min", 60}, {"m", 60}, {"h", 3600}, {"", 1}}) {
    if (!text.ends_with(unit)) continue;
    if (const auto count = to_real(text.substr(0, text.size() - std::string_view(unit).size())))
      return *count * seconds;
  }
  reject("{} is {}; expected a duration such as 90, 90s, 5m or 2h", option, in_quotes(text));
}

}  // namespace tilewise::cli
