"""Import, signals, fork and exit. Each test has a process of its own, which must end quietly."""

import pytest
from python_support import AFFINE, build, run_script


def test_importing_starts_nothing_and_loading_imports_no_runtime() -> None:
    script = f"""
        import os, sys, numpy, ml_dtypes
        threads = os.listdir("/proc/self/task")
        from ortlane import *
        assert os.listdir("/proc/self/task") == threads
        libraries = open("/proc/self/maps").read()
        assert "libonnxruntime" not in libraries and "libcuda" not in libraries
        print(Model({build(AFFINE)!r}, device="cpu").run({{"x": [[1] * 4]}})["y"])
        assert "onnxruntime" not in sys.modules
    """
    assert run_script(script) == "[[1. 2. 3. 4.]]"


@pytest.mark.parametrize(
    "wait", ["model.run(free_run(2))", "model.submit(free_run(2))", "blocker.future.result()"]
)
def test_ctrl_c_interrupts_a_wait(wait: str) -> None:
    script = f"""
        import signal, threading
        from python_support import *
        signal.signal(signal.SIGINT, signal.default_int_handler)
        with Blocker(max_queue=1) as blocker:
            model = blocker.model
            with pytest.raises(KeyboardInterrupt):
                threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
                {wait}
            blocker.release()
            print(model.run(free_run(3))["z"])
    """
    assert run_script(script) == "[-3.]"


def test_ctrl_c_is_raised_after_a_batch_that_had_started() -> None:
    script = """
        import signal, threading
        from python_support import *
        signal.signal(signal.SIGINT, signal.default_int_handler)
        layers = " ".join(f"h{i + 1} = MatMul(h{i}, h{i})" for i in range(100))
        slow = f"(float[n, 400, 400] h0) => (float[n, 400, 400] h100) {{ {layers} }}"
        model = on_cpu(build(slow), threads=1, max_batch=2, max_delay=30)
        inputs = {"h0": np.zeros((1, 400, 400), "f")}
        def fill_the_batch_and_interrupt():
            model.submit(inputs)
            time.sleep(0.02)
            os.kill(os.getpid(), signal.SIGINT)
        threading.Timer(0.2, fill_the_batch_and_interrupt).start()
        try:
            model.run(inputs)
            time.sleep(30)
        except KeyboardInterrupt:
            print("interrupted")
    """
    assert run_script(script) == "interrupted"


def test_futures_work_under_gevent_and_let_other_greenlets_run() -> None:
    script = """
        from gevent import monkey
        monkey.patch_all()
        import concurrent.futures, gevent
        from python_support import *
        with Blocker() as blocker:
            gevent.spawn_later(0.05, blocker.release)
            print(blocker.future.result()["z"])
            futures = [blocker.model.submit(free_run(value)) for value in range(20)]
            print(len(concurrent.futures.wait(futures, timeout=30).done))
    """
    assert run_script(script).splitlines() == ["[-1.]", "20"]


def test_a_child_forked_while_other_threads_load_and_run_can_load() -> None:
    script = """
        import signal, threading
        from python_support import *
        content, inputs, done = build(AFFINE), {"x": np.ones((1, 4), "f")}, threading.Event()
        def load_and_run():
            with on_cpu(content, threads=1) as model:
                return model.submit(inputs).result()["y"].sum()
        def keep_loading():
            while not done.is_set():
                load_and_run()
        load_and_run()
        for _ in range(2):
            threading.Thread(target=keep_loading).start()
        statuses = set()
        for _ in range(150):
            if os.fork() == 0:
                signal.alarm(20)
                try:
                    os._exit(int(load_and_run()))
                finally:
                    os._exit(1)
            statuses.add(os.waitstatus_to_exitcode(os.wait()[1]))
        done.set()
        print(statuses)
    """
    assert run_script(script) == "{10}"


