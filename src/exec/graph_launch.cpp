#include "exec/graph_launch.h"

#include <algorithm>
#include <array>

#include "core/storage.h"
#include "device/buffer_pool.h"
#include "exec/range_launch.h"
#include "observe/event_timer.h"

namespace ortlane {
namespace {

// Below this, a copy on the host costs less than a transfer of the tensor's own.
constexpr std::size_t kPackedBytes = std::size_t{64} << 10U;
// From these sizes a transfer is long enough to be worth keeping off the lane's stream.
constexpr std::size_t kLargeInputBytes = std::size_t{2} << 20U;
constexpr std::size_t kLargeOutputBytes = std::size_t{4} << 20U;
// A few chunks stay in the processor's cache, and one uploads while the next is filled.
constexpr std::size_t kChunkBytes = std::size_t{1} << 20U;
constexpr std::size_t kChunks = 4;
// Past this, results are copied out of pinned memory instead of handed over in it.
constexpr std::size_t kMaxPinnedResultBytes = std::size_t{256} << 20U;

struct Transfer {
  Copy kind;
  void* to;
  const void* from;
  std::size_t bytes;
};

void enqueue(const Stream& stream, const std::vector<Transfer>& transfers) {
  for (const auto& [kind, to, from, bytes] : transfers) stream.copy(kind, to, from, bytes);
}

bool has_any(const std::vector<Transfer>& transfers, Copy kind) {
  return std::ranges::any_of(transfers, [&](const Transfer& transfer) {
    return transfer.kind == kind && transfer.bytes > 0;
  });
}

bool is_pinned(const Storage* storage) { return storage != nullptr && storage->pinned(); }

class GraphLaunch {
 public:
  /// Without `own`, the tensors lie where the graph has them.
  GraphLaunch(const CapturedGraph& captured, PackedPorts* own, DeviceContext& context,
              const Request& request, EventTimer* event_timer)
      : captured_(captured),
        inputs_(own != nullptr ? own->inputs : captured.inputs),
        outputs_(own != nullptr ? own->outputs : captured.outputs),
        input_buffer_(own != nullptr ? own->input_buffer : captured.input_buffer),
        output_buffer_(own != nullptr ? own->output_buffer : captured.output_buffer),
        context_(context),
        request_(request),
        event_timer_(event_timer),
        host_copies_(*context.copy_pool),
        events_(context.launch_events.borrow(context.device)),
        values_(request.fetches.size()),
        must_wait_(!request.stream) {
    if (own == nullptr) return;
    buffers_ = std::move(own->buffers);
    for (std::size_t index = 0; index < values_.size(); ++index) {
      if (const Tensor* into = request.fetches[index].into) values_[index] = *into;
    }
  }

  std::vector<Value> run() {
    try {
      prepare_outputs();
      prepare_inputs();
      launch();
      if (must_wait_) events_->done.synchronize();
    } catch (...) {
      // Queued work may still use the buffers that are about to be released.
      ignore_errors([&] { context_.upload.synchronize(); });
      ignore_errors([&] { captured_.lane.stream().synchronize(); });
      if (download_stream_ != nullptr) ignore_errors([&] { download_stream_->synchronize(); });
      throw;
    }
    for (const auto& copy : unpacking_) host_copies_.copy(copy.to, copy.from, copy.bytes);
    return std::move(values_);
  }

 private:
  std::byte* hold(BufferPool& pool, std::size_t bytes) {
    return buffers_.emplace_back(pool.acquire(bytes))->data();
  }

  /// The bytes of `layout` up to the end of its last tensor below `limit`.
  static std::size_t extent_below(const IoPacking& layout, std::size_t limit) {
    std::size_t extent = 0;
    for (const IoRegion& region : layout.regions) {
      if (region.bytes < limit) extent = region.offset + region.bytes;
    }
    return extent;
  }

  void prepare_outputs() {
    std::byte* packed = nullptr;
    std::size_t packed_bytes = 0;
    for (const IoRegion& region : outputs_.regions) {
      const Fetch& fetch = request_.fetches[region.index];
      const std::byte* from = output_buffer_ + region.offset;
      must_wait_ |= !fetch.on_device;
      Tensor result = fetch.into != nullptr ? *fetch.into : Tensor();
      if (fetch.on_device) {
        if (!fetch.into) result = DeviceResult::make(*context_.buffers, region.dtype, region.shape);
        copies_out_.push_back({Copy::on_device, result.data(), from, region.bytes});
      } else if (region.bytes >= kPackedBytes) {
        prepare_download(region, from, result);
      } else {
        if (!fetch.into) result = Tensor::empty(region.dtype, region.shape);
        if (packed == nullptr) {
          packed = hold(*context_.staging, extent_below(outputs_, kPackedBytes));
        }
        packed_bytes = region.offset + region.bytes;
        if (region.bytes > 0) {
          unpacking_.push_back(
              {Copy::download, result.data(), packed + region.offset, region.bytes});
        }
      }
      values_[region.index] = std::move(result);
    }
    copies_out_.push_back({Copy::download, packed, output_buffer_, packed_bytes});
  }

