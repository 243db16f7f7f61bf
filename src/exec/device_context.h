#pragma once

#include <memory>
#include <mutex>

#include "core/counters.h"
#include "core/non_copyable.h"
#include "core/object_pool.h"
#include "core/request.h"
#include "device/buffer_pool.h"
#include "device/memory_scope.h"
#include "threads/copy_pool.h"

namespace ortlane {

/// What one eager run has to itself. While it is in the pool, no work on it is pending.
struct Workspace : NonCopyable {
  Workspace(const std::shared_ptr<MemoryBudget>& budget, const std::shared_ptr<Arena>& host);
  ~Workspace();

  Scratch scratch;
  Stream stream;
  Event event;
};

/// The events of one replay in flight.
struct LaunchEvents {
  explicit LaunchEvents(Device& device) : order(device), done(device) {}

  Event order;
  Event done;
};

/// The stream of one `TensorCopier::CopyBatch`. While it is in the pool, no work on it is pending.
struct CopyStream {
  explicit CopyStream(Device& device) : stream(device), event(device) {}

  Stream stream;
  Event event;
};

/// The memory, streams and events that all requests of a model on a device draw from.
struct DeviceContext : NonCopyable {
  explicit DeviceContext(std::shared_ptr<MemoryBudget> shared_budget);
  ~DeviceContext();

  ObjectPool<Workspace>::Lease borrow_workspace() { return workspaces.borrow(budget, host); }
  void trim();

  std::shared_ptr<MemoryBudget> budget;
  Device& device;
  std::shared_ptr<BufferPool> buffers;  ///< Device results, and large tensors in transit.
  std::shared_ptr<BufferPool> staging;  ///< Pinned inputs, and small outputs in transit.
  std::shared_ptr<BufferPool>
      pinned_results;  ///< Large outputs, which are handed over as they are.
  /// Large outputs that may not stay pinned. New pages would cost more than the copy into them.
  std::shared_ptr<BufferPool> pageable_results;
  std::shared_ptr<CopyPool> copy_pool = CopyPool::shared();
  std::shared_ptr<Arena> host;
  /// Nothing on it ever waits for another stream, so one serves all lanes.
  Stream upload;
  std::mutex timing_upload;  ///< Keeps the marks of two event timers on the upload stream from
                             ///< interleaving.
  ObjectPool<Workspace> workspaces;
  ObjectPool<LaunchEvents> launch_events;
  ObjectPool<CopyStream> copy_streams;
  Counter uploaded;  ///< Bytes of requests.
  Counter downloaded;
};

/// At least one of the two is a device.
inline Copy copy_between(Location from, Location to) {
  if (from.on_host()) return Copy::upload;
  return to.on_host() ? Copy::download : Copy::on_device;
}

/// Throws if the caller's stream is being captured.
void refuse_capturing(Device& device, std::optional<StreamHandle> stream);

/// The caller's stream, or else the default one, made to follow whatever produced the request's
/// device tensors. Work that is ordered after it may read the inputs and write the buffers.
StreamHandle gather_on_callers_stream(const Request& request);

}  // namespace ortlane
