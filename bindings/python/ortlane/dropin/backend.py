"""Stands where `onnxruntime.InferenceSession` keeps its native session, and runs a `Model`.

ONNX Runtime's Python methods check their arguments and then call `session._sess`. Answering there
leaves those checks, and each release's public methods, exactly as they are.
"""

import os
import sys
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np

from .. import Error, Model, _core
from . import feeds, ort_values
from . import run_options as options_of_run
from .binding import Binding, Destinations
from .errors import as_call_error, as_ort_error
from .fallback import NeedsStockError, warn
from .passthrough import Passthrough, bind_plain
from .shrinking import Shrinker
from .stock import HOST, native

_FLOAT8 = "tensor(float8e4m3fn)"
_FORKED = "a forked process cannot use its parent's `ortlane.Model`"


class Loaders(NamedTuple):
    """The two ways to load a session's model. Each takes the reason, for its error."""

    model: Callable[[object], Model]
    stock: Callable[[object], Any]


class Backend:
    """Has the methods of `onnxruntime.capi._pybind_state.InferenceSession`."""

    get_profiling_start_time_ns = 0  # A session that profiles is a plain one.

    def __init__(self, model: Model, loaders: Loaders, notices: list[str]) -> None:
        self.notices = notices
        self._loaders = loaders
        self._start(model)
        inputs = *model.inputs, *model.overridable_initializers
        self.input_types = {port.name: port.type for port in inputs}
        self.output_types = {port.name: port.type for port in model.outputs}
        self.on_host = model.device == "cpu"
        self._required = {port.name for port in model.inputs}
        self._takes_text = any("string" in kind for kind in self.input_types.values())
        self._gives_float8 = _FLOAT8 in self.output_types.values()
        self._warned: set[str] = set()
        self._stock: Any = None

    def prepare_for_forks(self) -> None:
        """Opens the plain session now. Children share it, whatever has become of the file."""
        self._stock = self._loaders.stock(_FORKED)

    def _start(self, model: Model) -> None:
        """Makes what a forked child does not inherit."""
        self.model = model
        self._pid = os.getpid()
        self._lock = threading.Lock()
        self._callers = ThreadPoolExecutor(thread_name_prefix="ortlane")
        self._shrinker = Shrinker(model)
        self._passthrough: Passthrough | None = None

    def _follow_fork(self) -> bool:
        """Whether this is a child's first call. CUDA does not survive a fork for anyone."""
        if self._pid == os.getpid() or not self.on_host:
            return False
        if self._stock is not None:
            self._start(self.model)
            self._passthrough = Passthrough(self._stock, _FORKED)
            self.notices = self._passthrough.notices
        else:
            self._start(self._loaders.model(_FORKED))
        return True

    def has_model(self) -> bool:
        """False in a forked child that plain ONNX Runtime serves."""
        self._follow_fork()
        return self._passthrough is None

    def stats(self) -> dict[str, Any]:
        self._follow_fork()
        return (self._passthrough or self.model).stats()

    def stock(self, reason: object) -> Any:
        """A plain native session beside ours, opened when something first needs it."""
        self._follow_fork()
        with self._lock:
            if str(reason) not in self._warned:
                again = ""
                if self._stock is None:
                    self._stock = self._loaders.stock(reason)
                    again = ", and loads the model again for it"
                warn(f"ortlane passes a call to plain ONNX Runtime{again}, because {reason}.")
                self._warned.add(str(reason))
                self.notices.append(f"A plain session serves some calls, because {reason}.")
        return self._passthrough or self._stock

    def execute(
        self,
        inputs: Mapping[str, Any],
        names: Sequence[str],
        run_options: Any,
        bound: Destinations | None = None,
    ) -> list[Any]:
        """The model's results for `names`, in order. With `bound`, the inputs are ready too."""
        cancel, shrinks = (
            (None, False) if run_options is None else options_of_run.begin(run_options)
        )
        if len(names) > 1 and len(set(names)) < len(names):
            # Unlike `Model`, ONNX Runtime lets an output be named twice.
            distinct = list(dict.fromkeys(names))
            named = dict(zip(distinct, self.execute(inputs, distinct, run_options), strict=True))
            return [named[name] for name in names]
        if self._passthrough is not None:
            raise NeedsStockError(_FORKED)
        try:
            if bound is None:
                results = self.model.run(inputs, outputs=names, cancel=cancel)
            else:  # `Model.run` would examine each of the bound tensors again.
                call = _core.Call(names, bound.into, bound.keep_on_device, cancel=cancel)
                results = self.model._native.run(inputs, call)
        except Error as failure:
            if failure.code == "cancelled":
                raise options_of_run.terminated() from None
            if not self._follow_fork():
                raise as_ort_error(failure) from None
            return self.execute(inputs, names, run_options, bound)
        if shrinks:
            self._shrinker.request()
        return list(results.values())

    def run(self, names: Sequence[str], feed: Mapping[str, Any], run_options: Any) -> list[Any]:
        try:
            inputs = feed
            for value in feed.values():
                if type(value) is not np.ndarray or self._takes_text:
                    inputs = feeds.convert(feed, self.input_types, self._required)
                    break
            results = self.execute(inputs, names, run_options)
        except NeedsStockError as reason:
            return list(self.stock(reason).run(names, feed, run_options))
        if self._gives_float8:  # ONNX Runtime returns their bits.
            for index, name in enumerate(names):
                if self.output_types[name] == _FLOAT8:
                    results[index] = results[index].view(np.uint8)
        return results

    def run_async(
        self,
        names: Sequence[str],
        feed: Mapping[str, Any],
        callback: Callable[[list[Any], Any, str], object],
        user_data: Any,
        run_options: Any,
    ) -> None:
        names, feed = list(names), dict(feed)

        def run_and_call_back() -> None:
            try:
                results, error = self.run(names, feed, run_options), ""
            except Exception as failure:
                results, error = [], str(failure)
            try:
                callback(results, user_data, error)
            except Exception:
                sys.excepthook(*sys.exc_info())  # Nobody reads the future.

        self._follow_fork()
        self._callers.submit(run_and_call_back)

    def run_with_ort_values(
        self, feed: Mapping[str, Any], names: Sequence[str], run_options: Any
    ) -> Any:
        try:
            self.check_value_types(names)
            inputs = {name: ort_values.from_ort_value(value) for name, value in feed.items()}
            results = self.execute(inputs, names, run_options)
            return ort_values.vector([ort_values.to_ort_value(result) for result in results])
        except NeedsStockError as reason:
            return self.stock(reason).run_with_ort_values(feed, names, run_options)

    def run_with_iobinding(self, binding: Binding, run_options: Any) -> None:
        if not isinstance(binding, Binding) or binding.backend is not self:
            raise ValueError("IOBinding must be used with the session that created it.")
        try:
            binding.run(run_options)
        except Error as failure:
            raise as_call_error(failure) from None

    def run_with_ortvaluevector(
        self,
        run_options: Any,
        feed_names: Sequence[str],
        feed_values: Any,
        names: Sequence[str],
        fetches: Any,
        devices: Sequence[Any],
    ) -> None:
        binding = Binding(self)
        for name, value in zip(feed_names, feed_values, strict=True):
            binding.bind_ortvalue_input(name, value)
        given = len(fetches) > 0
        for index, name in enumerate(names):
            if given:
                binding.bind_ortvalue_output(name, fetches[index])
            else:
                binding.bind_output(name, devices[index] if devices else HOST)
        binding.run(run_options)
        if not given:
            for value in binding.get_outputs():
                fetches.push_back(value)

    def check_value_types(self, outputs: Iterable[str]) -> None:
        """Raises `NeedsStockError` for an output whose `OrtValue` only a plain session makes."""
        for name in outputs:
            if name in self.output_types:  # The run goes on to refuse another name.
                ort_values.element_of(self.output_types[name])

    def create_ortvalue_from_shape_and_type(self, *arguments: Any) -> Any:
        return native.OrtValue.ortvalue_from_shape_and_type(*arguments)

    def create_ortvalue_from_shape_and_onnx_type(self, *arguments: Any) -> Any:
        return native.OrtValue.ortvalue_from_shape_and_onnx_type(*arguments)

    def end_profiling(self) -> str:
        return ""

    def is_webgpu_graph_capture_enabled(self) -> bool:
        return False

    def webgpu_context_id(self) -> int:
        return -1

    def release_captured_graph(self, _graph_id: int) -> None:
        """ortlane's graphs hold none of the caller's buffers, and it evicts them itself."""

    def set_ep_dynamic_options(self, _options: Mapping[str, str]) -> None:
        """The CPU and CUDA providers have none."""

    def __getattr__(self, name: str) -> Any:
        """Tuning results, memory infos, and whatever a later release adds."""
        if name.startswith("_") or not hasattr(native.InferenceSession, name):
            raise AttributeError(name)
        return getattr(self.stock(f"{name} is asked for"), name)

    def __reduce__(self) -> Any:
        raise TypeError(
            "A session cannot be pickled as it is. Give a subclass a __getstate__ that returns the "
            "model's path, and a __setstate__ that loads it."
        )


def _native_binding(session: Any) -> Any:
    """Makes `onnxruntime.IOBinding(session)` work on our sessions, and as before on others.

    Its constructor hands `session._sess` to a native class that takes only a native session, and
    whose bindings cannot be read back. Left alone, it would need a second copy of the model.
    """
    return Binding(session) if isinstance(session, Backend) else bind_plain(session)


native.SessionIOBinding = _native_binding
