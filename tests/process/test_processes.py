"""Whole programs: how they start, fork and exit, the examples, and the installed package."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import onnxruntime
import pytest
from programs import (
    BUILD,
    CMAKE,
    DEVICE,
    GPU,
    MODELS,
    PLAIN_CUDA,
    ROOT,
    RUNTIME,
    needs_build_folder,
    needs_gpu,
    run,
)


def scenario(name, device=DEVICE, **options):
    return run(BUILD / "bin/scenarios", name, MODELS / "affine.onnx", device, **options)


def doctor(status=0, **env):
    found = json.loads(run(BUILD / "bin/ortlane", "doctor", "--json", status=status, **env))
    return found | {finding["subject"]: finding for finding in found["findings"]}


@pytest.mark.parametrize(
    "name", ["exit_with_statics", "exit_with_work_queued", "exit_from_another_thread"]
)
def test_exit_is_clean_and_silent(name):
    repeats = 16 if GPU else 100  # Starting CUDA takes a second.
    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(scenario, [name] * repeats)) == {""}


def test_a_forked_child_is_told_and_the_parent_carries_on():
    assert scenario("fork_after_load") == ""


@needs_gpu
def test_the_threads_cuda_context_is_left_as_it_was():
    assert scenario("leave_cuda_context_alone") == ""


@pytest.mark.parametrize(
    ("library", "words"),
    [
        ("/no/such/libonnxruntime.so", "No such file"),
        (BUILD / "lib/libtriple_op.so", "is not ONNX Runtime"),
        (BUILD / "lib/libold_runtime.so", "is version 1.17.3, and 1.24 or newer is needed"),
    ],
)
def test_a_bad_runtime_is_named_and_a_retry_works(library, words):
    assert words in scenario("exit_with_statics", "cpu", status=1, ORTLANE_RUNTIME=library)
    retry = scenario("retry_after_missing_runtime", ORTLANE_RUNTIME=library, GOOD_RUNTIME=RUNTIME)
    assert retry == ""


def test_without_a_runtime_doctor_says_where_it_looked_and_what_to_type(tmp_path):
    (tmp_path / "lib/python3.12/site-packages").mkdir(parents=True)
    empty = dict.fromkeys(["ORTLANE_RUNTIME", "PATH", "HOME", "CONDA_PREFIX"], "")
    found = doctor(status=1, VIRTUAL_ENV=tmp_path, LD_LIBRARY_PATH=BUILD / "lib", **empty)
    assert not found["cpu_works"]
    assert "pip install onnxruntime" in found["ONNX Runtime"]["detail"]
    assert str(tmp_path / "lib/python3.12/site-packages") in found["ONNX Runtime"]["detail"]


def test_doctor_runs_a_model_on_each_device():
    found = doctor()
    assert found["cpu_works"]
    assert onnxruntime.__version__ in found["ONNX Runtime"]["detail"]
    assert found["cuda_works"] or not GPU


def test_without_tensorrt_doctor_and_a_load_name_the_missing_library():
    finding = doctor()["TensorRT (optional)"]
    if finding["ok"]:
        pytest.skip("TensorRT is installed")
    assert "libnvinfer.so.10" in finding["detail"]
    words = ("run", MODELS / "affine.onnx", "--provider", "tensorrt", "--json")
    error = json.loads(run(BUILD / "bin/ortlane", *words, status=1))["error"]
    assert (error["code"], error["message"]) == ("unavailable", finding["detail"])


def test_cuda_with_no_visible_gpu_fails_and_auto_says_why_it_took_the_cpu():
    message = scenario("exit_with_statics", "cuda", status=1, CUDA_VISIBLE_DEVICES="-1")
    assert "NVIDIA driver" in message
    report = run(BUILD / "bin/first_run", MODELS / "affine.onnx", CUDA_VISIBLE_DEVICES="-1")
    assert "device     cpu" in report
    assert "chosen  " in report


@needs_gpu
def test_missing_cudnn_is_named_with_its_fix(tmp_path):
    """In an environment that has every NVIDIA package but that one."""
    packages = tmp_path / "lib/python3.12/site-packages"
    (packages / "onnxruntime").mkdir(parents=True)
    (packages / "nvidia").mkdir()
    (packages / "onnxruntime/capi").symlink_to(RUNTIME)
    installed = doctor()
    cudnn = Path(installed["libcudnn.so.9"]["detail"])
    if cudnn.parents[2].name != "nvidia":
        pytest.skip("cuDNN is the system's, and cannot be hidden")
    for package in set(cudnn.parents[2].iterdir()) - {cudnn.parents[1]}:
        (packages / "nvidia" / package.name).symlink_to(package)

    empty = dict.fromkeys(["ORTLANE_RUNTIME", "PATH", "HOME", "CONDA_PREFIX"], "")
    found = doctor(VIRTUAL_ENV=tmp_path, LD_LIBRARY_PATH=BUILD / "lib", **empty)
    if found["libcudnn.so.9"]["ok"]:
        pytest.skip("the system has a cuDNN too, which cannot be hidden")
    assert not found["cuda_works"]
    for words in ("libcudnn.so.9", "pip install", str(packages / "nvidia")):
        assert words in found["CUDA provider"]["detail"]


def test_the_drop_in_example_gives_each_image_its_own_answer():
    printed = run(
        BUILD / "bin/drop_in", MODELS / "convolutions.onnx", *["cuda"] * GPU, **PLAIN_CUDA
    )
    assert len({line.split()[2] for line in printed.splitlines() if line.startswith("image")}) == 10
    assert "8 replayed" in printed or not GPU


def test_the_adapter():
    assert "PASSED" in run(BUILD / "bin/adapter_tests", ORTLANE_TEST_MODELS=MODELS, **PLAIN_CUDA)


@needs_build_folder
def test_an_outside_project_finds_the_installed_package(tmp_path):
    run(CMAKE, "--install", BUILD, "--prefix", tmp_path / "first")
    prefix = (tmp_path / "first").rename(tmp_path / "moved prefix")
    project = shutil.copytree(ROOT / "tests/process/consumer", tmp_path / "consumer")
    shutil.copy(ROOT / "examples/cpp/first_run.cpp", project)
    run(CMAKE, "-S", project, "-B", project / "build", f"-DCMAKE_PREFIX_PATH={prefix}")
    run(CMAKE, "--build", project / "build")

    assert run(project / "build/first_run", MODELS / "affine.onnx").startswith("3\n5\n7\n9\n")
    assert "a small model runs" in run(prefix / "bin/ortlane", "doctor")
    assert str(ROOT) not in run("ldd", prefix / "bin/ortlane", project / "build/first_run")
