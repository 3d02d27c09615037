#include "measure/worker_protocol.hpp"

#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <charconv>
#include <cmath>

#include "base/log.hpp"
#include "base/text.hpp"
#include "space/json_values.hpp"
#include "store/encoding.hpp"

namespace tilewise::protocol {
namespace {

// A kernel that overwrites its worker's memory can make it send anything.
constexpr std::size_t longest_message = std::size_t{1} << 30U;
constexpr double most_gpus = 1024;

std::string to_hex(std::string_view bytes) {
  constexpr std::string_view digits = "0123456789abcdef";
  std::string hex;
  for (const unsigned char byte : bytes) hex += {digits[byte / 16], digits[byte % 16]};
  return hex;
}

std::string from_hex(std::string_view hex) {
  std::string bytes(hex.size() / 2, '\0');
  for (std::size_t i = 0; i < bytes.size(); ++i) {
    unsigned byte = 0;
    std::from_chars(hex.data() + 2 * i, hex.data() + 2 * i + 2, byte, 16);
    bytes[i] = static_cast<char>(byte);
  }
  return bytes;
}

/// In hex, since a path need not be UTF-8.
std::string encode_inputs(const Inputs& inputs) {
  std::string bytes;
  for (const auto& [name, digest] : inputs)
    bytes += fmt::format("{}{}{}{}", name, '\0', digest, '\0');
  return to_hex(bytes);
}

Status status_in(const Message& message) {
  const std::string name = message.text("status");
  const std::optional<Status> status = name.empty() ? Status::ok : status_named(name);
  if (!status) fail("a worker reported the unknown status {}", in_quotes(name));
  return *status;
}

Variables fields_of(const Build& build) {
  Value::List binaries;
  for (const auto& [code, entry] : build.binaries) {
    binaries.emplace_back(Value::List{to_hex(code), entry});
  }
  return {{"status", std::string(status_name(build.status))},
          {"message", build.message},
          {"binaries", Value(std::move(binaries))}};
}

Message done_with(Message message) {
  message.fields["reply"] = "done";
  return message;
}

}  // namespace

std::string Message::text(std::string_view key) const {
  const auto found = fields.find(key);
  return found != fields.end() && found->second.is_string() ? found->second.as_string() : "";
}

std::optional<double> Message::number(std::string_view key) const {
  const auto found = fields.find(key);
  if (found == fields.end() || !found->second.is_number()) return std::nullopt;
  const double value = found->second.as_real();
  return std::isfinite(value) ? std::optional(value) : std::nullopt;
}

Value::List Message::list(std::string_view key) const {
  const auto found = fields.find(key);
  return found != fields.end() && found->second.is_list() ? found->second.as_list() : Value::List{};
}

bool Message::flag(std::string_view key) const { return number(key).value_or(0) != 0; }

std::string Message::json() const {
  std::string line = encode_variables(fields);
  const auto add = [&](std::string_view key, const std::string& object) {
    if (object == "{}") return;
    line.pop_back();
    line += fmt::format(R"({}"{}":{}}})", line.size() > 1 ? "," : "", key, object);
  };
  add("configuration", encode_variables(configuration));
  add("problem", encode_variables(problem));
  add("metrics", encode_metrics(metrics));
  return line;
}

Message Message::parse(std::string_view json) {
  Message message;
  const JsonDocument document(json, "a worker's message");
  for (const auto& [key, value] : document.root().members()) {
    if (key == "configuration") {
      message.configuration = read_variables(value);
    } else if (key == "problem") {
      message.problem = read_variables(value);
    } else if (key == "metrics") {
      message.metrics = read_metrics(value);
    } else if (!value.is_object()) {
      message.fields[key] = read_scalar(value);
    }
  }
  return message;
}

Descriptor Channel::open_pair() {
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    fail("cannot make a socket for a worker: {}", system_message(errno));
  }
  socket_ = Descriptor(ends[0]);
  return Descriptor(ends[1]);
}

bool Channel::send(const Message& message) const {
  const std::string line = message.json() + '\n';
  for (std::string_view rest = line; !rest.empty();) {
    const ssize_t sent = ::send(socket_.get(), rest.data(), rest.size(), MSG_NOSIGNAL);
    if (sent < 0 && errno == EINTR) continue;
    if (sent < 0) return false;
    rest.remove_prefix(sent);
  }
  return true;
}

std::optional<Message> Channel::receive(const std::function<bool()>& keep_waiting) {
  std::size_t end = unread_.find('\n');
  while (end == std::string::npos) {
    pollfd readable{.fd = socket_.get(), .events = POLLIN};
    if (::poll(&readable, 1, 20) <= 0) {
      if (!keep_waiting()) return std::nullopt;
      continue;
    }
    std::array<char, 65536> chunk;
    const ssize_t got = ::recv(socket_.get(), chunk.data(), chunk.size(), 0);
    if (got < 0 && errno == EINTR) continue;
    if (got <= 0 || unread_.size() > longest_message) return std::nullopt;
    unread_.append(chunk.data(), got);
    end = unread_.find('\n', unread_.size() - got);
  }
  const std::string line = unread_.substr(0, end);
  unread_.erase(0, end + 1);
  try {
    return Message::parse(line);
  } catch (const InputError& damage) {
    debug("{}", damage.what());
    return std::nullopt;
  }
}

