"""Runs benchmarks in processes of their own, which prepare side by side and are timed one by one.

A process prints the line "ready" when it has loaded and compiled, and reads a line before it times
anything. It prints its result as one line of JSON. It then waits until its input ends, and is ended
after the last turn, since closing a CUDA context would disturb the others' timing.
"""

import argparse
import json
import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

from tables import print_row

Result = dict[str, Any]


class _Process:
    def __init__(self, command: Sequence[object], timeout: float) -> None:
        self.timeout = timeout
        self.failure = ""
        self.child = subprocess.Popen(
            list(map(str, command)), stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )

    def read_line(self, start: str) -> str:
        """The next line that begins with `start`. Empty if the process ends or hangs first."""
        assert self.child.stdout is not None
        timer = threading.Timer(self.timeout, self._end_as_hung)
        timer.start()
        try:
            line = next((line for line in self.child.stdout if line.startswith(start)), "")
        finally:
            timer.cancel()
        if not line:
            self.failure = self.failure or f"It ended with the status {self.child.wait()}."
        return line

    def _end_as_hung(self) -> None:
        self.failure = f"It did not answer within {self.timeout:g} s."
        self.child.kill()

    def take_turn(self) -> Result:
        if not self.failure:
            with suppress(BrokenPipeError):  # Reading then finds that it has ended.
                print(file=self.child.stdin, flush=True)
            if line := self.read_line("{"):
                return dict(json.loads(line))
        return {"failure": self.failure}

    def close(self) -> None:
        self.child.kill()
        self.child.communicate()


def take_turns(
    commands: Mapping[str, Sequence[object]], jobs: int, timeout: float
) -> Iterator[tuple[str, Result]]:
    """Each command's result as it comes, or `{"failure": why}`. `jobs` of them prepare at once."""
    processes: dict[str, _Process] = {}

    def prepare(name: str) -> None:
        processes[name] = _Process(commands[name], timeout)
        processes[name].read_line("ready")

    try:
        began = time.monotonic()
        with ThreadPoolExecutor(jobs) as pool:
            list(pool.map(prepare, commands))
        print(f"(preparing took {time.monotonic() - began:.1f} s)", file=sys.stderr)
        for name in commands:
            yield name, processes[name].take_turn()
    finally:
        with ThreadPoolExecutor(len(commands)) as pool:
            list(pool.map(_Process.close, processes.values()))


def measure_in_turn(measure: Callable[[], Result]) -> None:
    """The other side of `take_turns`, for a process that has prepared."""
    print("ready", flush=True)
    if sys.stdin.readline():
        print(json.dumps(measure()), flush=True)
        sys.stdin.read()


def parser_for_models(
    description: str, folder_help: str, names: Collection[str], compile_seconds: float
) -> argparse.ArgumentParser:
    """With the arguments that `time_each_model` reads."""
    parser = argparse.ArgumentParser(description=description)
    add = parser.add_argument
    add("folder", type=Path, help=folder_help)
    add("--only", nargs="+", choices=names, default=list(names))
    add("--device", choices=["cuda", "cpu"], default="cuda", help="cpu only checks the answers")
    add("--compile-seconds", type=float, default=compile_seconds, help="the longest wait for plans")
    add("--jobs", type=int, default=len(os.sched_getaffinity(0)), help="models that load at once")
    add("--child", choices=names, help=argparse.SUPPRESS)
    return parser


def time_each_model(
    arguments: argparse.Namespace,
    prepare: Callable[[str, argparse.Namespace], Callable[[], Result]],
    print_titles: Callable[[], None],
    print_result: Callable[[str, Result], bool],
) -> int:
    """Starts the running script again for each model, and returns its exit status.

    `print_result` says whether the model's answers were right.
    """
    if arguments.child:
        measure_in_turn(prepare(arguments.child, arguments))
        return 0
    commands = {name: [sys.executable, *sys.argv, "--child", name] for name in arguments.only}
    print_titles()
    are_right = True
    for name, result in take_turns(commands, arguments.jobs, arguments.compile_seconds + 180):
        if "failure" in result:
            print_row(name, f"FAILED: {result['failure']}")
        are_right &= "failure" not in result and print_result(name, result)
    return 0 if are_right else 1
