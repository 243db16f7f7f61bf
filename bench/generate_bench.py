"""Times optimum's `generate`, with and without `ortlane.patch_onnxruntime()`.

Each model has a process of its own. All compile side by side, and are then timed one at a time.
Both sides run with I/O binding and with NumPy arrays, and the ratio is of each side's faster way.
The exit status is 1 if a model fails or an answer is wrong. A missed target is only printed.
It needs the packages of requirements-optimum.txt.
"""

import argparse
import importlib
import statistics
import sys
import time
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import onnxruntime
import ortlane
from ortlane.dropin import FallbackWarning
from tables import print_heading, print_row, verdict
from timing import GPU_TOLERANCE, distance
from turns import Result, parser_for_models, time_each_model

TARGET = 1.3
PROMPT_TOKENS = 32
# How long the plans must stay the same, since a compilation shows only when it ends.
QUIET_SECONDS = 4


class Export(NamedTuple):
    folder: str
    optimum_class: str
    settings: dict[str, bool]


EXPORTS = {
    "distilgpt2": Export("distilgpt2", "ORTModelForCausalLM", {}),
    "smollm2": Export("SmolLM2-135M-Instruct", "ORTModelForCausalLM", {}),
    "t5_merged": Export("t5-small", "ORTModelForSeq2SeqLM", {"use_merged": True}),
    # With its merged decoder, optimum's I/O binding fails on CUDA in plain ONNX Runtime.
    "whisper_split": Export("whisper-tiny", "ORTModelForSpeechSeq2Seq", {"use_merged": False}),
}


class Generation(NamedTuple):
    token_microseconds: float
    session_microseconds: float
    """The part of a token's time that passes in the sessions' runs."""
    tokens: Any
    logits: Any
    """A row for each token."""


class Generator:
    """A program that uses optimum, and knows nothing of ortlane."""

    def __init__(self, export: Export, arguments: argparse.Namespace) -> None:
        self._torch, optimum = map(importlib.import_module, ("torch", "optimum.onnxruntime"))
        self._device, self._tokens = arguments.device, arguments.tokens
        provider = f"{self._device.upper()}ExecutionProvider"
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 3
        self._model = getattr(optimum, export.optimum_class).from_pretrained(
            arguments.folder / export.folder,
            provider=provider,
            session_options=options,
            **export.settings,
        )
        self._parts = getattr(self._model, "parts", [self._model])
        self.sessions = [part.session for part in self._parts]
        self._seconds_in_sessions = 0.0
        for session in self.sessions:
            if session.get_providers()[0] != provider:
                raise RuntimeError(f"{provider} did not load.")
            session.run = self._timed(session.run)
            session.run_with_iobinding = self._timed(session.run_with_iobinding)

    def _timed(self, run: Callable[..., Any]) -> Callable[..., Any]:
        def timed_run(*arguments: Any) -> Any:
            start = time.perf_counter()
            result = run(*arguments)
            self._seconds_in_sessions += time.perf_counter() - start
            return result

        return timed_run

    def _prompt(self, seed: int) -> dict[str, Any]:
        random = np.random.default_rng(seed)
        if self._model.config.model_type == "whisper":
            features = random.uniform(-1, 1, (1, 80, 3000)).astype(np.float32)
            return {
                "input_features": self._torch.from_numpy(features).to(self._device),
                # Without these, further passes would find the language and follow timestamps.
                "language": "en",
                "force_unique_generate_call": True,
            }
        ids = self._torch.from_numpy(random.integers(100, 1000, (1, PROMPT_TOKENS)))
        ids = ids.to(self._device)
        return {"input_ids": ids, "attention_mask": self._torch.ones_like(ids)}

    def generate(self, seed: int, binds: bool) -> Generation:
        for part in self._parts:
            part.use_io_binding = binds
        prompt = self._prompt(seed)
        self._seconds_in_sessions, start = 0.0, time.perf_counter()
        made = self._model.generate(
            **prompt,
            do_sample=False,
            min_new_tokens=self._tokens,
            max_new_tokens=self._tokens,
            output_logits=True,
            return_dict_in_generate=True,
        )
        tokens = made.sequences[0, -self._tokens :].cpu().numpy()
        seconds = time.perf_counter() - start, self._seconds_in_sessions
        whole, in_sessions = (each / self._tokens * 1e6 for each in seconds)
        return Generation(whole, in_sessions, tokens, self._torch.cat(made.logits).cpu().numpy())


