"""A loaded model."""

import json
import os
from collections.abc import Iterable, Mapping, Sequence
from datetime import timedelta
from typing import Any, Literal, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

from . import _core, _sequence
from ._call import Call, Results, WhenFull, by_name, each_a
from ._futures import end_requests_early_at_exit
from ._loading import Progress, Source, load
from ._options import settings
from ._postprocess import Postprocessor
from ._preprocess import Preprocessor
from ._report import Report, TuningReport, read_report, read_tuning_report
from ._runnable import Runnable
from ._signature import Metadata, Port
from ._slot import Slot
from ._streams import Stream, release_passed
from ._tuning import nanoseconds

_Self = TypeVar("_Self", bound="Model")
_Path = str | os.PathLike[str]


class Model(Runnable):
    """A loaded `.onnx` or `.ort` model. Any thread may call any method."""

    __module__ = "ortlane"

    _native: _core.Model

    # BEGIN generated options: edit schema/, then run `make generate`.
    def __init__(
        self,
        source: Source,
        *,
        device: str | Sequence[str] = "auto",
        provider: str = "auto",
        provider_library: _Path | None = None,
        provider_options: Mapping[str, object] | None = None,
        precision: Literal["auto", "fp32", "fp16"] = "auto",
        graphs: Literal["auto", "warmed", "require", "off"] = "auto",
        builder_level: int = 3,
        ranges: Mapping[str, Sequence[int]] | None = None,
        lanes: int = 0,
        threads: int = 0,
        memory_limit: int | str = 0,
        idle_release: float | timedelta = 0,
        max_queue: int = 1024,
        when_full: Literal["wait", "fail"] = "wait",
        max_batch: int = 0,
        max_delay: float | timedelta = 0,
        buckets: Sequence[int] | None = None,
        batch_axis: Mapping[str, int | None] | None = None,
        assume_independent_rows: bool = False,
        when_unbatchable: Literal["fail", "run_alone"] = "fail",
        pad: Mapping[str, Sequence[int]] | None = None,
        pad_values: Mapping[str, float] | None = None,
        assume_exact_padding: bool = False,
        preprocess: Mapping[str, Preprocessor] | None = None,
        postprocess: Mapping[str, Postprocessor] | None = None,
        state: Mapping[str, str] | None = None,
        constants: Mapping[str, object] | None = None,
        base_dir: _Path | None = None,
        map_weights: bool = False,
        direct_storage: Literal["auto", "on", "off"] = "auto",
        cache_dir: _Path | None = None,
        cache_limit: int | str | None = None,
        progress: Progress | None = None,
        dimensions: Mapping[str, int] | None = None,
        optimization: Literal["none", "basic", "extended", "layout", "all"] = "all",
        rewrites: Mapping[str, bool] | None = None,
        compile: bool = True,
        use_tuning: bool = True,
        custom_ops: Sequence[_Path] | None = None,
        session_config: Mapping[str, object] | None = None,
        verify: float = 0,
        trace: _Path | None = None,
        seed: int | None = None,
    ) -> None:
        """Loads a model.

        Args:
            source: A path, or the file's bytes.
            device: Where the model runs: auto, cpu, cuda, cuda:N, dml or dml:N; a list of devices
                puts a replica on each.
            provider: The execution provider: auto for the device's own, tensorrt, or another of
                ONNX Runtime's.
            provider_library: A plugin that has the provider.
            provider_options: Options of ONNX Runtime's provider.
            precision: How float32 is computed, which by default is with TF32 on CUDA. "auto": As
                ONNX Runtime: on CUDA, float32 products use TF32. "fp32": Full float32. "fp16":
                Computes in float16, but for sensitive operators. The ports keep their types.
            graphs: When CUDA graphs are captured. "auto": Once the shape has come back often
                enough, or in a warm-up. "warmed": Only in a warm-up. "require": At the shape's
                first call, which fails where that cannot be done. "off": Never.
            builder_level: How hard TensorRT searches, from 0 to 5.
            ranges: The sizes of a named dimension that TensorRT builds for, and the one to be
                fastest at. (min, max), or (min, opt, max).
            lanes: Requests that compute side by side; 0 chooses.
            threads: Threads for each operator on the CPU; 0 chooses.
            memory_limit: Bytes of device memory to use at most; 0 is all. A number, or such as
                "2GiB".
            idle_release: Gives plans and scratch memory back after this long without a request; 0
                is never. Seconds, or a `timedelta`.
            max_queue: Requests that may be waiting or running at once.
            when_full: What a request does at a full queue. "wait": Blocks until there is room.
                "fail": Fails at once, to shed load.
            max_batch: Merges concurrent calls into batches of up to this many rows; 0 is off.
            max_delay: How long a batch may wait for more rows. Seconds, or a `timedelta`.
            buckets: The sizes that batches are padded up to; without any they are chosen.
            batch_axis: The axis of a port's rows, or none if it has no rows; other ports' axes are
                found.
            assume_independent_rows: Batches even a model whose rows seem to affect each other.
            when_unbatchable: What max_batch does for a model that cannot be batched. "fail": Fails
                the load. "run_alone": Runs each call alone, and says why in the report's notices.
            pad: The sizes that a named dimension is padded up to.
            pad_values: What an input is padded with, if not zeros.
            assume_exact_padding: Pads every call, even where that is not shown to keep the answers.
            preprocess: Makes an input from something smaller, on the device. A `BitPlanes` or an
                `Image`.
            postprocess: Makes something smaller of an output, on the device. A `Boxes`.
            state: The output that feeds an input at a sequence's next step; a * on each side makes
                a pattern.
            constants: Fixes an input at load; numbers are converted to the input's type. Numbers or
                arrays.
            base_dir: Where the model's external data is; a model given as bytes needs it.
            map_weights: On the CPU, maps the model's files, which then must not change.
            direct_storage: Whether weights go to the GPU through cuFile (GPUDirect Storage).
                "auto": For files that are not in memory, where the nvidia-fs driver is loaded.
                "on": Always. "off": Never.
            cache_dir: Where optimised graphs are kept, if not in ORTLANE_CACHE_DIR or the user's
                cache folder.
            cache_limit: The cache's bytes at most, 8 GiB by default; 0 turns it off. A number, or
                such as "2GiB".
            progress: Called on the loading thread, until the load returns; false cancels the load.
                It gets the step, and the bytes or engines done and in all. An exception cancels the
                load too, and is passed on.
            dimensions: Fixes a named dimension at load.
            optimization: ONNX Runtime's graph optimisation level. "none": Leaves the graph as it
                is. "basic": Folds constants and removes redundant nodes. "extended": Also fuses
                nodes for the provider. "layout": Also changes layouts. "all": Every optimisation.
            rewrites: Switches one of our own rewrites of the graph on or off; "all" stands for
                those not named.
            compile: On CUDA, replaces ONNX Runtime's kernels in each plan by compiled ones, in the
                background.
            use_tuning: Uses the settings that tuning has left in the cache.
            custom_ops: Libraries of custom operators.
            session_config: Session config entries of ONNX Runtime.
            verify: The share of requests that are compared with plain ONNX Runtime.
            trace: Where to write a Chrome trace of the model's work.
            seed: Makes a model that draws random numbers draw the same ones after every load.
        """
        options = settings(
            device=[device],
            provider=provider,
            provider_library=provider_library,
            provider_options=provider_options,
            precision=precision,
            graphs=graphs,
            builder_level=builder_level,
            ranges=ranges,
            lanes=lanes,
            threads=threads,
            memory_limit=memory_limit,
            idle_release=idle_release,
            max_queue=max_queue,
            when_full=when_full,
            max_batch=max_batch,
            max_delay=max_delay,
            buckets=buckets,
            batch_axis=batch_axis,
            assume_independent_rows=assume_independent_rows,
            when_unbatchable=when_unbatchable,
            pad=pad,
            pad_values=pad_values,
            assume_exact_padding=assume_exact_padding,
            preprocess=preprocess,
            postprocess=postprocess,
            state=state,
            constants=constants,
            base_dir=base_dir,
            map_weights=map_weights,
            direct_storage=direct_storage,
            cache_dir=cache_dir,
            cache_limit=cache_limit,
            dimensions=dimensions,
            optimization=optimization,
            rewrites=rewrites,
            compile=compile,
            use_tuning=use_tuning,
            custom_ops=custom_ops,
            session_config=session_config,
            verify=verify,
            trace=trace,
            seed=seed,
        )
        # END generated options
        self._adopt(load(source, options, progress), when_full)
        if custom_ops:
            end_requests_early_at_exit()

    @property
    def inputs(self) -> tuple[Port, ...]:
        """What a call gives, in the model's order."""
        return self._inputs

    @property
    def outputs(self) -> tuple[Port, ...]:
        """What a call gets, in the model's order."""
        return self._outputs

    @property
    def intermediates(self) -> tuple[Port, ...]:
        """The outputs that a call gets only by naming them in `outputs`.

        They are those that a postprocessor or a pipeline's later model reads, and the scale and
        offset of resized frames.
        """
        return tuple(Port(**fields) for fields in self._native.intermediates())

    @property
    def overridable_initializers(self) -> tuple[Port, ...]:
        """Initializers that a call may override by passing them as inputs."""
        return self._initializers

    @property
    def metadata(self) -> Metadata:
        """The model file's own description."""
        return Metadata(**self._native.metadata())

    @property
    def device(self) -> str:
        """Where the model runs: "cpu", "cuda:N", "dml:N" or "webgpu:N"."""
        return self._native.device()

    def slot(self, shapes: Mapping[str, Sequence[int]] | None = None) -> Slot:
        """Makes input buffers to fill in place. An input of fixed shape may be left out."""
        named = {} if shapes is None else dict(by_name("shapes", shapes))
        return Slot(self._native, self._native.slot(named))

    def buffer(self, shape: Sequence[int], dtype: DTypeLike = np.float32) -> NDArray[Any]:
        """An array of zeros, to reuse as an input or with `into`. For a GPU it is pinned."""
        return self._native.buffer(shape, np.empty(0, dtype))

    def sequence(self, start: Mapping[str, object] | None = None) -> _sequence.Sequence:
        """Starts a sequence of a model that has the option `state`.

        Args:
            start: The first state, which is zeros where it is left out. Any other input in it is
                copied to the device once, and feeds every step.
        """
        return _sequence.Sequence(self, self._native.sequence(self._ready("start", start)))

    def run_sequences(
        self,
        sequences: Iterable[_sequence.Sequence],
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
        """One step of each sequence, which gets one row of the inputs and of the results, in order.

        If it fails, no sequence has stepped. The other arguments are those of `run`.
        """
        natives = [each._native for each in each_a(_sequence.Sequence, "sequences", sequences)]
        call = Call(self._native, outputs, into, keep_on_device, stream, timeout, when_full, cancel)
        ready = call.inputs(self._feeds, inputs)
        try:
            return call.with_buffers(self._native.run_sequences(natives, ready, call.options))
        finally:
            call.end()

    def warm_up(
        self,
        inputs: Mapping[str, object] | None = None,
        *,
        outputs: Sequence[str] | None = None,
        tune: bool = False,
    ) -> None:
        """Prepares every lane for calls with these shapes and these `outputs`.

        It covers every bucket of `max_batch` and `pad`. Inputs that leave out the state prepare
        for the steps of sequences.

        Args:
            inputs: Shapes, as tuples, or example inputs as `run` takes them. With shapes, an input
                of fixed shape may be left out, and the values are generated.
            tune: First calls `tune`, unless the model is tuned, as its load may have found it.
        """
        named = {} if inputs is None else dict(by_name("inputs", inputs))
        if tune and not self.report().tuning.inputs:
            self.tune(named)
        call = Call(self._native, outputs)
        if all(isinstance(value, tuple) for value in named.values()):
            self._native.warm_up_shapes(named, call.options)
        else:
            self._native.warm_up(call.inputs(self._feeds, named), call.options)

    def tune(
        self,
        inputs: Mapping[str, object] | None = None,
        *,
        budget: float | timedelta = 60,
        progress: Progress | None = None,
    ) -> TuningReport:
        """Times the settings that matter for inputs like these, each in a process of its own.

        The fastest whose answers match go in the cache, for later loads. This model takes them too,
        and loses its plans, unless it is serving requests or sequences.

        Args:
            inputs: As for `warm_up`.
            budget: The seconds that the search may take.
            progress: Called ten times a second with the candidate, the number done and the number
                in all. Returning False, or raising, ends the search, which keeps its best so far.
        """
        named = {} if inputs is None else dict(by_name("inputs", inputs))
        if all(isinstance(value, tuple) for value in named.values()):
            document = self._native.tune_shapes(named, nanoseconds(budget), progress)
        else:
            examples = Call(self._native, None).inputs(self._feeds, named)
            document = self._native.tune(examples, nanoseconds(budget), progress)
        return read_tuning_report(json.loads(document)["tuning"])

    def stats(self) -> dict[str, Any]:
        """Counts since the model was loaded, and the memory that it holds now.

        Under "histograms" are those of times, batches and memory, by name. Each has its buckets'
        upper "bounds", their "counts" with a last for larger values, and the "sum" of the values.
        """
        return self._native.stats()

    def report(self) -> Report:
        """What the model runs on, each plan, and each fallback with its reason."""
        document, text = self._native.report()
        return read_report(json.loads(document), text)

    def trim(self, plans: bool = False) -> None:
        """Gives back idle memory. With `plans` it drops those too, until their shapes come back."""
        release_passed()
        self._native.trim(bool(plans))

    def close(self) -> None:
        """Waits for running requests, fails waiting ones as "closed", and frees the model.

        Results stay valid, and so do the ports, `stats` and `report`.
        """
        self._native.close()
        release_passed()

    def __enter__(self: _Self) -> _Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        inputs = ", ".join(port.name for port in self._inputs)
        outputs = ", ".join(port.name for port in self._outputs)
        return f"<ortlane.{type(self).__name__} ({inputs}) -> ({outputs}) on {self.device}>"

    def _adopt(self, native: _core.Model, when_full: WhenFull) -> None:
        self._native = self._model = native
        self._when_full = when_full
        self._inputs = tuple(Port(**fields) for fields in native.inputs())
        self._outputs = tuple(Port(**fields) for fields in native.outputs())
        self._initializers = tuple(Port(**fields) for fields in native.initializers())
        self._feeds = {port.name: port for port in self._initializers + self._inputs}
