"""Builds the packages into dist/. `make dist` sets up the compilers and Pythons, and calls this.

Usage: pack.py linux PYTHON_VERSION...   a wheel for each Python, and the C and C++ archive
       pack.py windows                   the same, for the stable ABI of the Python that runs this
       pack.py jar                       the jars, with the library of each archive
       pack.py sources                   the sdist and the crates

A system has one build folder, so its library is compiled once for all of its packages.
"""

import importlib.metadata
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import tomllib

ROOT = Path(__file__).parents[2].resolve()
DIST = ROOT / "dist"
BUILD = ROOT / "build/dist"
STAGE = BUILD / "stage"
WINDOWS = ROOT / "build/windows"
VERSION = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
NAME = f"ortlane-{VERSION}"
MANYLINUX = "manylinux_2_28_x86_64"
# Java's name for each system, and what the jar takes from that system's archive.
JAR_FILES = {
    "linux": ("Linux-amd64", ["lib/libortlane.so", "bin/ortlane-worker"]),
    "windows": ("Windows-amd64", ["bin/ortlane.dll", "bin/ortlane-worker.exe", "bin/lib*-*.dll"]),
}


def run(*command: str | Path) -> None:
    # auditwheel needs patchelf, which lies beside this interpreter.
    path = f"{os.environ['PATH']}{os.pathsep}{Path(sys.executable).parent}"
    subprocess.run(command, cwd=ROOT, env=os.environ | {"PATH": path}, check=True)


def prefix_of(system: str) -> Path:
    return STAGE / f"{NAME}-{system}-x86_64"


def copy_licenses(folder: Path) -> None:
    """ortlane's licence, and those of the libraries that its programs contain or bring along."""
    folder.mkdir(parents=True, exist_ok=True)
    shutil.copy(ROOT / "LICENSE", folder)
    shutil.copytree(BUILD / "gcc/share/licenses/gcc", folder / "gcc")
    nanobind = importlib.metadata.distribution("nanobind")
    (folder / "nanobind").mkdir()
    (folder / "nanobind/LICENSE").write_text(nanobind.read_text("licenses/LICENSE") or "")
    records = [*BUILD.glob("deps/*/conda-meta/*.json"), *WINDOWS.glob("mingw/conda-meta/mingw-*")]
    for record in records:
        package = json.loads(record.read_text())
        unpacked = Path(package["extracted_package_dir"])
        if not unpacked.exists():
            sys.exit(f"The licence of {package['name']} is gone. Remove {record.parents[1]}.")
        licenses = unpacked / "info/licenses"
        if licenses.exists():
            # ONNX Runtime's package lists its own dependencies there, which we do not ship.
            ignore = shutil.ignore_patterns("build-ci")
            shutil.copytree(licenses, folder / package["name"], ignore=ignore, dirs_exist_ok=True)


def build_wheel(system: str, python: Path, folder: Path, settings: dict[str, str | Path]) -> Path:
    """Builds a wheel in `folder` as pip would, and adds the licences."""
    settings = settings | {
        "build-dir": BUILD / system,
        "cmake.define.ORTLANE_DEPS_DIR": BUILD / "deps",
    }
    options = [f"--config-setting={name}={value}" for name, value in settings.items()]
    run(python, "-m", "build", "--wheel", "--no-isolation", "--outdir", folder, *options)
    (wheel,) = folder.glob("*.whl")
    run(sys.executable, "-m", "wheel", "unpack", "--dest", folder, wheel)
    copy_licenses(folder / NAME / f"{NAME}.dist-info/licenses")
    run(sys.executable, "-m", "wheel", "pack", "--dest-dir", folder, folder / NAME)
    return wheel


def pack_archive(system: str, archive_format: str) -> None:
    prefix = prefix_of(system)
    shutil.rmtree(prefix, ignore_errors=True)
    without_python = "--component=Unspecified"
    run("cmake", "--install", BUILD / system, "--prefix", prefix, "--strip", without_python)
    copy_licenses(prefix / "share/licenses/ortlane")
    shutil.make_archive(str(DIST / prefix.name), archive_format, STAGE, prefix.name, owner="root")


def pack_linux(*versions: str) -> None:
    settings: dict[str, str | Path] = {
        "cmake.toolchain-file": ROOT / "cmake/manylinux-toolchain.cmake"
    }
    for version in versions:
        with tempfile.TemporaryDirectory() as folder:
            python = BUILD / f"python{version}/bin/python"
            wheel = build_wheel("linux", python, Path(folder), settings)
            policy = ["--plat", MANYLINUX, "--only-plat"]
            run(sys.executable, "-m", "auditwheel", "repair", *policy, "--wheel-dir", DIST, wheel)
    pack_archive("linux", "gztar")


def pack_windows() -> None:
    settings: dict[str, str | Path] = {
        "cmake.toolchain-file": ROOT / "cmake/mingw-toolchain.cmake",
        "cmake.define.CMAKE_PREFIX_PATH": WINDOWS / "libraries",
        "cmake.define.ORTLANE_TARGET_PYTHON": WINDOWS / "python",
        "wheel.tags": "cp312-abi3-win_amd64",
    }
    with tempfile.TemporaryDirectory() as folder:
        shutil.copy(build_wheel("windows", Path(sys.executable), Path(folder), settings), DIST)
    pack_archive("windows", "zip")


def pack_jar() -> None:
    java = STAGE / "java"
    shutil.rmtree(java, ignore_errors=True)
    copy_licenses(java / "resources/META-INF/licenses")
    for system, (platform, patterns) in JAR_FILES.items():
        native = java / "resources/ortlane/native" / platform
        for pattern in patterns:
            for file in prefix_of(system).glob(pattern):
                native.mkdir(parents=True, exist_ok=True)
                shutil.copy(file, native)
    maven = ["bindings/java/with-tools.sh", "mvn", "--batch-mode", "--quiet", "-f", "bindings/java"]
    folders = [f"-Dortlane.java={java}", f"-Dmaven.repo.local={ROOT}/build/java/repository"]
    run(*maven, *folders, "-Pdist", "-Dmaven.test.skip", "package", "source:jar", "javadoc:jar")
    for part in ("", "-sources", "-javadoc"):
        shutil.copy(java / f"target/ortlane{part}.jar", DIST / f"{NAME}{part}.jar")
    shutil.copy(ROOT / "bindings/java/pom.xml", DIST / f"{NAME}.pom")


def pack_sources() -> None:
    run(sys.executable, "-m", "build", "--sdist", "--no-isolation", "--outdir", DIST)
    # To verify the crates, or to lock their dependencies, cargo would need ortlane-sys published.
    flags = ["--quiet", "--allow-dirty", "--no-verify", "--exclude-lockfile"]
    run("bindings/rust/scripts/cargo.sh", "package", *flags, "--target-dir", STAGE / "rust")
    for crate in STAGE.glob("rust/package/*.crate"):
        shutil.copy(crate, DIST)


if __name__ == "__main__":
    DIST.mkdir(exist_ok=True)
    match sys.argv[1:]:
        case ["linux", *pythons] if pythons:
            pack_linux(*pythons)
        case ["windows"]:
            pack_windows()
        case ["jar"]:
            pack_jar()
        case ["sources"]:
            pack_sources()
        case _:
            sys.exit(__doc__)
