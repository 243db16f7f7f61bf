"""Errors that both `except ortlane.Error` and the clauses written for ONNX Runtime catch."""

from .. import Error
from .stock import native

# By `OrtErrorCode`: the class that ONNX Runtime raises, and the word in its messages.
_STATUSES = {
    1: ("Fail", "FAIL"),
    2: ("InvalidArgument", "INVALID_ARGUMENT"),
    3: ("NoSuchFile", "NO_SUCHFILE"),
    4: ("NoModel", "NO_MODEL"),
    5: ("EngineError", "ENGINE_ERROR"),
    6: ("RuntimeException", "RUNTIME_EXCEPTION"),
    7: ("InvalidProtobuf", "INVALID_PROTOBUF"),
    8: ("ModelLoaded", "MODEL_LOADED"),
    9: ("NotImplemented", "NOT_IMPLEMENTED"),
    10: ("InvalidGraph", "INVALID_GRAPH"),
    11: ("EPFail", "EP_FAIL"),
}
_FAIL, _INVALID_ARGUMENT = 1, 2


class _Classes:
    """Holds the classes where pickle finds them. One of their names is also a builtin's."""


for _name, _ in _STATUSES.values():
    _place = {"__module__": __name__, "__qualname__": f"_Classes.{_name}"}
    setattr(_Classes, _name, type(_name, (Error, getattr(native, _name)), _place))


class CallError(Error, RuntimeError):
    """For where ONNX Runtime raises a bare `RuntimeError`: bindings, and unreadable inputs."""


def as_ort_error(failure: Error) -> Error:
    if failure.__cause__ is not None:  # A Python value could not be converted.
        return as_call_error(failure)
    status = failure.ort_status
    if status not in _STATUSES:
        status = _INVALID_ARGUMENT if failure.code == "invalid_argument" else _FAIL
    name, word = _STATUSES[status]
    return _like(failure, name, f"[ONNXRuntimeError] : {status} : {word} : {failure}")


def as_call_error(failure: Error) -> Error:
    return CallError(failure.code, str(failure), failure.ort_status)


def as_load_error(theirs: Exception, ours: Error) -> Exception:
    """For a model that neither can load. Ours often says more of the cause."""
    name = type(theirs).__name__
    if not hasattr(_Classes, name):
        return theirs
    adds_nothing = str(theirs).rpartition(" : ")[2].strip() in str(ours)
    return _like(ours, name, str(theirs) if adds_nothing else f"{theirs}\n{ours}")


def _like(failure: Error, name: str, message: str) -> Error:
    both: type[Error] = getattr(_Classes, name)
    return both(failure.code, message, failure.ort_status)
