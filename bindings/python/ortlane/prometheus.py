"""Models' stats as Prometheus metrics. It needs the extra `[prometheus]`."""

from collections.abc import Iterator, Mapping
from itertools import accumulate
from typing import Any

try:
    from prometheus_client import registry
    from prometheus_client.core import (
        CounterMetricFamily,
        GaugeMetricFamily,
        HistogramMetricFamily,
        Metric,
    )
    from prometheus_client.utils import floatToGoString
except ImportError as missing:
    raise ImportError("ortlane.prometheus needs: pip install prometheus_client") from missing

from ._model import Model

__all__ = ["Collector"]

# The other counts only rise.
_GAUGES = frozenset(
    {
        "plans",
        "device_bytes",
        "peak_device_bytes",
        "pinned_bytes",
        "sequences",
        "waiting_requests",
        "running_requests",
    }
)


class Collector(registry.Collector):
    """Reads `stats()` at each scrape. Register one for all the models of a process.

    Args:
        models: Models and pipelines, by the value of their label `model`. The mapping may change
            later. A lone model is labelled with its graph's name.
    """

    def __init__(self, models: Model | Mapping[str, Model]) -> None:
        self._models = {models.metadata.graph_name: models} if isinstance(models, Model) else models

    def collect(self) -> Iterator[Metric]:
        families: dict[str, Any] = {}

        def family(kind: Any, name: str) -> Any:
            if name not in families:
                families[name] = kind(f"ortlane_{name}", f"ortlane's {name}", labels=["model"])
            return families[name]

        for name, model in list(self._models.items()):
            labels = [_plain(name)]
            stats = model.stats()
            for stat, histogram in stats.pop("histograms").items():
                bounds = [*map(floatToGoString, histogram["bounds"]), "+Inf"]
                buckets = list(zip(bounds, accumulate(histogram["counts"]), strict=True))
                family(HistogramMetricFamily, stat).add_metric(labels, buckets, histogram["sum"])
            for stat, count in stats.items():
                kind = GaugeMetricFamily if stat in _GAUGES else CounterMetricFamily
                family(kind, stat).add_metric(labels, count)
        return iter(families.values())


def _plain(name: str) -> str:
    """Escapes control characters, and bytes that were not UTF-8, which would fail the scrape."""
    return "".join(
        letter
        if letter.isprintable()
        else "".join(f"\\x{byte:02x}" for byte in letter.encode(errors="surrogateescape"))
        for letter in name
    )