def test_a_forked_child_gets_a_clear_error_and_may_load_its_own() -> None:
    script = """
        import concurrent.futures, signal
        from python_support import *
        earlier = on_cpu(build(HELD)).run(free_run(5))
        blocker = Blocker()
        if os.fork() == 0:
            signal.alarm(10)
            for use in (blocker.model.run, blocker.model.submit, lambda _: blocker.future.result()):
                with fails("unavailable", "fork"):
                    use(free_run(2))
            blocker.model.close()
            own = on_cpu(build(HELD)).submit(free_run(3))
            concurrent.futures.wait([own])
            print(earlier["z"], own.result()["z"])
            del blocker
            sys.exit()
        status = os.wait()[1]
        blocker.release()
        print(status, blocker.future.result()["z"])
    """
    assert run_script(script).splitlines() == ["[-5.] [-3.]", "0 [-1.]"]


def test_a_child_forked_after_a_load_exits_by_default() -> None:
    script = f"""
        import os, signal, sys, time, ortlane
        del os.environ["ORT_DISABLE_TELEMETRY"]
        model = ortlane.Model({build(AFFINE)!r}, device="cpu")
        time.sleep(0.3)  # Lets the runtime's threads start to wait.
        if os.fork() == 0:
            signal.alarm(10)
            sys.exit()
        print(os.wait()[1], "ORT_DISABLE_TELEMETRY" in os.environ)
    """
    assert run_script(script) == "0 False"


def test_a_child_forked_after_import_loads_and_runs() -> None:
    script = f"""
        import os, ortlane
        if os.fork() == 0:
            print(ortlane.Model({build(AFFINE)!r}, device="cpu").run({{"x": [[1] * 4]}})["y"])
        else:
            print(os.wait()[1])
    """
    assert run_script(script).splitlines() == ["[[1. 2. 3. 4.]]", "0"]


ENDINGS = {
    "globals": "result, slot = model.run(inputs), model.slot({'x': x.shape})",
    "queued work": """
        for _ in range(200):
            future = model.submit(inputs, into={"y": np.empty_like(x)})
            future.add_done_callback(lambda done: done.exception() or done.result()["z"].sum())
    """,
    "daemon threads": """
        def work(call):
            while True:
                call()
        for call in (
            lambda: model.run(inputs),
            lambda: model.run({"x": x[::-1]}),
            lambda: model.submit(inputs).result(),
            lambda: ortlane.Model(content, device="cpu"),
        ):
            threading.Thread(target=work, args=(call,), daemon=True).start()
        model.run(inputs)
    """,
    "a first submit at exit": "atexit.register(lambda: model.submit(inputs).result()['y'].sum())",
}


@pytest.mark.parametrize("ending", ENDINGS)
def test_the_exit_is_clean_with(ending: str) -> None:
    script = f"""
        import atexit, threading, numpy as np, ortlane
        content, x = {build(AFFINE)!r}, np.ones((20_000, 4), "f")
        model, inputs = ortlane.Model(content, device="cpu", lanes=1), {{"x": x}}
        {ENDINGS[ending]}
        print("done")
    """
    for _ in range(5):
        assert run_script(script) == "done"


def test_the_exit_is_clean_with_a_python_operator_queued() -> None:
    script = """
        import atexit
        from python_support import *
        from onnxruntime_extensions import PyCustomOpDef as Types, get_library_path, onnx_op
        @onnx_op(op_type="Thrice", inputs=[Types.dt_float], outputs=[Types.dt_float])
        def thrice(x):
            time.sleep(0.001)
            return x * 3
        content = onnx.parser.parse_model(
            '<ir_version: 9, opset_import: ["" : 17, "ai.onnx.contrib" : 1]>'
            "g (float[1] x) => (float[1] y) { y = ai.onnx.contrib.Thrice(x) }"
        ).SerializeToString()
        model = on_cpu(content, custom_ops=[get_library_path()])
        futures = [model.submit({"x": np.ones(1, "f")}) for _ in range(1000)]
        futures[-1].add_done_callback(lambda done: done.result())
        atexit.register(lambda: print(futures[50].result()["y"]))
    """
    assert run_script(script) == "[3.]"
