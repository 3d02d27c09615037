#pragma once

#include <functional>

#include "cuda/context.hpp"

namespace tilewise::cuda {

/// A stream in the current context, which doesn't wait for the default stream.
class Stream {
 public:
  Stream();

  StreamHandle get() const { return stream_.get(); }
  void synchronize() const;
  /// Whether the stream's work ends within `seconds`. It spins, to see the end at once.
  bool wait_for(double seconds) const;

 private:
  Owned<StreamHandle, &Driver::stream_destroy> stream_;
};

class Event {
 public:
  Event();

  EventHandle get() const { return event_.get(); }
  /// In a capture this adds a node, which records the time at each replay.
  void record(StreamHandle stream) const;
  /// Waits for this event.
  double microseconds_since(const Event& start) const;

 private:
  Owned<EventHandle, &Driver::event_destroy> event_;
};

/// Captured work, ready to be replayed.
class Graph {
 public:
  /// Captures what `enqueue` puts on `stream`. If that throws, the stream stays usable.
  Graph(StreamHandle stream, const std::function<void()>& enqueue,
        CaptureMode mode = CaptureMode::thread_local_only);

  void launch(StreamHandle stream) const;

 private:
  Owned<GraphExecHandle, &Driver::graph_exec_destroy> executable_;
};

}  // namespace tilewise::cuda
