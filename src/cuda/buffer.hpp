#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "cuda/context.hpp"

namespace tilewise::cuda {

/// Device memory in the current context, aligned to 256 bytes. The copies and `fill` wait for the
/// whole context before and after, so they are in order with every stream; they are for setting up
/// and checking, not for hot paths.
class DeviceBuffer {
 public:
  DeviceBuffer() = default;
  explicit DeviceBuffer(std::size_t bytes);

  template <typename T>
  static DeviceBuffer copy_of(const std::vector<T>& values) {
    DeviceBuffer buffer(values.size() * sizeof(T));
    buffer.upload(std::as_bytes(std::span(values)));
    return buffer;
  }

  /// Null if the buffer is empty.
  template <typename T = void>
  T* data() const {
    return static_cast<T*>(memory_.get());
  }
  std::size_t size() const { return data() != nullptr ? size_ : 0; }

  void upload(std::span<const std::byte> bytes, std::size_t offset = 0) const;
  void download(std::span<std::byte> bytes, std::size_t offset = 0) const;
  void fill(std::uint8_t byte) const;

  template <typename T>
  std::vector<T> to_vector() const {
    std::vector<T> values(size() / sizeof(T));
    download(std::as_writable_bytes(std::span(values)));
    return values;
  }

 private:
  std::byte* range(std::size_t offset, std::size_t bytes) const;
  void copy(decltype(Driver::memcpy_to_host) function, void* to, const void* from,
            std::size_t bytes) const;

  Owned<void*, &Driver::mem_free> memory_;
  std::size_t size_ = 0;
};

}  // namespace tilewise::cuda
