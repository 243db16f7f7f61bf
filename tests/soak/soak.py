"""Everything at once, on the GPU beside a busy PyTorch thread: no wrong answer, hang or growth.

PyTorch must get no error, and no capture may fail. Each mode of `graphs` has two processes, and all
run side by side: one replaces its models, plans and threads, and a steady one keeps them.
"""

import argparse
import contextlib
import ctypes
import faulthandler
import gc
import multiprocessing
import os
import sys
import threading
import time
import traceback
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.connection import wait
from multiprocessing.synchronize import Barrier
from pathlib import Path
from typing import NamedTuple

import numpy as np
from soak_client import Client
from soak_host import Host
from soak_neighbour import Neighbour
from soak_services import SERVICES, Random

CLIENTS = 6
ROUNDS = 6
# A round that runs over by this long has hung.
PATIENCE_SECONDS = 60
MIB = 1 << 20
M_TRIM_THRESHOLD = -1
# Heaps fragment.
ALLOWED_GROWTH = {"host": 32 * MIB, "GPU": 256 * MIB, "lasting models": 8 * MIB}
# cuDNN never frees 39 KiB of each handle, and each session has one. A steady process opens few,
# so nothing can hide behind this.
CUDNN_LEAK_FOR_A_LOAD = 32 * (39 << 10)


class Mode(NamedTuple):
    graphs: str
    steady: bool

    def __str__(self) -> str:
        return f"{self.graphs}, steady" if self.steady else self.graphs


def resident_bytes() -> int:
    ctypes.CDLL(None).malloc_trim(0)
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


