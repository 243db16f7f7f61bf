"""The one exception type."""

from typing import Literal

ErrorCode = Literal[
    "invalid_argument",
    "invalid_model",
    "unavailable",
    "unsupported",
    "out_of_memory",
    "queue_full",
    "timeout",
    "cancelled",
    "closed",
    "device_lost",
    "runtime",
]


class Error(Exception):
    """A failure to load or run. Short of `device_lost`, the model stays usable.

    Attributes:
        code: What kind of failure it is.
        ort_status: The `OrtErrorCode` behind it, or 0 when it did not come from ONNX Runtime.
    """

    __module__ = "ortlane"

    def __init__(self, code: ErrorCode, message: str, ort_status: int = 0) -> None:
        super().__init__(message)
        self.code = code
        self.ort_status = ort_status

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self.code, str(self), self.ort_status), vars(self)
