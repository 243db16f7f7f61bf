"""What a model runs on, and which paths it takes."""

import json
from dataclasses import dataclass, field
from typing import Any

from ._tuning import TuningReport, read_tuning


@dataclass(frozen=True)
class PlanReport:
    """What is prepared for one set of input shapes. A sealed plan has a session of its own."""

    inputs: str
    graphs: int
    graph_nodes: int
    replays: int
    sealed: bool


@dataclass(frozen=True)
class Fallback:
    """Something that runs eagerly, and why. The subject is "model", or the inputs concerned."""

    subject: str
    reason: str


@dataclass(frozen=True)
class WeightsReport:
    """How the weights were loaded, and whether their optimised graph came from the cache."""

    bytes: int
    route: str
    cache: str


@dataclass(frozen=True)
class BatchingReport:
    """How calls are merged.

    Attributes:
        max_batch: 0 when they are not.
        buckets: For each size of batch, how many have run.
        axes: For each port that has rows, their axis.
    """

    max_batch: int
    buckets: dict[int, int]
    axes: dict[str, int]


@dataclass(frozen=True)
class ReplicaReport:
    """One copy of a model that was loaded on a list of devices, and the requests sent to it."""

    device: str
    requests: int


@dataclass(frozen=True)
class EngineReport:
    """One of TensorRT's engines: its batch sizes, and whether it came from the cache."""

    min_rows: int
    max_rows: int
    cache: str


@dataclass(frozen=True)
class Report:
    """What a model runs on, and which paths it takes. Print it for a summary."""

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


def read_report(document: str, text: str) -> Report:
    fields = json.loads(document)
    del fields["version"]
    fields["weights"] = WeightsReport(**fields["weights"])
    buckets = {each["rows"]: each["batches"] for each in fields["batching"].pop("buckets")}
    fields["batching"] = BatchingReport(**fields["batching"], buckets=buckets)
    fields["replicas"] = [ReplicaReport(**replica) for replica in fields["replicas"]]
    fields["engines"] = [EngineReport(**engine) for engine in fields["engines"]]
    fields["tuning"] = read_tuning(fields["tuning"])
    fields["plans"] = [PlanReport(**plan) for plan in fields["plans"]]
    fields["fallbacks"] = [Fallback(**fallback) for fallback in fields["fallbacks"]]
    return Report(**fields, text=text)
