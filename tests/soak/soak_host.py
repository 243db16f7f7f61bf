"""The loaded models of one process."""

import threading
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import ortlane
from soak_neighbour import Neighbour
from soak_services import SERVICES, Oracle, Random, Service

COUNTS = ("requests", "graph_replays", "eager_runs", "graphs_captured", "captures_failed")


@dataclass
class Instance:
    service: Service
    model: ortlane.Model
    plain: Oracle
    # Set before it is closed. Only then may a request fail as "closed".
    closing: bool = False


class Host:
    """Any thread may use the models, while one trims, warms and replaces them. A steady host
    keeps its models and their plans."""

    def __init__(
        self, folder: Path, graphs: str, steady: bool, neighbour: Neighbour | None
    ) -> None:
        self._folder = folder
        self._graphs = graphs
        self._steady = steady
        self._neighbour = neighbour
        self._oracles = {service.name: Oracle(service, folder) for service in SERVICES}
        self._loading = {service.name: threading.Lock() for service in SERVICES}
        self._instances: dict[str, Instance] = {}
        # Of the models that are gone.
        self.counts: dict[str, Counter[str]] = {service.name: Counter() for service in SERVICES}
        # The services that a report has shown to replay a compiled plan.
        self.compiled: set[str] = set()

    def current(self, service: Service, random: Random) -> Instance:
        with self._loading[service.name]:
            if service.name not in self._instances:
                self._instances[service.name] = self._open(service, random)
            return self._instances[service.name]

    def maintain(self, service: Service, random: Random) -> None:
        instance = self.current(service, random)
        choice = random.integers(8)
        if choice < 2 and not self._lasts(service):
            self._instances[service.name] = self._open(service, random)
            # Either it is closed under its callers, or it goes with the last of them.
            self._retire(instance, closing=choice == 0)
        elif choice == 2 and not self._steady:
            instance.model.trim(plans=True)
            self._prepare(instance, random)
        elif choice == 3:
            self._warm_up(instance, random)
        else:
            instance.model.trim()
            report = instance.model.report()
            assert str(report)
            if any(plan.tier == "compiled" and plan.replays for plan in report.plans):
                self.compiled.add(service.name)

    def rest(self) -> int:
        """Frees all that it can, and returns the bytes that the lasting models still hold."""
        held = 0
        for name, instance in list(self._instances.items()):
            if self._lasts(instance.service):
                instance.model.trim(plans=not self._steady)
                stats = instance.model.stats()
                held += stats["device_bytes"] + stats["pinned_bytes"]
            else:
                self._retire(self._instances.pop(name), closing=True)
        return held

    def wake(self, random: Random) -> None:
        for instance in self._instances.values():
            self._prepare(instance, random)

    def close(self) -> None:
        while self._instances:
            self._retire(self._instances.popitem()[1], closing=True)

    def _lasts(self, service: Service) -> bool:
        return self._steady or service.lasting

    def _open(self, service: Service, random: Random) -> Instance:
        device = "cuda" if self._neighbour else "cpu"
        model = service.load(self._folder, device, self._graphs)
        instance = Instance(service, model, self._oracles[service.name])
        self._prepare(instance, random)
        return instance

    def _prepare(self, instance: Instance, random: Random) -> None:
        if self._graphs == "warmed":
            self._warm_up(instance, random)

    def _warm_up(self, instance: Instance, random: Random) -> None:
        for shape in instance.service.warmed:
            instance.model.warm_up(instance.service.make_inputs(random, shape))

    def _retire(self, instance: Instance, closing: bool) -> None:
        if closing:
            instance.closing = True
            instance.model.close()
        stats = instance.model.stats()
        self.counts[instance.service.name].update({name: stats[name] for name in COUNTS}, loads=1)
