"""`pad` is refused, or gives the answers of the unpadded call."""

import contextlib
import os
from pathlib import Path

import numpy as np
import onnxruntime
import ortlane
import pytest
import random_padded_graphs
from generate import build
from padding_cases import EXACT, INEXACT, Case

PAD = {"T": [8, 16]}
MODELS = Path(os.environ.get("ORTLANE_MODELS", Path(__file__).parents[2] / "build/models"))
RANDOM_GRAPHS = int(os.environ.get("ORTLANE_RANDOM_GRAPHS", "300"))
PATIENCE_SECONDS = 20


def load(model, fills=None, pad=PAD, **options):
    return ortlane.Model(model, device="cpu", threads=1, pad=pad, pad_values=fills, **options)


def plain(model):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])


def usual_call(session, length, random, holes=True, rows=2):
    """With `holes` its mask hides some positions, but not the first."""
    visible = random.random((rows, length)) < (0.7 if holes else 1)
    visible[:, 0] = True
    feeds = {}
    for port in session.get_inputs():
        shape = [{"N": rows, "T": length}.get(size, size) for size in port.shape]
        feeds[port.name] = {
            "x": random.uniform(-1, 1, shape).astype("f"),
            "ids": random.integers(1, 20, shape),
            "mask": visible.astype(np.int64),
            "hide": ~visible,
            "added_mask": np.where(visible, 0, -1e9).astype("f"),
        }[port.name]
    return feeds


def unusual_calls(call):
    for name, value in call.items():
        changes = [np.zeros_like(value), np.ones_like(value), value[:1], value[:, ::-1]]
        if value.dtype == np.float32:
            changes += [value * 300, value * 1e28, value - 1e10]
            for special in (np.nan, np.inf, -np.inf):
                changes.append(value.copy())
                changes[-1][0, -1] = special
        elif name == "mask":
            changes += [-value, 1 - value, 2 * value]
        for changed in changes:
            yield call | {name: np.ascontiguousarray(changed)}


def agrees(got, wanted):
    scale = np.abs(wanted[np.isfinite(wanted)]).max(initial=1)
    return got.shape == wanted.shape and np.allclose(
        got, wanted, rtol=1e-3, atol=1e-4 * scale, equal_nan=True
    )


def wrong_calls(model, session, unusual=True):
    """Of those that plain ONNX Runtime runs."""
    random = np.random.default_rng(0)
    calls = [usual_call(session, length, random) for length in (1, 2, 5, 8, 11, 14, 17)]
    calls += [usual_call(session, length, random, holes=False) for length in (3, 9)]
    if unusual:
        calls += unusual_calls(calls[2])
    wrong = []
    for call in calls:
        try:
            [wanted] = session.run(None, call)
        except Exception:  # ONNX Runtime's errors have no closer base.
            continue
        if not agrees(model.run(call)["y"], wanted):
            wrong.append(call)
    return wrong


@pytest.mark.parametrize("name", EXACT)
def test_exact_padding_is_accepted_and_changes_no_answer(name):
    source = build(EXACT[name].text).SerializeToString()
    assert not wrong_calls(load(source, EXACT[name].fills), plain(source))


@pytest.mark.parametrize("name", EXACT)
def test_usual_calls_are_padded_and_so_share_a_batch(name):
    source = build(EXACT[name].text).SerializeToString()
    session, random = plain(source), np.random.default_rng(0)
    model = load(source, EXACT[name].fills, max_batch=4, max_delay=PATIENCE_SECONDS)
    calls = [usual_call(session, length, random, EXACT[name].takes_holes) for length in (3, 6)]
    for call, future in [(call, model.submit(call)) for call in calls]:
        assert agrees(future.result()["y"], session.run(None, call)[0])
    assert model.stats()["batches"] == 1


@pytest.mark.parametrize("name", INEXACT)
def test_inexact_padding_is_refused_at_the_node_where_it_leaks(name):
    words, case = INEXACT[name]
    source = build(case.text).SerializeToString()
    with pytest.raises(ortlane.Error, match=f"{words}.*assume_exact_padding") as refusal:
        load(source, case.fills)
    assert refusal.value.code == "unsupported"
    # A run that leaves a table fails, and is repeated unpadded.
    overruled = load(source, case.fills, assume_exact_padding=True)
    assert bool(wrong_calls(overruled, plain(source), unusual=False)) != ("table" in name)


