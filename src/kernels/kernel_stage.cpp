#include "kernels/kernel_stage.h"

#include <algorithm>

#include "core/dtypes.h"
#include "core/errors.h"
#include "core/object_pool.h"
#include "core/shapes.h"
#include "core/storage.h"
#include "core/text.h"
#include "device/memory_scope.h"

namespace ortlane {
namespace {

/// Within a composite stage, a feed may be another stage's result, which nothing has checked.
void check_feed(const Port& port, FeedRole role, const TensorView& feed) {
  if (feed.dtype() != port.dtype || !takes_shape(port, feed.shape())) {
    fail(kInvalid, "Input {} must be {} but is {}.", quote(port.name), describe(port),
         describe(feed));
  }
  if (feed.location().on_host()) return;
  if (role == FeedRole::by_value) {
    fail(kInvalid, "Input {} is read on the host. Move it there.", quote(port.name));
  }
  // A misaligned load would cost the whole process its GPU.
  const std::size_t alignment = std::min(bit_width(port.dtype) / 8, sizeof(std::uint64_t));
  if (reinterpret_cast<std::uintptr_t>(feed.data()) % alignment != 0) {
    fail(kInvalid, "Input {} must start at a multiple of {} bytes. Copy it to a tensor of its own.",
         quote(port.name), alignment);
  }
}

class KernelStage final : public Stage, public std::enable_shared_from_this<KernelStage> {
 public:
  KernelStage(KernelStageSpec operation, Device* device)
      : operation_(std::move(operation)),
        device_(device),
        kernel_(device != nullptr ? device->load(operation_.kernel) : nullptr),
        unscoped_(std::make_shared<MemoryBudget>(device, 0)),
        rules_{.not_capturable_reason = {},
               .feeds = operation_.roles,
               .sealed = false,
               .worth_a_graph = false} {
    rules_.feeds.resize(operation_.inputs.size(), FeedRole::device);
    signature_.inputs = operation_.inputs;
    if (operation_.output) signature_.outputs = {*operation_.output};
  }

  const Signature& signature() const override { return signature_; }
  Device* device() const override { return device_; }
  const CaptureRules& capture_rules() const override { return rules_; }
  std::unique_ptr<Session> open_on(StreamHandle stream) override;

  std::vector<Value> run(const Request& request) override {
    if (device_ != nullptr) return run_on(streams_.borrow(*device_)->handle(), request);
    const Call call = check(request);
    const Tensor* into = request.fetches.empty() ? nullptr : request.fetches[0].into;
    const Tensor result = into != nullptr ? *into : allocate_output(call);
    operation_.compute(call.feeds, result.data(), [&](const void* arguments, Grid grid) {
      if (grid.items() > 0) operation_.kernel.host_fn(arguments, grid, nullptr);
    });
    return std::vector<Value>(request.fetches.size(), result);
  }

  std::vector<Value> run_on(StreamHandle stream, const Request& request) {
    Call call = check(request);
    try {
      upload_feeds(call, stream);
      const Tensor result = compute_result(call, request, stream);
      device_->synchronize_stream(stream);
      return std::vector<Value>(request.fetches.size(), result);
    } catch (...) {
      ignore_errors([&] { device_->synchronize_stream(stream); });
      throw;
    }
  }

  void enqueue_on(StreamHandle stream, const Request& request) {
    if (operation_.output && request.fetches.empty()) return;
    launch(check(request), operation_.output ? request.fetches[0].into->data() : nullptr, stream);
  }

 private:
  struct Call {
    std::vector<TensorView> feeds{};
    Shape output_shape{};
    std::vector<Tensor> held{};  ///< Device memory that is in use until the stream has finished.
  };

