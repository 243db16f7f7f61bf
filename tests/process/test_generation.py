"""Speech and text from models as they are published, against plain ONNX Runtime driven by hand.

ORTLANE_EXPORTS is the folder of optimum's exports, which `make test-exports` fills.
"""

import os
import re
import runpy
import sys
import wave
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnxruntime
import ortlane
import pytest
from programs import DEVICE, GPU, ROOT, run
from tokenizers import Tokenizer

EXAMPLES = ROOT / "examples/python"
EXPORTS = Path(os.environ.get("ORTLANE_EXPORTS", ""))
CACHE = {"past_key_values.*": "present.*"}
SENTENCE = "The weather is warm today, and the children are playing in the garden."

needs_exports = pytest.mark.skipif(not EXPORTS.name, reason="needs `make test-exports`")
downloads = pytest.mark.skipif(bool(os.getenv("HF_HUB_OFFLINE")), reason="downloads its models")


def example(name):
    return SimpleNamespace(**runpy.run_path(str(EXAMPLES / f"{name}.py")))


def plain(path):
    """A function from inputs to outputs by name. It takes only the inputs that the model has."""
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    names = [port.name for port in session.get_outputs()]

    def call(inputs):
        own = {port.name: inputs[port.name] for port in session.get_inputs()}
        return dict(zip(names, session.run(None, own), strict=True))

    return call


def empty_cache(model):
    ports = (port for port in model.inputs if port.name.startswith("past_key_values"))
    return {port.name: np.zeros((1, port.shape[1], 0, port.shape[3]), "f") for port in ports}


def assert_greedy(tokens, logits):
    """Each token has the highest score of its row, or nearly ties with it."""
    chosen = logits[range(len(tokens)), tokens]
    np.testing.assert_allclose(chosen, logits[: len(tokens)].max(axis=1), rtol=0, atol=0.05)


@pytest.fixture(scope="module")
def speech(tmp_path_factory):
    file = tmp_path_factory.mktemp("speech") / "speech.wav"
    run(sys.executable, EXAMPLES / "speak.py", SENTENCE, file)
    return file


@downloads
def test_whisper_hears_what_piper_says(speech):
    with wave.open(str(speech)) as file:
        assert file.getparams()[:3] == (1, 2, 22050)
        assert 2 < file.getnframes() / 22050 < 8
    heard = run(sys.executable, EXAMPLES / "transcribe.py", speech).splitlines()[-1]
    assert re.findall(r"\w+", heard.lower()) == re.findall(r"\w+", SENTENCE.lower())


@downloads
def test_whispers_steps_match_one_run_without_a_cache(speech):
    module = example("transcribe")
    features = module.log_mel(module.read_wav(str(speech)))
    encoder, decoder = module.load()
    with encoder, decoder:
        tokens = module.transcribe(encoder, decoder, features)
        moved = decoder.stats()["bytes_uploaded"]
        inputs = empty_cache(decoder)
    assert len(tokens) > 10
    assert moved < 1500 * 384 * 4, "Less than the encoder's output, or one layer's keys."
    encoded = plain(module.fetch("onnx/encoder_model.onnx"))({"input_features": features})
    inputs |= {
        "input_ids": np.array([[50257, 50362, *tokens]]),
        "encoder_hidden_states": encoded["last_hidden_state"],
        "use_cache_branch": np.array([False]),
    }
    logits = plain(module.fetch("onnx/decoder_model_merged.onnx"))(inputs)["logits"]
    assert_greedy([*tokens, 50256], logits[0, 1:])


