"""Histograms, Prometheus, traces and `logging`."""

import json
import logging
import signal
import sys
import threading

import numpy as np
import pytest
from ortlane.prometheus import Collector
from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.parser import text_string_to_metric_families
from python_support import AFFINE, build, on_cpu, run_script

# ONNX Runtime warns of the spare weight.
WASTEFUL = "(float[n] x) => (float[n] y) <float[1] spare = {1}> { y = Neg(x) }"


def rows(count):
    return {"x": np.full((count, 4), count, np.float32)}


def scrape(collector):
    registry = CollectorRegistry()
    registry.register(collector)
    text = generate_latest(registry).decode()
    assert all(line.isprintable() for line in text.split("\n"))
    return {
        (sample.name, *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }


def test_stats_and_the_report_have_the_histograms():
    with on_cpu(build(AFFINE), max_batch=8, buckets=[4, 8]) as model:
        for count in (3, 4, 7):
            model.run(rows(count))
    histograms = model.stats()["histograms"]
    sizes = histograms["batch_size_rows"]
    assert (sizes["bounds"][:5], sizes["counts"][:5]) == ([0, 1, 2, 4, 8], [0, 0, 0, 2, 1])
    assert (sizes["sum"], histograms["batch_padding_rows"]["sum"]) == (14, 2)
    assert model.report().stats["histograms"] == histograms


def test_prometheus_scrapes_each_model_as_it_is_now(affine):
    models = {"plain": affine}
    collector = Collector(models)
    assert scrape(collector)["ortlane_requests_total", "plain"] == 0
    models["batched"] = on_cpu(build(AFFINE), max_batch=8)
    for count in (1, 3):
        models["batched"].run(rows(count))
    samples = scrape(collector)
    assert samples["ortlane_requests_total", "batched"] == 2
    assert samples["ortlane_plans", "batched"] == 0
    buckets = ("0.0", "1.0", "2.0", "4.0", "+Inf")
    cumulative = [samples["ortlane_batch_size_rows_bucket", le, "batched"] for le in buckets]
    assert cumulative == [0, 1, 1, 2, 2]
    assert samples["ortlane_batch_size_rows_sum", "batched"] == 4


def test_prometheus_shows_the_requests_that_wait_and_run():
    with on_cpu(build(AFFINE), max_batch=8, max_delay=3600) as model:
        collector = Collector({"net": model})
        model.submit(rows(1))
        assert scrape(collector)["ortlane_waiting_requests", "net"] == 1
        assert scrape(collector)["ortlane_running_requests", "net"] == 0
    assert scrape(collector)["ortlane_waiting_requests", "net"] == 0


def test_a_graphs_name_stays_plain_text_in_a_label():
    odd = build(AFFINE).replace(b"\x12\x04test", b'\x12\x04"\n\x1b\xff')
    assert ("ortlane_requests_total", r'"\x0a\x1b\xff') in scrape(Collector(on_cpu(odd)))


def test_messages_reach_logging_on_the_callers_thread_before_the_load_returns(caplog):
    caplog.set_level(logging.INFO, "ortlane")
    on_cpu(build(WASTEFUL))
    said = {(record.name, record.levelname): record.getMessage() for record in caplog.records}
    assert "on cpu" in said["ortlane", "INFO"]
    assert "spare" in said["ortlane.onnxruntime", "WARNING"]
    assert {record.thread for record in caplog.records} == {threading.get_ident()}


def test_a_handler_may_use_the_library_and_does_not_swallow_ctrl_c(affine, caplog):
    class Meddling(logging.Handler):
        def emit(self, record):
            affine.run(rows(1))
            signal.raise_signal(signal.SIGINT)

    caplog.set_level(logging.INFO, "ortlane")
    logging.getLogger("ortlane").addHandler(handler := Meddling())
    try:
        with pytest.raises(KeyboardInterrupt):
            on_cpu(build(AFFINE))
    finally:
        logging.getLogger("ortlane").removeHandler(handler)
    assert affine.stats()["requests"] == 1


def test_what_a_signal_handler_raises_during_a_delivery_reaches_the_program(caplog):
    class Signalled(logging.Handler):
        def emit(self, record):
            signal.raise_signal(signal.SIGUSR1)

    caplog.set_level(logging.INFO, "ortlane")
    logging.getLogger("ortlane").addHandler(handler := Signalled())
    before = signal.signal(signal.SIGUSR1, lambda *_: sys.exit(7))
    try:
        with pytest.raises(SystemExit, match="7"):
            on_cpu(build(AFFINE))
    finally:
        logging.getLogger("ortlane").removeHandler(handler)
        signal.signal(signal.SIGUSR1, before)


def test_an_exit_prints_nothing_and_completes_the_trace_which_a_child_leaves_alone(tmp_path):
    trace = tmp_path / "trace.json"
    done = run_script(f"""
        import ctypes, os, sys
        import numpy as np, ortlane

        model = ortlane.Model({build(WASTEFUL)!r}, device="cpu", trace={str(trace)!r})
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(model))  # So it is never destroyed.
        model.run({{"x": np.ones(1, np.float32)}})
        childs_end, parents_end = os.pipe()
        if os.fork() == 0:
            os.close(parents_end)
            os.read(childs_end, 1)  # Until the parent has gone.
            sys.exit()
        model.run({{"x": np.ones(2, np.float32)}})
    """)
    assert done == ""
    events = json.loads(trace.read_text())["traceEvents"]
    assert [event["args"]["inputs"] for event in events if event["ph"] == "X"] == ["x [1]", "x [2]"]


def test_a_trace_that_runs_out_of_room_stays_valid_and_the_model_carries_on(tmp_path):
    trace = tmp_path / "trace.json"
    said = run_script(f"""
        import logging, resource, sys
        import numpy as np, ortlane

        logging.basicConfig(stream=sys.stdout, level=logging.ERROR)
        model = ortlane.Model({build(WASTEFUL)!r}, device="cpu", trace={str(trace)!r})
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
        for call in range(1000):
            assert model.run({{"x": np.full(1, call, np.float32)}})["y"] == -call
    """)
    assert said.count("ends here") == 1
    assert len(json.loads(trace.read_text())["traceEvents"]) > 1
