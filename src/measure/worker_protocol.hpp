#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "base/descriptor.hpp"
#include "measure/runner.hpp"

/// What passes between a worker and its parent: a JSON object a line, as docs/workers.md describes.
/// Both are of the same release, so nothing here is a stored format.
namespace tilewise::protocol {

/// Raise it with any change that an older worker would misread.
inline constexpr int version = 2;
/// The worker's end of the socket.
inline constexpr int worker_descriptor = 3;

struct Message {
  /// Every member but the three objects below.
  Variables fields;
  Variables configuration;
  Variables problem;
  Metrics metrics;

  // A field that is missing, or of another kind, reads as empty.
  std::string text(std::string_view key) const;
  std::optional<double> number(std::string_view key) const;
  bool flag(std::string_view key) const;
  Value::List list(std::string_view key) const;

  std::string json() const;
  /// Throws InputError for anything but a JSON object.
  static Message parse(std::string_view json);
};

/// One end of a connected socket.
class Channel {
 public:
  Channel() = default;
  explicit Channel(Descriptor socket) : socket_(std::move(socket)) {}

  /// Returns the other end, for a child process.
  Descriptor open_pair();

  /// False if the other side has gone.
  bool send(const Message& message) const;

  /// Nothing if the other side has gone or talks nonsense, or once `keep_waiting`, which is asked
  /// about every 20 ms of silence, says no.
  std::optional<Message> receive(const std::function<bool()>& keep_waiting);

 private:
  Descriptor socket_;
  std::string unread_;
};

/// Throws what a reply of "rejected" or "failed" reports.
void throw_if_refused(const Message& reply);

Message build_request(const Trial& trial);
Message run_request(const Trial& trial, const Build& build);
Message inspect_request(const Inputs& inputs);
Message reply_with(const Inputs& inputs);
Message reply_with(const RunnerTraits& traits);
Message reply_with(const Build& build);
Message reply_with(const Measurement& measurement);

RunnerTraits traits_in(const Message& message);
Inputs inputs_in(const Message& message);
Trial trial_in(const Message& message);
Build build_in(const Message& message);
Measurement measurement_in(const Message& message);

}  // namespace tilewise::protocol
