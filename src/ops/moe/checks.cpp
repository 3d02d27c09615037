#include "ops/moe/checks.hpp"

#include "base/error.hpp"
#include "gemm/spec.cuh"
#include "ops/gemm/names.hpp"

namespace tilewise::experts {

void require_within(const char* name, std::int64_t value, std::int64_t least, std::int64_t most) {
  if (value < least || value > most)
    reject("{} is {}; expected {} to {}", name, value, least, most);
}

void require_address(const char* name, const void* data, std::size_t alignment) {
  if (data == nullptr) reject("{} is null", name);
  if (reinterpret_cast<std::uintptr_t>(data) % alignment != 0)
    reject("{} is at {}, which is not a multiple of {} bytes", name, data, alignment);
}

kernel::moe::Floats checked_floats(const char* name, const void* data, DType type) {
  if (type != DType::f32 && type != DType::bf16 && type != DType::f16)
    reject("the type of {} is {}; expected f32, bf16 or f16", name, gemm::name_of(type));
  require_address(name, data, kernel::size_of(type));
  return {data, type};
}

std::int64_t checked_stride(const char* name, std::int64_t stride, std::int64_t width) {
  if (stride == 0) return width;
  require_within(name, stride, width, INT32_MAX);
  return stride;
}

}  // namespace tilewise::experts
