"""`ortlane.InferenceSession` answers as `onnxruntime.InferenceSession` does."""

import gc
import queue
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import ortlane
import pytest
from onnxruntime import OrtValue
from onnxruntime.capi import _pybind_state as native
from ortlane.dropin import FallbackWarning

from .models import AFFINE, assert_same, assert_serves, build, identity, overridable, rows

CLASSIFIER = """
    classify (float[n, 3] x) => (seq(map(int64, float)) scores, float[n, 3] y) {
        scores = ai.onnx.ml.ZipMap<classlabels_int64s = [7, 8, 9]>(x)
        y = Neg(x)
    }"""
TO_FLOAT8 = "narrow (float[n, 3] x) => (float8e4m3fn[n, 3] y) { y = Cast<to = 17>(x) }"


def both(model):
    return ortlane.InferenceSession(model), onnxruntime.InferenceSession(model)


def test_each_call_gets_its_own_answer(session, stock, device):
    assert_serves(session, stock)
    assert (session.stats()["graph_replays"] > 0) == (device == "cuda")


@pytest.mark.parametrize("form", [str, Path, lambda path: Path(path).read_bytes()])
def test_loads_from_a_string_a_path_or_bytes(form, path, stock):
    session = ortlane.InferenceSession(form(path))
    assert session._model_path == onnxruntime.InferenceSession(form(path))._model_path
    assert_serves(session, stock)


@pytest.mark.parametrize("names", [None, [], ["negated"], ("negated", "y"), ["y", "negated", "y"]])
def test_results_come_in_the_order_asked_for(names, session, stock):
    feed = {"x": rows(1)}
    assert_same(session.run(names, feed), stock.run(names, feed))
    assert session.stats()["batches"] == 1
    assert session.stats()["failed_requests"] == 0


@pytest.mark.parametrize(
    ("model", "value"),
    [
        (identity("float[a, b]"), [[1, 2.5]]),
        (identity("float[a, b]"), list(rows(2))),
        (identity("float[a, b]"), rows(3).T),
        (identity("float[a, b]"), OrtValue.ortvalue_from_numpy(rows(4))),
        (identity("int64[a]"), [1.5, 2]),
        (identity("bool[a]"), [True, 0]),
        (identity("string[a]"), ["", "é"]),
        (identity("string[a]"), np.array(["one", "二"])),
        (identity("string[a]"), np.array([1, "a"], object)),
        (identity("string[a]"), np.array([b"ab", b"c"], "V2")),
        (identity("seq(float[a, b])"), [rows(5), rows(6, 4)]),
        (identity("optional(float[a, b])"), rows(7)),
        (identity("optional(float[a, b])"), None),
        (build(CLASSIFIER), rows(8)),
        (build(TO_FLOAT8), rows(9)),
    ],
    ids=lambda item: type(item).__name__,
)
def test_values_go_in_and_come_out_with_orts_types(model, value):
    session, stock = both(model)
    assert_same(session.run(None, {"x": value}), stock.run(None, {"x": value}))
    assert session.stats()["requests"] == 1


def test_a_call_may_override_an_initializer():
    session, stock = both(overridable())
    feed = {"x": rows(0), "w": np.float32([5, 6, 7])}
    assert_same(session.run(None, feed), stock.run(None, feed))
    assert_serves(session, stock)


@pytest.mark.parametrize(
    "model",
    [overridable(), build(CLASSIFIER), identity("float[2, ?, n]"), identity("optional(int8[2])")],
    ids=["overridable", "maps", "open_dimensions", "optional"],
)
@pytest.mark.parametrize("getter", ["get_inputs", "get_outputs", "get_overridable_initializers"])
def test_ports_are_described_in_orts_words(model, getter):
    ours, theirs = ([str(port) for port in getattr(side, getter)()] for side in both(model))
    assert ours == theirs


def test_editing_a_shape_does_not_change_the_port(session):
    session.get_inputs()[0].shape[0] = 1
    assert session.get_inputs()[0].shape == ["batch", 3]


def test_metadata_is_orts():
    model = onnx.load_from_string(build(AFFINE))
    model.producer_name, model.domain, model.model_version = "maker", "org.example", 7
    model.doc_string, model.graph.doc_string = "of the model", "of the graph"
    onnx.helper.set_model_props(model, {"character": "a\n二"})
    ours, theirs = (side.get_modelmeta() for side in both(model.SerializeToString()))
    fields = [name for name in dir(theirs) if not name.startswith("_")]
    assert [getattr(ours, name) for name in fields] == [getattr(theirs, name) for name in fields]


def test_the_small_methods_need_no_second_load(path, stock):
    session = ortlane.InferenceSession(path)
    for name in "end_profiling", "get_profiling_start_time_ns", "get_provider_options":
        assert getattr(session, name)() == getattr(stock, name)()
    session.set_ep_dynamic_options({"ep.dynamic.workload_type": "Efficient"})
    session.disable_fallback()
    session.enable_fallback()
    assert isinstance(session.get_session_options(), onnxruntime.SessionOptions)
    assert_serves(session, stock)


