#pragma once

#include <chrono>
#include <cstddef>
#include <memory>
#include <shared_mutex>
#include <string>
#include <utility>
#include <vector>

#include "core/non_copyable.h"
#include "ortlane/tensor.h"

namespace ortlane {

enum class MemoryKind { device, pinned, host };
enum class Copy { upload, download, on_device };

using EventHandle = void*;
using KernelHandle = void*;

struct Kernel;
struct Grid;

struct ByteRange {
  const void* start = nullptr;
  std::size_t bytes = 0;

  bool contains(const ByteRange& other) const {
    const auto offset =
        reinterpret_cast<std::uintptr_t>(other.start) - reinterpret_cast<std::uintptr_t>(start);
    return offset <= bytes && other.bytes <= bytes - offset;
  }
};

/// What a captured graph does outside the device.
struct GraphContents {
  int nodes = 0;
  /// What the driver reserves, on each stream that launches the graph, for the graph's own
  /// allocations. cuBLAS takes its workspace that way.
  std::size_t reserved_bytes = 0;
  std::vector<ByteRange> host_reads;  ///< Read again by every replay.
  bool involves_host = false;         ///< It downloads, or calls a host function.
};

/// Captured work. It replays on the addresses that it was captured with.
class GraphExec : NonCopyable {
 public:
  virtual ~GraphExec() = default;

  virtual const GraphContents& contents() const = 0;
  virtual void launch(StreamHandle stream) = 0;
};

/// The seam between ortlane and a GPU. A device lives until the process ends. Any thread may call
/// it, and finds its own CUDA state unchanged afterwards.
class Device : NonCopyable {
 public:
  virtual ~Device() = default;

  virtual Location location() const = 0;
  virtual std::string name() const = 0;
  virtual std::size_t total_bytes() const = 0;
  virtual std::size_t free_bytes() = 0;

  /// Device or pinned memory. Null when there is no room.
  virtual void* allocate(MemoryKind space, std::size_t bytes) = 0;
  /// May wait on the whole device.
  virtual void release(MemoryKind space, void* memory, std::size_t bytes) noexcept = 0;

  /// The stream is not ordered with the default stream.
  virtual StreamHandle create_stream() = 0;
  /// Whether a capture goes unnoticed by other threads. If not, any wait on the whole device fails
  /// while one is open, and spoils it.
  virtual bool isolates_captures() const = 0;
  /// As `create_stream`, for a stream that will be captured.
  virtual StreamHandle create_capture_stream() { return create_stream(); }
  virtual void destroy_stream(StreamHandle stream) noexcept = 0;
  virtual EventHandle create_event() = 0;
  /// One that also notes when its stream reaches it, which makes it slower to record.
  virtual EventHandle create_timed_event() = 0;
  virtual void destroy_event(EventHandle event) noexcept = 0;

  /// Enqueues a copy. Pinned memory must stay unchanged, and pageable memory valid, until it ends.
  virtual void copy(Copy kind, void* to, const void* from, std::size_t bytes,
                    StreamHandle stream) = 0;
  /// The same for `count` ranges of `bytes` each, whose starts lie a pitch apart.
  virtual void copy_strided(Copy kind, void* to, std::size_t to_pitch, const void* from,
                            std::size_t from_pitch, std::size_t bytes, std::size_t count,
                            StreamHandle stream) {
    for (std::size_t index = 0; index < count; ++index) {
      copy(kind, static_cast<std::byte*>(to) + index * to_pitch,
           static_cast<const std::byte*>(from) + index * from_pitch, bytes, stream);
    }
  }

  /// Compiles the kernel, once, and keeps it. May wait on the whole device, so never in a capture.
  virtual KernelHandle load(const Kernel& kernel) = 0;
  /// Enqueues it, over a grid that is not empty. `arguments` are copied, and frozen in a graph.
  virtual void launch(KernelHandle kernel, const void* arguments, const Grid& grid,
                      StreamHandle stream) = 0;

