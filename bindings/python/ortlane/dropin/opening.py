"""Opens a session: on ortlane where that changes nothing but the speed, else on ONNX Runtime."""

import functools
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from .. import Error, Model
from . import probes, session_options
from . import providers as provider_list
from .backend import Backend, Loaders
from .config_keys import EXTERNAL_DATA_FOLDER
from .errors import as_load_error, as_ort_error
from .fallback import NeedsStockError, warn
from .metadata import LazyList, ModelMetadata, NodeArg
from .outline import Files, Outline, read_outline
from .passthrough import Passthrough
from .providers import CPU, Choice, Providers
from .stock import StockSession, create_stock_session, wrappers

# Their sessions gain nothing by default, and survive a fork. Tests empty this, so that the CPU
# takes the path of a GPU.
_HOST_PROVIDERS = (CPU,)
# These change what a call gives, so that a plain session cannot stand in.
_OWN_OPTIONS = ("preprocess", "postprocess", "state", "constants")
# These only steer or limit what ortlane does on a GPU. Any other option asks for a `Model`.
_STEERING_OPTIONS = (
    "graphs",
    "compile",
    "memory_limit",
    "idle_release",
    "when_unbatchable",
    "direct_storage",
    "cache_dir",
    "cache_limit",
)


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
    session._fallback_providers = [CPU]
    names, options = wrappers.check_and_normalize_provider_args(
        providers, provider_options, _AnyName()
    )
    _Opener(session, dict(zip(names, options, strict=True)), disabled_optimizers, overrides).open()


class _Opener:
    """Chooses who serves one session."""

    def __init__(
        self, session: Any, asked: Providers, disabled_optimizers: Any, overrides: Mapping[str, Any]
    ) -> None:
        self._session = session
        self._asked = asked
        self._disabled_optimizers = disabled_optimizers
        self._overrides = overrides
        self._given = session._sess_options
        self._skipped: set[str] = set()
        path = session._model_path
        # The working folder may change before the model is needed again.
        self._source = session._model_bytes if path is None else Path(os.fsdecode(path)).absolute()

    def open(self) -> None:
        folder = session_options.config_entry(self._given, EXTERNAL_DATA_FOLDER)
        try:
            outline = read_outline(self._source, folder if isinstance(self._source, bytes) else "")
        except Error as failure:
            raise as_ort_error(failure) from None
        try:
            needless = self._open_on_ortlane(outline)
        except NeedsStockError as reason:
            _refuse_stock(self._overrides, reason)
            self._open_on_stock()
            self._explain(f"{reason}.")
        except Error as ours:
            if _own_options(self._overrides):
                raise
            try:
                self._open_on_stock()
            except Exception as theirs:
                raise as_load_error(theirs, ours) from ours
            self._explain(f"ortlane cannot load it: {ours}")
        else:
            if needless:
                self._open_on_stock()
                self._session._sess = Passthrough(self._session._sess, needless)

    def _open_on_ortlane(self, outline: Outline | None) -> str:
        """Returns "" once the session is open, or the reason why ortlane has nothing to add."""
        if self._given is not None and self._given.has_providers():
            raise NeedsStockError("the SessionOptions have providers of their own")
        needless = ""
        for choice in provider_list.choices(self._asked, self._skip):
            needless = self._why_needless(choice, outline)
            try:
                if not needless:
                    self._load(choice, outline)
                elif choice.provider != CPU:
                    self._prepare_gpu(choice.options["device"])
                break
            except Error as failure:
                if failure.code != "unavailable" or choice.provider == CPU:
                    raise
                self._skip(choice.provider, str(failure))
        return needless

    def _prepare_gpu(self, device: str) -> None:
        """Loading a model finds the CUDA libraries that pip installed, or says what is missing."""
        # A load would take the arena that the program has registered out of the environment.
        if session_options.config_entry(self._given, "session.use_env_allocators") != "1":
            Model(probes.random_model(), device=device).close()

    def _why_needless(self, choice: Choice, outline: Outline | None) -> str:
        asking = self._overrides.keys() - set(_STEERING_OPTIONS)
        if asking or self._overrides.get("graphs") == "require":
            return ""
        if choice.provider in _HOST_PROVIDERS:
            return "ortlane is no faster on the CPU without batching"
        if "memory_limit" in self._overrides or provider_list.graph_options(self._asked):
            return ""
        if outline is None:
            return "ortlane cannot read its nodes, so it would capture no graph"
        if outline.cache_node:
            return f"{outline.cache_node} can update a KV cache in place, which no plan does"
        if outline.random_node:
            return f"{outline.random_node} draws random numbers, which `set_seed` must decide"
        return ""

    def _load(self, choice: Choice, outline: Outline | None) -> None:
        source, given, overrides = self._source, self._given, self._overrides
        if self._disabled_optimizers:
            raise NeedsStockError("disabled_optimizers is given")
        if self._session._read_config_from_model:
            raise NeedsStockError("the options are to be read from the model")
        translated = session_options.translate(given, outline, isinstance(source, bytes))
        options = {
            "when_unbatchable": "run_alone",
            **translated.options,
            **choice.options,
            **overrides,
        }
        if options.get("seed") is None and outline is not None and outline.random_node:
            options["seed"] = probes.draw_seed()
        files = Files(outline.files if outline else [str(source)] * isinstance(source, Path))
        used = provider_list.in_use(self._asked, choice.provider)
        loaders = Loaders(
            functools.partial(_load_again, source, options, files),
            functools.partial(_open_beside, source, translated.copy, used, overrides, files),
        )
        model = Model(source, **options)
        if outline is None and given is not None:
            raise NeedsStockError(
                "ortlane cannot tell whether the SessionOptions supply its weights"
            )
        if session_options.load_is_cancelled(given):
            raise NeedsStockError("SessionOptions.set_load_cancellation_flag was called")
        for port in (*model.inputs, *model.outputs):
            if port.kind == "none":
                raise NeedsStockError(f'"{port.name}" is a {port.type}')
        backend = Backend(model, loaders, translated.notices + choice.notices)
        if choice.provider in _HOST_PROVIDERS and not _own_options(overrides):
            backend.prepare_for_forks()
        _attach(self._session, backend, translated.copy, used)

    def _skip(self, provider: str, reason: str) -> None:
        warn(f"ortlane skips {provider} and tries the next provider: {reason}")
        self._skipped.add(provider)

    def _open_on_stock(self) -> None:
        left = {name: each for name, each in self._asked.items() if name not in self._skipped}
        _create_stock(self._session, left, self._disabled_optimizers)

    def _explain(self, reason: str) -> None:
        path = self._session._model_path
        model = "a model given as bytes" if path is None else repr(path)
        message = f"Plain ONNX Runtime serves {model}, because {reason}"
        for key in provider_list.graph_options(self._asked):
            message += f" {key} is switched off, since its graphs ignore new inputs."
        self._session._why_stock = message
        warn(message)


