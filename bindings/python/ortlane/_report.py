# Generated from schema/ by `make generate`. Do not edit.

"""What a model runs on, and which paths it takes."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class RuntimeNode:
    """A node that a compiled plan leaves to ONNX Runtime.

    Attributes:
        subject: Such as `the LSTM node "encoder"`.
        reason: Why it is not compiled.
    """

    subject: str
    reason: str


@dataclass(frozen=True)
class PlanReport:
    """What is prepared for one set of input shapes.

    Attributes:
        inputs: Such as `x [1,3,224,224]`.
        graphs: One for each lane that has used the plan.
        graph_nodes: The nodes of each graph.
        replays: The replays of all its graphs.
        sealed: Whether the plan has a session of its own.
        tier: "captured" while it replays the kernels of ONNX Runtime, or "eager" if it cannot, and
            then "compiled".
        kernels: The compiled kernels of each graph.
        not_compiled_reason: Why a captured plan will stay so. Empty while it may yet be compiled.
        tolerance: For a model that amplifies rounding, the relative error allowed to the compiled
            plan. Otherwise 0.
        runtime_nodes: What a compiled plan leaves to ONNX Runtime.
    """

    inputs: str
    graphs: int
    graph_nodes: int
    replays: int
    sealed: bool
    tier: str
    kernels: int
    not_compiled_reason: str
    tolerance: float
    runtime_nodes: list[RuntimeNode]


@dataclass(frozen=True)
class Fallback:
    """Something that runs eagerly, and why.

    Attributes:
        subject: "model", or the inputs concerned.
        reason: Why it runs eagerly.
    """

    subject: str
    reason: str


@dataclass(frozen=True)
class WeightsReport:
    """How the weights were loaded.

    Attributes:
        bytes: Of the weights that ortlane loaded: all but the small ones.
        route: Such as "direct I/O".
        cache: Of the optimised graph: "hit", "stored", "not stored" or "unused".
    """

    bytes: int
    route: str
    cache: str


@dataclass(frozen=True)
class BatchingReport:
    """How calls are merged.

    Attributes:
        max_batch: 0 when calls are not merged.
        buckets: Every bucket. Without padding, every size that has run.
        axes: The batch axis of each port that has rows.
    """

    max_batch: int
    buckets: dict[int, int]
    axes: dict[str, int]


@dataclass(frozen=True)
class TuningTrial:
    """One candidate that tuning tried.

    Attributes:
        settings: Such as "threads=2".
        seconds: For a call. 0 if the trial does not count.
        failure: Why the trial does not count.
    """

    settings: str
    seconds: float
    failure: str


@dataclass(frozen=True)
class TuningReport:
    """What tuning chose.

    Attributes:
        inputs: The inputs that it timed. Empty for a model that is not tuned.
        settings: Each option's name and text. Empty if the defaults won.
        speedup: Over the defaults.
        trials: Every candidate, the defaults first.
    """

    inputs: str
    settings: list[tuple[str, str]]
    speedup: float
    trials: list[TuningTrial]


@dataclass(frozen=True)
class EngineReport:
    """One of TensorRT's engines.

    Attributes:
        min_rows: Its smallest batch.
        max_rows: Its largest batch. 0 if it serves every call.
        cache: "hit", "stored", "not stored" or "unused".
    """

    min_rows: int
    max_rows: int
    cache: str


@dataclass(frozen=True)
class ReplicaReport:
    """One copy of a model that was loaded on a list of devices.

    Attributes:
        device: Such as "cpu", "cuda:0" or "dml:0".
        requests: The requests that were sent to it.
    """

    device: str
    requests: int


@dataclass(frozen=True)
class Report:
    """What a model runs on, and which paths it takes.

    Attributes:
        device: Such as "cpu", "cuda:0" or "dml:0".
        device_name: What the device calls itself.
        device_reason: Why "auto" chose the device.
        provider: Such as "cuda" or "tensorrt".
        precision: How float32 is computed.
        rewrites: How many places of the graph each rewrite has changed.
        runtime_version: The version of ONNX Runtime.
        runtime_path: The library of ONNX Runtime.
        lanes: Requests that may compute side by side.
        memory_limit: In bytes.
        weights: How the weights were loaded.
        batching: How calls are merged.
        replicas: Empty on one device.
        engines: Empty without TensorRT.
        tuning: What tuning chose.
        plans: The plans held now.
        fallbacks: What runs eagerly, and why.
        notices: Anything else that a user should know.
        stats: The statistics at the time of the report.
    """

    device: str
    device_name: str
    device_reason: str
    provider: str
    precision: str
    rewrites: dict[str, int]
    runtime_version: str
    runtime_path: str
    lanes: int
    memory_limit: int
    weights: WeightsReport
    batching: BatchingReport
    replicas: list[ReplicaReport]
    engines: list[EngineReport]
    tuning: TuningReport
    plans: list[PlanReport]
    fallbacks: list[Fallback]
    notices: list[str]
    stats: dict[str, Any]
    text: str = field(repr=False)

    def __str__(self) -> str:
        return self.text.rstrip("\n")


def read_runtime_node(fields: dict[str, Any]) -> RuntimeNode:
    return RuntimeNode(
        subject=fields["subject"],
        reason=fields["reason"],
    )


def read_plan_report(fields: dict[str, Any]) -> PlanReport:
    return PlanReport(
        inputs=fields["inputs"],
        graphs=fields["graphs"],
        graph_nodes=fields["graph_nodes"],
        replays=fields["replays"],
        sealed=fields["sealed"],
        tier=fields["tier"],
        kernels=fields["kernels"],
        not_compiled_reason=fields["not_compiled_reason"],
        tolerance=fields["tolerance"],
        runtime_nodes=[read_runtime_node(each) for each in fields["runtime_nodes"]],
    )


def read_fallback(fields: dict[str, Any]) -> Fallback:
    return Fallback(
        subject=fields["subject"],
        reason=fields["reason"],
    )


def read_weights_report(fields: dict[str, Any]) -> WeightsReport:
    return WeightsReport(
        bytes=fields["bytes"],
        route=fields["route"],
        cache=fields["cache"],
    )


def read_batching_report(fields: dict[str, Any]) -> BatchingReport:
    return BatchingReport(
        max_batch=fields["max_batch"],
        buckets={each["rows"]: each["batches"] for each in fields["buckets"]},
        axes=fields["axes"],
    )


def read_tuning_trial(fields: dict[str, Any]) -> TuningTrial:
    return TuningTrial(
        settings=fields["settings"],
        seconds=fields["seconds"],
        failure=fields["failure"],
    )


def read_tuning_report(fields: dict[str, Any]) -> TuningReport:
    return TuningReport(
        inputs=fields["inputs"],
        settings=[(each["name"], each["text"]) for each in fields["settings"]],
        speedup=fields["speedup"],
        trials=[read_tuning_trial(each) for each in fields["trials"]],
    )


def read_engine_report(fields: dict[str, Any]) -> EngineReport:
    return EngineReport(
        min_rows=fields["min_rows"],
        max_rows=fields["max_rows"],
        cache=fields["cache"],
    )


def read_replica_report(fields: dict[str, Any]) -> ReplicaReport:
    return ReplicaReport(
        device=fields["device"],
        requests=fields["requests"],
    )


def read_report(fields: dict[str, Any], text: str) -> Report:
    return Report(
        device=fields["device"],
        device_name=fields["device_name"],
        device_reason=fields["device_reason"],
        provider=fields["provider"],
        precision=fields["precision"],
        rewrites=fields["rewrites"],
        runtime_version=fields["runtime_version"],
        runtime_path=fields["runtime_path"],
        lanes=fields["lanes"],
        memory_limit=fields["memory_limit"],
        weights=read_weights_report(fields["weights"]),
        batching=read_batching_report(fields["batching"]),
        replicas=[read_replica_report(each) for each in fields["replicas"]],
        engines=[read_engine_report(each) for each in fields["engines"]],
        tuning=read_tuning_report(fields["tuning"]),
        plans=[read_plan_report(each) for each in fields["plans"]],
        fallbacks=[read_fallback(each) for each in fields["fallbacks"]],
        notices=fields["notices"],
        stats=fields["stats"],
        text=text,
    )
