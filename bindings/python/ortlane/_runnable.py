"""The three ways to call a model, or a sequence of one."""

from collections.abc import Coroutine, Mapping, Sequence
from concurrent.futures import Future
from typing import Any

from . import _core
from ._awaiting import Awaiting
from ._call import Call, Results, WhenFull, by_name
from ._core import all_dense_arrays
from ._futures import future_of
from ._signature import Port
from ._streams import Stream

_PLAIN_CALL = _core.Call()


class Runnable:
    """What `Model` and `Sequence` share. Each sets these attributes."""

    _native: _core.Model | _core.Sequence
    _model: _core.Model
    _feeds: Mapping[str, Port]
    _when_full: WhenFull

    def run(
        self,
        inputs: Mapping[str, object],
        *,
        outputs: Sequence[str] | None = None,
        into: Mapping[str, object] | None = None,
        keep_on_device: bool = False,
        stream: Stream | None = None,
        timeout: float | None = None,
        when_full: WhenFull | None = None,
        cancel: _core.CancelToken | None = None,
    ) -> Results:
        """Runs the model once, and returns results that belong to the caller, by name.

        Args:
            inputs: Arrays or DLPack tensors of exactly the ports' types, or Python values.
            outputs: The names to compute, in the order wanted. The default is all.
            into: The caller's host or device buffers for some outputs, which are then the results.
            keep_on_device: On a GPU, return `DeviceTensor`s instead of NumPy arrays.
            stream: The CUDA stream in whose order device tensors are read and written. When every
                result stays on the device, the call may return before the GPU has finished.
            timeout: Seconds that the request may wait before it starts.
            when_full: Overrides the model's option for this call.
            cancel: A token whose `cancel` fails the call as "cancelled", whether it waits or runs.
        """
        if into is None and stream is None and all_dense_arrays(inputs):
            plain = outputs is None and timeout is None and when_full is None and cancel is None
            if plain and not keep_on_device:
                return self._native.run(inputs, _PLAIN_CALL)
            options = _core.Call(
                outputs, None, bool(keep_on_device), None, None, timeout, when_full, cancel
            )
            return self._native.run(inputs, options)
        call = Call(self._model, outputs, into, keep_on_device, stream, timeout, when_full, cancel)
        ready = call.inputs(self._feeds, inputs)
        try:
            return call.with_buffers(self._native.run(ready, call.options))
        finally:
            call.end()

    def submit(
        self,
        inputs: Mapping[str, object],
        *,
        outputs: Sequence[str] | None = None,
        into: Mapping[str, object] | None = None,
        keep_on_device: bool = False,
        stream: Stream | None = None,
        timeout: float | None = None,
        when_full: WhenFull | None = None,
        cancel: _core.CancelToken | None = None,
    ) -> Future[Results]:
        """Copies the inputs, waits for room in the queue, and returns a future of `run`'s result.

        Wrong inputs and a full queue raise here. The future's `cancel` withdraws a request that
        has not started, and a token also stops one that has.
        """
        call = Call(self._model, outputs, into, keep_on_device, stream, timeout, when_full, cancel)
        return self._submit(call, inputs)

    def run_async(
        self,
        inputs: Mapping[str, object],
        *,
        outputs: Sequence[str] | None = None,
        into: Mapping[str, object] | None = None,
        keep_on_device: bool = False,
        stream: Stream | None = None,
        timeout: float | None = None,
        when_full: WhenFull | None = None,
        cancel: _core.CancelToken | None = None,
    ) -> Coroutine[Any, Any, Results]:
        """Copies the inputs now, and returns a coroutine that awaits room and `run`'s result.

        It does not wait at a full queue. Cancelling its task cancels the request, even if it runs.
        """
        overflow = (when_full or self._when_full) == "wait"
        token = _core.CancelToken(cancel)
        call = Call(
            self._model, outputs, into, keep_on_device, stream, timeout, when_full, token, overflow
        )
        return Awaiting(self._submit(call, inputs), token)

    def _submit(self, call: Call, inputs: Mapping[str, object]) -> Future[Results]:
        ready = inputs if all_dense_arrays(inputs) else call.inputs(self._feeds, inputs)
        try:
            request = self._native.submit(ready, call.options)
        except BaseException:
            call.end()
            raise
        return future_of(request, call)

    def _ready(self, what: str, given: Mapping[str, object] | None) -> dict[str, object]:
        """Inputs for a method that has read them by the time it returns."""
        return Call(self._model, None).inputs(
            self._feeds, {} if given is None else by_name(what, given)
        )