def _own_options(overrides: Mapping[str, Any]) -> list[str]:
    return [name for name in _OWN_OPTIONS if overrides.get(name)]


def _refuse_stock(overrides: Mapping[str, Any], reason: object) -> None:
    if names := _own_options(overrides):
        message = (
            f"Plain ONNX Runtime must serve this session, because {reason}, but it has no option "
            f"{' or '.join(names)}. Leave that out."
        )
        raise Error("unsupported", message) from None


def _attach(session: Any, backend: Backend, options: Any, used: Providers) -> None:
    model = backend.model
    session._sess = backend
    session._sess_options = options
    session._inputs_meta = [NodeArg(port) for port in model.inputs]
    session._outputs_meta = [NodeArg(port) for port in model.outputs]
    session._overridable_initializers = [NodeArg(port) for port in model.overridable_initializers]
    session._model_meta = ModelMetadata(model.metadata)
    session._providers = list(used)
    session._provider_options = used
    session._profiling_start_time_ns = backend.get_profiling_start_time_ns
    for name in "input_meminfos", "output_meminfos", "input_epdevices":
        setattr(session, f"_{name}", LazyList(functools.partial(getattr, backend, name)))


def _create_stock(session: Any, asked: Providers, disabled_optimizers: Any = None) -> None:
    safe = provider_list.without_graphs(asked)
    create_stock_session(session, list(safe), list(safe.values()), disabled_optimizers)


def _load_again(
    source: Path | bytes, options: Mapping[str, Any], files: Files, reason: object
) -> Model:
    files.check_unchanged(reason)
    return Model(source, **options)


def _open_beside(
    source: Path | bytes,
    options: Any,
    used: Providers,
    overrides: Mapping[str, Any],
    files: Files,
    reason: object,
) -> Any:
    """A native session. It goes round `__init__`, which the patch would bring back here."""
    _refuse_stock(overrides, reason)
    files.check_unchanged(reason)
    holder = StockSession.__new__(StockSession)
    wrappers.Session.__init__(holder)
    holder._model_path = str(source) if isinstance(source, Path) else None
    holder._model_bytes = None if isinstance(source, Path) else source
    holder._sess_options = options
    holder._read_config_from_model = False
    _create_stock(holder, used)
    return holder._sess
