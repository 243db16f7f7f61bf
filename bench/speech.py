"""Synthesises audio that a voice detector takes for speech, with pauses between the phrases."""

import wave
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

RATE = 16_000
# The first three resonances of some vowels, in hertz.
VOWELS = np.array(
    [[730, 1090, 2440], [270, 2290, 3010], [530, 1840, 2480], [570, 840, 2410], [300, 870, 2240]]
)
BANDWIDTHS = (80, 100, 140)


def syllable(random: np.random.Generator, pitch: float) -> NDArray[np.float64]:
    """The harmonics of a falling pitch, through resonances that glide from one vowel to another."""
    progress = np.linspace(0, 1, int(RATE * random.uniform(0.14, 0.26)))
    pitches = pitch * random.uniform(0.9, 1.15) * (1.1 - 0.2 * progress)
    harmonics = np.arange(1, int(4000 / pitch))[:, None]
    start, end = random.choice(VOWELS, 2, replace=False)
    frequencies = harmonics * pitches
    response = 1 / harmonics.astype(np.complex128)
    for first, last, bandwidth in zip(start, end, BANDWIDTHS, strict=True):
        centre = first + (last - first) * progress
        response = (
            response * centre**2 / (centre**2 - frequencies**2 + 1j * frequencies * bandwidth)
        )
    phases = 2 * np.pi * np.cumsum(frequencies, axis=1) / RATE
    voice = (response * np.exp(1j * phases)).imag.sum(axis=0)
    swell = np.abs(np.sin(np.pi * progress)) ** 0.6
    return np.asarray(0.4 * swell * voice / np.abs(voice).max())


def write_speech(file: Path, seconds: int = 60) -> None:
    random = np.random.default_rng(0)
    parts: list[NDArray[np.float64]] = []
    while sum(map(len, parts)) < seconds * RATE:
        pitch = random.uniform(100, 200)
        parts += [syllable(random, pitch) for _ in range(random.integers(2, 6))]
        parts.append(np.zeros(int(RATE * random.uniform(0.3, 0.7))))
    audio = np.concatenate(parts)[: seconds * RATE] + random.normal(0, 0.002, seconds * RATE)
    with wave.open(str(file), "wb") as out:
        out.setparams((1, 2, RATE, 0, "NONE", ""))
        out.writeframes((audio * 32767).astype("<i2").tobytes())
