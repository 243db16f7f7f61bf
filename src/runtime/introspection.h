#pragma once

#include "core/request.h"
#include "runtime/ort.h"
#include "runtime/session.h"

namespace ortlane::ort {

Signature read_signature(const OrtSession* session);

/// The session must have been opened with `session.record_ep_graph_assignment_info`.
Placement read_placement(const OrtSession* session, const Signature& signature);

}  // namespace ortlane::ort