  Call check(const Request& request) const {
    Call call;
    call.feeds.reserve(request.feeds.size());
    for (std::size_t index = 0; index < request.feeds.size(); ++index) {
      check_feed(signature_.inputs[index], rules_.feeds[index],
                 call.feeds.emplace_back(request.feeds[index]->tensor()));
    }
    call.output_shape = operation_.check(call.feeds);
    if (!request.fetches.empty() && request.fetches[0].into != nullptr) {
      const Port& port = signature_.outputs[0];
      check_destination(port, *request.fetches[0].into, port.dtype, call.output_shape);
    }
    return call;
  }

  /// Where the stage computes, in the calling thread's scope.
  Tensor allocate(DType dtype, const Shape& shape) const {
    return MemoryScope::tensor(dtype, shape, device_, unscoped_);
  }

  Tensor allocate_output(const Call& call) const {
    return operation_.output ? allocate(operation_.output->dtype, call.output_shape) : Tensor();
  }

  void copy(Copy kind, const Tensor& to, const void* from, StreamHandle stream) const {
    if (to.size() > 0) device_->copy(kind, to.data(), from, to.size_bytes(), stream);
  }

  void upload_feeds(Call& call, StreamHandle stream) const {
    for (std::size_t index = 0; index < call.feeds.size(); ++index) {
      TensorView& feed = call.feeds[index];
      if (rules_.feeds[index] != FeedRole::device || !feed.location().on_host()) continue;
      const Tensor& uploaded = call.held.emplace_back(allocate(feed.dtype(), feed.shape()));
      copy(Copy::upload, uploaded, feed.data(), stream);
      feed = uploaded.view();
    }
  }

  Tensor compute_result(Call& call, const Request& request, StreamHandle stream) const {
    const Fetch fetch = request.fetches.empty() ? Fetch{.on_device = true} : request.fetches[0];
    const bool stays = fetch.into != nullptr ? !fetch.into->location().on_host() : fetch.on_device;
    Tensor made = stays && fetch.into != nullptr ? *fetch.into : allocate_output(call);
    call.held.push_back(made);
    launch(call, made.data(), stream);
    if (stays) return made;
    Tensor result = fetch.into != nullptr ? *fetch.into : Tensor::empty(made.dtype(), made.shape());
    copy(Copy::download, result, made.data(), stream);
    return result;
  }

  void launch(const Call& call, void* output, StreamHandle stream) const {
    operation_.compute(call.feeds, output, [&](const void* arguments, Grid grid) {
      if (grid.items() > 0) device_->launch(kernel_, arguments, grid, stream);
    });
  }

  KernelStageSpec operation_;
  Device* device_;
  KernelHandle kernel_;
  std::shared_ptr<MemoryBudget> unscoped_;
  CaptureRules rules_;
  Signature signature_;
  ObjectPool<Stream> streams_;
};

class KernelSession final : public Session {
 public:
  KernelSession(std::shared_ptr<KernelStage> stage, StreamHandle stream)
      : stage_(std::move(stage)), stream_(stream) {}

  const Signature& signature() const override { return stage_->signature(); }

  Placement placement() const override {
    Placement placement;
    for (const FeedRole role : stage_->capture_rules().feeds) {
      placement.host_feeds.push_back(role != FeedRole::device);
    }
    return placement;
  }

  std::vector<Value> run(const Request& request) override {
    return stage_->run_on(stream_, request);
  }
  void enqueue(const Request& request) override { stage_->enqueue_on(stream_, request); }

 private:
  std::shared_ptr<KernelStage> stage_;
  StreamHandle stream_;
};

std::unique_ptr<Session> KernelStage::open_on(StreamHandle stream) {
  return std::make_unique<KernelSession>(shared_from_this(), stream);
}

}  // namespace

Port tensor_port(std::string name, DType dtype, std::optional<std::vector<Dimension>> shape) {
  return {.name = std::move(name),
          .type = format("tensor({})", onnx_name(dtype)),
          .dtype = dtype,
          .shape = std::move(shape)};
}

std::shared_ptr<Stage> kernel_stage(KernelStageSpec operation, Device* device) {
  return std::make_shared<KernelStage>(std::move(operation), device);
}

}  // namespace ortlane
