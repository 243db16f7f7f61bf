"""The C API as programs meet it: the library's symbols, the installed package, and exit."""

import os
import re
import shlex
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from programs import BUILD, CMAKE, DEVICE, GPU, MODELS, ROOT, RUNTIME, needs_build_folder, run

HEADER = re.sub(r"/\*.*?\*/", "", (ROOT / "include/ortlane/ortlane.h").read_text(), flags=re.DOTALL)
FUNCTIONS = set(re.findall(r"\b(ortlane_\w+)\(", HEADER))
LIBRARY = BUILD / "lib/libortlane.so.0.2"
PUBLISHED = Path(os.environ.get("ORTLANE_MODELS", ROOT / "build/models")).resolve()
needs_minilm = pytest.mark.skipif(
    not (PUBLISHED / "minilm.txt").exists(), reason="needs `make build/models/minilm.txt`"
)


def scenario(name, *words, **env):
    return run(BUILD / "bin/c_scenarios", name, MODELS / "affine.onnx", DEVICE, *words, **env)


def test_the_shared_vectors_match_plain_onnx_runtime():
    cases = (BUILD / "vectors/manifest.txt").read_text().count("\ncase ")
    printed = run(BUILD / "bin/c_vectors", BUILD / "vectors", "manifest.txt", DEVICE)
    assert printed == f"{cases} cases match\n"


def test_handles_may_be_used_and_freed_during_exit():
    repeats = 8 if GPU else 100  # Starting CUDA takes a second.
    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(scenario, ["exit_with_work_queued"] * repeats)) == {""}


def test_an_exit_waits_for_calls_before_it_destroys_the_newest_static_objects():
    assert scenario("return_while_a_thread_calls") == ""


def test_a_runtime_can_be_chosen_after_the_search_has_failed():
    library = next(RUNTIME.glob("libonnxruntime.so*"))
    assert scenario("choose_runtime", library, ORTLANE_RUNTIME="/nowhere") == ""


@pytest.fixture
def shipped(tmp_path, monkeypatch):
    """A working folder that holds only a copy of the library."""
    folder = tmp_path / "lib"
    folder.mkdir()
    (folder / LIBRARY.name).write_bytes(LIBRARY.read_bytes())
    monkeypatch.chdir(folder)
    return folder


@pytest.mark.parametrize("place", [".", "../bin"])
def test_tuning_finds_its_worker_beside_the_library_or_in_bin(shipped, place):
    (shipped / place).mkdir(exist_ok=True)
    shutil.copy(BUILD / "bin/ortlane-worker", shipped / place)
    assert scenario("tune_as_a_daemon", LD_LIBRARY_PATH=".") == ""


def test_tuning_says_where_its_missing_worker_should_be(shipped):
    said = scenario("tune_as_a_daemon", LD_LIBRARY_PATH=".", status=1)
    assert "ortlane-worker is missing" in said
    assert str(shipped / "ortlane-worker") in said


def test_the_worker_refuses_to_be_started_by_hand():
    assert "Only ortlane itself" in run(BUILD / "bin/ortlane-worker", status=1)


def test_no_function_crashes_on_zeros():
    # Those that return an error and take a pointer.
    fallible = re.findall(r"ortlane_error\* (ortlane_\w+)\([^)]*\*", HEADER)
    program = f"""if True:
        import ctypes
        library = ctypes.CDLL({str(LIBRARY)!r})
        for name in {sorted(FUNCTIONS)}:
            function = getattr(library, name)
            function.restype = ctypes.c_void_p
            error = ctypes.c_void_p(function(*[None] * 10))
            if name in {fallible} and library.ortlane_error_code(error) != 1:
                print(name, "did not fail as an invalid argument")
    """
    assert len(fallible) > 50
    assert run(sys.executable, "-c", program) == ""


@needs_build_folder
def test_the_library_exports_its_api_and_nothing_else():
    listing = run("nm", "--dynamic", "--defined-only", "--demangle", LIBRARY)
    symbols = {line.split(maxsplit=2)[2] for line in listing.splitlines()}
    assert {name for name in symbols if name.startswith("ortlane_")} == FUNCTIONS

    headers = "".join(file.read_text() for file in (ROOT / "include/ortlane").glob("*.h"))
    public = set(re.findall(r"(?:class|struct) ORTLANE_API (\w+)", headers))
    public |= set(re.findall(r"^ORTLANE_API .*?(\w+)\(", headers, re.MULTILINE))
    allowed = rf"((typeinfo|typeinfo name|vtable) for )?ortlane::(detail::)?({'|'.join(public)})\b"
    assert {name for name in symbols - FUNCTIONS if not re.match(allowed, name)} == set()


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    run(CMAKE, "--install", BUILD, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved")


@needs_build_folder
@needs_minilm
def test_an_outside_c_project_runs_minilm_and_matches_plain_onnx_runtime(prefix, tmp_path):
    project = shutil.copytree(ROOT / "tests/process/c_consumer", tmp_path / "consumer")
    shutil.copy(ROOT / "tests/vectors/run.c", project)
    run(CMAKE, "-S", project, "-B", project / "build", f"-DCMAKE_PREFIX_PATH={prefix}")
    run(CMAKE, "--build", project / "build")
    assert run(project / "build/run", PUBLISHED, "minilm.txt", DEVICE) == "2 cases match\n"
    assert str(ROOT) not in run("ldd", project / "build/run")


@needs_build_folder
@pytest.mark.skipif(not shutil.which("pkg-config"), reason="needs pkg-config")
def test_pkg_config_has_the_flags(prefix, tmp_path):
    folder = next(prefix.glob("**/pkgconfig"))
    flags = shlex.split(run("pkg-config", "--cflags", "--libs", "ortlane", PKG_CONFIG_PATH=folder))
    run("cc", "-std=c99", ROOT / "examples/c/first_run.c", *flags, "-o", tmp_path / "first_run")
    printed = run(tmp_path / "first_run", MODELS / "affine.onnx", LD_LIBRARY_PATH=folder.parent)
    assert printed.startswith("3\n5\n7\n9\n")
