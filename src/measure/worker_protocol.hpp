#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "measure/runner.hpp"

/// What passes between a worker and its parent. Both are the same release on the same machine,
/// so nothing here is a stored format.
namespace tilewise::protocol {

/// Raise it with any change below.
inline constexpr std::string_view version = "1";
/// The worker's end of the socket.
inline constexpr int worker_descriptor = 3;

/// A verb and its operands, any of which may be binary.
using Message = std::vector<std::string>;

/// False if the other side has gone.
bool send(int socket, const Message& message);

/// Nothing if the other side has gone, or once `keep_waiting`, which is asked about every 20 ms of
/// silence, says no.
std::optional<Message> receive(int socket, const std::function<bool()>& keep_waiting);

std::string pack(const RunnerTraits& traits);
std::string pack(const Trial& trial);
std::string pack(const Build& build);
std::string pack(const Measurement& measurement);

void unpack(std::string_view bytes, RunnerTraits& traits);
void unpack(std::string_view bytes, Trial& trial);
void unpack(std::string_view bytes, Build& build);
void unpack(std::string_view bytes, Measurement& measurement);

template <typename T>
T unpacked(std::string_view bytes) {
  T value;
  unpack(bytes, value);
  return value;
}

}  // namespace tilewise::protocol
