"""Runs the cases through `compiler_check`: in the interpreter, through NVRTC and on a GPU."""

import json
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import ortlane
import pytest
from compiler_cases import CASES, write_case
from decoder_cases import write_decoder_cases
from random_cases import write_random_case
from varying_cases import write_varying_case

BUILD = Path(os.environ.get("ORTLANE_BUILD", Path(__file__).parents[2] / "build/release"))
# The interpreter rounds after each node, and ONNX Runtime's CPU provider only after most.
LIMITS = {"float32": 2e-5, "float16": 4e-3, "bfloat16": 3e-2}
# Between them they have each kernel family, in each form that depends on the architecture.
FAMILIES = [
    "feed_forward_float32",
    "product_of_two_inputs_float16",
    "attention_that_replaces_nan_float16",
    "dynamically_quantised_product_float32",
    "layer_norm_of_a_sum_float16",
]
VARYING_FAMILIES = [
    "residual_block_float16",
    "encoder_layer_with_a_row_that_hides_every_key_float32",
    "tokens_of_all_rows_in_one_product_float32",
]
NEED_FIXED_SIZES = [
    "bilinear_resize",
    "causal_attention_with_grouped_and_rotated_heads",  # Its sample varies the number of heads.
    "lstm_backwards_over_some_steps",
    "movement_is_one_kernel",
]
WITH_MATRICES = [name for name in CASES if name.startswith(("feed_", "product", "matrix_"))]


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cases")
    return {name: write_case(name, folder) for name in CASES}


@pytest.fixture(scope="module")
def random_folders(tmp_path_factory):
    folder = tmp_path_factory.mktemp("random")
    return [write_random_case(seed, folder) for seed in range(500)]


@pytest.fixture(scope="module")
def varying_folders(tmp_path_factory, folders, random_folders):
    """The cases with further samples at other sizes, for programs with run-time sizes."""
    folder = tmp_path_factory.mktemp("varying")
    sources = [
        *(each for name, each in folders.items() if "bfloat16" not in name),
        *random_folders[:200],
    ]
    return {each.name: path for each in sources if (path := write_varying_case(each, folder))}


@pytest.fixture(scope="module")
def decoder_folders(tmp_path_factory):
    return write_decoder_cases(tmp_path_factory.mktemp("decoders"))


def check(folders, *flags):
    """The results by case. Several processes share the cases, since a CUDA fault ends one."""

    def run(share):
        command = [BUILD / "bin/compiler_check", *flags, *share]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout

    count = min(os.cpu_count(), len(folders))
    with ThreadPoolExecutor(count) as pool:
        lines = "".join(pool.map(run, (folders[first::count] for first in range(count))))
    return {result["case"]: result for result in map(json.loads, lines.splitlines())}


@pytest.fixture(scope="module")
def interpreted(folders):
    return check(list(folders.values()))


@pytest.fixture(scope="module")
def gpu(folders):
    try:
        ortlane.Model(next(iter(folders.values())) / "model.onnx", device="cuda").close()
    except ortlane.Error as error:
        if error.code != "unavailable" or os.environ.get("ORTLANE_REQUIRE_GPU"):
            raise
        pytest.skip("It needs a GPU.")


@pytest.fixture(scope="module")
def on_gpu(gpu, folders):
    tilings = os.environ.get("ORTLANE_TILINGS", "4")
    without_tf32 = [folder for name, folder in folders.items() if name.endswith("_float32")]
    checks = [
        (list(folders.values()), "--gpu", f"--tilings={tilings}"),
        (without_tf32, "--gpu", "--fp32", "--tilings=1"),
        ([folders[name] for name in WITH_MATRICES], "--gpu", "--in-place"),
    ]
    # Side by side, since each ends with one core interpreting a case of the libraries' size.
    with ThreadPoolExecutor(len(checks)) as pool:
        return list(pool.map(lambda arguments: check(*arguments), checks))


@pytest.mark.parametrize("name", CASES)
def test_the_program_gives_the_graphs_answer(interpreted, name):
    result = interpreted[name]
    assert result["faults"] == []
    assert result["left"] == []
    assert max(result["errors"].values()) <= LIMITS[name.rpartition("_")[2]]


@pytest.mark.parametrize("name", CASES)
def test_the_graph_becomes_few_kernels(interpreted, name):
    assert 0 < len(interpreted[name]["kernels"]) <= CASES[name].kernels


