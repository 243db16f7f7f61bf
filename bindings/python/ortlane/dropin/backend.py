"""Stands where `onnxruntime.InferenceSession` keeps its native session, and runs a `Model`.

ONNX Runtime's Python methods check their arguments and then call `session._sess`. Answering there
leaves those checks, and each release's public methods, exactly as they are.
"""

import os
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from .. import Error, Model
from . import feeds, ort_values
from . import run_options as options_of_run
from .binding import Binding
from .errors import as_call_error, as_ort_error
from .fallback import NeedsStockError
from .stock import native

_FLOAT8 = "tensor(float8e4m3fn)"


class Backend:
    """Has the methods of `onnxruntime.capi._pybind_state.InferenceSession`."""

    get_profiling_start_time_ns = 0  # A session that profiles is a plain one.

    def __init__(
        self, load: Callable[[], Model], open_stock: Callable[[object], Any], notices: list[str]
    ) -> None:
        self._load = load
        self._open_stock = open_stock
        self._stock: Any = None
        self.notices = notices
        self._start()
        inputs = *self.model.inputs, *self.model.overridable_initializers
        self.input_types = {port.name: port.type for port in inputs}
        self.output_types = {port.name: port.type for port in self.model.outputs}
        self.on_host = self.model.device == "cpu"
        self._takes_text = any("string" in kind for kind in self.input_types.values())
        self._gives_float8 = _FLOAT8 in self.output_types.values()

    def _start(self) -> None:
        """Makes what a forked child does not inherit."""
        self.model = self._load()
        self._lock = threading.Lock()
        self._callers = ThreadPoolExecutor(thread_name_prefix="ortlane")
        self._pid = os.getpid()

    def _follow_fork(self) -> bool:
        """A plain session on the CPU works in a forked child, so the model is loaded again."""
        forked = self._pid != os.getpid() and self.on_host
        if forked:
            self._start()
        return forked

    def live_model(self) -> Model:
        self._follow_fork()
        return self.model

    def stock(self, reason: object) -> Any:
        """A plain native session beside ours, opened when something first needs it."""
        with self._lock:
            if self._stock is None:
                self._stock = self._open_stock(reason)
                self.notices.append(f"A plain session is open too, because {reason}.")
        return self._stock

    def execute(
        self, inputs: Mapping[str, Any], names: Sequence[str], run_options: Any, **more: Any
    ) -> list[Any]:
        """The model's results for `names`, in order."""
        if run_options is not None:
            options_of_run.check(run_options)
            results = self.execute(inputs, names, None, **more)
            options_of_run.check(run_options)
            if options_of_run.asks_to_shrink(run_options):
                self.model.trim()
            return results
        if len(names) > 1 and len(set(names)) < len(names):
            # Unlike `Model`, ONNX Runtime lets an output be named twice.
            distinct = list(dict.fromkeys(names))
            results = self.execute(inputs, distinct, None, **more)
            return [results[distinct.index(name)] for name in names]
        try:
            return list(self.model.run(inputs, outputs=names, **more).values())
        except Error as failure:
            if not self._follow_fork():
                raise as_ort_error(failure) from None
        return self.execute(inputs, names, None, **more)

    def run(self, names: Sequence[str], feed: Mapping[str, Any], run_options: Any) -> list[Any]:
        try:
            inputs = feed
            for value in feed.values():
                if type(value) is not np.ndarray or self._takes_text:
                    inputs = feeds.convert(feed, self.input_types)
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
            elements = self.elements_of(names)
            inputs = {name: ort_values.from_ort_value(value) for name, value in feed.items()}
            return ort_values.vector(self.execute(inputs, names, run_options), elements)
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
                binding.bind_output(name, devices[index] if devices else ort_values.HOST)
        binding.run(run_options)
        if not given:
            for value in binding.get_outputs():
                fetches.push_back(value)

    def elements_of(self, names: Sequence[str]) -> list[ort_values.Element]:
        """Leaves out names that the model lacks, which the run goes on to refuse."""
        types = self.output_types
        return [ort_values.element_of(types[name]) for name in names if name in types]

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
