"""The examples that run the benchmark models, each against plain ONNX Runtime driven by hand.

ORTLANE_MODELS is the folder that bench/models.py has filled.
"""

import os
import re
import runpy
import sys
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnxruntime
import ortlane
import pytest
from programs import BUILD, GPU, ROOT, RUNTIME_MINOR, run

MODELS = Path(os.environ.get("ORTLANE_MODELS", ROOT / "build/models"))


def example(name):
    return SimpleNamespace(**runpy.run_path(str(ROOT / f"examples/python/{name}.py")))


def script(name, *arguments):
    return run(sys.executable, ROOT / f"examples/python/{name}.py", *arguments)


def plain(name, device):
    """On the provider that the example chose."""
    assert device.startswith("cuda") or not GPU
    provider = "CPUExecutionProvider" if device == "cpu" else "CUDAExecutionProvider"
    if device != "cpu":
        onnxruntime.preload_dlls()
    session = onnxruntime.InferenceSession(MODELS / f"{name}.onnx", providers=[provider])
    assert session.get_providers()[0] == provider
    return session


def assert_rows_match(got, wanted, tolerance):
    """Each row is near its own answer, and no answer is that near another."""
    assert got.shape == wanted.shape
    np.testing.assert_allclose(got, wanted, rtol=0, atol=tolerance)
    apart = np.abs(wanted[:, None] - wanted).max(axis=2)
    assert apart[~np.eye(len(wanted), dtype=bool)].min() > 2 * tolerance


def random_position(random):
    """In Forsyth-Edwards notation, and as dense planes."""
    board = random.choice(list("PNBRQKpnbrqk" + "1" * 12), (8, 8))  # From a1.
    black, plies = random.integers(2), random.integers(100)
    castling = "".join(right for right in "KQkq" if random.integers(2)) or "-"
    ranks = "/".join("".join(rank) for rank in board[::-1])
    ranks = re.sub("1+", lambda gap: str(len(gap[0])), ranks)

    seen = np.char.swapcase(board[::-1]) if black else board
    rights = castling.swapcase() if black else castling
    planes = np.zeros((112, 8, 8), np.float16)
    planes[:12] = [seen == piece for piece in "PNBRQKpnbrqk"]
    flags = [*(right in rights for right in "QKqk"), black, plies / 100, 0, 1]
    planes[104:] = np.reshape(flags, (8, 1, 1))
    return f"{ranks} {'wb'[black]} {castling} - {plies} 60\n", planes


def test_the_chess_back_end_gives_each_position_its_own_answer(tmp_path):
    random = np.random.default_rng(1)
    lines, planes = zip(*(random_position(random) for _ in range(40)), strict=True)
    (tmp_path / "positions").write_text("".join(lines))
    text = run(BUILD / "bin/chess_backend", MODELS / "chess.onnx", tmp_path / "positions")
    moves, logits, values = np.array(
        re.findall(r"move (\S+) logit (\S+) value (\S+)", text), float
    ).T

    device = re.search(r"device +(cpu|cuda)", text)[1]
    policy, wdl = plain("chess", device).run(None, {"planes": np.stack(planes)})
    best, value = policy.max(axis=1).astype(float), wdl.astype(float) @ [1, 0, -1]
    # Of two moves that nearly tie, either may be chosen.
    np.testing.assert_allclose(policy[range(len(lines)), moves.astype(int)], best, rtol=0.01)
    np.testing.assert_allclose(logits, best, rtol=0.01)
    np.testing.assert_allclose(values, value, atol=0.01)
    assert np.mean(~np.isclose(best, np.roll(best, 1), rtol=0.02)) > 0.5
    assert re.search(r"\b[1-9]\d* replayed, 0 eager", text) or not GPU


def test_the_embedding_pipeline_pads_and_batches_without_changing_an_answer():
    module = example("embed_pipeline")
    random = np.random.default_rng(2)
    lengths = [*random.integers(3, 33, 21), 16, 17, 70]
    texts = [[101, *random.integers(2000, 30000, length - 2), 102] for length in lengths]
    with module.load(str(MODELS / "minilm.onnx"), str(MODELS / "pooling.onnx")) as pipeline:
        encoder = plain("minilm", pipeline.device)
        if GPU:
            pipeline.warm_up(module.feed(texts[0]))
        before = pipeline.stats()
        got = module.embed(pipeline, texts)
        after = pipeline.stats()
        during = {name: after[name] - before[name] for name in after.keys() - {"histograms"}}

    means = np.concatenate([encoder.run(None, module.feed(ids))[0].mean(axis=1) for ids in texts])
    assert_rows_match(got, means / np.linalg.norm(means, axis=1, keepdims=True), 2e-3)
    assert during["batched_rows"] == len(texts)
    if GPU:
        assert during["graph_replays"] == during["batches"] > 0
        assert during["bytes_downloaded"] <= (len(texts) + during["padding_rows"]) * got[0].nbytes


