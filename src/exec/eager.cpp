#include "exec/eager.h"

#include <algorithm>

#include "core/storage.h"
#include "device/buffer_pool.h"

namespace ortlane {
namespace {

// From this size, downloading straight to the caller's buffer saves more than a binding costs.
constexpr std::size_t kDirectDownloadBytes = std::size_t{1} << 20U;

/// The request without its buffers, which are filled once their shapes have been checked. Those
/// that an operator updates in place stay bound.
Request without_buffers(Request request, const CaptureRules& rules) {
  for (Fetch& fetch : request.fetches) {
    if (fetch.into == nullptr || (fetch.on_device && rules.updates_in_place(request, fetch)))
      continue;
    fetch.on_device |=
        fetch.into->dtype() != DType::string && fetch.into->size_bytes() >= kDirectDownloadBytes;
    fetch.into = nullptr;
  }
  return request;
}

/// State is replaced at the next step, so it holds no scratch for long.
bool may_stay_in_place(const Tensor& made, const Request& request) {
  return request.planning == Planning::never && !made.location().on_host() &&
         std::ranges::none_of(request.feeds, [&](const Input* feed) {
           return is_on_device(feed) && overlap(feed->tensor(), made.view());
         });
}

void deliver(const Tensor& made, const Tensor& to, const Stream& stream) {
  if (made.data() == to.data()) return;
  if (made.location().on_host() && to.location().on_host()) return copy_elements(made.view(), to);
  stream.copy(copy_between(made.location(), to.location()), to.data(), made.data(),
              made.size_bytes());
  to.storage()->written_on(stream.handle());
}

}  // namespace

std::vector<Value> run_eagerly(Stage& stage, DeviceContext& context, const Request& request) {
  const auto workspace = context.borrow_workspace();
  if (request.brings_device_memory()) {
    // The run is on a stream of ONNX Runtime's, which we cannot make wait.
    workspace->event.record(gather_on_callers_stream(request));
    workspace->event.synchronize();
  }
  MemoryScope scope(workspace->scratch);
  if (std::ranges::none_of(request.fetches,
                           [](const Fetch& fetch) { return fetch.into || fetch.on_device; })) {
    return scope.run([&] { return stage.run(request); });
  }

  const auto made =
      scope.run([&] { return stage.run(without_buffers(request, stage.capture_rules())); });
  check_destinations(stage.signature(), request, made);
  // Device results leave the workspace, so that holding one does not hold its scratch.
  std::vector<Value> values = made;
  std::vector<std::size_t> moving;
  for (std::size_t index = 0; index < made.size(); ++index) {
    const Fetch& fetch = request.fetches[index];
    if (made[index].kind() != Value::Kind::tensor || !(fetch.into || fetch.on_device)) continue;
    const Tensor& tensor = made[index].tensor();
    if (fetch.into == nullptr && may_stay_in_place(tensor, request)) continue;
    values[index] = fetch.into != nullptr
                        ? *fetch.into
                        : DeviceResult::make(*context.buffers, tensor.dtype(), tensor.shape());
    moving.push_back(index);
  }
  if (moving.empty()) return values;
  try {
    for (const auto index : moving) {
      deliver(made[index].tensor(), values[index].tensor(), workspace->stream);
      if (request.stream) values[index].tensor().use_on(*request.stream);
    }
    workspace->stream.synchronize();
  } catch (...) {
    ignore_errors([&] { workspace->stream.synchronize(); });
    throw;
  }
  return values;
}

}  // namespace ortlane
