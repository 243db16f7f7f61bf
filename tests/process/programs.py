"""Runs whole programs. ORTLANE_BUILD is the build folder, or a bundle made from it."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import onnxruntime
import pytest

ROOT = Path(__file__).parents[2]
BUILD = Path(os.environ.get("ORTLANE_BUILD", ROOT / "build/release")).resolve()
MODELS = BUILD / "test-models"
RUNTIME = Path(onnxruntime.__file__).parent / "capi"
RUNTIME_MINOR = int(onnxruntime.__version__.split(".")[1])
# With its telemetry on, ONNX Runtime itself hangs when a forked child exits.
ENVIRONMENT = {**os.environ, "ORTLANE_RUNTIME": RUNTIME, "ORT_DISABLE_TELEMETRY": 1}
GPU = bool(os.environ.get("ORTLANE_REQUIRE_GPU"))
# ONNX Runtime itself does not look for the CUDA libraries that pip installed.
_PIP_CUDA = [str(folder) for entry in sys.path for folder in Path(entry).glob("nvidia/*/lib")]
PLAIN_CUDA = {
    "LD_LIBRARY_PATH": ":".join([*_PIP_CUDA, *filter(None, [os.getenv("LD_LIBRARY_PATH")])])
}
DEVICE = "cuda" if GPU else "cpu"
CMAKE = shutil.which("cmake", path=f"{Path(sys.executable).parent}:{os.environ['PATH']}")
needs_build_folder = pytest.mark.skipif(
    not (BUILD / "CMakeCache.txt").exists(), reason="needs the build folder, not a bundle"
)
needs_gpu = pytest.mark.skipif(not GPU, reason="needs a GPU, and ORTLANE_REQUIRE_GPU=1")


def run(*words, status=0, **env):
    done = subprocess.run(
        list(map(str, words)),
        env={name: str(value) for name, value in (ENVIRONMENT | env).items()},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=60,
        check=False,
    )
    assert done.returncode == status, done.stdout
    return done.stdout