def test_random_graphs_keep_their_answers(random_folders):
    for name, result in check(random_folders).items():
        assert result["faults"] == [], name
        assert max(result["errors"].values()) <= LIMITS[name.rpartition("_")[2]], name


@pytest.mark.parametrize("requests", [1, 4])
def test_one_program_gives_the_answers_at_several_sizes(varying_folders, requests):
    results = check(list(varying_folders.values()), f"--requests={requests}")
    for name, result in results.items():
        assert result["faults"] == [], name
        if not result["left"]:
            assert max(result["errors"].values()) <= LIMITS[name.rpartition("_")[2]], name
    refused = {name.rpartition("_")[0] for name in CASES if results.get(name, {}).get("left")}
    assert refused == set(NEED_FIXED_SIZES)
    served = [result.get("served", 0) for result in results.values()]
    assert sum(count > 2 for count in served) > 0.8 * len(served)


@pytest.mark.parametrize("requests", [1, 4])
def test_a_decoders_step_appends_to_its_cache(decoder_folders, requests):
    for name, result in check(decoder_folders, f"--requests={requests}").items():
        assert result["faults"] == []
        assert result["appends"] == 4
        assert result["served"] == 5
        assert result["kernels"].count("CopyEarlier") == 1
        assert max(result["errors"].values()) <= LIMITS[name.rpartition("_")[2]]


@pytest.mark.parametrize(("requests", "architecture"), [(1, 75), (4, 90)])
def test_run_time_sizes_compile_in_each_family(
    varying_folders, decoder_folders, requests, architecture
):
    chosen = [*(varying_folders[name] for name in VARYING_FAMILIES), decoder_folders[0]]
    flags = f"--nvrtc={architecture}", "--tilings=1", f"--requests={requests}"
    for result in check(chosen, *flags).values():
        assert result["faults"] == []
        assert result["candidates"]


def test_without_tf32_attention_is_spelled_out(folders):
    name = "long_attention_with_a_position_bias_float32"
    result = check([folders[name]], "--fp32")[name]
    assert "Attention" not in result["kernels"]
    assert max(result["errors"].values()) <= LIMITS["float32"]


def test_weights_may_stay_where_they_lie(folders):
    names = [name for name in WITH_MATRICES if "libraries" not in name]
    for name, result in check([folders[name] for name in names], "--in-place").items():
        assert max(result["errors"].values()) <= LIMITS[name.rpartition("_")[2]]
    flags = "--in-place", "--nvrtc=75,90", "--tilings=1"
    results = check([folders["feed_forward_float16"], folders["feed_forward_float32"]], *flags)
    assert [result["faults"] for result in results.values()] == [[], []]


def test_each_family_compiles_for_each_architecture(folders):
    results = check([folders[name] for name in FAMILIES], "--nvrtc=all", "--tilings=1")
    for result in results.values():
        assert result["faults"] == []
        assert result["candidates"]


def test_hoppers_own_forms_compile(folders):
    names = ["product_of_many_tiles_float16", "deep_convolution_with_few_pixels_float32"]
    results = check([folders[name] for name in names], "--nvrtc=90")
    assert [result["faults"] for result in results.values()] == [[], []]
    labels = [label for result in results.values() for label in result["candidates"]]
    assert any(label.startswith("wgmma") for label in labels)
    assert any("split" in label and "split 1" not in label for label in labels)


@pytest.mark.parametrize("name", CASES)
def test_each_candidate_on_a_gpu_agrees_with_the_interpreter(on_gpu, name):
    for results in on_gpu:
        if name in results:
            assert results[name]["faults"] == []
            assert results[name]["candidates"]


def test_random_graphs_on_a_gpu_agree_with_the_interpreter(gpu, random_folders):
    results = check(random_folders[:100], "--gpu", "--tilings=2")
    assert {name: each["faults"] for name, each in results.items() if each["faults"]} == {}


@pytest.mark.parametrize(("requests", "first"), [(1, 0), (4, 1)])
def test_run_time_sizes_on_a_gpu_agree_with_the_interpreter(
    gpu, varying_folders, decoder_folders, requests, first
):
    chosen = [*list(varying_folders.values())[first:120:2], *decoder_folders]
    results = check(chosen, "--gpu", "--tilings=2", f"--requests={requests}")
    assert {name: each["faults"] for name, each in results.items() if each["faults"]} == {}
