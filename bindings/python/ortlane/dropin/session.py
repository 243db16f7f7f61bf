"""The drop-in class."""

import inspect
import os
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from .. import Error, Fallback, Model, Report
from .. import Sequence as ModelSequence
from .backend import Backend
from .opening import open_session
from .passthrough import Passthrough
from .reports import stock_report, stock_stats, with_notices
from .stock import StockSession

# The arguments of `InferenceSession` decide these.
_DERIVED_OPTIONS = {
    "source",
    "device",
    "provider_options",
    "base_dir",
    "dimensions",
    "optimization",
    "custom_ops",
    "session_config",
}


class InferenceSession(StockSession):  # type: ignore[misc]
    """`onnxruntime.InferenceSession`, served by an `ortlane.Model`.

    Plain ONNX Runtime serves a session to which ortlane has nothing to add, such as one on the CPU.
    It also serves one with a setting that ortlane cannot honour, with a `FallbackWarning`.

    Args:
        ortlane_options: Further options for the model, such as `{"max_batch": 64}`. The other
            arguments are those of `onnxruntime.InferenceSession`.
    """

    __module__ = "ortlane"

    _patch_options: ClassVar[Mapping[str, Any]] = {}
    _ortlane_options: Mapping[str, Any] = {}

    def __init__(
        self,
        path_or_bytes: str | bytes | os.PathLike[str],
        sess_options: Any = None,
        providers: Sequence[str | tuple[str, dict[Any, Any]]] | None = None,
        provider_options: Sequence[dict[Any, Any]] | None = None,
        *,
        ortlane_options: Mapping[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        self._ortlane_options = check_options(ortlane_options or {})
        super().__init__(path_or_bytes, sess_options, providers, provider_options, **kwargs)

    def report(self) -> Report:
        """As `Model.report`, with a notice for each overridden option.

        If plain ONNX Runtime serves the session, a notice says why where ortlane has nothing to
        add. Otherwise the one fallback, about "session", does.
        """
        served = self._sess
        if isinstance(served, Backend) and served.has_model():
            return with_notices(served.model.report(), served.notices)
        if isinstance(served, Backend | Passthrough):
            return with_notices(stock_report(self, [], served.stats()), served.notices)
        reason = getattr(self, "_why_stock", "It was made before the patch.")
        return stock_report(self, [Fallback("session", reason)], stock_stats())

    def stats(self) -> dict[str, Any]:
        """As `Model.stats`. Every count is 0 if the session fell back to plain ONNX Runtime."""
        if isinstance(self._sess, Backend | Passthrough):
            return self._sess.stats()
        return stock_stats()

    def sequence(self, start: Mapping[str, object] | None = None) -> ModelSequence:
        """As `Model.sequence`, for a session that has the ortlane option `state`."""
        if not isinstance(self._sess, Backend) or not self._sess.has_model():
            message = 'A sequence needs a session with the ortlane option "state".'
            raise Error("invalid_argument", message)
        return self._sess.model.sequence(start)

    def _create_inference_session(
        self, providers: Any, provider_options: Any, disabled_optimizers: Any = None
    ) -> None:
        options = {**self._patch_options, **self._ortlane_options}
        open_session(self, providers, provider_options, disabled_optimizers, options)


def check_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """Returns a copy. A wrong name must not wait to send every session to ONNX Runtime."""
    allowed = sorted(inspect.signature(Model).parameters.keys() - _DERIVED_OPTIONS)
    for name in options:
        if name not in allowed:
            message = f'A session takes no ortlane option "{name}". It takes {", ".join(allowed)}.'
            raise Error("invalid_argument", message)
    return dict(options)
