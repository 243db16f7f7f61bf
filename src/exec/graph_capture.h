#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <vector>

#include "core/counters.h"
#include "core/errors.h"
#include "core/non_copyable.h"
#include "device/memory_scope.h"
#include "exec/device_context.h"
#include "exec/lane.h"
#include "exec/stage.h"
#include "runtime/dedicated_thread.h"
#include "runtime/session.h"

namespace ortlane {

/// A session on a stream of its own, where graphs are captured. They use its weights and kernels.
struct CaptureSession {
  explicit CaptureSession(Device& device) : stream(device, device.create_capture_stream()) {}

  Stream stream;
  std::shared_ptr<Stage>
      compiled_stage;  ///< What the session was opened on, if not the model's own.
  std::unique_ptr<Session> session;
  DedicatedThread thread;  ///< Records for a stage that is `bound_to_thread`.
  /// A capture failed half way. Earlier graphs stay valid, but no more are made here.
  bool invalidated = false;
};

/// Where one input or output lies in a graph's buffer.
struct IoRegion {
  std::size_t index = 0;  ///< Among the request's feeds, or its fetches.
  DType dtype = DType::undefined;
  Shape shape;
  std::size_t bytes = 0;
  std::size_t offset = 0;
};

/// Tensors side by side, the smallest first, so that one copy carries all the small ones.
struct IoPacking {
  std::vector<IoRegion> regions;
  std::size_t bytes = 0;
};

/// Places the regions from the offset `start` on.
IoPacking pack(std::vector<IoRegion> regions, std::size_t start = 0);

/// One plan's graph for one lane, with everything that it touches.
struct CapturedGraph : NonCopyable {
  explicit CapturedGraph(Lane& on) : lane(on) {}
  /// A caller need not have waited for the last launch.
  ~CapturedGraph() {
    ignore_errors([&] { lane.stream().synchronize(); });
  }

  Lane& lane;
  std::shared_ptr<CaptureSession> capture_session;
  CapturedMemory memory;
  /// Set in a graph for a range of sizes. It has no regions: its input buffer starts with the port
  /// table, and each launch packs its own tensors.
  const CompiledStage* ranged = nullptr;
  IoPacking inputs;
  IoPacking outputs;
  std::byte* input_buffer = nullptr;
  std::byte* output_buffer = nullptr;
  std::shared_ptr<const GraphReservation> reservation;  ///< Before the graph, which must go first.
  std::unique_ptr<GraphExec> graph;
  double tolerance = 0;  ///< As in `PlanReport`.
  mutable Counter requests;
};

/// A capture that gave no graph to trust.
class CaptureFailure : public Error {
 public:
  enum class Kind {
    invalidated,  ///< It may succeed another time.
    refused,      ///< It never will for this plan, and hardly for another.
  };

  CaptureFailure(Kind kind, const std::string& reason)
      : Error(ErrorCode::unsupported, reason), kind_(kind) {}
  Kind kind() const { return kind_; }

 private:
  Kind kind_;
};

using Rival = std::function<void(const Request&)>;

/// Captures `request`'s graph for `lane`, and checks it against an eager run. The lane may go on
/// serving meanwhile. Throws `CaptureFailure`, or the request's own error. One thread at a time may
/// use a capture session. A graph that is slower than `rival`, another way to run a request, is
/// refused.
std::shared_ptr<CapturedGraph> capture_graph(std::shared_ptr<CaptureSession> capture_session,
                                             Lane& lane, DeviceContext& context,
                                             const CaptureRules& rules, const Request& request,
                                             const Rival& rival = {});

}  // namespace ortlane
