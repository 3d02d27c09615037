#include "doe/designs/python_random.hpp"

#include <algorithm>
#include <array>
#include <bit>

namespace tilewise::doe {
namespace {

/// A seed sequence that gives the Mersenne Twister the state that Matsumoto and Nishimura's array
/// seeding makes of a number's 32-bit words.
struct ArraySeed {
  using result_type = std::uint32_t;

  std::uint64_t number;

  template <typename Iterator>
  void generate(Iterator first, Iterator /*last*/) const {
    constexpr std::uint32_t size = std::mt19937::state_size;
    std::array<std::uint32_t, size> state{19650218};
    const auto spread_before = [&](std::uint32_t i) {
      return state[i - 1] ^ (state[i - 1] >> 30U);
    };
    for (std::uint32_t i = 1; i < size; ++i) state[i] = 1812433253U * spread_before(i) + i;

    std::uint32_t at = 1;
    const auto mix = [&](std::uint32_t multiplier, std::uint32_t addend) {
      state[at] = (state[at] ^ (spread_before(at) * multiplier)) + addend;
      if (++at < size) return;
      state[0] = state[size - 1];
      at = 1;
    };
    const std::uint32_t words = number >> 32U == 0 ? 1 : 2;
    for (std::uint32_t i = 0; i < size; ++i) {
      mix(1664525U, static_cast<std::uint32_t>(number >> (32 * (i % words))) + i % words);
    }
    for (std::uint32_t i = 1; i < size; ++i) mix(1566083941U, -at);
    state[0] = 0x80000000U;
    std::ranges::copy(state, first);
  }
};

}  // namespace

PythonRandom::PythonRandom(std::int64_t seed) {
  const auto bits = static_cast<std::uint64_t>(seed);
  ArraySeed magnitude{seed < 0 ? -bits : bits};
  twister_.seed(magnitude);
}

std::uint32_t PythonRandom::below(std::uint32_t bound) {
  while (true) {
    const auto drawn = static_cast<std::uint32_t>(twister_() >> std::countl_zero(bound));
    if (drawn < bound) return drawn;
  }
}

}  // namespace tilewise::doe
