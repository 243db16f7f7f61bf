"""Callers' CUDA streams, and the tensors that work queued on them may still use."""

import contextlib
import threading
from collections import deque
from typing import Protocol

from . import _core
from ._error import Error

_PER_THREAD_STREAM = 2


class _SpeaksCudaStream(Protocol):
    def __cuda_stream__(self) -> tuple[int, int]: ...


class _TorchStream(Protocol):
    @property
    def cuda_stream(self) -> int: ...


class _CupyStream(Protocol):
    @property
    def ptr(self) -> int: ...


Stream = int | _SpeaksCudaStream | _TorchStream | _CupyStream

_held: deque[tuple[_core.Mark, object]] = deque()
_releasing = threading.Lock()


def stream_handle(stream: Stream) -> int:
    handle: object
    if (protocol := getattr(stream, "__cuda_stream__", None)) is not None:
        handle = (protocol() if callable(protocol) else protocol)[1]
    else:
        handle = getattr(stream, "cuda_stream", getattr(stream, "ptr", stream))
    if not isinstance(handle, int) or isinstance(handle, bool) or not 0 <= handle < 2**63:
        raise Error(
            "invalid_argument",
            f"stream must be a CUDA stream of PyTorch or CuPy, or a handle, not {stream!r}.",
        )
    if handle == _PER_THREAD_STREAM:
        raise Error(
            "unsupported",
            "The per-thread default stream is another stream on each thread. Create a stream.",
        )
    return handle


def hold_until_passed(model: _core.Model, stream: int, tensors: object) -> None:
    """Keeps their library from reusing the memory of `tensors` while `stream` may still use it."""
    release_passed()
    # A stream that cannot be marked runs nothing more, and the call has already said why.
    with contextlib.suppress(Error):
        _held.append((model.mark(stream), tensors))


def release_passed() -> None:
    if not _releasing.acquire(blocking=False):
        return
    try:
        while _held and _held[0][0].passed():
            _held.popleft()
    except Error:
        _held.clear()  # The device is lost, or belongs to the parent of a fork.
    finally:
        _releasing.release()
