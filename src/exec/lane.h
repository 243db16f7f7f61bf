#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "core/non_copyable.h"
#include "device/arena.h"

namespace ortlane {

/// Counts what the driver reserves for the allocations of one lane's graphs, and has the driver
/// give it back once those graphs are gone.
class GraphReservation : NonCopyable {
 public:
  GraphReservation(const std::shared_ptr<MemoryBudget>& budget, std::size_t bytes)
      : device_(budget->device()), bytes_(bytes), reservation_(budget, bytes, MemoryKind::device) {}
  ~GraphReservation();

  std::size_t bytes() const { return bytes_; }

 private:
  Device& device_;
  std::size_t bytes_;
  MemoryReservation reservation_;
};

/// One stream with its scratch memory. All graphs of a lane share that memory, their inputs and
/// outputs included. That is safe because a request queues its copy in, its launch and its copy
/// out under `queueing`, with nothing in between.
class Lane : NonCopyable {
 public:
  explicit Lane(const std::shared_ptr<MemoryBudget>& budget);
  ~Lane() { scratch_->close(); }

  const Stream& stream() const { return stream_; }
  const std::shared_ptr<Arena>& scratch() const { return scratch_; }
  std::mutex& queueing() { return queueing_; }

  /// For a graph with these `GraphContents::reserved_bytes`, to keep for as long as the graph.
  /// Throws `AllocationError`. For one caller at a time.
  std::shared_ptr<const GraphReservation> reserve_for_graph(std::size_t bytes);

  /// For large outputs. Made on first use, because streams share a few hardware queues. Call
  /// this and `limit_run_ahead` under `queueing`.
  const Stream& download_stream();
  /// For a request that its caller does not wait for: waits for an earlier one instead, so that
  /// work and its buffers cannot pile up.
  void limit_run_ahead();

  /// The requests that have chosen this lane and not returned.
  std::atomic<int> load = 0;

 private:
  std::shared_ptr<MemoryBudget> budget_;
  Device& device_;
  std::weak_ptr<const GraphReservation> reservation_;
  Stream stream_;
  std::optional<Stream> download_;
  std::shared_ptr<Arena> scratch_;
  std::mutex queueing_;
  std::vector<Event> unwaited_;
  std::size_t next_unwaited_ = 0;
};

}  // namespace ortlane
