#include "cuda/stream.hpp"

#include <thread>

#include "base/stopwatch.hpp"

namespace tilewise::cuda {

Stream::Stream() {
  check(driver().stream_create(stream_.receive(), stream_non_blocking), "creating a stream");
}

void Stream::synchronize() const { check(driver().stream_synchronize(get()), "work on the GPU"); }

bool Stream::wait_for(double seconds) const {
  const Stopwatch stopwatch;
  Result result = Result::not_ready;
  while ((result = driver().stream_query(get())) == Result::not_ready) {
    if (stopwatch.seconds() > seconds) return false;
    std::this_thread::yield();
  }
  check(result, "work on the GPU");
  return true;
}

Event::Event() { check(driver().event_create(event_.receive(), 0), "creating an event"); }

void Event::record(StreamHandle stream) const {
  const unsigned flags = is_capturing(stream) ? event_record_external : 0;
  check(driver().event_record_with_flags(get(), stream, flags), "recording an event");
}

double Event::microseconds_since(const Event& start) const {
  check(driver().event_synchronize(get()), "work on the GPU");
  float milliseconds = 0;
  check(driver().event_elapsed_time(&milliseconds, start.get(), get()), "reading an event's time");
  return 1e3 * milliseconds;
}

Graph::Graph(StreamHandle stream, const std::function<void()>& enqueue, CaptureMode mode) {
  const ScopedContext scope(context_of(stream));
  Owned<GraphHandle, &Driver::graph_destroy> graph;
  GraphHandle* const captured = graph.receive();
  check(driver().stream_begin_capture(stream, mode), "starting a capture");
  try {
    enqueue();
  } catch (...) {
    driver().stream_end_capture(stream, captured);
    throw;
  }
  check(driver().stream_end_capture(stream, captured), "capturing a graph");
  check(driver().graph_instantiate(executable_.receive(), graph.get(), 0), "preparing a graph");
}

void Graph::launch(StreamHandle stream) const {
  check(driver().graph_launch(executable_.get(), stream), "launching a graph");
}

}  // namespace tilewise::cuda
