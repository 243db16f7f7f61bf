#pragma once

#include <memory>
#include <string>

#include "exec/replay.h"
#include "exec/resources.h"
#include "exec/stage.h"

namespace ortlane {

/// A capture that gave no graph to trust.
class CaptureFailure : public Error {
 public:
  enum class Kind {
    invalidated,  ///< It may succeed another time.
    refused,      ///< It never will for this plan, and hardly for another.
    unfit,        ///< It never will for inputs of this size, which says nothing of others.
  };

  CaptureFailure(Kind kind, const std::string& reason)
      : Error(ErrorCode::unsupported, reason), kind_(kind) {}
  Kind kind() const { return kind_; }

 private:
  Kind kind_;
};

/// Captures `request`'s graph for `lane`, and checks it against an eager run. The lane may go on
/// serving meanwhile. Throws `CaptureFailure`, or the request's own error. One thread at a time may
/// use a recorder.
std::shared_ptr<CapturedGraph> capture_graph(std::shared_ptr<CaptureSession> capture_session,
                                             Lane& lane, DeviceContext& context,
                                             const CaptureRules& rules, const Request& request);

}  // namespace ortlane
