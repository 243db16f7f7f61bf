#pragma once

#include <vector>

#include "core/non_copyable.h"
#include "core/request.h"
#include "device/device.h"
#include "ortlane/port.h"
#include "ortlane/value.h"
#include "runtime/ort.h"
#include "runtime/session.h"

namespace ortlane::ort {

/// How ONNX Runtime names the memory at `location`. It lives until the process ends.
const OrtMemoryInfo* memory_info(Location location);
/// Tells `memory_info` the name of a `ProviderDevice`'s memory.
void name_memory(Location location, const OrtMemoryInfo* info);

/// While this lives, a new session with `session.use_env_allocators` takes allocators that follow
/// `MemoryScope`, and keeps them. They are withdrawn afterwards because the environment may be
/// shared with the program's own sessions.
class OfferedAllocators : NonCopyable {
 public:
  /// `device` is null for the CPU.
  explicit OfferedAllocators(Device* device);
  ~OfferedAllocators();

  struct Allocator;

 private:
  void withdraw() noexcept;

  std::vector<Allocator*> offered_;
};

/// Points at the tensor's memory. Strings are copied.
Owned<OrtValue> to_ort(const TensorView& tensor);
/// `port` gives an empty sequence its type.
Owned<OrtValue> to_ort(const Input& input, const Port& port);

/// Of a tensor at `location`. For strings, only the type and shape mean anything.
TensorView view_of(const OrtValue* value, Location location);

/// Takes over a value whose tensor is at `location`, without copying it. Strings are copied.
Value from_ort(Owned<OrtValue> value, Location location = {});

Signature read_signature(const OrtSession* session);

/// The session must have been opened with `session.record_ep_graph_assignment_info`.
Placement read_placement(const OrtSession* session, const Signature& signature);

}  // namespace ortlane::ort
