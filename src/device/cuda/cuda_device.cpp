#include "device/cuda/cuda_device.h"

#include <algorithm>
#include <array>
#include <map>
#include <mutex>

#include "core/errors.h"
#include "core/text.h"
#include "device/cuda/cuda_graph.h"
#include "device/cuda/driver.h"
#include "platform/library.h"
#include "platform/library_names.h"
#include "platform/lifetime.h"
#include "platform/memory.h"

namespace ortlane::cuda {
namespace {

constexpr const char* kForked =
    "CUDA was started before this process was forked, and cannot be used in it. Load models after "
    "the fork, or start workers with spawn.";

constexpr std::size_t kMaxPitch = INT32_MAX;

/// The per-thread default stream is another on our workers, and on the thread that frees a result.
/// The legacy stream is ordered with those of all threads.
CUstream as_stream(StreamHandle stream) {
  return stream == CU_STREAM_PER_THREAD ? CU_STREAM_LEGACY : static_cast<CUstream>(stream);
}

CUevent as_event(EventHandle event) { return static_cast<CUevent>(event); }
CUdeviceptr as_address(const void* memory) { return reinterpret_cast<CUdeviceptr>(memory); }

CUdevice handle_of(int index) {
  CUdevice handle = 0;
  check(driver().cuDeviceGet(&handle, index), "find the GPU");
  return handle;
}

std::string name_of(int index) {
  std::array<char, 256> name{};
  check(driver().cuDeviceGetName(name.data(), name.size(), handle_of(index)), "name the GPU");
  return name.data();
}

/// A failed capture leaves an error in this thread's CUDA runtime state, which ONNX Runtime's
/// next kernel would take for its own.
void clear_runtime_error() {
  for (const int major : {13, 12}) {
    const auto library = platform::Library::loaded(
        platform::library_name(platform::KnownLibrary::cuda_runtime, major));
    if (auto* clear = library ? library->function<int()>("cudaGetLastError") : nullptr) clear();
  }
}

/// The device that the innermost `DeviceGuard` on this thread has made current.
thread_local const Device* entered_device = nullptr;

/// Uses the primary context, which it shares with the CUDA runtime and so with ONNX Runtime.
class CudaDevice final : public Device {
 public:
  explicit CudaDevice(int index) : index_(index), handle_(handle_of(index)) {
    check(api_.cuDeviceTotalMem(&total_bytes_, handle_), "read the GPU's size");
    check(api_.cuDevicePrimaryCtxRetain(&context_, handle_), "open the GPU");
    idle_stream_ = CudaDevice::create_stream();
    const DeviceGuard current(*this);
    capture_context_ = open_capture_context(handle_);
  }

  Location location() const override { return Location::cuda(index_); }
  std::string name() const override { return name_of(index_); }
  std::size_t total_bytes() const override { return total_bytes_; }

  std::size_t free_bytes() override {
    std::size_t free = 0;
    std::size_t total = 0;
    check(call(api_.cuMemGetInfo, &free, &total), "read the free memory");
    return free;
  }

  void* allocate(MemoryKind space, std::size_t bytes) override {
    if (space == MemoryKind::pinned) return allocate_pinned(bytes);
    CUdeviceptr address = 0;
    const CUresult result = call(api_.cuMemAlloc, &address, bytes);
    if (result == CUDA_ERROR_OUT_OF_MEMORY) return nullptr;
    check(result, "allocate memory");
    return reinterpret_cast<void*>(address);
  }

  void release(MemoryKind space, void* memory, std::size_t bytes) noexcept override {
    if (space == MemoryKind::device) return clean_up(api_.cuMemFree, as_address(memory));
    clean_up(api_.cuMemHostUnregister, memory);
    if (!platform::exiting()) platform::unmap_pages(memory, bytes);
  }

  StreamHandle create_stream() override {
    CUstream stream = nullptr;
    check(call(api_.cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING), "create a stream");
    return stream;
  }

  bool isolates_captures() const override { return capture_context_ != nullptr; }

  StreamHandle create_capture_stream() override {
    if (capture_context_ == nullptr) return create_stream();
    CUstream stream = nullptr;
    check(call(api_.cuGreenCtxStreamCreate, &stream, capture_context_, CU_STREAM_NON_BLOCKING, 0),
          "create a stream");
    return stream;
  }

  void destroy_stream(StreamHandle stream) noexcept override {
    clean_up(api_.cuStreamDestroy, as_stream(stream));
  }

