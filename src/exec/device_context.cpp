#include "exec/device_context.h"

#include "core/storage.h"
#include "core/text.h"

namespace ortlane {

Workspace::Workspace(const std::shared_ptr<MemoryBudget>& budget,
                     const std::shared_ptr<Arena>& host)
    : scratch{budget, std::make_shared<Arena>(budget, MemoryKind::device),
              std::make_shared<Arena>(budget, MemoryKind::pinned), host},
      stream(budget->device()),
      event(budget->device()) {}

// A kernel may keep a block from one run to the next, and with it the arena.
Workspace::~Workspace() {
  scratch.device->close();
  scratch.pinned->close();
}

DeviceContext::DeviceContext(std::shared_ptr<MemoryBudget> shared_budget)
    : budget(std::move(shared_budget)),
      device(budget->device()),
      buffers(std::make_shared<BufferPool>(budget, MemoryKind::device)),
      staging(std::make_shared<BufferPool>(budget, MemoryKind::pinned)),
      pinned_results(std::make_shared<BufferPool>(budget, MemoryKind::pinned)),
      pageable_results(std::make_shared<BufferPool>(budget, MemoryKind::host)),
      host(std::make_shared<Arena>(budget, MemoryKind::host)),
      upload(device) {}

DeviceContext::~DeviceContext() {
  for (const auto& pool : {buffers, staging, pinned_results, pageable_results}) pool->close();
  host->close();
}

void DeviceContext::trim() {
  workspaces.clear();
  for (const auto& pool : {buffers, staging, pinned_results, pageable_results}) pool->trim();
  host->trim();
}

void refuse_capturing(Device& device, std::optional<StreamHandle> stream) {
  if (!stream || !device.is_capturing(*stream)) return;
  fail(ErrorCode::unsupported,
       "The given stream is being captured, and a run cannot be part of the caller's graph. Call "
       "it outside the capture: ortlane replays graphs of its own.");
}

StreamHandle gather_on_callers_stream(const Request& request) {
  StreamHandle stream = request.stream.value_or(nullptr);
  for (const Input* feed : request.feeds) {
    if (Storage* storage = is_on_device(feed) ? storage_of(*feed) : nullptr)
      storage->use_on(stream);
  }
  for (const Fetch& fetch : request.fetches) {
    if (fetch.into != nullptr) fetch.into->use_on(stream);
  }
  return stream;
}

}  // namespace ortlane
