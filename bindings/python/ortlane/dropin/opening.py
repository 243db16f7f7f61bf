"""Opens a session: on ortlane where that changes nothing but the speed, else on ONNX Runtime."""

import functools
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from .. import Error, Model
from . import providers as provider_list
from . import session_options
from .backend import Backend
from .binding import let_iobinding_accept
from .errors import as_load_error, as_ort_error
from .fallback import NeedsStockError, warn
from .metadata import LazyList, ModelMetadata, NodeArg
from .providers import Providers
from .stock import StockSession, create_stock_session, native, wrappers


class _AnyName:
    """Keeps ONNX Runtime from warning of a missing provider, which we do with the reason."""

    def __contains__(self, _name: object) -> bool:
        return True


def open_session(
    session: Any,
    providers: Any,
    provider_options: Any,
    disabled_optimizers: Any,
    overrides: Mapping[str, Any],
) -> None:
    """Does the job of `onnxruntime.InferenceSession._create_inference_session`."""
    session._fallback_providers = [provider_list.CPU]
    names, options = wrappers.check_and_normalize_provider_args(
        providers, provider_options, _AnyName()
    )
    asked = dict(zip(names, options, strict=True))
    try:
        if disabled_optimizers:
            raise NeedsStockError("disabled_optimizers is given")
        _open_on_ortlane(session, asked, overrides)
    except NeedsStockError as reason:
        _refuse_stock(overrides, reason)
        _open_on_stock(session, asked, disabled_optimizers)
        _explain(session, asked, f"{reason}.")
    except Error as ours:
        if _own_options(overrides):
            raise
        # Some releases would read that file, as 1.24 does for a sparse initializer.
        if "outside the model's folder" in str(ours):
            raise as_ort_error(ours) from None
        try:
            _open_on_stock(session, asked, disabled_optimizers)
        except Exception as theirs:
            raise as_load_error(theirs, ours) from ours
        _explain(session, asked, f"ortlane cannot load it: {ours}")


def _open_on_ortlane(session: Any, asked: Providers, overrides: Mapping[str, Any]) -> None:
    if session._read_config_from_model:
        raise NeedsStockError("the options are to be read from the model")
    path, given = session._model_path, session._sess_options or native.SessionOptions()
    # The working folder may change before the model is needed again.
    source = session._model_bytes if path is None else Path(os.fsdecode(path)).absolute()
    notices: list[str] = []
    options = session_options.translate(given, path is None, notices)
    for choice in provider_list.choices(asked):
        used = provider_list.in_use(asked, choice.provider)
        try:
            backend = Backend(
                functools.partial(Model, source, **{**options, **choice.options, **overrides}),
                functools.partial(_open_beside, source, given, used, overrides),
                notices + choice.notices,
            )
        except Error as failure:
            if failure.code != "unavailable" or choice.provider == provider_list.CPU:
                raise
            provider_list.warn_skipped(choice.provider, str(failure))
        else:
            _check_types(backend)
            _attach(session, backend, given, used)
            return


def _own_options(overrides: Mapping[str, Any]) -> list[str]:
    """Those that change what a call gives, so that a plain session cannot stand in."""
    return [name for name in ("preprocess", "state", "constants") if overrides.get(name)]


def _refuse_stock(overrides: Mapping[str, Any], reason: object) -> None:
    if names := _own_options(overrides):
        message = (
            f"Plain ONNX Runtime must serve this session, because {reason}, but it has no option "
            f"{' or '.join(names)}. Leave that out."
        )
        raise Error("unsupported", message) from None


def _check_types(backend: Backend) -> None:
    for port in (*backend.model.inputs, *backend.model.outputs):
        if port.kind == "none":
            raise NeedsStockError(f'"{port.name}" is a {port.type}')


def _attach(session: Any, backend: Backend, given: Any, used: Providers) -> None:
    let_iobinding_accept(Backend)
    model = backend.model
    session._sess = backend
    session._sess_options = given
    session._inputs_meta = [NodeArg(port) for port in model.inputs]
    session._outputs_meta = [NodeArg(port) for port in model.outputs]
    session._overridable_initializers = [NodeArg(port) for port in model.overridable_initializers]
    session._model_meta = ModelMetadata(model.metadata)
    session._providers = list(used)
    session._provider_options = used
    session._profiling_start_time_ns = backend.get_profiling_start_time_ns
    for name in "input_meminfos", "output_meminfos", "input_epdevices":
        setattr(session, f"_{name}", LazyList(functools.partial(getattr, backend, name)))


def _open_on_stock(session: Any, asked: Providers, disabled_optimizers: Any = None) -> None:
    safe = provider_list.without_graphs(asked)
    create_stock_session(session, list(safe), list(safe.values()), disabled_optimizers)


def _open_beside(
    source: Path | bytes, given: Any, used: Providers, overrides: Mapping[str, Any], reason: object
) -> Any:
    """A native session. It goes round `__init__`, which the patch would bring back here."""
    _refuse_stock(overrides, reason)
    warn(f"ortlane loads the model again, into plain ONNX Runtime, because {reason}.")
    holder = StockSession.__new__(StockSession)
    wrappers.Session.__init__(holder)
    holder._model_path = str(source) if isinstance(source, Path) else None
    holder._model_bytes = None if isinstance(source, Path) else source
    holder._sess_options = given
    holder._read_config_from_model = False
    _open_on_stock(holder, used)
    return holder._sess


def _explain(session: Any, asked: Providers, reason: str) -> None:
    model = "a model given as bytes" if session._model_path is None else repr(session._model_path)
    message = f"Plain ONNX Runtime serves {model}, because {reason}"
    for key in provider_list.graph_options(asked):
        message += f" {key} is switched off, since its graphs ignore new inputs."
    session._why_stock = message
    warn(message)