def test_the_embedding_script_finds_the_related_sentence():
    if os.environ.get("HF_HUB_OFFLINE"):
        pytest.skip("It downloads the tokenizer.")
    sentences = ["A cat sleeps on the sofa.", "The kitten naps on a couch.", "Bond yields fell."]
    text = script("embed_pipeline", MODELS / "minilm.onnx", MODELS / "pooling.onnx", *sentences)
    same, related, unrelated = (float(line.split()[0]) for line in text.splitlines()[1:])
    assert same == 1
    assert related > 0.5 > 0.2 > unrelated


def listen_plainly(session, audio):
    """One stream, as the makers' wrapper feeds it."""
    state, context, chances = np.zeros((2, 1, 128), np.float32), np.zeros(64, np.float32), []
    for chunk in audio[: len(audio) // 512 * 512].reshape(-1, 512):
        samples = np.concatenate([context, chunk])[None]
        chance, state = session.run(None, {"input": samples, "state": state, "sr": np.array(16000)})
        context = chunk[-64:]
        chances.append(chance.item())
    return chances


both_rates = pytest.mark.skipif(
    RUNTIME_MINOR < 28, reason="before 1.28, ONNX Runtime cannot fold this model's branches"
)


@pytest.mark.parametrize(
    "name", [pytest.param("silero_vad", marks=both_rates), "silero_vad_16k_op15"]
)
def test_voice_detection_batches_its_streams_and_keeps_their_state_apart(name):
    module = example("vad")
    streams = module.read_streams(str(MODELS / "speech.wav"))
    with module.load(str(MODELS / f"{name}.onnx")) as model:
        session = plain(name, model.device)
        got = module.detect(model, streams)
        stats, report = model.stats(), model.report()

    wanted = np.array([listen_plainly(session, audio) for audio in streams])
    assert (wanted.max(axis=1) > 0.9).all() and (wanted.min(axis=1) < 0.1).all()
    # On a GPU each batch size rounds its products in its own way, and the state carries that on.
    assert_rows_match(got, wanted, 1e-3 if report.device == "cpu" else 0.05)
    assert stats["batches"] == got.shape[1]
    assert stats["batched_rows"] == got.size
    if GPU:
        assert stats["graph_replays"] > 0.9 * stats["batches"], str(report)
        assert stats["bytes_downloaded"] <= 4 * (stats["batched_rows"] + stats["padding_rows"])


@both_rates
def test_the_voice_script_draws_speech_and_pauses():
    lines = script("vad", MODELS / "silero_vad.onnx", MODELS / "speech.wav").splitlines()
    assert len(set(lines)) == 20
    assert all(set(line) == {"#", "."} for line in lines)


def decode_plainly(session, encoded, length):
    names = [port.name for port in session.get_inputs() if port.name.startswith("past")]
    wanted = ["logits", *(name.replace("past", "present") for name in names)]
    caches, tokens = [np.zeros((1, 4, 0, 64), np.float32)] * len(names), [0]
    for _ in range(length):
        feed = {"token": np.array([[tokens[-1]]]), "encoded": encoded}
        logits, *caches = session.run(wanted, feed | dict(zip(names, caches, strict=True)))
        tokens.append(int(logits.argmax()))
    return tokens[1:]


@pytest.mark.parametrize("compiles", [True, False])
def test_decoding_grows_its_cache_on_the_device(compiles):
    module, length = example("decode"), 48
    passages = np.random.default_rng(3).standard_normal((2, 1, 32, 256), np.float32)
    load = module.load if compiles else partial(ortlane.Model, state=module.CACHES, compile=False)
    with load(str(MODELS / "decoder.onnx")) as model:
        session = plain("decoder", model.device)
        got = [module.decode(model, encoded, length) for encoded in passages]
        stats, plans = model.stats(), model.report().plans

    assert got == [decode_plainly(session, encoded, length) for encoded in passages]
    assert got[0] != got[1] and len(set(got[0])) > 5
    assert stats["sequences"] == 0
    assert bool(plans) == (GPU and compiles)
    assert all(".." in plan.inputs for plan in plans), "Only ranges of lengths get plans."
    # A compilation runs the model too, so the bytes are exact only without one.
    if GPU and not compiles:
        steps = len(passages) * length
        assert stats["bytes_uploaded"] == passages.nbytes + steps * 8
        assert stats["bytes_downloaded"] == steps * 1000 * 4


def test_the_decoding_script_prints_its_tokens():
    assert len(script("decode", MODELS / "decoder.onnx").split()) == 32


@pytest.mark.skipif(GPU, reason="the suite itself runs there")
@pytest.mark.parametrize(
    "part",
    ["positions", "texts", "images", "packed", "pipelines", "decode"]
    + [pytest.param(part, marks=both_rates) for part in ("vad", "sequences")],
)
def test_a_benchmark_gets_right_answers(part):
    """A wrong answer fails the suite. A missed target does not."""
    assert "Target" in run(BUILD / "bin/ortlane_suite", MODELS, "cpu", part, "--quick")
