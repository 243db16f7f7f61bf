#include "support/sim_device.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "ortlane/error.h"

namespace ortlane::testing {
namespace {

constexpr std::byte kGarbage{0x5a};
// Outside the range that a processor translates, so a read from the host faults.
constexpr std::uintptr_t kFirstAddress = std::uintptr_t{1} << 60U;
// So that no device takes another's address or stream for its own.
constexpr std::uintptr_t kNumbersPerDevice = std::uintptr_t{1} << 48U;

}  // namespace

thread_local int SimDevice::depth_ = 0;

class SimDevice::SimGraph final : public GraphExec {
 public:
  SimGraph(SimDevice& device, Capture capture)
      : device_(device),
        capture_(std::move(capture)),
        stalls_(device.graphs_before_stall_-- == 0) {}

  const GraphContents& contents() const override { return capture_.contents; }

  void launch(StreamHandle stream) override {
    const auto lock = device_.begin_call();
    if (device_.fails(Call::launch)) throw Error(ErrorCode::runtime, "A simulated launch failed.");
    for (const auto& work : capture_.work) device_.run_kernel(stream, work);
    if (stalls_) capture_.work.clear();
  }

 private:
  SimDevice& device_;
  Capture capture_;
  bool stalls_;
};

SimDevice::SimDevice(std::uint64_t seed, int index)
    : index_(index),
      random_(seed),
      next_address_(kFirstAddress + index * kNumbersPerDevice),
      next_stream_(16 + index * kNumbersPerDevice) {
  queues_[nullptr] = std::make_shared<Queue>();
}

SimDevice& SimDevice::create(std::uint64_t seed, int index) {
  static auto* const devices = new std::vector<std::unique_ptr<SimDevice>>;
  return *devices->emplace_back(new SimDevice(seed, index));
}

bool SimDevice::Mark::reached() const { return !queue || queue->done >= steps; }

std::unique_lock<std::recursive_mutex> SimDevice::begin_call() {
  std::unique_lock lock(mutex_);
  if (lost_) throw Error(ErrorCode::device_lost, "The simulated GPU is lost.");
  return lock;
}

void SimDevice::fail_after(Call call, int successes) {
  const auto lock = begin_call();
  fault_ = {call, successes};
}

bool SimDevice::disarm() {
  const auto lock = begin_call();
  return !std::exchange(fault_, std::nullopt);
}

bool SimDevice::fails(Call call) {
  if (!fault_ || fault_->first != call || fault_->second-- > 0) return false;
  fault_.reset();
  return true;
}

void SimDevice::spoil_captures(int count) {
  const auto lock = begin_call();
  captures_to_spoil_ = count;
}

void SimDevice::lose() {
  const auto lock = begin_call();
  lost_ = true;
  hung_ = false;
  hung_.notify_all();
}

void SimDevice::check_health() { begin_call(); }

Device::ThreadState SimDevice::enter() {
  ++depth_;
  return {};
}

void SimDevice::leave(const ThreadState& /*previous*/) noexcept { --depth_; }

std::size_t SimDevice::free_bytes() {
  const std::lock_guard lock(mutex_);
  std::size_t free = total_bytes_;
  for (const auto& [address, content] : memory_) free -= content.size();
  return free;
}

std::size_t SimDevice::allocated_bytes() {
  const std::lock_guard lock(mutex_);
  return total_bytes_ - free_bytes() + pinned_bytes_;
}

std::size_t SimDevice::live_streams() {
  const std::lock_guard lock(mutex_);
  return std::ranges::count_if(
      queues_, [](const auto& entry) { return entry.first && !entry.second->destroyed; });
}

void* SimDevice::allocate(MemoryKind space, std::size_t bytes) {
  const auto lock = begin_call();
  if (fails(Call::allocate)) return nullptr;
  if (space == MemoryKind::pinned) {
    void* memory = ::operator new(bytes, std::align_val_t{256});
    pinned_[memory] = bytes;
    pinned_bytes_ += bytes;
    peak_pinned_bytes_ = std::max(peak_pinned_bytes_, pinned_bytes_);
    return std::memset(memory, static_cast<int>(kGarbage), bytes);
  }
  if (bytes > free_bytes()) return nullptr;
  const auto address = std::exchange(next_address_, next_address_ + (bytes / 4096 + 2) * 4096);
  memory_[address].assign(bytes, kGarbage);
  return reinterpret_cast<void*>(address);
}

void SimDevice::release(MemoryKind space, void* memory, std::size_t bytes) noexcept {
  const std::lock_guard lock(mutex_);
  if (space == MemoryKind::device) {
    EXPECT_EQ(memory_.erase(reinterpret_cast<std::uintptr_t>(memory)), 1U);
    return;
  }
  EXPECT_EQ(pinned_.erase(memory), 1U);
  pinned_bytes_ -= bytes;
  ::operator delete(memory, std::align_val_t{256});
}

std::byte* SimDevice::resolve(const void* address, std::size_t bytes) {
  const auto at = reinterpret_cast<std::uintptr_t>(address);
  if (auto found = memory_.upper_bound(at); found != memory_.begin()) {
    auto& [start, content] = *--found;
    if (at - start + bytes <= content.size()) return content.data() + (at - start);
  }
  ADD_FAILURE() << "The GPU touched " << bytes << " bytes that are not allocated.";
  lost_ = true;
  throw Error(ErrorCode::device_lost, "The simulated GPU met an illegal address.");
}

std::byte* SimDevice::resolve(const void* address, std::size_t bytes, std::size_t alignment) {
  EXPECT_EQ(reinterpret_cast<std::uintptr_t>(address) % alignment, 0U) << "A misaligned address.";
  return resolve(address, bytes);
}

std::byte* SimDevice::resolve_any(const void* address, std::size_t bytes) {
  const auto lock = begin_call();
  const auto at = reinterpret_cast<std::uintptr_t>(address);
  const bool is_ours = at >= kFirstAddress && at < next_address_;
  return is_ours ? resolve(address, bytes) : static_cast<std::byte*>(const_cast<void*>(address));
}

bool SimDevice::is_pinned(const void* memory, std::size_t bytes) const {
  auto found = pinned_.upper_bound(memory);
  if (found == pinned_.begin()) return false;
  --found;
  return ByteRange{found->first, found->second}.contains({memory, bytes});
}

StreamHandle SimDevice::create_stream() {
  const auto lock = begin_call();
  auto* stream = reinterpret_cast<StreamHandle>(++next_stream_);
  queues_[stream] = std::make_shared<Queue>();
  return stream;
}

void SimDevice::destroy_stream(StreamHandle stream) noexcept {
  const std::lock_guard lock(mutex_);
  queues_.at(stream)->destroyed = true;  // Its work still runs.
  std::erase_if(queues_, [](const auto& entry) {
    return entry.second->destroyed && entry.second->waiting.empty();
  });
}

const std::shared_ptr<SimDevice::Queue>& SimDevice::queue_of(StreamHandle stream) {
  const auto found = queues_.find(stream);
  if (found != queues_.end() && !found->second->destroyed) return found->second;
  ADD_FAILURE() << "A destroyed stream was used.";
  throw Error(ErrorCode::runtime, "The simulated stream does not exist.");
}

SimDevice::Mark SimDevice::end_of(StreamHandle stream) {
  const auto& queue = queue_of(stream);
  return {queue, queue->done + queue->waiting.size()};
}

void SimDevice::step(Queue& queue) {
  const Step next = std::move(queue.waiting.front());
  queue.waiting.pop_front();
  ++queue.done;
  if (next.work) next.work();
}

void SimDevice::step_any() {
  std::vector<Queue*> ready;
  for (const auto& [handle, queue] : queues_) {
    if (!queue->waiting.empty() && queue->waiting.front().after.reached()) {
      ready.push_back(queue.get());
    }
  }
  if (!ready.empty()) step(*ready[random_() % ready.size()]);
}

/// Runs what the mark depends on, and little else.
void SimDevice::reach(const Mark& mark) {
  while (!mark.reached()) {
    if (random_() % 3 == 0) {
      step_any();
      continue;
    }
    Queue* queue = mark.queue.get();
    while (!queue->waiting.front().after.reached())
      queue = queue->waiting.front().after.queue.get();
    step(*queue);
  }
}

void SimDevice::run_kernel(StreamHandle stream, std::function<void()> kernel) {
  const auto lock = begin_call();
  Queue& queue = *queue_of(stream);
  if (queue.capture) {
    ++queue.capture->contents.nodes;
    queue.capture->work.push_back(std::move(kernel));
    return;
  }
  queue.waiting.push_back({std::move(kernel)});
  if (random_() % 8 == 0) step_any();
}

void SimDevice::copy(Copy kind, void* to, const void* from, std::size_t bytes,
                     StreamHandle stream) {
  const auto lock = begin_call();
  if (fails(Call::copy)) throw Error(ErrorCode::runtime, "A simulated copy failed.");
  if (kind == Copy::on_device) {
    return run_kernel(stream,
                      [=, this] { std::memmove(resolve(to, bytes), resolve(from, bytes), bytes); });
  }
  auto& capture = queue_of(stream)->capture;
  if (capture && kind == Copy::upload) capture->contents.host_reads.push_back({from, bytes});
  if (capture && kind == Copy::download) capture->contents.involves_host = true;
  const void* host = kind == Copy::upload ? from : to;
  const bool pinned = is_pinned(host, bytes);
  // As in CUDA, pageable memory is read or written before the call returns.
  if (!pinned && !capture && kind == Copy::upload) {
    const auto* start = static_cast<const std::byte*>(from);
    return run_kernel(stream, [=, this, staged = std::vector(start, start + bytes)] {
      std::memcpy(resolve(to, bytes), staged.data(), bytes);
    });
  }
  run_kernel(stream, [=, this] {
    ASSERT_TRUE(!pinned || is_pinned(host, bytes)) << "Pinned memory was freed under a copy.";
    if (kind == Copy::upload) {
      std::memcpy(resolve(to, bytes), from, bytes);
    } else {
      std::memcpy(to, resolve(from, bytes), bytes);
    }
  });
  if (!pinned && !capture) reach(end_of(stream));
}

KernelHandle SimDevice::load(const Kernel& kernel) {
  const auto lock = begin_call();
  const auto found = std::ranges::find(kernels_, kernel.source, &Kernel::source);
  return found != kernels_.end() ? &*found : &kernels_.emplace_back(kernel);
}

std::vector<Kernel> SimDevice::loaded_kernels() {
  const auto lock = begin_call();
  return {kernels_.begin(), kernels_.end()};
}

void SimDevice::launch(KernelHandle kernel, const void* arguments, const Grid& grid,
                       StreamHandle stream) {
  const auto lock = begin_call();
  EXPECT_GT(grid.items(), 0U) << "CUDA refuses an empty grid.";
  if (fails(Call::launch)) throw Error(ErrorCode::runtime, "A simulated launch failed.");
  const auto* loaded = static_cast<const Kernel*>(kernel);
  const auto* start = static_cast<const std::byte*>(arguments);
  run_kernel(stream, [=, this, frozen = std::vector(start, start + loaded->argument_bytes)] {
    loaded->host_fn(frozen.data(), grid, this);
  });
}

void SimDevice::record(EventHandle event, StreamHandle stream) {
  const auto lock = begin_call();
  if (stream != nullptr &&
      std::cmp_not_equal(reinterpret_cast<std::uintptr_t>(stream) / kNumbersPerDevice, index_)) {
    throw Error(ErrorCode::runtime, "The simulated stream is another device's.");
  }
  auto& recorded = *static_cast<SimEvent*>(event);
  if (recorded.timed) {
    EXPECT_FALSE(queue_of(stream)->capture) << "An event was timed inside a capture.";
    recorded.time = std::make_shared<std::chrono::steady_clock::time_point>();
    run_kernel(stream, [this, time = recorded.time] {
      *time = std::chrono::steady_clock::now() + std::chrono::seconds(seconds_passed_.load());
    });
  }
  recorded.mark = end_of(stream);
}

void SimDevice::enqueue_wait(StreamHandle stream, EventHandle event) {
  const auto lock = begin_call();
  queue_of(stream)->waiting.push_back({nullptr, static_cast<SimEvent*>(event)->mark});
}

bool SimDevice::event_done(EventHandle event) {
  const auto lock = begin_call();
  step_any();
  return static_cast<SimEvent*>(event)->mark.reached();
}

std::chrono::nanoseconds SimDevice::time_between(EventHandle from, EventHandle to) {
  const auto lock = begin_call();
  const auto time_of = [](EventHandle handle) {
    const auto& event = *static_cast<SimEvent*>(handle);
    if (event.time && event.mark.reached()) return *event.time;
    ADD_FAILURE() << "The time was read of an event that has none yet.";
    throw Error(ErrorCode::runtime, "The simulated event has no time.");
  };
  return time_of(to) - time_of(from);
}

void SimDevice::synchronize_event(EventHandle event) {
  hung_.wait(true);
  const auto lock = begin_call();
  reach(static_cast<SimEvent*>(event)->mark);
}

void SimDevice::synchronize_stream(StreamHandle stream) {
  hung_.wait(true);
  const auto lock = begin_call();
  if (auto& capture = queue_of(stream)->capture) {
    capture->spoiled = true;
    throw Error(ErrorCode::runtime, "operation not permitted when stream is capturing");
  }
  reach(end_of(stream));
}

void SimDevice::begin_capture(StreamHandle stream) {
  if (before_capture) before_capture();
  const auto lock = begin_call();
  auto& capture = queue_of(stream)->capture;
  EXPECT_FALSE(capture) << "An earlier capture was never ended.";
  capture.emplace().spoiled = captures_to_spoil_-- > 0 || fails(Call::capture);
}

std::unique_ptr<GraphExec> SimDevice::end_capture(StreamHandle stream) {
  const auto lock = begin_call();
  Capture capture = std::exchange(queue_of(stream)->capture, std::nullopt).value();
  if (capture.spoiled) {
    throw Error(ErrorCode::runtime, "operation failed due to a previous error during capture");
  }
  capture.contents.reserved_bytes = graph_reserved_bytes;
  return std::make_unique<SimGraph>(*this, std::move(capture));
}

bool SimDevice::is_capturing(StreamHandle stream) {
  const auto lock = begin_call();
  return queue_of(stream)->capture.has_value();
}

}  // namespace ortlane::testing
