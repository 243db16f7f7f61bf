"""The task guides, run as they are written, give plain ONNX Runtime's answers."""

import json
import os
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from http.client import HTTPConnection

import numpy as np
import onnxruntime
import pytest
from manual import ROOT
from readers_files import write_files
from run_page import run_page


@pytest.fixture
def follow(tmp_path, monkeypatch):
    """Runs a guide among the reader's files, and returns its variables."""
    write_files(tmp_path)
    monkeypatch.chdir(tmp_path)
    return lambda name: run_page(ROOT / "docs" / name, {})


def plain(path):
    return onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])


@contextmanager
def serving(app):
    """Gives a function that makes a request on loopback, and returns its status and its JSON."""
    uvicorn = pytest.importorskip("uvicorn")
    server = uvicorn.Server(uvicorn.Config(app, log_level="error"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = listener.getsockname()

        def request(method, path, **body):
            with closing(HTTPConnection(*address, timeout=120)) as client:
                client.request(method, path, json.dumps(body), {"Content-Type": "application/json"})
                response = client.getresponse()
                return response.status, json.load(response)

        thread = threading.Thread(target=server.run, args=[[listener]])
        thread.start()
        try:
            yield request
        finally:
            server.should_exit = True
            thread.join()


@pytest.mark.skipif(bool(os.getenv("HF_HUB_OFFLINE")), reason="downloads its model")
def test_the_embedding_server_gives_each_text_its_own_vector(follow):
    pytest.importorskip("fastapi")
    guide = follow("embeddings.md")
    texts = ["The cat sleeps.", "Prices rose in March.", "It rains. " * 9, "Chess", ""]
    with serving(guide["app"]) as request, ThreadPoolExecutor() as pool:
        answers = list(pool.map(lambda text: request("POST", "/embed", text=text), texts))
        assert request("POST", "/embed", text="word " * 200)[0] == 413
        assert any(line.startswith("batches") for line in request("GET", "/report")[1])
    encoder = plain(guide["hf_hub_download"](guide["NAME"], "onnx/model.onnx"))
    for text, (status, vector) in zip(texts, answers, strict=True):
        assert status == 200
        (hidden,) = encoder.run(None, guide["inputs_of"](guide["tokenizer"].encode(text).ids))
        mean = hidden[0].mean(axis=0)
        np.testing.assert_allclose(vector, mean / np.linalg.norm(mean), atol=2e-3)


def test_the_detector_prints_each_box_inside_its_frame(follow, capsys):
    guide = follow("detection.md")
    (count,), (boxes,) = guide["found"]["output0.count"], guide["found"]["output0.boxes"]
    height, width, _ = guide["frame"].shape
    assert len(capsys.readouterr().out.splitlines()) == count > 0
    assert ((boxes >= 0) & (boxes <= [width, height, width, height])).all()
    assert guide["counts"][0] == count


def test_generation_with_a_cache_chooses_the_tokens_of_runs_without_one(follow, capsys):
    guide = follow("generation.md")
    text, shape = capsys.readouterr().out.splitlines()
    tokens, decoder = guide["tokenizer"].encode(text).ids, plain("distilgpt2/model.onnx")
    assert len(tokens) == 23
    assert len(set(tokens[3:])) > 3
    for length in range(3, len(tokens)):
        ids = np.array([tokens[:length]])
        inputs = {
            "input_ids": ids,
            "position_ids": np.arange(length)[None],
            "attention_mask": np.ones_like(ids),
            "past_key_values.0.key": np.zeros((1, 0, 8), np.float32),
        }
        scores = decoder.run(["logits"], inputs)[0][0, -1]
        assert scores[tokens[length]] > scores.max() - 0.05  # Of two that nearly tie, either.
    assert shape.startswith("(100, ")