def compare(got: Generation, wanted: Generation) -> tuple[int, float]:
    """How many tokens are the same from the start, and the error of the logits that chose them.

    Rounding may decide a near tie either way, after which the texts differ. So the first token that
    differs adds to the error how far its logit lies below that of the wanted token.
    """
    same = int(np.cumprod(got.tokens == wanted.tokens).sum())
    errors = [distance(list(got.logits[: same + 1]), list(wanted.logits[: same + 1]))]
    if same < len(wanted.tokens):
        row = wanted.logits[same]
        errors.append(abs(row[wanted.tokens[same]] - row[got.tokens[same]]) / np.abs(row).max())
    return same, float(np.max(errors))


def generate_until_compiled(patched: Generator, seconds: float) -> None:
    """Until no plan waits for its first kernels and the plans have stopped changing."""
    deadline, changed, before = time.monotonic() + seconds, time.monotonic(), None
    while time.monotonic() < deadline:
        patched.generate(0, binds=True)
        plans = [(plan.inputs, plan.tier) for s in patched.sessions for plan in s.report().plans]
        if plans != before or any(tier == "eager" for _, tier in plans):
            changed, before = time.monotonic(), plans
        elif time.monotonic() - changed > QUIET_SECONDS:
            return


def prepare(name: str, arguments: argparse.Namespace) -> Callable[[], Result]:
    export = EXPORTS[name]
    warnings.simplefilter("error", FallbackWarning)
    if arguments.device == "cuda":
        onnxruntime.preload_dlls()
    plain = Generator(export, arguments)
    # On the CPU, only an option puts a session on ortlane.
    with ortlane.patch_onnxruntime(**({"lanes": 1} if arguments.device == "cpu" else {})):
        patched = Generator(export, arguments)
    if any(session.report().lanes == 0 for session in patched.sessions):
        raise RuntimeError("ONNX Runtime's own session serves a model under the patch.")
    ways = [(side, binds) for side in (plain, patched) for binds in (True, False)]
    for side, binds in ways:
        side.generate(0, binds)
    generate_until_compiled(patched, arguments.compile_seconds)

    def count(name: str) -> int:
        return sum(session.stats()[name] for session in patched.sessions)

    def measure() -> Result:
        replays, requests = count("graph_replays"), count("requests")
        seeds = range(1, arguments.rounds + 1)
        rounds = [[side.generate(seed, binds) for side, binds in ways] for seed in seeds]
        checks = [compare(ours, each[0]) for each in rounds for ours in each[2:]]
        by_way = list(zip(*rounds, strict=True))
        reports = [session.report() for session in patched.sessions]
        return {
            "token": [statistics.median(g.token_microseconds for g in way) for way in by_way],
            "session": [statistics.median(g.session_microseconds for g in way) for way in by_way],
            "same": f"{sum(same for same, _ in checks)} of {len(checks) * arguments.tokens}",
            "error": float(np.max([error for _, error in checks])),
            "replays": f"{count('graph_replays') - replays} of {count('requests') - requests}",
            "notes": list(dict.fromkeys(f.reason for each in reports for f in each.fallbacks)),
        }

    return measure


def print_titles() -> None:
    print("Microseconds for a token. In brackets, the part of that in the sessions' runs.\n")
    ways = [f"{side}, {way}" for side in ("Plain", "Patched") for way in ("bound", "NumPy")]
    print_heading("Model", *ways, "Ratio", "Target", "Same tokens", "Error", "Replays", "Notes")


def print_result(name: str, result: Result) -> bool:
    ratio = min(result["token"][:2]) / min(result["token"][2:])
    is_right: bool = result["error"] <= GPU_TOLERANCE
    print_row(
        name,
        *map("{:.0f} ({:.0f})".format, result["token"], result["session"]),
        f"{ratio:.2f}x",
        verdict(ratio, TARGET),
        result["same"],
        f"{result['error']:.1e}" + ("" if is_right else " WRONG"),
        result["replays"],
        "; ".join(result["notes"]),
    )
    return is_right


def main() -> int:
    folder = "holds a folder of optimum's for each model, as build/exports"
    parser = parser_for_models(__doc__, folder, EXPORTS, compile_seconds=60)
    parser.add_argument("--tokens", type=int, default=64, help="new ones in each text")
    parser.add_argument("--rounds", type=int, default=5)
    return time_each_model(parser.parse_args(), prepare, print_titles, print_result)


if __name__ == "__main__":
    sys.exit(main())
