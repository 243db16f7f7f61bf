package ortlane;

import java.util.Locale;

/** What ortlane throws for any failure but a null argument. Its message names the cause. */
public final class OrtlaneException extends RuntimeException {
  private static final long serialVersionUID = 1;

  private final ErrorCode code;
  private final int ortStatus;

  OrtlaneException(ErrorCode code, String message) {
    this(code, message, 0);
  }

  OrtlaneException(ErrorCode code, String message, int ortStatus) {
    super(message);
    this.code = code;
    this.ortStatus = ortStatus;
  }

  static OrtlaneException invalid(String format, Object... arguments) {
    return new OrtlaneException(
        ErrorCode.INVALID_ARGUMENT, String.format(Locale.ROOT, format, arguments));
  }

  public ErrorCode code() {
    return code;
  }

  /** The {@code OrtErrorCode} behind this error, or 0 when it did not come from ONNX Runtime. */
  public int ortStatus() {
    return ortStatus;
  }
}
