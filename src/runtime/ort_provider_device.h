#pragma once

#include <functional>

#include "device/provider_device.h"
#include "runtime/ort.h"
#include "runtime/session.h"

namespace ortlane::ort {

/// The device at `location`, which the first call makes. `append` adds its provider to a session's
/// options, without graph capture.
ProviderDevice& provider_device(Location location, std::size_t total_bytes,
                                const std::function<void(OrtSessionOptions*)>& append);

/// `session` with each use under the device's lock, and with results that keep it alive: their
/// memory goes back to its allocator.
std::unique_ptr<Session> on_provider_device(std::unique_ptr<Session> session,
                                            ProviderDevice& device);

}  // namespace ortlane::ort
