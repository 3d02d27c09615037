#include "ops/small/arena.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cmath>

#include "base/math.hpp"
#include "cuda/compile_cache.hpp"
#include "ops/gemm/native/source.hpp"

namespace tilewise::ops {
namespace {

double value_of(std::uint16_t bits, DType type) {
  if (type == DType::bf16) return std::bit_cast<float>(std::uint32_t{bits} << 16);
  // In an FP32's places, FP16's bits read as their value / 2^112.
  const std::uint32_t magnitude = (bits & 0x7fffU) << 13;
  const double value = magnitude >> 23 == 31 ? NAN : 0x1p112 * std::bit_cast<float>(magnitude);
  return bits >> 15 != 0 ? -value : value;
}

}  // namespace

void* Arena::Pool::take(std::int64_t elements) {
  const std::size_t start = std::exchange(used, round_up(used + 2 * elements, 1024U));
  return used <= buffer.size() ? buffer.data<char>() + start : nullptr;
}

bool Arena::Pool::grow() {
  if (used <= buffer.size()) return false;
  buffer = {};
  buffer = cuda::DeviceBuffer(used + used / 4);
  return true;
}

Arena::Arena() : fill_(gemm::native::support_cubin("check"), "fill_random") {}

void Arena::lay_out(DType type, const std::function<void()>& carve) {
  // The first pass only finds how much memory the second needs.
  for (int pass = 0; pass < 2; ++pass) {
    operands_.used = results_.used = 0;
    carve();
    results_.grow();
    if (!operands_.grow() && type == type_) continue;
    type_ = type;
    fill_.launch({.grid = {1024}, .block = {256}}, operands_.buffer.data(),
                 std::uint64_t{operands_.buffer.size() / 2}, type, 0.0F, 1.0F);
    cuda::synchronize();
  }
}

void* Arena::take(std::int64_t elements) { return operands_.take(elements); }
void* Arena::take_result(std::int64_t elements) { return results_.take(elements); }

std::vector<double> Arena::read(const void* data, std::int64_t first, std::int64_t count) const {
  const auto offset_in = [&](const Pool& pool) {
    return reinterpret_cast<std::size_t>(data) - reinterpret_cast<std::size_t>(pool.buffer.data());
  };
  const Pool& pool = offset_in(results_) < results_.buffer.size() ? results_ : operands_;
  std::vector<std::uint16_t> bits(count);
  pool.buffer.download(std::as_writable_bytes(std::span(bits)), offset_in(pool) + 2 * first);
  std::vector<double> values(count);
  std::ranges::transform(bits, values.begin(), [&](auto one) { return value_of(one, type_); });
  return values;
}

double Arena::rounded(double value) const {
  int exponent = 0;
  const double fraction = std::frexp(value, &exponent);
  return std::ldexp(std::nearbyint(std::ldexp(fraction, digits())), exponent - digits());
}

std::string Arena::fault(std::string_view what, std::span<const double> got,
                         std::span<const double> exact, double slack) const {
  const double rounding = std::ldexp(0x1.1p0, -digits());
  for (std::size_t i = 0; i < got.size(); ++i) {
    if (std::abs(got[i] - exact[i]) <= rounding * (std::abs(exact[i]) + slack)) continue;
    return fmt::format("element {} of {} is {}, not {}", i, what, got[i], exact[i]);
  }
  return "";
}

void compile_arena(const std::string& architecture) {
  cuda::compile_cache().keep(gemm::native::support_request("check", architecture));
}

std::vector<std::int64_t> spread_over(std::int64_t count, double most) {
  const std::int64_t taken = std::min(count, std::max<std::int64_t>(std::llround(most), 2));
  std::vector<std::int64_t> places(taken);
  for (std::int64_t i = 1; i < taken; ++i) places[i] = i * (count - 1) / (taken - 1);
  return places;
}

}  // namespace tilewise::ops
