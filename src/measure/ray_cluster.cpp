#include "measure/ray_cluster.hpp"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "base/log.hpp"
#include "base/text.hpp"

namespace tilewise {
namespace {

constexpr const char* bridge_socket_name = "bridge";
constexpr double bridge_shutdown_seconds = 20;

protocol::Channel connect_to_bridge(const std::string& path) {
  sockaddr_un address{.sun_family = AF_UNIX};
  path.copy(address.sun_path, sizeof address.sun_path - 1);
  Descriptor socket(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  while (::connect(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) !=
         0) {
    if (errno != EINTR) fail("cannot reach the bridge to Ray: {}", system_message(errno));
  }
  return protocol::Channel(std::move(socket));
}

/// The worker on the node keeps the time limits and replaces what crashes, so waiting in Ray's
/// queues is never taken for a hang.
class RayRunner final : public Runner {
 public:
  RayRunner(std::string bridge, std::size_t slot, bool is_on_first_node, const WorkerJob& job,
            const std::atomic<bool>* cancel)
      : bridge_(std::move(bridge)),
        slot_(slot),
        is_on_first_node_(is_on_first_node),
        opening_(supervised(job).opening()) {
    traits_ = protocol::traits_in(call({{{"verb", "describe"}}}, cancel));
  }

  RunnerTraits describe() override { return traits_; }

  Build build(const Trial& trial) override {
    Build build = protocol::build_in(call(protocol::build_request(trial), trial.cancel));
    build.inputs = comparable(std::move(build.inputs));
    return build;
  }

  Measurement run(const Trial& trial, const Build& build) override {
    Measurement measurement =
        protocol::measurement_in(call(protocol::run_request(trial, build), trial.cancel));
    measurement.inputs = comparable(std::move(measurement.inputs));
    return measurement;
  }

  Inputs inspect(const Inputs& inputs) override {
    return protocol::inputs_in(call(protocol::inspect_request(comparable(inputs)), nullptr));
  }

 private:
  /// Nodes may differ in their systems' files and variables, so only one speaks for those.
  Inputs comparable(Inputs inputs) const {
    if (is_on_first_node_) return inputs;
    std::erase_if(inputs, [](const auto& input) { return !input.first.starts_with('.'); });
    return inputs;
  }

  /// Each call has a connection, and closing it withdraws the request.
  protocol::Message call(protocol::Message request, const std::atomic<bool>* cancel) const {
    const auto is_wanted = [&] { return cancel == nullptr || !*cancel; };
    if (!is_wanted()) throw Cancelled();
    request.fields["slot"] = slot_;
    protocol::Channel channel = connect_to_bridge(bridge_);
    channel.send(opening_);
    channel.send(request);
    const std::optional<protocol::Message> reply = channel.receive(is_wanted);
    if (!is_wanted()) throw Cancelled();
    if (!reply) fail("the bridge to Ray has ended; the same command resumes");
    if (reply->text("reply") == "lost") throw WorkerLost(reply->text("message"));
    protocol::throw_if_refused(*reply);
    return *reply;
  }

  std::string bridge_;
  std::size_t slot_;
  bool is_on_first_node_;
  protocol::Message opening_;
  RunnerTraits traits_;
};

}  // namespace

RayCluster::RayCluster(const std::string& address, std::optional<int> workers,
                       const std::atomic<bool>* cancel)
    : cancel_(cancel) {
  if (trim(address).empty()) reject("--ray is empty; give a cluster's address, auto or local");
  constexpr std::string_view advice =
      "--ray needs the Python package: pip install 'tilewise[ray]', and name its interpreter in "
      "TILEWISE_PYTHON unless that is python3";
  try {
    const Descriptor theirs = lifeline_.open_pair();
    // When a node is lost, Ray prints pages of its logs there, again and again.
    const Descriptor chatter(debug_enabled() ? ::fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0)
                                             : ::open("/dev/null", O_WRONLY | O_CLOEXEC));
    bridge_.emplace(python_invocation("tilewise.ray_bridge"),
                    std::map<int, int>{{STDOUT_FILENO, chatter.get()},
                                       {protocol::worker_descriptor, theirs.get()}},
                    IfOrphaned::left_to_end);
  } catch (const InputError& error) {
    fail("{}; {}", error.what(), advice);
  }
  lifeline_.send({{{"version", protocol::version},
                   {"address", address},
                   {"workers", workers ? Value(*workers) : Value()},
                   {"socket", (folder_ / bridge_socket_name).string()},
                   {"executable", executable_path().string()}}});
  const auto reply = lifeline_.receive([&] { return cancel == nullptr || !*cancel; });
  if (cancel != nullptr && *cancel) throw Cancelled();
  if (!reply) fail("the bridge to Ray did not start; {}", advice);
  protocol::throw_if_refused(*reply);
  for (const Value& slot : reply->list("slots")) {
    const Value::List& pair = slot.as_list();
    slots_.push_back({pair.at(0).as_string(), static_cast<int>(pair.at(1).as_integer())});
  }
}

RayCluster::~RayCluster() {
  lifeline_ = {};
  bridge_->wait_for(bridge_shutdown_seconds);
}

std::unique_ptr<Runner> RayCluster::runner(std::size_t slot, const WorkerJob& job) const {
  return std::make_unique<RayRunner>(folder_ / bridge_socket_name, slot,
                                     slots_.at(slot).host == slots_.front().host, job, cancel_);
}

}  // namespace tilewise
