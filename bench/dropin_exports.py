"""Exports small GPT-2 and Whisper models with random weights, for dropin_bench.py.

Usage: python bench/dropin_exports.py FOLDER. It needs the packages of requirements-optimum.txt.
"""

import sys
import tempfile
from pathlib import Path
from typing import Any

import torch
import transformers
from optimum.exporters.onnx import main_export

WORDS, WIDTH = 1000, 128


def gpt2() -> Any:
    """Six layers, so that a step binds 28 tensors."""
    config = transformers.GPT2Config(
        vocab_size=WORDS, n_positions=128, n_embd=WIDTH, n_layer=6, n_head=4, initializer_range=0.1
    )
    config.bos_token_id = config.eos_token_id = 0
    return transformers.GPT2LMHeadModel(config)


def whisper() -> Any:
    stacks = {"layers": 4, "attention_heads": 4, "ffn_dim": WIDTH}
    config = transformers.WhisperConfig(
        vocab_size=WORDS,
        d_model=WIDTH,
        max_target_positions=128,
        init_std=0.1,
        pad_token_id=0,
        bos_token_id=0,
        eos_token_id=0,
        decoder_start_token_id=1,
        begin_suppress_tokens=None,
        **{
            f"{part}_{key}": size for part in ("encoder", "decoder") for key, size in stacks.items()
        },
    )
    return transformers.WhisperForConditionalGeneration(config)


def main(folder: Path) -> None:
    for make, task in (gpt2, "text-generation"), (whisper, "automatic-speech-recognition"):
        torch.manual_seed(0)
        with tempfile.TemporaryDirectory() as weights:
            make().save_pretrained(weights)
            # Whisper's export has both the merged decoder and the two that it is merged from.
            main_export(weights, folder / make.__name__, f"{task}-with-past", do_validation=False)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
