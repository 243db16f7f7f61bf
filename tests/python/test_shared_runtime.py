"""ortlane on the copy of ONNX Runtime inside Python's module, which it takes for a GPU's sake."""

from python_support import AFFINE, build, run_script


def test_it_runs_beside_plain_sessions_and_keeps_its_log():
    script = f"""
        import logging, os, numpy as np, onnxruntime, ortlane
        from ortlane._runtime import share_runtime
        from python_support import build
        share_runtime()
        messages = []
        handler = logging.Handler()
        handler.emit = lambda record: messages.append(record.getMessage())
        logging.getLogger("ortlane.onnxruntime").addHandler(handler)
        model, feed = {build(AFFINE)!r}, {{"x": np.ones((1, 4), "f")}}
        for _ in range(2):
            ours = ortlane.Model(model, device="cpu")
            plain = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
            assert (ours.run(feed)["y"] == plain.run(["y"], feed)[0]).all()
        assert "libonnxruntime.so" not in open("/proc/self/maps").read()
        assert os.path.basename(ours.report().runtime_path).startswith("libonnxruntime.so")
        text = "(float[n] x, int64[1] shape) => (float[] y) {{ y = Reshape(x, shape) }}"
        try:
            ortlane.Model(build(text), device="cpu").run({{"x": [1, 2], "shape": [3]}})
        except ortlane.Error:
            print(any("Reshape" in message for message in messages))
    """
    assert run_script(script) == "True"
