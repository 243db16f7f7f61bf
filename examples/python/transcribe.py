"""Turns English speech into text with Whisper. What the encoder makes stays on the device.

Usage: transcribe.py FILE.wav
The file has 16-bit samples, at any rate. The first run downloads the model, which takes 150 MB.
"""

import json
import sys
import wave
from pathlib import Path

import numpy as np
import ortlane
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from tokenizers import Tokenizer

RATE, WINDOW, HOP, BANDS = 16_000, 400, 160, 80
CHUNK = 30 * RATE  # What the model hears at once.


def fetch(file: str) -> str:
    return hf_hub_download("Xenova/whisper-tiny.en", file)


def load() -> tuple[ortlane.Model, ortlane.Model]:
    """The encoder and the decoder."""
    cache = {"past_key_values.*": "present.*"}
    return (
        ortlane.Model(fetch("onnx/encoder_model.onnx")),
        ortlane.Model(fetch("onnx/decoder_model_merged.onnx"), state=cache),
    )


def transcribe(
    encoder: ortlane.Model, decoder: ortlane.Model, features: NDArray[np.float32]
) -> list[int]:
    """The tokens of one chunk, chosen greedily."""
    config = json.loads(Path(fetch("generation_config.json")).read_bytes())
    prompt = [config["decoder_start_token_id"], config["no_timestamps_token_id"]]
    encoded = encoder.run(
        {"input_features": features}, outputs=["last_hidden_state"], keep_on_device=True
    )["last_hidden_state"]
    tokens: list[int] = []
    with decoder.sequence({"encoder_hidden_states": encoded}) as sequence:
        while len(prompt) + len(tokens) < config["max_length"]:
            # The first step computes the encoder's keys and values, and later ones use them.
            step = {"input_ids": [tokens[-1:] or prompt], "use_cache_branch": [bool(tokens)]}
            scores = sequence.run(step, outputs=["logits"])["logits"][0, -1]
            scores[config["suppress_tokens"]] = -np.inf
            token = int(scores.argmax())
            if token == config["eos_token_id"]:
                break
            tokens.append(token)
    return tokens


def read_wav(path: str) -> NDArray[np.float64]:
    """Mono, at the model's rate."""
    try:
        with wave.open(path) as file:
            channels, width, rate = file.getparams()[:3]
            frames = file.readframes(file.getnframes())
    except (OSError, EOFError, wave.Error) as error:
        sys.exit(f"Cannot read {path} as a WAV file. {error}")
    if width != 2 or len(frames) < WINDOW * width * channels:
        sys.exit(f"{path} must have 16-bit samples, and at least {WINDOW} of them.")
    samples = np.frombuffer(frames, "<i2").reshape(-1, channels).mean(axis=1) / 32768
    length = len(samples) * RATE // rate
    return np.asarray(np.fft.irfft(np.fft.rfft(samples), length) * (length / len(samples)))


def mel_filters() -> NDArray[np.float64]:
    """Triangles of equal area. Their scale is linear up to 1 kHz, and logarithmic above."""
    growth = np.log(6.4) / 27
    mels = np.linspace(0, 15 + np.log(RATE / 2000) / growth, BANDS + 2)
    edges = np.where(mels < 15, mels * 200 / 3, 1000 * np.exp(growth * (mels - 15)))
    bins = np.fft.rfftfreq(WINDOW, 1 / RATE)
    corners = (edges[band : band + 3] for band in range(BANDS))
    return np.array([np.interp(bins, at, [0, 2 / (at[2] - at[0]), 0]) for at in corners])


def log_mel(chunk: NDArray[np.float64]) -> NDArray[np.float32]:
    """The encoder's input, [1, 80, 3000]."""
    padded = np.pad(np.pad(chunk, (0, CHUNK - len(chunk))), WINDOW // 2, "reflect")
    frames = np.lib.stride_tricks.sliding_window_view(padded, WINDOW)[:CHUNK:HOP]
    power = np.abs(np.fft.rfft(frames * np.hanning(WINDOW + 1)[:-1])) ** 2
    levels = np.log10(np.maximum(mel_filters() @ power.T, 1e-10))
    return np.asarray(np.maximum(levels, levels.max() - 8)[None] / 4 + 1, np.float32, order="C")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    audio = read_wav(sys.argv[1])
    tokenizer, models = Tokenizer.from_file(fetch("tokenizer.json")), load()
    for start in range(0, len(audio), CHUNK):
        heard = transcribe(*models, log_mel(audio[start : start + CHUNK]))
        print(tokenizer.decode(heard).strip())
