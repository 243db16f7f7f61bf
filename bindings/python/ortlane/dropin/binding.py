"""Stands where `onnxruntime.IOBinding` keeps its native binding, and runs on the bound memory."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from . import cuda, dlpack, feeds, ort_values
from .errors import CallError
from .fallback import NeedsStockError
from .stock import native

if TYPE_CHECKING:
    from .backend import Backend

_NativeBinding = native.SessionIOBinding


@dataclass
class _Bound:
    """An input or output, with the call that bound it, which a plain binding can repeat."""

    method: str
    arguments: tuple[Any, ...]
    memory: Any = None
    cuda_index: int | None = None
    """Where an output without memory of its own is wanted."""
    result: Any = None
    needs_stock: str = ""


class Binding:
    """Has the methods of `onnxruntime.capi._pybind_state.SessionIOBinding`."""

    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        self._inputs: dict[str, _Bound] = {}
        self._outputs: dict[str, _Bound] = {}
        self._plain: Any = None  # The binding of the last run, if plain ONNX Runtime served it.

    def bind_input(self, name: str, *arguments: Any) -> None:
        """Takes an array, or a device, element type, shape and address."""
        self._bind_input(name, "bind_input", arguments)

    def bind_ortvalue_input(self, name: str, value: Any) -> None:
        self._bind_input(name, "bind_ortvalue_input", (value,))

    def bind_output(self, name: str, *arguments: Any) -> None:
        """Takes a device, and perhaps an element type, shape and address."""
        if len(arguments) == 1:
            index = ort_values.cuda_index(arguments[0])
            self._outputs[name] = _Bound("bind_output", arguments, cuda_index=index)
        else:
            self._outputs[name] = _read("bind_output", arguments)

    def bind_ortvalue_output(self, name: str, value: Any) -> None:
        self._outputs[name] = _read("bind_ortvalue_output", (value,))

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._outputs.clear()
        self._plain = None

    def synchronize_inputs(self) -> None:
        """The caller's work on the bound memory may be on any stream."""
        memories = [bound.memory for bound in (*self._inputs.values(), *self._outputs.values())]
        on_gpu = (memory for memory in memories if isinstance(memory, dlpack.DeviceMemory))
        for index in {memory.__dlpack_device__()[1] for memory in on_gpu}:
            cuda.wait_for_device(index)

    def synchronize_outputs(self) -> None:
        """A run has finished when it returns."""

    def run(self, run_options: Any) -> None:
        if not self._outputs:
            raise CallError("invalid_argument", "No output is bound. Bind one before the run.")
        self._plain = None
        try:
            self._run_on_model(run_options)
        except NeedsStockError as reason:
            self._run_on(self.backend.stock(reason), run_options)

    def get_outputs(self) -> Any:
        if self._plain is not None:
            return self._plain.get_outputs()
        # As in ONNX Runtime, later runs write to the values that are handed out here.
        tensors = self._results()
        for bound, tensor in zip(self._outputs.values(), tensors, strict=True):
            bound.memory = tensor
        return ort_values.vector(tensors, self.backend.elements_of(list(self._outputs)))

    def copy_outputs_to_cpu(self) -> list[Any]:
        if self._plain is not None:
            return list(self._plain.copy_outputs_to_cpu())
        pairs = zip(self._results(), self.backend.elements_of(list(self._outputs)), strict=True)
        return [ort_values.copy_to_host(tensor, element) for tensor, element in pairs]

    def _bind_input(self, name: str, method: str, arguments: tuple[Any, ...]) -> None:
        if name not in self.backend.input_types:
            known = list(self.backend.input_types)
            message = f'The model has no input "{name}". Its inputs are {known}.'
            raise CallError("invalid_argument", message)
        bound = _read(method, arguments, name, self.backend.input_types[name])
        if isinstance(bound.memory, np.ndarray) and not self.backend.on_host:
            # ONNX Runtime uploads it now, so the caller is free to reuse it before the run.
            bound.memory = bound.memory.copy()
        self._inputs[name] = bound

    def _run_on_model(self, run_options: Any) -> None:
        outputs = self._outputs
        for bound in (*self._inputs.values(), *outputs.values()):
            if bound.needs_stock:
                raise NeedsStockError(bound.needs_stock)
        elements = self.backend.elements_of(list(outputs))
        results = self.backend.execute(
            {name: bound.memory for name, bound in self._inputs.items()},
            list(outputs),
            run_options,
            into={name: out.memory for name, out in outputs.items() if out.memory is not None},
            keep_on_device=any(bound.cuda_index is not None for bound in outputs.values()),
        )
        for bound, result, element in zip(outputs.values(), results, elements, strict=True):
            misplaced = bound.cuda_index is None and not isinstance(result, np.ndarray)
            if bound.memory is None:
                bound.result = ort_values.copy_to_host(result, element) if misplaced else result

    def _run_on(self, stock: Any, run_options: Any) -> None:
        plain = _NativeBinding(stock)
        for name, bound in (*self._inputs.items(), *self._outputs.items()):
            getattr(plain, bound.method)(name, *bound.arguments)
        stock.run_with_iobinding(plain, run_options)
        self._plain = plain

    def _results(self) -> list[Any]:
        tensors = []
        for name, bound in self._outputs.items():
            tensors.append(bound.result if bound.memory is None else bound.memory)
            if tensors[-1] is None:
                message = f'Output "{name}" has no value yet. Call run_with_iobinding.'
                raise CallError("invalid_argument", message)
        return tensors


def _read(method: str, arguments: tuple[Any, ...], name: str = "", declared: str = "") -> _Bound:
    bound = _Bound(method, arguments)
    try:
        if "ortvalue" in method:
            bound.memory = ort_values.from_ort_value(arguments[0])
        elif len(arguments) == 1:
            bound.memory = feeds.convert_one(name, arguments[0], declared)
        else:
            device, element_type, shape, address = arguments
            element, index = ort_values.element_given(element_type), ort_values.cuda_index(device)
            bound.memory = ort_values.at_address(address, shape, element, index)
    except NeedsStockError as reason:
        bound.needs_stock = str(reason)
    return bound


def let_iobinding_accept(backend_type: type[Backend]) -> None:
    """Makes `onnxruntime.IOBinding(session)` work on our sessions, and as before on others.

    Its constructor hands `session._sess` to a native class that takes only a native session, and
    whose bindings cannot be read back. Left alone, it would need a second copy of the model.
    """

    def bind(session: Any) -> Any:
        return Binding(session) if isinstance(session, backend_type) else _NativeBinding(session)

    native.SessionIOBinding = bind