  EventHandle create_event() override { return event_with(CU_EVENT_DISABLE_TIMING); }
  EventHandle create_timed_event() override { return event_with(CU_EVENT_DEFAULT); }

  void destroy_event(EventHandle event) noexcept override {
    clean_up(api_.cuEventDestroy, as_event(event));
  }

  void copy(Copy kind, void* to, const void* from, std::size_t bytes,
            StreamHandle stream) override {
    CUstream on = as_stream(stream);
    if (kind == Copy::upload) {
      check(call(api_.cuMemcpyHtoDAsync, as_address(to), from, bytes, on), "upload a tensor");
    } else if (kind == Copy::download) {
      check(call(api_.cuMemcpyDtoHAsync, to, as_address(from), bytes, on), "download a tensor");
    } else {
      check(call(api_.cuMemcpyDtoDAsync, as_address(to), as_address(from), bytes, on),
            "copy a device tensor");
    }
  }

  void copy_strided(Copy kind, void* to, std::size_t to_pitch, const void* from,
                    std::size_t from_pitch, std::size_t bytes, std::size_t count,
                    StreamHandle stream) override {
    if (count == 1 || std::max(to_pitch, from_pitch) > kMaxPitch) {
      return Device::copy_strided(kind, to, to_pitch, from, from_pitch, bytes, count, stream);
    }
    CUDA_MEMCPY2D ranges{};
    ranges.srcMemoryType = kind == Copy::upload ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE;
    ranges.srcHost = from;
    ranges.srcDevice = as_address(from);
    ranges.srcPitch = from_pitch;
    ranges.dstMemoryType = kind == Copy::download ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE;
    ranges.dstHost = to;
    ranges.dstDevice = as_address(to);
    ranges.dstPitch = to_pitch;
    ranges.WidthInBytes = bytes;
    ranges.Height = count;
    const CUresult result = call(api_.cuMemcpy2DAsync, &ranges, as_stream(stream));
    // Within the device, CUDA may refuse a pitch that it has not chosen itself.
    if (result == CUDA_ERROR_INVALID_VALUE && kind == Copy::on_device) {
      return Device::copy_strided(kind, to, to_pitch, from, from_pitch, bytes, count, stream);
    }
    check(result, "copy part of a tensor");
  }

  KernelHandle load(const Kernel& kernel) override {
    const DeviceGuard current(*this);
    return kernels_.load(kernel);
  }

  void launch(KernelHandle kernel, const void* arguments, const Grid& grid,
              StreamHandle stream) override {
    const DeviceGuard current(*this);
    Kernels::launch(static_cast<CUfunction>(kernel), arguments, grid, as_stream(stream));
  }

  void record(EventHandle event, StreamHandle stream) override {
    check(call(api_.cuEventRecord, as_event(event), as_stream(stream)), "record an event");
  }

  void enqueue_wait(StreamHandle stream, EventHandle event) override {
    check(call(api_.cuStreamWaitEvent, as_stream(stream), as_event(event), 0), "order two streams");
  }

  bool event_done(EventHandle event) override {
    const CUresult result = call(api_.cuEventQuery, as_event(event));
    if (result != CUDA_ERROR_NOT_READY) check(result, "query an event");
    return result == CUDA_SUCCESS;
  }

  std::chrono::nanoseconds time_between(EventHandle from, EventHandle to) override {
    float milliseconds = 0;
    check(call(api_.cuEventElapsedTime, &milliseconds, as_event(from), as_event(to)),
          "read the time of an event");
    return std::chrono::round<std::chrono::nanoseconds>(
        std::chrono::duration<double, std::milli>(milliseconds));
  }

  void synchronize_event(EventHandle event) override {
    check(call(api_.cuEventSynchronize, as_event(event)), "finish a request");
  }

  void synchronize_stream(StreamHandle stream) override {
    check(call(api_.cuStreamSynchronize, as_stream(stream)), "finish a stream");
  }

  void begin_capture(StreamHandle stream) override {
    // Relaxed, so that allocation is allowed, on this thread and on others.
    check(call(api_.cuStreamBeginCapture, as_stream(stream), CU_STREAM_CAPTURE_MODE_RELAXED),
          "begin a capture");
  }

  std::unique_ptr<GraphExec> end_capture(StreamHandle stream) override {
    const DeviceGuard current(*this);
    CUgraph graph = nullptr;
    const CUresult result = api_.cuStreamEndCapture(as_stream(stream), &graph);
    clear_runtime_error();
    check(result, "finish the capture");
    return adopt_graph(*this, graph);
  }

