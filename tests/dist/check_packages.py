"""Installs each package of dist/ as a user would, and runs minilm. `make test-dist` runs this.

Its name keeps it out of `make test`. It prints how long each install takes, with empty caches.
"""

import os
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
import time
import zipfile
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import tomllib

HERE = Path(__file__).parent.resolve()
ROOT = HERE.parents[1]
DIST = ROOT / "dist"
BUILD = ROOT / "build/dist"
MODELS = ROOT / "build/models"
MINILM = MODELS / "minilm.onnx"
VERSION = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
NAME = f"ortlane-{VERSION}"
RUNTIME = Path(onnxruntime.__file__).parent / "capi"
# What would lead a program to the checkout's build, or to its packages.
HINTS = re.compile(r"ORTLANE_(?!CONDA).*|PYTHONPATH|VIRTUAL_ENV|CONDA_PREFIX|LD_LIBRARY_PATH")
COMPILERS = re.compile(r"(.*-)?(cc|gcc|c\+\+|g\+\+|clang(\+\+)?|c89|c99|as|ld.*|cmake)(-\d+)?")


def run(*words, cwd, **settings):
    environment = {name: text for name, text in os.environ.items() if not HINTS.fullmatch(name)}
    environment |= {"ORTLANE_CACHE_DIR": cwd / "cache", **settings}
    done = subprocess.run(
        words, cwd=cwd, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
    assert done.returncode == 0, done.stdout
    return done.stdout


def install(what, *words, **settings):
    start = time.monotonic()
    run(*words, **settings)
    print(f"\n{what}: {time.monotonic() - start:.1f} s")


@pytest.fixture(scope="module")
def case(tmp_path_factory):
    """The sentence of minilm.cpp, with plain ONNX Runtime's answer."""
    ids = np.array([[101, 7592, 2088, 102]], np.int64)
    inputs = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
    session = onnxruntime.InferenceSession(MINILM, providers=["CPUExecutionProvider"])
    file = tmp_path_factory.mktemp("case") / "case.npz"
    np.savez(file, **inputs, last_hidden_state=session.run(None, inputs)[0])
    return file


@pytest.fixture(scope="module")
def no_compiler(tmp_path_factory):
    """A PATH with all of this one's programs but those that build native code."""
    folder = tmp_path_factory.mktemp("bin")
    for entry in map(Path, os.get_exec_path()):
        for program in entry.glob("*"):
            link = folder / program.name
            if not COMPILERS.fullmatch(program.name) and not link.is_symlink():
                link.symlink_to(program)
    return str(folder)


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("archive")
    name = f"{NAME}-linux-x86_64"
    install("The archive", "tar", "-xf", DIST / f"{name}.tar.gz", cwd=folder)
    return (folder / name).rename(folder / "moved")


def check_python_package(folder, case, **settings):
    printed = run("env/bin/python", HERE / "minilm.py", MINILM, case, cwd=folder, **settings)
    assert f"minilm matches, with {folder}/env" in printed
    wanted = dict(np.load(case))
    np.savez(folder / "in.npz", **{name: wanted[name] for name in list(wanted)[:-1]})
    run("env/bin/ortlane", "run", MINILM, "-i", "in.npz", "-o", "out.npz", cwd=folder, **settings)
    got = np.load(folder / "out.npz")["last_hidden_state"]
    np.testing.assert_allclose(got, wanted["last_hidden_state"], atol=1e-4)


@pytest.mark.parametrize(
    ("python", "tag"),
    [("3.10", "cp310"), ("3.11", "cp311"), ("3.12", "abi3"), ("3.14", "abi3")],
)
def test_a_linux_wheel_needs_no_compiler(python, tag, case, no_compiler, tmp_path):
    (wheel,) = DIST.glob(f"{NAME}-*-{tag}-manylinux_2_28_x86_64.whl")
    run(BUILD / f"python{python}/bin/python", "-m", "venv", "env", cwd=tmp_path)
    # ONNX Runtime has no wheel for Python 3.10, but its library serves any.
    extra, runtime = ("", {"ORTLANE_RUNTIME": RUNTIME}) if python == "3.10" else ("[cpu]", {})
    pip = ["env/bin/pip", "install", "--no-cache-dir", f"{wheel}{extra}"]
    install(f"The wheel{extra} on Python {python}", *pip, cwd=tmp_path, PATH=no_compiler)
    check_python_package(tmp_path, case, PATH=no_compiler, **runtime)


def test_cmake_finds_the_archive_for_c(prefix, tmp_path):
    shutil.copy(ROOT / "tests/process/c_consumer/CMakeLists.txt", tmp_path)
    shutil.copy(ROOT / "tests/vectors/run.c", tmp_path)
    run("cmake", "-S", ".", "-B", "build", f"-DCMAKE_PREFIX_PATH={prefix}", cwd=tmp_path)
    run("cmake", "--build", "build", cwd=tmp_path)
    printed = run("build/run", MODELS, "minilm.txt", "cpu", cwd=tmp_path, ORTLANE_RUNTIME=RUNTIME)
    assert printed == "2 cases match\n"


@pytest.mark.parametrize("system", ["this", "oldest"])
def test_pkg_config_finds_the_archive_for_cpp(system, prefix, case, tmp_path):
    compiler, loader, folders = "c++", [], [prefix / "lib"]
    if system == "oldest":
        glibc = BUILD / "gcc/x86_64-conda-linux-gnu/sysroot/lib64"
        compiler = BUILD / "gcc/bin/x86_64-conda-linux-gnu-g++"
        folders += [glibc, BUILD / "gcc/oldest/lib"]
        loader = [glibc / "ld-2.28.so", "--library-path", ":".join(map(str, folders))]
    found = {"PKG_CONFIG_PATH": prefix / "lib/pkgconfig"}
    flags = run("pkg-config", "--cflags", "--libs", "ortlane", cwd=tmp_path, **found).split()
    flags += ["-pthread", f"-Wl,-rpath,{prefix}/lib"]
    run(compiler, "-std=c++20", HERE / "minilm.cpp", *flags, "-o", "minilm", cwd=tmp_path)
    printed = run(*loader, "./minilm", MINILM, cwd=tmp_path, ORTLANE_RUNTIME=RUNTIME)
    wanted = np.load(case)["last_hidden_state"].ravel()
    np.testing.assert_allclose(np.array(printed.split(), float), wanted, atol=1e-4)


def test_nothing_in_the_archive_looks_for_files_in_the_checkout(prefix, tmp_path):
    programs = [*prefix.glob("bin/*"), *prefix.glob("lib/**/*.so*")]
    assert str(ROOT) not in run("readelf", "--dynamic", *programs, cwd=tmp_path)
    for file in [*prefix.glob("**/*.cmake"), *prefix.glob("**/*.pc")]:
        assert str(ROOT) not in file.read_text(), file
    printed = run(prefix / "bin/ortlane", "doctor", cwd=tmp_path, ORTLANE_RUNTIME=RUNTIME)
    assert "a small model runs" in printed


def test_the_jar_needs_no_compiler_of_native_code(no_compiler, tmp_path):
    maven = ["mvn", "--batch-mode", "--quiet", f"-Dmaven.repo.local={tmp_path}/repository"]
    files = [f"-Dfile={DIST / NAME}.jar", f"-DpomFile={DIST / NAME}.pom"]
    install("The jar", *maven, "install:install-file", *files, cwd=tmp_path, PATH=no_compiler)
    project = shutil.copytree(ROOT / "bindings/java/src/test/consumer", tmp_path / "consumer")
    words = [*maven, f"-Dminilm={MINILM}", "test"]
    install("A Maven project's downloads, build and run", *words, cwd=project, PATH=no_compiler)


def test_the_jar_has_its_sources_and_javadoc():
    assert "ortlane/Model.java" in zipfile.ZipFile(DIST / f"{NAME}-sources.jar").namelist()
    assert "ortlane/ortlane/Model.html" in zipfile.ZipFile(DIST / f"{NAME}-javadoc.jar").namelist()


def test_the_crates_link_the_archive(prefix, tmp_path):
    for crate in DIST.glob("*.crate"):
        run("tar", "-xf", crate, cwd=tmp_path)
    (tmp_path / "src").mkdir()
    shutil.copy(ROOT / "bindings/rust/ortlane/tests/outside/manifest.rs", tmp_path / "src")
    (tmp_path / "src/main.rs").write_text("""mod manifest;
        fn main() {
            let file = std::path::PathBuf::from(std::env::args().nth(1).unwrap());
            println!("{} cases agree", manifest::check(&file, &ortlane::Options::new()));
        }""")
    (tmp_path / "Cargo.toml").write_text(f"""
        package = {{ name = "app", edition = "2024" }}
        dependencies.ortlane.path = "{NAME}"
        patch.crates-io.ortlane-sys.path = "ortlane-sys-{VERSION}"
        """)
    # The Rust that `make dist` fetched, if the system's would not do.
    path = [*map(str, ROOT.glob("build/rust/*/bin")), *os.get_exec_path()]
    settings = {"cwd": tmp_path, "PATH": os.pathsep.join(path), "ORTLANE_LIB_DIR": prefix / "lib"}
    install("The crates, with a program's build", "cargo", "build", **settings)
    printed = run("target/debug/app", MODELS / "minilm.txt", cwd=tmp_path, ORTLANE_RUNTIME=RUNTIME)
    assert "2 cases agree" in printed


def test_the_sdist_has_the_sources_and_no_build_products():
    with tarfile.open(DIST / f"{NAME}.tar.gz") as sdist:
        names = {name.partition("/")[2] for name in sdist.getnames()}
    assert {"CMakeLists.txt", "src/api/model.cpp", "scripts/dist/pack.py"} <= names
    assert not any(name.startswith(("build/", "dist/", ".venv")) for name in names)


def test_a_git_url_builds_the_last_commit(case, tmp_path):
    run(BUILD / "python3.12/bin/python", "-m", "venv", "env", cwd=tmp_path)
    quickly = "--config-settings=cmake.define.CMAKE_CXX_FLAGS_RELEASE=-O0"
    pip = ["env/bin/pip", "install", "--no-cache-dir", quickly]
    install("A git URL, unoptimised", *pip, f"ortlane[cpu] @ git+{ROOT.as_uri()}", cwd=tmp_path)
    check_python_package(tmp_path, case)


@pytest.mark.timeout(900)
def test_the_windows_wheel_runs_under_wine(case):
    (wheel,) = DIST.glob(f"{NAME}-*-win_amd64.whl")
    # Wine sees only the checkout, and has no network.
    with tempfile.TemporaryDirectory(dir=BUILD) as name:
        folder, wine = Path(name), ROOT / "tests/windows/wine.sh"
        shutil.copy(case, folder)
        base = ROOT / "build/windows/python/python.exe"
        run(wine, base, "-m", "venv", "--without-pip", "env", cwd=folder)
        # pip itself hangs under Wine, so this machine's pip installs for it.
        target = ["--platform=win_amd64", "--python-version=3.12", "--only-binary=:all:"]
        pip = [sys.executable, "-m", "pip", "install", "--no-compile", *target]
        run(*pip, "--target=env/Lib/site-packages", f"{wheel}[cpu]", cwd=folder)
        python = [wine, "env/Scripts/python.exe"]
        printed = run(*python, HERE / "minilm.py", MINILM, "case.npz", cwd=folder)
        assert re.search(r"minilm matches, with .*\\env\\", printed)
        assert "a small model runs" in run(*python, "-m", "ortlane", "doctor", cwd=folder)
