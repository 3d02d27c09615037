#pragma once

// The checks that the layer and the router share. Each throws InputError.

#include <cstddef>
#include <cstdint>

#include "moe/params.cuh"

namespace tilewise::experts {

void require_within(const char* name, std::int64_t value, std::int64_t least, std::int64_t most);
void require_address(const char* name, const void* data, std::size_t alignment);
kernel::moe::Floats checked_floats(const char* name, const void* data, DType type);
/// The stride of rows of this width, which 0 stands for.
std::int64_t checked_stride(const char* name, std::int64_t stride, std::int64_t width);

}  // namespace tilewise::experts
