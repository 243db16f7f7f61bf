package ortlane;

/**
 * Why a call failed. A model stays usable after all but {@link #CLOSED} and {@link #DEVICE_LOST}.
 */
public enum ErrorCode {
  INVALID_ARGUMENT,
  INVALID_MODEL,
  /** A library or device is missing. */
  UNAVAILABLE,
  UNSUPPORTED,
  OUT_OF_MEMORY,
  QUEUE_FULL,
  TIMEOUT,
  CANCELLED,
  CLOSED,
  /** A fatal CUDA error. Only a new process can use the GPU again. */
  DEVICE_LOST,
  /** ONNX Runtime or the driver failed this request. */
  RUNTIME;

  /** The C API numbers them in this order, from 1. */
  static ErrorCode of(int number) {
    return values()[number - 1];
  }
}
