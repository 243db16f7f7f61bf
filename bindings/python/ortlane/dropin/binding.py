"""Stands where `onnxruntime.IOBinding` keeps its native binding, and runs on the bound memory."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .. import DeviceTensor, Error
from . import cuda, feeds, ort_values, probes
from .errors import CallError, as_call_error
from .fallback import NeedsStockError
from .passthrough import bind_plain

if TYPE_CHECKING:
    from .backend import Backend


@dataclass(slots=True)
class _Bound:
    """An input or output, with the call that bound it, which a plain binding can repeat."""

    method: str
    arguments: tuple[Any, ...]
    memory: Any = None
    cuda_index: int | None = None
    """Where an output without memory of its own is wanted."""
    result: Any = None
    """Of such an output, in the last run."""
    value: Any = None
    """The native `OrtValue` of `memory`, once there is one."""
    needs_stock: str = ""


class Destinations(NamedTuple):
    """Where a bound run's results go, as for `Model.run`."""

    into: dict[str, Any]
    keep_on_device: bool


class Binding:
    """Has the methods of `onnxruntime.capi._pybind_state.SessionIOBinding`."""

    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        self._inputs: dict[str, _Bound] = {}
        self._outputs: dict[str, _Bound] = {}
        self._plain: Any = None  # The binding of the last run, if plain ONNX Runtime served it.

    def bind_input(self, name: str, *arguments: Any) -> None:
        """Takes an array, or a device, element type, shape and address."""
        declared = self._type_of_input(name)
        if len(arguments) == 1:
            self._keep_input(name, self._from_array(name, arguments[0], declared))
        else:
            self._keep_input(name, _from_address("bind_input", arguments))

    def bind_ortvalue_input(self, name: str, value: Any) -> None:
        self._type_of_input(name)
        self._keep_input(name, _from_value("bind_ortvalue_input", value))

    def bind_output(self, name: str, *arguments: Any) -> None:
        """Takes a device, and perhaps an element type, shape and address."""
        if len(arguments) == 1:
            index = ort_values.cuda_index(arguments[0])
            self._outputs[name] = _Bound("bind_output", arguments, cuda_index=index)
        else:
            self._outputs[name] = _from_address("bind_output", arguments)

    def bind_ortvalue_output(self, name: str, value: Any) -> None:
        self._outputs[name] = _from_value("bind_ortvalue_output", value)

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._outputs.clear()
        self._plain = None

    def synchronize_inputs(self) -> None:
        """The caller's work on the bound memory may be on any stream."""
        for bound in (*self._inputs.values(), *self._outputs.values()):
            if isinstance(bound.memory, DeviceTensor):
                # A run refuses memory on any device but the model's, so there is only one.
                cuda.wait_for_device(bound.memory.__dlpack_device__()[1])
                return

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
        return ort_values.vector([_value_of(bound) for bound in self._outputs.values()])

    def copy_outputs_to_cpu(self) -> list[Any]:
        if self._plain is not None:
            return list(self._plain.copy_outputs_to_cpu())
        return [_copy_of(*each) for each in self._outputs.items()]

    def _type_of_input(self, name: str) -> str:
        if name not in self.backend.input_types:
            known = list(self.backend.input_types)
            message = f'The model has no input "{name}". Its inputs are {known}.'
            raise CallError("invalid_argument", message)
        return self.backend.input_types[name]

    def _from_array(self, name: str, array: Any, declared: str) -> _Bound:
        try:
            given = {name: feeds.convert_one(name, array, declared)}
            return _Bound("bind_input", (array,), self.backend.model._ready("inputs", given)[name])
        except NeedsStockError as reason:
            return _Bound("bind_input", (array,), needs_stock=str(reason))
        except Error as failure:
            raise as_call_error(failure) from None

    def _keep_input(self, name: str, bound: _Bound) -> None:
        if not self.backend.on_host and isinstance(bound.memory, np.ndarray):
            # ONNX Runtime uploads it now, so the caller is free to reuse it before the run.
            copy = bound.memory.copy()
            bound = _Bound("bind_input", (copy,), copy)
        self._inputs[name] = bound

    def _run_on_model(self, run_options: Any) -> None:
        inputs, into, free = {}, {}, {}
        for name, bound in self._inputs.items():
            if bound.needs_stock:
                raise NeedsStockError(bound.needs_stock)
            inputs[name] = bound.memory
        for name, bound in self._outputs.items():
            if bound.needs_stock:
                raise NeedsStockError(bound.needs_stock)
            if bound.memory is None:
                free[name] = bound
            else:
                into[name] = bound.memory
        self.backend.check_value_types(free)
        on_device = any(bound.cuda_index is not None for bound in free.values())
        names = list(self._outputs)
        results = self.backend.execute(inputs, names, run_options, Destinations(into, on_device))
        for name, result in zip(names, results, strict=True) if free else ():
            if name in free:
                misplaced = free[name].cuda_index is None and isinstance(result, DeviceTensor)
                free[name].result = result.numpy() if misplaced else result

    def _run_on(self, stock: Any, run_options: Any) -> None:
        plain = bind_plain(stock)
        for name, bound in (*self._inputs.items(), *self._outputs.items()):
            getattr(plain, bound.method)(name, *bound.arguments)
        stock.run_with_iobinding(plain, run_options)
        self._plain = plain


def _value_of(bound: _Bound) -> Any:
    if bound.value is None:
        if bound.memory is None:
            # As in ONNX Runtime, later runs write to a value that has been handed out.
            bound.memory = bound.result
        if bound.memory is None:
            return probes.empty_value()
        bound.value = ort_values.to_ort_value(bound.memory)
        bound.method, bound.arguments = "bind_ortvalue_output", (bound.value,)
    return bound.value


def _copy_of(name: str, bound: _Bound) -> Any:
    if isinstance(bound.result, DeviceTensor):
        return bound.result.numpy()
    tensor = bound.result if bound.memory is None else bound.memory
    if tensor is None:
        message = f'Output "{name}" has no value yet. Call run_with_iobinding.'
        raise CallError("invalid_argument", message)
    return ort_values.copy_to_host(tensor)


def _from_address(method: str, arguments: tuple[Any, ...]) -> _Bound:
    device, element_type, shape, address = arguments
    try:
        element, index = ort_values.element_given(element_type), ort_values.cuda_index(device)
        return _Bound(method, arguments, ort_values.at_address(address, shape, element, index))
    except NeedsStockError as reason:
        return _Bound(method, arguments, needs_stock=str(reason))


def _from_value(method: str, value: Any) -> _Bound:
    try:
        memory = ort_values.from_ort_value(value)
    except NeedsStockError as reason:
        return _Bound(method, (value,), value=value, needs_stock=str(reason))
    return _Bound(method, (value,), memory, value=None if memory is None else value)
