#include "cuda/buffer.hpp"

#include "base/error.hpp"

namespace tilewise::cuda {

DeviceBuffer::DeviceBuffer(std::size_t bytes) : size_(bytes) {
  if (bytes == 0) return;
  const Result result = driver().mem_alloc(memory_.receive(), bytes);
  if (result == Result::success) return;
  throw_driver_error(
      result, fmt::format("allocating {:.1f} MiB on the GPU", static_cast<double>(bytes) / 0x1p20));
}

void DeviceBuffer::upload(std::span<const std::byte> bytes, std::size_t offset) const {
  copy(driver().memcpy_to_device, range(offset, bytes.size()), bytes.data(), bytes.size());
}

void DeviceBuffer::download(std::span<std::byte> bytes, std::size_t offset) const {
  copy(driver().memcpy_to_host, bytes.data(), range(offset, bytes.size()), bytes.size());
}

void DeviceBuffer::fill(std::uint8_t byte) const {
  if (size() == 0) return;
  const ScopedContext scope(memory_.context());
  synchronize();
  check(driver().memset_d8(data(), byte, size()), "filling GPU memory");
  synchronize();
}

std::byte* DeviceBuffer::range(std::size_t offset, std::size_t bytes) const {
  if (offset > size() || bytes > size() - offset) {
    fail("{} bytes at offset {} don't fit a GPU buffer of {}", bytes, offset, size());
  }
  return data<std::byte>() + offset;
}

void DeviceBuffer::copy(decltype(Driver::memcpy_to_host) function, void* to, const void* from,
                        std::size_t bytes) const {
  if (bytes == 0) return;
  const ScopedContext scope(memory_.context());
  synchronize();
  check(function(to, from, bytes), "copying to or from the GPU");
  synchronize();
}

}  // namespace tilewise::cuda
