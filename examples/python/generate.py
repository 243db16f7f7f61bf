"""Continues a text with GPT-2 or SmolLM2, greedily. The key-value cache stays on the device.

Usage: generate.py FOLDER PROMPT
FOLDER is what this writes:
optimum-cli export onnx --model distilbert/distilgpt2 --task text-generation-with-past FOLDER
"""

import json
import sys
from pathlib import Path

import numpy as np
import ortlane
from tokenizers import Tokenizer


def load(folder: Path) -> ortlane.Model:
    return ortlane.Model(folder / "model.onnx", state={"past_key_values.*": "present.*"})


def generate(model: ortlane.Model, prompt: list[int], end: int, limit: int = 32) -> list[int]:
    """Up to `limit` tokens that follow `prompt`, and come before the token `end`."""
    tokens, cached = list(prompt), 0
    with model.sequence() as sequence:  # The cache starts empty.
        for _ in range(limit):
            step = {
                "input_ids": np.array([tokens[cached:]], np.int64),
                "position_ids": np.arange(cached, len(tokens), dtype=np.int64)[None],
                "attention_mask": np.ones((1, len(tokens)), np.int64),
            }
            token = int(sequence.run(step)["logits"][0, -1].argmax())
            if token == end:
                break
            cached = len(tokens)
            tokens.append(token)
    return tokens[len(prompt) :]


if __name__ == "__main__":
    if len(sys.argv) != 3 or not sys.argv[2]:
        sys.exit(__doc__)
    export, text = Path(sys.argv[1]), sys.argv[2]
    tokenizer = Tokenizer.from_file(str(export / "tokenizer.json"))
    end_of_text = json.loads((export / "config.json").read_bytes())["eos_token_id"]
    with load(export) as decoder:
        print(text + tokenizer.decode(generate(decoder, tokenizer.encode(text).ids, end_of_text)))