class Soak:
    """One process's part. It goes on after a failure, so that one run shows every kind."""

    def __init__(self, arguments: argparse.Namespace, mode: Mode, barrier: Barrier) -> None:
        self._mode = mode
        self._barrier = barrier
        self._random = np.random.default_rng([arguments.seed, *str(mode).encode()])
        self._neighbour = Neighbour() if arguments.device == "cuda" else None
        self._host = Host(arguments.models, mode.graphs, mode.steady, self._neighbour)
        self._threads: list[ThreadPoolExecutor] = []
        self._answers = 0
        self._readings: list[dict[str, int]] = []
        self._loads: list[int] = []  # Until each reading.
        self._failures: Counter[tuple[str, str]] = Counter()

    def run(self, seconds: float) -> bool:
        start = time.monotonic()
        for number in range(1, ROUNDS + 1):
            faulthandler.dump_traceback_later(seconds / ROUNDS + PATIENCE_SECONDS, exit=True)
            self._run_round(until=start + seconds * number / ROUNDS)
            self._readings.append(self._read_memory())
            self._loads.append(sum(counts["loads"] for counts in self._host.counts.values()))
            sizes = ", ".join(f"{name} {size // MIB}" for name, size in self._readings[-1].items())
            self._say(f"{time.monotonic() - start:.0f} s, {self._answers} answers. MiB: {sizes}.")
        self._end_threads()
        self._host.close()
        self._judge_growth()
        self._judge_counts()
        for (subject, problem), count in self._failures.items():
            self._say(f"FAILED {count} time(s), {subject}: {problem}")
        return not self._failures

    def _run_round(self, until: float) -> None:
        with self._noting("warming up"):
            self._host.wake(self._random)
        over = threading.Event()
        self._threads = self._threads or [ThreadPoolExecutor(1) for _ in range(CLIENTS + 2)]
        neighbour, maintainer, *clients = self._threads
        chores = [
            neighbour.submit(self._keep_neighbour_busy, over),
            maintainer.submit(self._maintain, self._random.spawn(1)[0], over),
        ]
        try:
            served = [each.submit(self._serve, self._random.spawn(1)[0], until) for each in clients]
            self._answers += sum(each.result() for each in served)
        finally:
            over.set()
        for chore in chores:
            chore.result()
        if not self._mode.steady:
            self._end_threads()

    def _end_threads(self) -> None:
        while self._threads:
            self._threads.pop().shutdown()

    def _serve(self, random: Random, until: float) -> int:
        client = Client(random, self._neighbour)
        while True:
            for index in random.permutation(len(SERVICES)):
                with self._noting(SERVICES[index].name):
                    client.use(self._host.current(SERVICES[index], random))
            if time.monotonic() >= until:
                break
        with self._noting("the last results"):
            client.check_held()
        return client.answers

    def _maintain(self, random: Random, over: threading.Event) -> None:
        while not over.wait(0.1):
            service = SERVICES[random.integers(len(SERVICES))]
            with self._noting(f"maintaining {service.name}"):
                self._host.maintain(service, random)

    def _keep_neighbour_busy(self, over: threading.Event) -> None:
        while self._neighbour and not over.is_set():
            with self._noting("PyTorch"):
                self._neighbour.step()

    def _read_memory(self) -> dict[str, int]:
        gc.collect()  # A traceback may hold results.
        reading = {"lasting models": self._host.rest()}
        reading["host"] = resident_bytes()
        # The GPU's figure has every process in it, so all must be at rest.
        self._meet()
        if self._neighbour:
            reading["GPU"] = self._neighbour.gpu_bytes()
        self._meet()
        return reading

    def _meet(self) -> None:
        with contextlib.suppress(threading.BrokenBarrierError):  # Another has failed.
            self._barrier.wait()

    def _judge_growth(self) -> None:
        """Libraries load and caches fill in the first half. A leak shows in both of the last two
        readings, unlike the GPU's swings of 300 MiB."""
        half = ROUNDS // 2
        allowed = dict(ALLOWED_GROWTH)
        if self._neighbour:
            allowed["host"] += CUDNN_LEAK_FOR_A_LOAD * (self._loads[-2] - self._loads[half - 1])
        for name in self._readings[-1]:
            sizes = [reading[name] for reading in self._readings]
            growth = min(sizes[-2:]) - max(sizes[:half])
            if growth > allowed[name]:
                self._failures[name, f"Its memory grew by {growth // MIB} MiB."] += 1

    def _judge_counts(self) -> None:
        for service in SERVICES:
            counts = self._host.counts[service.name]
            self._say(f"{service.name}: " + ", ".join(f"{n} {name}" for name, n in counts.items()))
            if self._neighbour and service.can_replay and service.name not in self._host.compiled:
                self._failures[service.name, "No compiled plan was replayed."] += 1
            if counts["captures_failed"]:
                self._failures[service.name, "A capture failed."] += counts["captures_failed"]
        if self._neighbour:
            self._say(f"PyTorch: {self._neighbour.steps} steps, each with a wait for the device.")

    @contextlib.contextmanager
    def _noting(self, subject: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            place = traceback.extract_tb(error.__traceback__)[-1]
            key = subject, f"{type(error).__name__} in {place.name}, line {place.lineno}."
            self._failures[key] += 1
            if self._failures[key] <= 2:
                self._say(f"{subject}: {traceback.format_exc()}")
            if getattr(error, "code", None) == "device_lost":
                os._exit(1)

    def _say(self, text: str) -> None:
        # In one write, or the processes' lines would mix.
        print(f"{self._mode}: {text}\n", end="", flush=True)


def soak_one(arguments: argparse.Namespace, mode: Mode, barrier: Barrier) -> None:
    faulthandler.enable()
    # Left to itself, malloc comes to keep up to 64 MiB of free memory for each thread.
    ctypes.CDLL(None).mallopt(M_TRIM_THRESHOLD, MIB)
    passed = Soak(arguments, mode, barrier).run(arguments.seconds)
    sys.exit(0 if passed else 1)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path, help="the build's test-models folder")
    parser.add_argument("seconds", type=float)
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda", help="cpu: no PyTorch")
    parser.add_argument("--graphs", choices=["warmed", "auto"], help="only this mode")
    parser.add_argument("--seed", type=int, default=int(time.time()))
    arguments = parser.parse_args()
    print(f"The seed is {arguments.seed}.", flush=True)

    context = multiprocessing.get_context("spawn")
    chosen = [arguments.graphs] if arguments.graphs else ["warmed", "auto"]
    modes = [Mode(graphs, steady) for graphs in chosen for steady in (False, True)]
    barrier = context.Barrier(len(modes))
    processes = [
        context.Process(None, soak_one, str(mode), (arguments, mode, barrier)) for mode in modes
    ]
    for process in processes:
        process.start()
    wait([process.sentinel for process in processes])
    barrier.abort()
    for process in processes:
        process.join()
        verdict = f"FAILED, with status {process.exitcode}" if process.exitcode else "Passed"
        print(f"{process.name}: {verdict}.", flush=True)
    return int(any(process.exitcode for process in processes))


if __name__ == "__main__":
    sys.exit(main())
