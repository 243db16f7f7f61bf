#pragma once

#include <stdexcept>
#include <string>
#include <string_view>

#include "ortlane/export.h"

namespace ortlane {

enum class ErrorCode {
  invalid_argument = 1,
  invalid_model,
  unavailable,  ///< A library or device is missing.
  unsupported,
  out_of_memory,
  queue_full,
  timeout,
  cancelled,
  closed,
  device_lost,  ///< A fatal CUDA error. Only a new process can use the GPU again.
  runtime,      ///< ONNX Runtime or the driver failed this request.
};

ORTLANE_API std::string_view to_string(ErrorCode code);

/// The one exception that ortlane throws. Short of `device_lost`, the model stays usable.
class ORTLANE_API Error : public std::runtime_error {
 public:
  Error(ErrorCode code, const std::string& message, int ort_status = 0)
      : std::runtime_error(message), code_(code), ort_status_(ort_status) {}

  ErrorCode code() const noexcept { return code_; }
  /// The `OrtErrorCode` behind this error, or 0 when it did not come from ONNX Runtime.
  int ort_status() const noexcept { return ort_status_; }

 private:
  ErrorCode code_;
  int ort_status_;
};

}  // namespace ortlane
