"""The FastAPI example, behind a real server on loopback."""

import contextlib
import http.client
import json
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from test_model_examples import MODELS, assert_rows_match, example, plain

uvicorn = pytest.importorskip("uvicorn")
pytest.importorskip("fastapi")


def tokenize(text):
    """The texts here spell their tokens, so that no vocabulary need be fetched."""
    return [int(word) for word in text.split()]


@contextlib.contextmanager
def serving(app):
    """Gives a function that posts a text, and returns the status and the answer."""
    server = uvicorn.Server(uvicorn.Config(app, log_level="error"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = listener.getsockname()

        def post(text):
            with contextlib.closing(http.client.HTTPConnection(*address, timeout=120)) as client:
                body = json.dumps({"text": text})
                client.request("POST", "/embed", body, {"Content-Type": "application/json"})
                response = client.getresponse()
                return response.status, json.load(response)

        thread = threading.Thread(target=server.run, args=[[listener]])
        thread.start()
        try:
            yield post
        finally:
            server.should_exit = True
            thread.join()


def test_concurrent_requests_share_batches_and_each_gets_its_own_answer():
    server = example("embed_server")
    random = np.random.default_rng(0)
    tokens = [random.integers(1000, 30000, random.integers(3, 17)) for _ in range(32)]
    # Only a full batch starts, so no answer comes unless 16 requests are in flight at once.
    model = server.load(MODELS / "minilm.onnx", MODELS / "pooling.onnx", max_delay=100)
    with model, serving(server.make_app(model, tokenize)) as post, ThreadPoolExecutor(32) as pool:
        answers = list(pool.map(post, (" ".join(map(str, ids)) for ids in tokens)))
        assert post("1000 " * 129)[0] == 413
        assert post(None)[0] == 422
    assert {status for status, _ in answers} == {200}
    assert model.report().batching.buckets[16] == 2

    encoder, pooling = plain("minilm", model.device), plain("pooling", model.device)
    wanted = []
    for ids in (each[None] for each in tokens):
        mask = {"attention_mask": np.ones_like(ids)}
        (hidden,) = encoder.run(None, {"input_ids": ids, "token_type_ids": 0 * ids, **mask})
        wanted.append(pooling.run(None, {"last_hidden_state": hidden, **mask})[0][0])
    assert_rows_match(np.array([answer for _, answer in answers]), np.array(wanted), 2e-3)