@needs_exports
@pytest.mark.parametrize("name", ["distilgpt2", "SmolLM2-135M-Instruct"])
@pytest.mark.parametrize("prompt", ["The", "The capital of France is a city that"])
def test_generation_matches_one_run_without_a_cache(name, prompt):
    module, folder = example("generate"), EXPORTS / name
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    start = tokenizer.encode(prompt).ids
    with module.load(folder) as model:
        tokens = module.generate(model, start, end=-1, limit=12)
        inputs = empty_cache(model)
    ids = np.array([start + tokens])
    inputs |= {
        "input_ids": ids,
        "attention_mask": np.ones_like(ids),
        "position_ids": np.arange(ids.size)[None],
    }
    assert len(tokens) == 12
    assert_greedy(tokens, plain(folder / "model.onnx")(inputs)["logits"][0, len(start) - 1 :])


@needs_exports
def test_the_generation_script_prints_the_prompt_and_more():
    text = run(sys.executable, EXAMPLES / "generate.py", EXPORTS / "distilgpt2", "Once upon a")
    assert "Once upon a time" in text


def encoder_inputs(name):
    if name == "whisper-tiny":
        return {"input_features": np.random.default_rng(0).standard_normal((1, 80, 3000), "f")}
    tokenizer = Tokenizer.from_file(str(EXPORTS / name / "tokenizer.json"))
    ids = np.array([tokenizer.encode("translate English to German: The house is small.").ids])
    return {"input_ids": ids, "attention_mask": np.ones_like(ids)}


def without_a_cache(name, ids):
    """What the encoder gives the decoder, and the scores of each of `ids` from one run."""
    given = encoder_inputs(name)
    encoded = plain(EXPORTS / name / "encoder_model.onnx")(given)["last_hidden_state"]
    held = {"encoder_hidden_states": encoded, "encoder_attention_mask": given.get("attention_mask")}
    decoder = plain(EXPORTS / name / "decoder_model.onnx")
    return held, decoder, decoder(held | {"input_ids": ids})["logits"]


def assert_scores(got, wanted):
    np.testing.assert_allclose(got, wanted, rtol=0, atol=0.2 if GPU else 2e-3)


@needs_exports
@pytest.mark.parametrize("name", ["t5-small", "whisper-tiny"])
@pytest.mark.parametrize("kind", ["decoder_with_past_model", "decoder_model_merged"])
def test_a_decoder_keeps_its_encoders_keys_and_values(name, kind):
    ids = np.array([[0, 644, 4598, 229, 21, 5]])
    held, first_step, wanted = without_a_cache(name, ids)
    first = 0 if "merged" in kind else 1
    if first:
        made = first_step(held | {"input_ids": ids[:, :1]})
        held |= {key.replace("present", "past_key_values"): made[key] for key in made}
    with ortlane.Model(EXPORTS / name / f"{kind}.onnx", state=CACHE, device=DEVICE) as model:
        names = {port.name for port in model.inputs}
        sequence = model.sequence({key: held[key] for key in names & held.keys()})
        uploaded = model.stats()["bytes_uploaded"]
        for at in range(first, ids.size):
            step = {"input_ids": ids[:, at : at + 1], "use_cache_branch": [at > 0]}
            got = sequence.run({key: step[key] for key in names & step.keys()})
            assert list(got) == ["logits"]
            assert_scores(got["logits"][0, 0], wanted[0, at])
        assert model.stats()["bytes_uploaded"] - uploaded < 4096


@needs_exports
def test_t5s_decoder_is_not_fed_the_encoders_tokens():
    files = (EXPORTS / f"t5-small/{part}_model.onnx" for part in ("encoder", "decoder"))
    models = [ortlane.Model(file, device=DEVICE) for file in files]
    wires = {
        "encoder_hidden_states": "last_hidden_state",
        "encoder_attention_mask": "attention_mask",
    }
    with pytest.raises(ortlane.Error, match="may need different values"):
        ortlane.Pipeline(models, wires=wires)
    ids = np.array([[0, 644, 4598]])
    with ortlane.Pipeline(models, wires=wires | {"1.input_ids": "caller.target_ids"}) as both:
        got = both.run(encoder_inputs("t5-small") | {"target_ids": ids})
    assert_scores(got["logits"], without_a_cache("t5-small", ids)[2])
