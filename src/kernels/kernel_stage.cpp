#include "kernels/kernel_stage.h"

#include <algorithm>

#include "core/dtypes.h"
#include "core/errors.h"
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

}  // namespace

struct KernelStage::Call {
  std::vector<TensorView> feeds{};
  std::vector<Shape> output_shapes{};
  std::vector<Tensor> held{};  ///< Memory that is in use until the stream has finished.
};

class KernelStage::KernelSession final : public Session {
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

KernelStage::KernelStage(KernelStageSpec operation, Device* device)
    : operation_(std::move(operation)),
      device_(device),
      unscoped_(std::make_shared<MemoryBudget>(device, 0)),
      rules_{.not_capturable_reason = {},
             .feeds = operation_.roles,
             .sealed = false,
             .worth_a_graph = false} {
  for (const Kernel& kernel : operation_.kernels) {
    if (device != nullptr) kernels_.push_back(device->load(kernel));
  }
  rules_.feeds.resize(operation_.inputs.size(), FeedRole::device);
  signature_.inputs = operation_.inputs;
  signature_.outputs = operation_.outputs;
}

std::vector<Value> KernelStage::run(const Request& request) {
  if (device_ != nullptr) return run_on(streams_.borrow(*device_)->handle(), request);
  Call call = check(request);
  return compute(call, request, nullptr);
}

std::unique_ptr<Session> KernelStage::open_on(StreamHandle stream) {
  return std::make_unique<KernelSession>(shared_from_this(), stream);
}

void KernelStage::launch(std::size_t kernel, const void* arguments, Grid grid,
                         StreamHandle stream) const {
  if (grid.items() == 0) return;
  if (device_ == nullptr) return operation_.kernels[kernel].host_fn(arguments, grid, nullptr);
  device_->launch(kernels_[kernel], arguments, grid, stream);
}

KernelStage::Call KernelStage::check(const Request& request) const {
  Call call;
  call.feeds.reserve(request.feeds.size());
  for (std::size_t index = 0; index < request.feeds.size(); ++index) {
    check_feed(signature_.inputs[index], rules_.feeds[index],
               call.feeds.emplace_back(request.feeds[index]->tensor()));
  }
  call.output_shapes = operation_.check(call.feeds);
  for (const Fetch& fetch : request.fetches) {
    if (fetch.into == nullptr) continue;
    const Port& port = signature_.outputs[fetch.port];
    check_destination(port, *fetch.into, port.dtype, call.output_shapes[fetch.port]);
  }
  return call;
}

std::vector<Value> KernelStage::run_on(StreamHandle stream, const Request& request) const {
  Call call = check(request);
  try {
    upload_feeds(call, stream);
    auto values = compute(call, request, stream);
    device_->synchronize_stream(stream);
    return values;
  } catch (...) {
    ignore_errors([&] { device_->synchronize_stream(stream); });
    throw;
  }
}

/// Scratch is released when its kernels have been queued, as ONNX Runtime's is.
void KernelStage::enqueue_on(StreamHandle stream, const Request& request) const {
  if (!signature_.outputs.empty() && request.fetches.empty()) return;
  Call call = check(request);
  compute(call, request, stream);
}

/// Where the stage computes, in the calling thread's scope.
Tensor KernelStage::allocate(Call& call, DType dtype, const Shape& shape) const {
  return call.held.emplace_back(MemoryScope::tensor(dtype, shape, device_, unscoped_));
}

void KernelStage::upload_feeds(Call& call, StreamHandle stream) const {
  for (std::size_t index = 0; index < call.feeds.size(); ++index) {
    TensorView& feed = call.feeds[index];
    if (rules_.feeds[index] != FeedRole::device || !feed.location().on_host()) continue;
    const Tensor uploaded = allocate(call, feed.dtype(), feed.shape());
    if (feed.size() > 0) {
      device_->copy(Copy::upload, uploaded.data(), feed.data(), feed.size_bytes(), stream);
    }
    feed = uploaded.view();
  }
}

std::vector<Value> KernelStage::compute(Call& call, const Request& request,
                                        StreamHandle stream) const {
  const auto is_downloaded = [&](const Fetch& fetch) {
    return device_ != nullptr &&
           (fetch.into != nullptr ? fetch.into->location().on_host() : !fetch.on_device);
  };
  KernelCall kernels{.feeds = call.feeds};
  std::vector<Tensor> made;
  for (std::size_t port = 0; port < signature_.outputs.size(); ++port) {
    const auto fetch = std::ranges::find(request.fetches, port, &Fetch::port);
    const bool in_place =
        fetch != request.fetches.end() && fetch->into != nullptr && !is_downloaded(*fetch);
    made.push_back(in_place
                       ? *fetch->into
                       : allocate(call, signature_.outputs[port].dtype, call.output_shapes[port]));
    kernels.outputs.push_back(made.back().data());
  }
  kernels.launch = [&](std::size_t kernel, const void* arguments, Grid grid) {
    launch(kernel, arguments, grid, stream);
  };
  kernels.scratch = [&](std::size_t bytes) {
    return allocate(call, DType::uint8, {static_cast<std::int64_t>(bytes)}).data();
  };
  operation_.compute(kernels);

  std::vector<Value> values;
  for (const Fetch& fetch : request.fetches) {
    const Tensor& own = made[fetch.port];
    if (!is_downloaded(fetch)) {
      values.emplace_back(own);
      continue;
    }
    const Tensor& result = call.held.emplace_back(
        fetch.into != nullptr ? *fetch.into : Tensor::empty(own.dtype(), own.shape()));
    if (own.size() > 0) {
      device_->copy(Copy::download, result.data(), own.data(), own.size_bytes(), stream);
    }
    values.emplace_back(result);
  }
  return values;
}

Port tensor_port(std::string name, DType dtype, std::optional<std::vector<Dimension>> shape) {
  return {.name = std::move(name),
          .type = format("tensor({})", onnx_name(dtype)),
          .dtype = dtype,
          .shape = std::move(shape)};
}

}  // namespace ortlane
