"""Stands before a plain native session to which ortlane has nothing to add, and counts its runs."""

from collections.abc import Callable
from typing import Any

from .reports import stock_stats
from .stock import NativeBinding


def _counted(name: str) -> Callable[..., Any]:
    def run(self: "Passthrough", *arguments: Any) -> Any:
        self._requests += 1
        try:
            return getattr(self.native, name)(*arguments)
        except Exception:
            self._failed += 1
            raise

    return run


class Passthrough:
    """Has the methods of `onnxruntime.capi._pybind_state.InferenceSession`."""

    run = _counted("run")
    run_async = _counted("run_async")
    run_with_iobinding = _counted("run_with_iobinding")
    run_with_ort_values = _counted("run_with_ort_values")
    run_with_ortvaluevector = _counted("run_with_ortvaluevector")

    def __init__(self, native: Any, reason: str) -> None:
        self.native = native
        self.notices = [f"ONNX Runtime's own session serves the model, because {reason}."]
        self._requests = self._failed = 0
        # ONNX Runtime asks this before every run.
        if hasattr(native, "is_webgpu_graph_capture_enabled"):
            self.is_webgpu_graph_capture_enabled = native.is_webgpu_graph_capture_enabled

    def stats(self) -> dict[str, Any]:
        return stock_stats(self._requests, self._failed)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.native, name)

    def __reduce__(self) -> Any:
        return self.native.__reduce_ex__(2)  # It refuses.


def bind_plain(session: Any) -> Any:
    """A native binding for a native session, or for the one behind a `Passthrough`."""
    return NativeBinding(session.native if isinstance(session, Passthrough) else session)