  bool is_capturing(StreamHandle stream) override {
    CUstreamCaptureStatus status{};
    const CUresult result = call(api_.cuStreamIsCapturing, as_stream(stream), &status);
    if (result == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT) return true;
    check(result, "use the given stream");
    return status != CU_STREAM_CAPTURE_STATUS_NONE;
  }

  void trim_graph_memory() override {
    check(call(api_.cuDeviceGraphMemTrim, handle_), "trim graph memory");
  }

  void check_health() override {
    const CUresult result = call(api_.cuStreamQuery, as_stream(idle_stream_));
    if (is_fatal(result)) throw_failure(result, "use the GPU");
  }

  ThreadState enter() override {
    if (origin_.forked()) throw Error(ErrorCode::unavailable, kForked);
    if (platform::exiting()) throw Error(ErrorCode::closed, "The process is exiting.");
    if (entered_device == this) return {};
    CUcontext previous = nullptr;
    check(api_.cuCtxGetCurrent(&previous), "read the current context");
    if (previous != context_) check(api_.cuCtxSetCurrent(context_), "select the GPU");
    // In the default mode our waits and allocations would spoil another library's capture.
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    api_.cuThreadExchangeStreamCaptureMode(&mode);
    entered_device = this;
    return {.context = previous, .capture_mode = mode, .displaced = true};
  }

  void leave(const ThreadState& previous) noexcept override {
    if (!previous.displaced) return;
    entered_device = nullptr;
    auto mode = static_cast<CUstreamCaptureMode>(previous.capture_mode);
    api_.cuThreadExchangeStreamCaptureMode(&mode);
    if (previous.context != context_)
      api_.cuCtxSetCurrent(static_cast<CUcontext>(previous.context));
  }

 private:
  template <class... Parameters>
  CUresult call(CUresult (*function)(Parameters...),
                std::type_identity_t<Parameters>... arguments) {
    const DeviceGuard current(*this);
    return function(arguments...);
  }

  template <class Handle>
  void clean_up(CUresult (*function)(Handle), Handle handle) noexcept {
    ignore_errors([&] { call(function, handle); });
  }

  EventHandle event_with(CUevent_flags flags) {
    CUevent event = nullptr;
    check(call(api_.cuEventCreate, &event, flags), "create an event");
    return event;
  }

  /// Our own pages, so that a result in them stays readable in a forked child and during exit.
  void* allocate_pinned(std::size_t bytes) {
    const DeviceGuard current(*this);
    void* pages = platform::map_pages(bytes);
    if (pages == nullptr) return nullptr;
    const CUresult result = api_.cuMemHostRegister(pages, bytes, CU_MEMHOSTREGISTER_PORTABLE);
    if (result != CUDA_SUCCESS) {
      platform::unmap_pages(pages, bytes);
      if (result == CUDA_ERROR_OUT_OF_MEMORY) return nullptr;
      throw_failure(result, "pin host memory");
    }
    platform::keep_across_fork(pages, bytes);
    return pages;
  }

  const Driver& api_ = driver();
  platform::Origin origin_;
  int index_;
  CUdevice handle_;
  Kernels kernels_{index_};
  CUcontext context_ = nullptr;
  CUgreenCtx capture_context_ = nullptr;
  std::size_t total_bytes_ = 0;
  StreamHandle idle_stream_ = nullptr;
};

int device_count() {
  int count = 0;
  const CUresult result = driver().cuDeviceGetCount(&count);
  if (result == CUDA_ERROR_NOT_INITIALIZED) throw Error(ErrorCode::unavailable, kForked);
  check(result, "count the GPUs");
  return count;
}

}  // namespace

Device& open_device(int index) {
  if (const int count = device_count(); index >= count) {
    fail(ErrorCode::unavailable,
         "There is no cuda:{}: this process sees {} GPU(s). Choose a lower number, or check "
         "CUDA_VISIBLE_DEVICES.",
         index, count);
  }
  static std::mutex mutex;
  static auto* const devices = new std::map<int, CudaDevice>;  // Results outlive main.
  const std::lock_guard lock(mutex);
  return devices->try_emplace(index, index).first->second;
}

std::vector<std::string> device_names() {
  std::vector<std::string> names(device_count());
  for (std::size_t index = 0; index < names.size(); ++index) {
    names[index] = name_of(static_cast<int>(index));
  }
  return names;
}

int driver_version() {
  int version = 0;
  check(driver().cuDriverGetVersion(&version), "read the driver's version");
  return version;
}

}  // namespace ortlane::cuda