void throw_if_refused(const Message& reply) {
  const std::string kind = reply.text("reply");
  if (kind == "rejected") throw InputError(reply.text("message"));
  if (kind == "failed") throw Error(reply.text("message"));
}

Message build_request(const Trial& trial) {
  return {.fields = {{"verb", "build"},
                     {"metric", trial.metric},
                     {"cutoff_ms", trial.cutoff_ms ? Value(*trial.cutoff_ms) : Value()},
                     {"timeout", trial.timeout_seconds},
                     {"build_timeout", trial.build_timeout_seconds},
                     {"folder", trial.folder.string()},
                     {"watch_inputs", trial.watch_inputs},
                     {"needs_time", trial.needs_time},
                     {"is_rough", trial.is_rough},
                     {"keeps_outputs", trial.keeps_outputs},
                     {"builds_only", trial.builds_only}},
          .configuration = trial.configuration};
}

Message run_request(const Trial& trial, const Build& build) {
  Message request = build_request(trial);
  request.fields["verb"] = "run";
  request.fields.merge(fields_of(build));
  return request;
}

Message inspect_request(const Inputs& inputs) {
  return {{{"verb", "inspect"}, {"inputs", encode_inputs(inputs)}}};
}

Message reply_with(const Inputs& inputs) {
  return done_with({{{"inputs", encode_inputs(inputs)}}});
}

Message reply_with(const RunnerTraits& traits) {
  const Experiment& experiment = traits.experiment;
  return done_with({.fields = {{"kernel", experiment.kernel},
                               {"device", experiment.device},
                               {"versions", experiment.versions},
                               {"method", experiment.method},
                               {"source", experiment.source},
                               {"compiles", traits.compiles},
                               {"runs_on_cpu", traits.runs_on_cpu},
                               {"noisy", traits.noisy},
                               {"writes_sources", traits.writes_sources},
                               {"builds_in_place", traits.builds_in_place},
                               {"gpus", traits.gpus}},
                    .problem = experiment.problem});
}

Message reply_with(const Build& build) {
  Message reply = reply_with(build.inputs);
  reply.fields.merge(fields_of(build));
  reply.metrics = build.resources;
  return reply;
}

Message reply_with(const Measurement& measurement) {
  const std::vector<double>& samples = measurement.samples;
  return done_with({.fields = {{"status", std::string(status_name(measurement.status))},
                               {"message", measurement.message},
                               {"samples", Value(Value::List(samples.begin(), samples.end()))},
                               {"compile_ms", measurement.compile_ms},
                               {"inputs", encode_inputs(measurement.inputs)}},
                    .metrics = measurement.metrics});
}

RunnerTraits traits_in(const Message& message) {
  return {.experiment = {message.text("kernel"), message.problem, message.text("device"),
                         message.text("versions"), message.text("method"), message.text("source")},
          .compiles = message.flag("compiles"),
          .runs_on_cpu = message.flag("runs_on_cpu"),
          .noisy = message.number("noisy") != 0,
          .writes_sources = message.flag("writes_sources"),
          .builds_in_place = message.flag("builds_in_place"),
          .gpus = static_cast<int>(std::clamp(message.number("gpus").value_or(0), 0.0, most_gpus))};
}

Inputs inputs_in(const Message& message) {
  const std::string bytes = from_hex(message.text("inputs"));
  const std::vector<std::string_view> fields = split(bytes, '\0');
  Inputs inputs;
  for (std::size_t i = 0; i + 1 < fields.size(); i += 2) inputs.emplace(fields[i], fields[i + 1]);
  return inputs;
}

Trial trial_in(const Message& message) {
  Trial trial{.configuration = message.configuration,
              .metric = message.text("metric"),
              .cutoff_ms = message.number("cutoff_ms"),
              .folder = message.text("folder"),
              .watch_inputs = message.flag("watch_inputs"),
              .needs_time = message.flag("needs_time"),
              .is_rough = message.flag("is_rough"),
              .keeps_outputs = message.flag("keeps_outputs"),
              .builds_only = message.flag("builds_only")};
  trial.timeout_seconds = message.number("timeout").value_or(trial.timeout_seconds);
  trial.build_timeout_seconds =
      message.number("build_timeout").value_or(trial.build_timeout_seconds);
  return trial;
}

Build build_in(const Message& message) {
  Build build{status_in(message), message.text("message"), {}, inputs_in(message), message.metrics};
  for (const Value& binary : message.list("binaries")) {
    const Value::List& parts = binary.as_list();
    if (parts.size() != 2) reject("a worker's binary is not a pair of its code and its entry");
    build.binaries.push_back({from_hex(parts[0].as_string()), parts[1].as_string()});
  }
  return build;
}

Measurement measurement_in(const Message& message) {
  const Status status = status_in(message);
  Measurement measurement = status == Status::ok
                                ? Measurement::of(message.metrics)
                                : Measurement::failure(status, message.text("message"));
  for (const Value& sample : message.list("samples")) {
    if (sample.is_number() && std::isfinite(sample.as_real()))
      measurement.samples.push_back(sample.as_real());
  }
  if (measurement.ok()) measurement.message = message.text("message");
  measurement.inputs = inputs_in(message);
  measurement.compile_ms = message.number("compile_ms").value_or(0);
  return measurement;
}

}  // namespace tilewise::protocol