  Tensor new_host_result(const IoRegion& region) const {
    if (context_.pinned_results->lent_bytes() + region.bytes <= kMaxPinnedResultBytes) {
      return pinned_tensor(*context_.pinned_results, region.dtype, region.shape);
    }
    // malloc itself reuses the pages of smaller blocks.
    if (region.bytes < kLargeOutputBytes) return Tensor::empty(region.dtype, region.shape);
    auto buffer = context_.pageable_results->acquire(region.bytes);
    TensorView view(buffer->data(), region.dtype, region.shape);
    return {std::move(view), std::make_shared<OwnedStorage<decltype(buffer)>>(std::move(buffer))};
  }

  /// `result` is the caller's buffer, or empty and to be made.
  void prepare_download(const IoRegion& region, const std::byte* from, Tensor& result) {
    if (!result.storage()) result = new_host_result(region);
    void* landing = result.data();
    if (!is_pinned(result.storage().get())) {
      landing = hold(*context_.staging, region.bytes);
      unpacking_.push_back({Copy::download, result.data(), landing, region.bytes});
    }
    if (region.bytes < kLargeOutputBytes) {
      copies_out_.push_back({Copy::download, landing, from, region.bytes});
      return;
    }
    std::byte* parked = hold(*context_.buffers, region.bytes);
    copies_out_.push_back({Copy::on_device, parked, from, region.bytes});
    large_downloads_.push_back({Copy::download, landing, parked, region.bytes});
  }

  void prepare_inputs() {
    // The packed upload goes first: it overwrites the regions of inputs that are copied separately.
    copies_in_.push_back({Copy::upload, input_buffer_, nullptr, 0});
    std::byte* packed = nullptr;
    for (const IoRegion& region : inputs_.regions) {
      if (region.bytes == 0) continue;
      const Input& input = *request_.feeds[region.index];
      const void* from = input.tensor().data();
      std::byte* to = input_buffer_ + region.offset;
      const bool in_place = region.bytes >= kPackedBytes && is_pinned(storage_of(input));
      must_wait_ |= in_place;
      if (is_on_device(&input)) {
        copies_in_.push_back({Copy::on_device, to, from, region.bytes});
      } else if (region.bytes >= kLargeInputBytes) {
        std::byte* parked = hold(*context_.buffers, region.bytes);
        upload_ahead(parked, static_cast<const std::byte*>(from), region.bytes, in_place);
        copies_in_.push_back({Copy::on_device, to, parked, region.bytes});
      } else if (in_place) {
        copies_in_.push_back({Copy::upload, to, from, region.bytes});
      } else {
        if (packed == nullptr) {
          packed = hold(*context_.staging, extent_below(inputs_, kLargeInputBytes));
        }
        host_copies_.copy(packed + region.offset, from, region.bytes);
        copies_in_.front().from = packed;
        copies_in_.front().bytes = region.offset + region.bytes;
      }
    }
    if (input_buffer_ == captured_.input_buffer) return;
    copies_in_.push_back(
        {Copy::on_device, captured_.input_buffer, input_buffer_, inputs_.regions.front().bytes});
  }

  /// Uploads while the lane is still free to compute for others.
  void upload_ahead(std::byte* to, const std::byte* from, std::size_t bytes, bool pinned) {
    const Stream& stream = context_.upload;
    uploaded_ahead_ = true;
    if (pinned) return upload_chunk(to, from, bytes);
    for (std::size_t offset = 0; offset < bytes; offset += kChunkBytes) {
      auto& chunk = chunks_.at(offset / kChunkBytes % kChunks);
      if (!chunk) chunk = context_.staging->acquire(kChunkBytes);
      const std::size_t length = std::min(kChunkBytes, bytes - offset);
      chunk->fence(0).synchronize();
      host_copies_.copy(chunk->data(), from + offset, length);
      upload_chunk(to + offset, chunk->data(), length);
      chunk->fence(0).record(stream.handle());
    }
  }