@pytest.mark.parametrize("name", ["mask_of_the_lowest_float", "mask_over_small_features"])
def test_the_calls_that_run_unpadded_would_have_been_wrong(name):
    source = build(EXACT[name].text).SerializeToString()
    session = plain(source)
    assert wrong_calls(load(source, assume_exact_padding=True), session)
    assert not wrong_calls(load(source, max_batch=4), session)


@pytest.mark.parametrize("max_batch", [0, 4])
def test_a_call_that_fails_only_when_padded_runs_unpadded(max_batch):
    case = Case(
        "ones = Greater(ids, {-1}s) steps = Cast<to=7>(ones) at = CumSum(steps, {1}s)"
        " y = Gather(W{7,4}, at)",
        "int64[N,T] ids",
    )
    source = build(case.text).SerializeToString()
    model = load(source, max_batch=max_batch)
    assert not wrong_calls(model, plain(source))
    with pytest.raises(ortlane.Error, match="out of data bounds"):
        model.run({"ids": np.ones((1, 7), np.int64)})


def test_two_dimensions_are_padded_together():
    source = build(
        "(float[N,T,4] x, float[N,S,4] memory, int64[N,S] mask) => (float[] y) {"
        " t = Transpose<perm=[0,2,1]>(memory) s = MatMul(x, t) keys = Unsqueeze(mask, {1})"
        " on = Cast<to=9>(keys) b = Where(on, s, {-1e9}fs) p = Softmax(b) y = MatMul(p, memory) }"
    ).SerializeToString()
    session, random = plain(source), np.random.default_rng(0)
    model = load(source, pad={"T": [8], "S": [8]}, max_batch=2, max_delay=PATIENCE_SECONDS)
    calls = [
        {
            "x": random.standard_normal((1, queries, 4), "f"),
            "memory": random.standard_normal((1, keys, 4), "f"),
            "mask": np.ones((1, keys), np.int64),
        }
        for queries, keys in [(2, 7), (5, 3)]
    ]
    for call, future in [(call, model.submit(call)) for call in calls]:
        assert agrees(future.result()["y"], session.run(None, call)[0])
    assert model.stats()["batches"] == 1


def test_minilm_with_pooling_gives_the_unpadded_answer_for_any_mask():
    paths = [str(MODELS / name) for name in ("minilm.onnx", "pooling.onnx")]
    encoder, pooling = map(plain, paths)
    parts = [ortlane.Model(path, device="cpu") for path in paths]
    ids = np.array([[101, 7592, 2088, 999, 102]])
    with ortlane.Pipeline(parts, pad={"sequence_length": [16]}) as pipeline:
        for mask in np.array([[[1, 1, 1, 1, 1]], [[1, 0, 1, 0, 0]], [[0, 0, 1, 1, 1]]]):
            call = {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids}
            [hidden] = encoder.run(None, call)
            [wanted] = pooling.run(None, {"last_hidden_state": hidden, "attention_mask": mask})
            assert agrees(pipeline.run(call)["embedding"], wanted)
    hidden = {"input_ids": ids, "attention_mask": 0 * ids, "token_type_ids": 0 * ids}
    with load(paths[0], pad={"sequence_length": [16]}) as model:
        assert agrees(model.run(hidden)["last_hidden_state"], encoder.run(None, hidden)[0])


def test_no_random_graph_that_is_accepted_gives_another_answer():
    onnxruntime.set_default_logger_severity(4)
    accepted = []
    for seed in range(RANDOM_GRAPHS):
        graph = random_padded_graphs.grow(seed, build)
        source = graph.SerializeToString()
        fills = [{}, {}, {}, {"x": float("-inf")}, {"x": 1}, {"x": -500}][seed % 6]
        model = None
        with contextlib.suppress(ortlane.Error):
            model = load(source, fills)
        if model is not None:
            assert not wrong_calls(model, plain(source)), seed
            accepted.append({node.op_type for node in graph.graph.node})
    assert RANDOM_GRAPHS / 5 < len(accepted) < RANDOM_GRAPHS * 4 / 5
    assert sum({"Softmax", "MatMul"} <= operators for operators in accepted) > RANDOM_GRAPHS / 50
