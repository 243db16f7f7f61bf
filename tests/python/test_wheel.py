"""What a user gets from `pip install`. It needs a package index. Deselect with `-m "not wheel"`."""

import os
import shutil
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest
from python_support import AFFINE, build

pytestmark = [pytest.mark.wheel, pytest.mark.timeout(1800)]

ROOT = Path(__file__).parents[2]
BUILD = Path(os.environ.get("ORTLANE_BUILD", ROOT / "build/release")).resolve()
LOAD = "import ortlane; print(ortlane.Model('affine.onnx').run({'x': [[1] * 4]})['y'])"


def run(*command: str | Path, cwd: Path, status: int = 0) -> str:
    hints = ("PYTHONPATH", "VIRTUAL_ENV", "CONDA_PREFIX", "ORTLANE_RUNTIME", "LD_LIBRARY_PATH")
    done = subprocess.run(
        command,
        cwd=cwd,
        env={name: value for name, value in os.environ.items() if name not in hints},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert done.returncode == status, done.stdout
    return done.stdout.strip()


@pytest.fixture(scope="module")
def wheel(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """Built by way of the sdist. Its build folder, with the dependencies, is gone afterwards."""
    folder = tmp_path_factory.mktemp("wheel")
    python = os.environ.get("ORTLANE_WHEEL_PYTHON", sys.executable)
    run(python, "-m", "venv", "builder", cwd=folder)
    run("builder/bin/pip", "install", "build", cwd=folder)
    # What is tested here is the packaging, so only the extension is compiled again.
    launcher = ROOT / "tests/python/reuse-object.sh"
    reusing = ["env", f"CMAKE_CXX_COMPILER_LAUNCHER={launcher}", f"REUSED_BUILD={BUILD}"]
    quickly = "--config-setting=cmake.define.CMAKE_CXX_FLAGS_RELEASE=-O0"
    run(
        *reusing, "builder/bin/python", "-m", "build", quickly, "--outdir", folder, ROOT, cwd=folder
    )
    shutil.rmtree(folder / "builder")
    (built,) = folder.glob("*.whl")
    return built


def test_the_sdist_has_every_source_of_the_reused_objects(wheel: Path) -> None:
    (sdist,) = wheel.parent.glob("*.tar.gz")
    with tarfile.open(sdist) as archive:
        names = {name.partition("/")[2] for name in archive.getnames()}
    files = [file for top in ("include", "src", "cli") for file in (ROOT / top).rglob("*.*")]
    assert files
    assert {file.relative_to(ROOT).as_posix() for file in files} <= names


def test_the_wheel_has_types_and_nothing_for_cpp_builds(wheel: Path) -> None:
    names = zipfile.ZipFile(wheel).namelist()
    assert {"ortlane/py.typed", "ortlane/_core.pyi", "ortlane/bin/ortlane"} <= set(names)
    assert "ortlane/bin/ortlane-worker" in names
    assert [name for name in names if name.endswith((".h", ".hpp", ".cmake", ".a"))] == []
    assert len([name for name in names if "libortlane" in name]) == 1


def test_the_wheel_works_in_a_bare_environment(wheel: Path, tmp_path: Path) -> None:
    (tmp_path / "affine.onnx").write_bytes(build(AFFINE))
    (tmp_path / "x.json").write_text("[[1, 1, 1, 1]]")
    python = os.environ.get("ORTLANE_WHEEL_PYTHON", sys.executable)
    run(python, "-m", "venv", "bare", cwd=tmp_path)
    run("bare/bin/pip", "install", wheel, cwd=tmp_path)
    assert "pip install onnxruntime" in run("bare/bin/python", "-c", LOAD, cwd=tmp_path, status=1)

    run("bare/bin/pip", "install", f"{wheel}[cpu]", cwd=tmp_path)
    assert run("bare/bin/python", "-c", LOAD, cwd=tmp_path) == "[[1. 2. 3. 4.]]"
    version = run(
        "bare/bin/python", "-c", "import ortlane; print(ortlane.__version__)", cwd=tmp_path
    )
    assert wheel.name.startswith(f"ortlane-{version}-")

    run("bare/bin/ortlane", "run", "affine.onnx", "-i", "x=x.json", "-o", "out.npz", cwd=tmp_path)
    read = "import numpy; print(numpy.load('out.npz')['y'])"
    assert run("bare/bin/python", "-c", read, cwd=tmp_path) == "[[1. 2. 3. 4.]]"
    assert str(tmp_path / "bare") in run("bare/bin/ortlane", "doctor", cwd=tmp_path)
