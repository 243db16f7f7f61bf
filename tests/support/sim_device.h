#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <random>
#include <stop_token>
#include <vector>

#include "device/kernel.h"

namespace ortlane::testing {

/// A GPU that punishes every mistake. Its memory cannot be read from the host, its addresses are
/// never reused, and its streams run their work late, in a seeded order that only events limit.
class SimDevice final : public Device, private AddressMap {
 public:
  /// Lives until the process ends, as devices do.
  static SimDevice& create(std::uint64_t seed, int index = 0);

  enum class Call { allocate, copy, capture, launch };
  /// Lets `successes` such calls pass, and fails the next.
  void fail_after(Call call, int successes);
  /// Cancels that. Returns whether the failure had happened.
  bool disarm();
  /// As another thread's `cudaDeviceSynchronize` would.
  void spoil_captures(int count);
  /// As an old driver, whose captures fail other threads' waits.
  void expose_captures() { isolates_captures_ = false; }
  /// What each set of library handles takes, in the sessions opened from now on.
  std::size_t handle_bytes = 0;
  /// What each graph captured from now on says that the driver reserves for it.
  std::size_t graph_reserved_bytes = 0;
  /// Whether the models loaded from now on are compiled, for the interpreter.
  bool compiles = false;
  /// Called by each compilation, on its thread, once the program is known.
  std::function<void(const std::stop_token&)> before_build;
  /// Called as each capture begins, on its thread.
  std::function<void()> before_capture;
  /// Added to the first float that each compiled program gives.
  std::atomic<float> compiled_error = 0;
  /// The report's precision says TF32, although the arithmetic stays exact.
  bool reports_tf32 = false;
  /// What timed events see of one run of a session, and of one compiled program.
  std::chrono::seconds session_time{0};
  std::chrono::seconds program_time{0};
  /// For kernels and for eager runs.
  void let_time_pass(std::chrono::seconds time) { seconds_passed_ += time.count(); }
  int graph_memory_trims() const { return graph_memory_trims_; }
  /// Of the graphs captured from now on, the one at this place does nothing after its first launch,
  /// so that its buffers keep an old answer.
  void stall_graph(int place) { graphs_before_stall_ = place; }
  /// Whoever waits for the GPU from now on waits until it is lost.
  void hang() { hung_ = true; }
  void lose();
  std::size_t allocated_bytes();
  std::size_t peak_pinned_bytes() const { return peak_pinned_bytes_; }
  std::size_t live_streams();
  std::vector<Kernel> loaded_kernels();
  static bool entered() { return depth_ > 0; }

  /// Queues a kernel, or records it if the stream is being captured.
  void run_kernel(StreamHandle stream, std::function<void()> kernel);
  /// For kernels: the host's way into device memory. A dead address fails the test.
  std::byte* resolve(const void* address, std::size_t bytes);
  /// The same from any thread, for an address that may also be the host's.
  std::byte* resolve_any(const void* address, std::size_t bytes);

  Location location() const override { return Location::cuda(index_); }
  std::string name() const override { return "simulated"; }
  std::size_t total_bytes() const override { return total_bytes_; }
  std::size_t free_bytes() override;
  void* allocate(MemoryKind space, std::size_t bytes) override;
  void release(MemoryKind space, void* memory, std::size_t bytes) noexcept override;
  StreamHandle create_stream() override;
  bool isolates_captures() const override { return isolates_captures_; }
  void destroy_stream(StreamHandle stream) noexcept override;
  EventHandle create_event() override { return new SimEvent; }
  EventHandle create_timed_event() override { return new SimEvent{.timed = true}; }
  void destroy_event(EventHandle event) noexcept override { delete static_cast<SimEvent*>(event); }
  void copy(Copy kind, void* to, const void* from, std::size_t bytes, StreamHandle stream) override;
  KernelHandle load(const Kernel& kernel) override;
  void launch(KernelHandle kernel, const void* arguments, const Grid& grid,
              StreamHandle stream) override;
  void record(EventHandle event, StreamHandle stream) override;
  void enqueue_wait(StreamHandle stream, EventHandle event) override;
  bool event_done(EventHandle event) override;
  std::chrono::nanoseconds time_between(EventHandle from, EventHandle to) override;
  void synchronize_event(EventHandle event) override;
  void synchronize_stream(StreamHandle stream) override;
  void begin_capture(StreamHandle stream) override;
  std::unique_ptr<GraphExec> end_capture(StreamHandle stream) override;
  bool is_capturing(StreamHandle stream) override;
  void trim_graph_memory() override { ++graph_memory_trims_; }
  void check_health() override;
  ThreadState enter() override;
  void leave(const ThreadState& previous) noexcept override;

 private:
  class SimGraph;
  struct Queue;
  /// A point in a stream: the number of steps before it.
  struct Mark {
    std::shared_ptr<Queue> queue;
    std::uint64_t steps = 0;
    bool reached() const;
  };
  struct SimEvent {
    Mark mark{};
    bool timed = false;
    /// Set when the stream reaches the latest record.
    std::shared_ptr<std::chrono::steady_clock::time_point> time{};
  };
  struct Step {
    std::function<void()> work;
    Mark after{};
  };
  struct Capture {
    std::vector<std::function<void()>> work;
    GraphContents contents;
    bool spoiled = false;
  };
  struct Queue {
    std::deque<Step> waiting;
    std::uint64_t done = 0;
    std::optional<Capture> capture;
    bool destroyed = false;
  };

  SimDevice(std::uint64_t seed, int index);
  /// Locks, and throws if the device is lost.
  std::unique_lock<std::recursive_mutex> begin_call();
  std::byte* resolve(const void* address, std::size_t bytes, std::size_t alignment) override;
  bool fails(Call call);
  const std::shared_ptr<Queue>& queue_of(StreamHandle stream);
  Mark end_of(StreamHandle stream);
  bool is_pinned(const void* memory, std::size_t bytes) const;
  void step(Queue& queue);
  void step_any();
  void reach(const Mark& mark);

  static thread_local int depth_;
  int index_;
  std::size_t total_bytes_ = std::size_t{1} << 30U;
  std::recursive_mutex mutex_;
  std::mt19937_64 random_;
  std::uintptr_t next_address_;
  std::uintptr_t next_stream_;
  std::map<std::uintptr_t, std::vector<std::byte>> memory_;
  std::map<const void*, std::size_t> pinned_;
  std::size_t pinned_bytes_ = 0;
  std::size_t peak_pinned_bytes_ = 0;
  std::map<StreamHandle, std::shared_ptr<Queue>> queues_;
  std::deque<Kernel> kernels_;
  std::optional<std::pair<Call, int>> fault_;
  int captures_to_spoil_ = 0;
  int graphs_before_stall_ = -1;
  std::atomic<bool> hung_ = false;
  std::atomic<std::int64_t> seconds_passed_ = 0;
  bool lost_ = false;
  bool isolates_captures_ = true;
  std::atomic<int> graph_memory_trims_ = 0;
};

/// The models that are loaded from now on are compiled, and their compiled graphs are the faster.
inline void switch_on_compiling(SimDevice& device) {
  device.compiles = true;
  // Timed events also see real time, and under a sanitizer the interpreter takes seconds.
  device.session_time = std::chrono::hours(1);
}

}  // namespace ortlane::testing
