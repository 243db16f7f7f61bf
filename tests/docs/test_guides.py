"""The task guides, run as they are written, give plain ONNX Runtime's answers."""

import os
from concurrent.futures import ThreadPoolExecutor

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


@pytest.mark.skipif(bool(os.getenv("HF_HUB_OFFLINE")), reason="downloads its model")
def test_the_embedding_server_gives_each_text_its_own_vector(follow):
    testclient = pytest.importorskip("fastapi.testclient")
    guide = follow("embeddings.md")
    texts = ["The cat sleeps.", "Prices rose in March.", "It rains. " * 9, "Chess", ""]
    with testclient.TestClient(guide["app"]) as client, ThreadPoolExecutor() as pool:
        answers = list(pool.map(lambda text: client.post("/embed", json={"text": text}), texts))
        assert client.post("/embed", json={"text": "word " * 200}).status_code == 413
        assert any(line.startswith("batches") for line in client.get("/report").json())
    encoder = plain(guide["hf_hub_download"](guide["NAME"], "onnx/model.onnx"))
    for text, answer in zip(texts, answers, strict=True):
        assert answer.status_code == 200
        (hidden,) = encoder.run(None, guide["inputs_of"](guide["tokenizer"].encode(text).ids))
        mean = hidden[0].mean(axis=0)
        np.testing.assert_allclose(answer.json(), mean / np.linalg.norm(mean), atol=2e-3)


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
