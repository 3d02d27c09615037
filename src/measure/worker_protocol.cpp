#include "measure/worker_protocol.hpp"

#include <poll.h>
#include <sys/socket.h>

#include <cerrno>
#include <cstring>
#include <type_traits>

#include "store/encoding.hpp"
#include "store/json_cursor.hpp"

namespace tilewise::protocol {
namespace {

// A kernel that overwrites its worker's memory can make it send anything.
constexpr std::uint64_t longest_message = std::uint64_t{1} << 30U;

class Packer {
 public:
  template <typename... Fields>
  void operator()(const Fields&... fields) {
    (put(fields), ...);
  }
  std::string bytes;

 private:
  template <typename T>
    requires std::is_trivially_copyable_v<T>
  void put(const T& plain) {
    bytes.append(reinterpret_cast<const char*>(&plain), sizeof plain);
  }
  void put(const std::string& text) {
    put(std::uint64_t{text.size()});
    bytes += text;
  }
  template <typename T>
  void put(const std::vector<T>& items) {
    put(std::uint64_t{items.size()});
    for (const T& item : items) put(item);
  }
  void put(const std::filesystem::path& path) { put(path.string()); }
  void put(const Variables& variables) { put(encode_variables(variables)); }
  void put(const Metrics& metrics) { put(encode_metrics(metrics)); }
};

class Unpacker {
 public:
  explicit Unpacker(std::string_view bytes) : bytes_(bytes) {}

  template <typename... Fields>
  void operator()(Fields&... fields) {
    (get(fields), ...);
  }

 private:
  std::string_view take(std::size_t count) {
    if (count > bytes_.size()) fail("a worker's message is damaged");
    const std::string_view taken = bytes_.substr(0, count);
    bytes_.remove_prefix(count);
    return taken;
  }
  std::uint64_t take_length() {
    std::uint64_t length = 0;
    get(length);
    return length;
  }
  template <typename T>
    requires std::is_trivially_copyable_v<T>
  void get(T& plain) {
    std::memcpy(&plain, take(sizeof plain).data(), sizeof plain);
  }
  void get(std::string& text) { text = take(take_length()); }
  template <typename T>
  void get(std::vector<T>& items) {
    for (std::uint64_t left = take_length(); left > 0; --left) get(items.emplace_back());
  }
  void get(std::filesystem::path& path) { path = take(take_length()); }
  void get(Variables& variables) { variables = json().variables(); }
  void get(Metrics& metrics) { metrics = json().metrics(); }
  JsonCursor json() { return {take(take_length()), "a worker's message"}; }

  std::string_view bytes_;
};

/// Lists each type's fields once, for both directions.
template <typename Archive, typename T>
void transfer(Archive&& archive, T& it) {
  using Plain = std::remove_const_t<T>;
  if constexpr (std::is_same_v<Plain, RunnerTraits>) {
    auto& experiment = it.experiment;
    archive(experiment.kernel, experiment.problem, experiment.device, experiment.versions,
            experiment.method, experiment.source, it.compiles, it.runs_on_cpu, it.noisy,
            it.writes_sources);
  } else if constexpr (std::is_same_v<Plain, Trial>) {
    archive(it.configuration, it.metric, it.cutoff_ms, it.timeout_seconds, it.build_timeout_seconds,
            it.folder);
  } else if constexpr (std::is_same_v<Plain, Build>) {
    archive(it.status, it.message, it.binary, it.entry);
  } else if constexpr (std::is_same_v<Plain, Measurement>) {
    archive(it.status, it.metrics, it.samples, it.message, it.compile_ms);
  } else {
    archive(it);
  }
}

template <typename T>
std::string packed(const T& value) {
  Packer packer;
  transfer(packer, value);
  return std::move(packer.bytes);
}

bool read_exactly(int socket, char* bytes, std::size_t count,
                  const std::function<bool()>& keep_waiting) {
  while (count > 0) {
    pollfd readable{.fd = socket, .events = POLLIN};
    if (::poll(&readable, 1, 20) <= 0) {
      if (!keep_waiting()) return false;
      continue;
    }
    const ssize_t got = ::recv(socket, bytes, count, 0);
    if (got < 0 && errno == EINTR) continue;
    if (got <= 0) return false;
    bytes += got;
    count -= got;
  }
  return true;
}

}  // namespace

bool send(int socket, const Message& message) {
  const std::string frame = packed(packed(message));
  for (std::string_view rest = frame; !rest.empty();) {
    const ssize_t sent = ::send(socket, rest.data(), rest.size(), MSG_NOSIGNAL);
    if (sent < 0 && errno == EINTR) continue;
    if (sent < 0) return false;
    rest.remove_prefix(sent);
  }
  return true;
}

std::optional<Message> receive(int socket, const std::function<bool()>& keep_waiting) {
  std::uint64_t length = 0;
  if (!read_exactly(socket, reinterpret_cast<char*>(&length), sizeof length, keep_waiting) ||
      length > longest_message) {
    return std::nullopt;
  }
  std::string body(length, '\0');
  if (!read_exactly(socket, body.data(), length, keep_waiting)) return std::nullopt;
  Message message;
  transfer(Unpacker(body), message);
  return message;
}

std::string pack(const RunnerTraits& traits) { return packed(traits); }
std::string pack(const Trial& trial) { return packed(trial); }
std::string pack(const Build& build) { return packed(build); }
std::string pack(const Measurement& measurement) { return packed(measurement); }

void unpack(std::string_view bytes, RunnerTraits& traits) { transfer(Unpacker(bytes), traits); }
void unpack(std::string_view bytes, Trial& trial) { transfer(Unpacker(bytes), trial); }
void unpack(std::string_view bytes, Build& build) { transfer(Unpacker(bytes), build); }
void unpack(std::string_view bytes, Measurement& measurement) {
  transfer(Unpacker(bytes), measurement);
}

}  // namespace tilewise::protocol
