#include "ortlane/error.h"

#include <new>

#include "core/errors.h"

namespace ortlane {

std::string_view to_string(ErrorCode code) {
  switch (code) {
    case ErrorCode::invalid_argument: return "invalid_argument";
    case ErrorCode::invalid_model: return "invalid_model";
    case ErrorCode::unavailable: return "unavailable";
    case ErrorCode::unsupported: return "unsupported";
    case ErrorCode::out_of_memory: return "out_of_memory";
    case ErrorCode::queue_full: return "queue_full";
    case ErrorCode::timeout: return "timeout";
    case ErrorCode::cancelled: return "cancelled";
    case ErrorCode::closed: return "closed";
    case ErrorCode::device_lost: return "device_lost";
    case ErrorCode::runtime: break;
  }
  return "runtime";
}

void rethrow_as_error() {
  try {
    throw;
  } catch (const Error&) {
    throw;
  } catch (const std::bad_alloc&) {
    throw Error(ErrorCode::out_of_memory, "The host is out of memory. Use smaller inputs.");
  } catch (const std::exception& other) {
    throw Error(ErrorCode::runtime, other.what());
  }
}

}  // namespace ortlane
