"""Reads English text aloud with a piper voice, into a WAV file.

Usage: speak.py TEXT FILE.wav
It needs the package espeakng-loader. The first run downloads the voice, which takes 63 MB.
"""

import ctypes
import json
import os
import re
import sys
import wave
from pathlib import Path

import espeakng_loader
import numpy as np
import ortlane
from huggingface_hub import hf_hub_download

VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"


def phonemes_of(text: str, language: str) -> str:
    """In the International Phonetic Alphabet, by eSpeak NG, and with the text's punctuation."""
    no_playback, utf8, ipa = 2, 1, 2
    espeak = ctypes.CDLL(espeakng_loader.get_library_path())
    espeak.espeak_Initialize(no_playback, 0, os.fsencode(espeakng_loader.get_data_path()), 0)
    espeak.espeak_SetVoiceByName(language.encode())
    espeak.espeak_TextToPhonemes.restype = ctypes.c_char_p
    clauses = []
    for words, mark in re.findall(r"(.+?)(?:([.,;:!?])(?:\s+|$)|$)", text, re.DOTALL):
        encoded, parts = words.encode(), []
        rest = ctypes.c_char_p(encoded)
        while rest.value:  # Each call moves the pointer past what it has read.
            parts.append(espeak.espeak_TextToPhonemes(ctypes.byref(rest), utf8, ipa).decode())
        clauses.append(" ".join(parts) + mark)
    return " ".join(clauses)


def speak(text: str, file: str) -> None:
    path, settings = (hf_hub_download("rhasspy/piper-voices", VOICE + end) for end in ("", ".json"))
    config = json.loads(Path(settings).read_bytes())
    table, scales = config["phoneme_id_map"], config["inference"]
    phonemes = [each for each in phonemes_of(text, config["espeak"]["voice"]) if each in table]
    # The voice wants a start, an end, and a blank between any two symbols.
    ids = [number for symbol in "_".join(["^", *phonemes, "$"]) for number in table[symbol]]
    inputs = {
        "input": [ids],
        "input_lengths": [len(ids)],
        "scales": [scales[name] for name in ("noise_scale", "length_scale", "noise_w")],
    }
    with ortlane.Model(path, seed=0) as voice:  # With a seed, a text always sounds the same.
        samples = voice.run(inputs)["output"].ravel()
    with wave.open(file, "wb") as out:
        out.setparams((1, 2, config["audio"]["sample_rate"], 0, "NONE", ""))
        out.writeframes((np.clip(samples, -1, 1) * 32767).astype("<i2").tobytes())


if __name__ == "__main__":
    if len(sys.argv) != 3 or not sys.argv[1].strip():
        sys.exit(__doc__)
    speak(sys.argv[1], sys.argv[2])