def test_what_only_a_plain_session_knows_opens_one_once_and_says_so(path, stock):
    session = ortlane.InferenceSession(path)
    with pytest.warns(FallbackWarning, match="loads the model again.*get_tuning_results"):
        assert session.get_tuning_results() == stock.get_tuning_results()
    assert session.get_tuning_results() == stock.get_tuning_results()
    with pytest.warns(FallbackWarning, match="Runtime, because input_meminfos"):
        assert session.get_input_memory_infos()[0].name == stock.get_input_memory_infos()[0].name
    assert "A plain session serves some calls" in session.report().notices[-1]
    assert_serves(session, stock)


def test_a_second_load_refuses_a_file_that_has_changed(path, stock):
    session = ortlane.InferenceSession(path)
    Path(path).write_bytes(identity("float[n, 3]"))
    with pytest.raises(ortlane.Error, match="has changed or gone"):
        session.get_tuning_results()
    assert_serves(session, stock)


def test_none_is_left_out_of_a_feed_as_ort_leaves_it_out():
    session, stock = both(overridable())
    feed = {"x": rows(0), "w": None, "token_type_ids": None}
    assert_same(session.run(None, feed), stock.run(None, feed))
    assert session.stats()["requests"] == 1


def test_none_for_an_input_that_no_node_reads_is_served_by_a_plain_session():
    session, stock = both(build(AFFINE.replace("3] x)", "3] x, int64[batch] unread)")))
    feed = {"x": rows(0), "unread": None}
    with pytest.warns(FallbackWarning, match='"unread" is None'):
        assert_same(session.run(None, feed), stock.run(None, feed))


@pytest.mark.parametrize("dtype", ["float32", "float16", "int64", "uint8", "bool"])
@pytest.mark.parametrize("count", [0, 2])
def test_ort_values_go_in_and_come_out(dtype, count, providers, device):
    kind = {"float32": "float"}.get(dtype, dtype)
    session = ortlane.InferenceSession(identity(f"{kind}[n, 3]"), providers=providers)
    arrays = [(np.abs(rows(seed, count)) * 2).round().astype(dtype) for seed in range(5)]
    results = [
        session.run_with_ort_values(None, {"x": OrtValue.ortvalue_from_numpy(array, device)})[0]
        for array in arrays
    ]
    assert session.stats()["requests"] == len(arrays)
    del session
    gc.collect()
    assert_same([result.numpy() for result in results], arrays)


def test_an_ort_value_that_only_a_plain_session_can_make_comes_from_one():
    session, stock = both(
        build("wrap (float[n, 3] x) => (seq(float) y) {y = SequenceConstruct(x)}")
    )
    feed = {"x": OrtValue.ortvalue_from_numpy(rows(0))}
    with pytest.warns(FallbackWarning, match=r"seq\(tensor\(float\)\)"):
        (ours,) = session.run_with_ort_values(None, feed)
    assert ours.data_type() == stock.run_with_ort_values(None, feed)[0].data_type()


def test_vectors_of_ort_values_go_in_and_come_out(session, stock):
    x, feeds, fetches = rows(0), native.OrtValueVector(), native.OrtValueVector()
    value = OrtValue.ortvalue_from_numpy(x)
    feeds.push_back(value._ortvalue)
    host = onnxruntime.OrtDevice.make("cpu", 0)._get_c_device()
    options = onnxruntime.RunOptions()
    session.run_with_ortvaluevector(options, ["x"], feeds, ["y", "negated"], fetches, [host, host])
    assert_same([fetch.numpy() for fetch in fetches], stock.run(None, {"x": x}))
    assert session.stats()["requests"] == 1


def test_run_async_calls_back_on_another_thread_with_results_or_an_error(session, stock):
    answers = queue.Queue()

    def callback(results, user_data, error):
        answers.put((user_data, (results, error, threading.current_thread())))

    for seed in range(4):
        session.run_async(None, {"x": rows(seed)}, callback, seed)
    session.run_async(None, {"x": rows(0).T}, callback, "wrong")
    got = dict(answers.get(timeout=30) for _ in range(5))
    for seed in range(4):
        assert_same(list(got[seed][:2]), [stock.run(None, {"x": rows(seed)}), ""])
    assert got["wrong"][0] == [] and "INVALID_ARGUMENT" in got["wrong"][1]
    assert all(thread is not threading.current_thread() for *_, thread in got.values())
    assert session.stats()["requests"] == 5


def test_threads_share_a_session(session, stock):
    feeds = [{"x": rows(seed, 1 + seed % 3)} for seed in range(200)]
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda feed: session.run(None, feed), feeds))
    assert_same(results, [stock.run(None, feed) for feed in feeds])
    assert session.stats()["requests"] == len(feeds)


def test_dropping_a_session_frees_its_model_at_once(path):
    session = ortlane.InferenceSession(path)
    model = weakref.ref(session._sess.model)
    del session
    assert model() is None
