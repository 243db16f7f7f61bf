"""Learns what ONNX Runtime has no getter for, from how it treats tiny models on the CPU.

So options are understood whenever they were made, also before ortlane was imported.
"""

import functools
import os
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .fallback import NeedsStockError
from .outline import Outline
from .stock import HOST, NativeBinding, native, wrappers

_FATAL = 4  # The level of logging that keeps a probe's failure off the terminal.


class Findings(NamedTuple):
    """What `SessionOptions` do to one model."""

    dimensions: dict[str, int]
    options: Any
    """A copy."""


def examine(options: Any, outline: Outline) -> Findings:
    """Raises `NeedsStockError` if the options replace weights, or if ONNX Runtime refuses them."""
    names = outline.dimension_names
    axes = [_field(2, name) for name in names] + [_field(3, each) for each in outline.denotations]
    port = _float_port(axes)
    try:
        session = native.InferenceSession(
            options, _model(_field(11, port) + _field(12, port)), False, False
        )
        # Each is a new copy. Initialising the session would clear their external data.
        kept, scratch = session.session_options, session.session_options
        session.initialize_session([], [], set())
    except Exception as failure:
        if "initializer" in str(failure):  # The probe has none to replace.
            raise NeedsStockError("SessionOptions.add_external_initializers was called") from None
        raise NeedsStockError(f"the SessionOptions fail a trial: {str(failure).strip()}") from None
    sizes = session.inputs_meta[0].shape
    if any(isinstance(size, int) for size in sizes[len(names) :]):
        raise NeedsStockError("SessionOptions.add_free_dimension_override_by_denotation was called")
    _check_no_weights(scratch, outline)
    fixed = {name: size for name, size in zip(names, sizes, strict=False) if isinstance(size, int)}
    return Findings(fixed, kept)


def has_adapter(run_options: Any) -> bool:
    """An adapter adds inputs to a run, which the probe does not have."""
    try:
        _runnable().run(["x"], {}, run_options)
    except native.InvalidArgument as failure:
        return "input name" in str(failure).lower()
    except native.Fail:  # `terminate` is set, which is looked at after the inputs.
        pass
    return False


def draw_seed() -> int:
    """A number that `onnxruntime.set_seed` decides."""
    (fraction,) = _open_random_model().run(["x"], {}, None)
    return int(float(fraction[0]) * 2**24)


def empty_value() -> Any:
    """A native `OrtValue` with no value, which has no constructor."""
    binding = NativeBinding(_runnable())
    binding.bind_output("x", HOST)
    return binding.get_outputs()[0]


def _check_no_weights(copy: Any, outline: Outline) -> None:
    """ONNX Runtime refuses a second value for a name, which gives the first one away."""
    filler = np.zeros(1, np.uint8)
    value = wrappers.OrtValue.ortvalue_from_numpy(filler)
    for name in outline.tensors:
        if _refuses(copy.add_initializer, _utf8(name), value):
            raise NeedsStockError(f'SessionOptions.add_initializer supplies "{name}"')
    add_files = copy.add_external_initializers_from_files_in_memory
    for location in {os.path.normpath(each) for each in outline.locations}:
        if _refuses(add_files, [_utf8(location)], [filler], [1]):
            raise NeedsStockError(
                "SessionOptions.add_external_initializers_from_files_in_memory supplies "
                f'"{location}"'
            )


def _refuses(setter: Callable[..., None], *arguments: Any) -> bool:
    try:
        setter(*arguments)
    except RuntimeError:
        return True
    return False


def _open_random_model() -> Any:
    options = native.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, _FATAL
    try:
        session = native.InferenceSession(options, random_model(), False, False)
    except RuntimeError:  # A process with a global thread pool allows sessions no other.
        options.use_per_session_threads = False
        session = native.InferenceSession(options, random_model(), False, False)
    session.initialize_session([], [], set())
    return session


@functools.cache
def _runnable() -> Any:
    return _open_random_model()


# The numbers below are those of the fields in onnx.proto.


def random_model() -> bytes:
    """It has no input, and gives one random number as "x"."""
    shape = _field(1, "shape") + _field(8, 1) + _field(20, 7)
    node = _field(2, "x") + _field(4, "RandomUniform") + _field(5, shape)
    return _model(_field(1, node) + _field(12, _float_port([_field(1, 1)])))


def _model(graph: bytes) -> bytes:
    return _field(1, 8) + _field(8, _field(2, 17)) + _field(7, _field(2, "probe") + graph)


def _float_port(axes: list[bytes]) -> bytes:
    shape = b"".join(_field(1, axis) for axis in axes)
    return _field(1, "x") + _field(2, _field(1, _field(1, 1) + _field(2, shape)))


def _field(number: int, content: int | str | bytes) -> bytes:
    if isinstance(content, int):
        return _varint(number << 3) + _varint(content)
    data = _utf8(content) if isinstance(content, str) else content
    return _varint(number << 3 | 2) + _varint(len(data)) + data


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)


def _utf8(text: str) -> bytes:
    return text.encode(errors="surrogateescape")