  virtual void record(EventHandle event, StreamHandle stream) = 0;
  /// Later work on `stream` waits for the event's latest record. The host does not.
  virtual void enqueue_wait(StreamHandle stream, EventHandle event) = 0;
  /// An event that was never recorded is done.
  virtual bool event_done(EventHandle event) = 0;
  /// Between two timed events that are done. It is negative if `to` came first, and is good to half
  /// a microsecond and to seven digits.
  virtual std::chrono::nanoseconds time_between(EventHandle from, EventHandle to) = 0;
  virtual void synchronize_event(EventHandle event) = 0;
  virtual void synchronize_stream(StreamHandle stream) = 0;

  virtual void begin_capture(StreamHandle stream) = 0;
  /// Always ends the capture. Throws if it was spoiled.
  virtual std::unique_ptr<GraphExec> end_capture(StreamHandle stream) = 0;
  virtual bool is_capturing(StreamHandle stream) = 0;
  /// Gives back what the driver reserved for graphs' own allocations.
  virtual void trim_graph_memory() = 0;

  /// Throws `device_lost` after a fatal error, also one that another library met.
  virtual void check_health() = 0;

  /// What `enter` displaced.
  struct ThreadState {
    void* context = nullptr;
    int capture_mode = 0;
    bool displaced = false;
  };
  virtual ThreadState enter() = 0;
  virtual void leave(const ThreadState& previous) noexcept = 0;
};

/// Makes a device the thread's current one for a scope, which ONNX Runtime's calls need: they
/// change the current device and leave it changed.
class DeviceGuard : NonCopyable {
 public:
  explicit DeviceGuard(Device& device) : device_(device), previous_(device.enter()) {}
  ~DeviceGuard() { device_.leave(previous_); }

 private:
  Device& device_;
  Device::ThreadState previous_;
};

class Event {
 public:
  enum class Timing { untimed, timed };

  explicit Event(Device& device, Timing timing = Timing::untimed)
      : device_(&device),
        handle_(timing == Timing::timed ? device.create_timed_event() : device.create_event()) {}
  Event(Event&& other) noexcept
      : device_(other.device_), handle_(std::exchange(other.handle_, nullptr)) {}
  Event& operator=(Event&&) = delete;
  ~Event() {
    if (handle_ != nullptr) device_->destroy_event(handle_);
  }

  void record(StreamHandle stream) { device_->record(handle_, stream); }
  /// Later work on `stream` waits for the latest record.
  void stream_wait(StreamHandle stream) const { device_->enqueue_wait(stream, handle_); }
  /// Orders later work on `then` after what is now queued on `first`.
  void record_and_wait(StreamHandle first, StreamHandle then) {
    record(first);
    stream_wait(then);
  }
  bool done() const { return device_->event_done(handle_); }
  void synchronize() const { device_->synchronize_event(handle_); }
  /// Both events are timed, and done.
  std::chrono::nanoseconds since(const Event& earlier) const {
    return device_->time_between(earlier.handle_, handle_);
  }

 private:
  Device* device_;
  EventHandle handle_;
};

class Stream : NonCopyable {
 public:
  explicit Stream(Device& device) : Stream(device, device.create_stream()) {}
  /// Takes over `handle`.
  Stream(Device& device, StreamHandle handle) : device_(device), handle_(handle) {}
  ~Stream() { device_.destroy_stream(handle_); }

  StreamHandle handle() const { return handle_; }
  void copy(Copy kind, void* to, const void* from, std::size_t bytes) const {
    if (bytes > 0) device_.copy(kind, to, from, bytes, handle_);
  }
  void synchronize() const { device_.synchronize_stream(handle_); }

 private:
  Device& device_;
  StreamHandle handle_;
};

/// Opening or closing a session waits on the whole device, and holds this lock shared. A capture
/// holds it alone, unless `Device::isolates_captures`.
inline std::shared_mutex& capture_lock() {
  static auto* const lock = new std::shared_mutex;  // Never destroyed: static models use it late.
  return *lock;
}

}  // namespace ortlane