  void upload_chunk(std::byte* to, const std::byte* from, std::size_t bytes) {
    const Stream& stream = context_.upload;
    if (event_timer_ == nullptr) return stream.copy(Copy::upload, to, from, bytes);
    const std::lock_guard lock(context_.timing_upload);
    event_timer_->start("upload", stream.handle());
    stream.copy(Copy::upload, to, from, bytes);
    event_timer_->lap(Activity::upload);
  }

  void enqueue_steps(const Stream& stream) {
    const bool timed = event_timer_ != nullptr;
    if (timed) event_timer_->start("lane", stream.handle());
    enqueue(stream, copies_in_);
    if (timed) {
      event_timer_->lap(has_any(copies_in_, Copy::upload) ? Activity::upload : Activity::copy_in);
    }
    captured_.graph->launch(stream.handle());
    if (timed) event_timer_->lap(Activity::compute);
    enqueue(stream, copies_out_);
    if (timed) {
      event_timer_->lap(has_any(copies_out_, Copy::download) ? Activity::download
                                                             : Activity::copy_out);
    }
  }

  void launch() {
    Lane& lane = captured_.lane;
    StreamHandle stream = lane.stream().handle();
    const bool follows_caller = request_.brings_device_memory();
    StreamHandle callers = follows_caller ? gather_on_callers_stream(request_) : nullptr;

    const std::lock_guard lock(lane.queueing());
    if (!must_wait_) lane.limit_run_ahead();
    if (follows_caller) events_->order.record_and_wait(callers, stream);
    if (uploaded_ahead_) events_->order.record_and_wait(context_.upload.handle(), stream);
    enqueue_steps(lane.stream());
    for (std::size_t index = 0; index < values_.size(); ++index) {
      if (!request_.fetches[index].on_device) continue;
      values_[index].tensor().storage()->written_on(stream);
      if (request_.stream) values_[index].tensor().use_on(*request_.stream);
    }
    if (!large_downloads_.empty()) {
      download_stream_ = &lane.download_stream();
      events_->order.record_and_wait(stream, download_stream_->handle());
      stream = download_stream_->handle();
      if (event_timer_ != nullptr) event_timer_->start("download", stream);
      enqueue(*download_stream_, large_downloads_);
      if (event_timer_ != nullptr) event_timer_->lap(Activity::download);
    }
    events_->done.record(stream);
    if (must_wait_) return;
    // The caller's later work must neither overwrite the inputs nor read the results too soon.
    events_->done.stream_wait(*request_.stream);
    for (const auto& buffer : buffers_) buffer->fence(0).record(stream);
  }

  const CapturedGraph& captured_;
  const IoPacking& inputs_;
  const IoPacking& outputs_;
  std::byte* input_buffer_;
  std::byte* output_buffer_;
  DeviceContext& context_;
  const Request& request_;
  EventTimer* event_timer_;
  CopyPool::Caller host_copies_;
  ObjectPool<LaunchEvents>::Lease events_;
  std::vector<Value> values_;
  bool must_wait_;
  bool uploaded_ahead_ = false;
  const Stream* download_stream_ = nullptr;
  std::vector<std::shared_ptr<Buffer>> buffers_;
  std::array<std::shared_ptr<Buffer>, kChunks> chunks_;
  std::vector<Transfer> copies_in_;
  std::vector<Transfer> copies_out_;
  std::vector<Transfer> large_downloads_;
  std::vector<Transfer> unpacking_;  ///< On the host, at the end.
};

}  // namespace

std::vector<Value> launch_graph(const CapturedGraph& captured, DeviceContext& context,
                                const Signature& signature, const Request& request,
                                EventTimer* event_timer) {
  if (captured.ranged != nullptr)
    return std::move(launch_range(captured, context, std::array{&request}, event_timer).front());
  for (const IoRegion& region : captured.outputs.regions) {
    const Fetch& fetch = request.fetches[region.index];
    if (fetch.into == nullptr) continue;
    check_destination(signature.outputs[fetch.port], *fetch.into, region.dtype, region.shape);
  }
  return GraphLaunch(captured, nullptr, context, request, event_timer).run();
}

std::vector<Value> launch_packed(const CapturedGraph& captured, PackedPorts ports,
                                 DeviceContext& context, const Request& request,
                                 EventTimer* event_timer) {
  return GraphLaunch(captured, &ports, context, request, event_timer).run();
}

}  // namespace ortlane
