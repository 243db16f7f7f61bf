"""Fixtures that drive the built command, whose path is in ORTLANE_CLI."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from cli_models import identity_model


class Command:
    """Runs `ortlane` in the test's own folder, and checks its exit status."""

    def __init__(self, path: Path):
        self.path = path
        # The command finds the same ONNX Runtime that the tests compare it with.
        self.env = {**os.environ, "VIRTUAL_ENV": sys.prefix}

    def __call__(self, *words, status=0, env=None, **options) -> subprocess.CompletedProcess[str]:
        """`status=None` takes any. `env` adds variables. The rest goes to `subprocess.run`."""
        done = subprocess.run(
            [self.path, *map(str, words)],
            env=self.env | (env or {}),
            encoding="utf-8",
            check=False,
            **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "timeout": 120, **options},
        )
        assert status in (None, done.returncode), f"{done.returncode}: {done.stdout}{done.stderr}"
        return done

    def library(self, name: str) -> Path:
        """A library that is built for the tests."""
        return self.path.parents[1] / (
            f"lib/{name}.dll" if os.name == "nt" else f"lib/lib{name}.so"
        )

    def json(self, *words, **options) -> dict:
        """What `--json` prints, which must be strict JSON."""
        return json.loads(self(*words, "--json", **options).stdout, parse_constant=pytest.fail)

    def error(self, *words, status=1, **options) -> str:
        """The message of a command that must fail."""
        done = self(*words, status=status, **options)
        assert not done.stdout
        return done.stderr

    def results(self, *words, **options) -> dict[str, np.ndarray]:
        """What `run` saves, as NumPy reads it."""
        self("run", *words, "-o", "results.npz", **options)
        with np.load("results.npz", allow_pickle=False) as saved:
            return dict(saved)

    def echo(self, file, dtype) -> np.ndarray:
        """The tensor in `file`, as it reaches an input of this type."""
        return self.results(identity_model(dtype), "-i", file)["y"]

    def refusal(self, file, dtype=np.float32, **options) -> str:
        """Why `file` cannot feed an input of this type."""
        return self.error("run", identity_model(dtype), "-i", file, **options)


@pytest.fixture
def ortlane(tmp_path, monkeypatch) -> Command:
    if "ORTLANE_CLI" not in os.environ:
        pytest.fail("Set ORTLANE_CLI to the path of the built ortlane command.")
    command = Command(Path(os.environ["ORTLANE_CLI"]).resolve())
    monkeypatch.chdir(tmp_path)
    return command
