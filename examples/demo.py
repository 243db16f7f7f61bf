"""Finds the closest pair among the lines of a text file. Usage: demo.py FILE"""

import sys
from pathlib import Path
from timeit import repeat

import numpy as np
import onnxruntime
import ortlane
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

lines = [s for s in Path(sys.argv[1]).read_text("utf-8-sig").splitlines() if s.strip()]
if len(lines) < 2:
    sys.exit(f"{sys.argv[1]} needs at least two sentences, one on each line.")
name = "Xenova/all-MiniLM-L6-v2"
ids = np.array([text.ids for text in Tokenizer.from_pretrained(name).encode_batch(lines)])
feed = {"input_ids": ids, "attention_mask": np.sign(ids), "token_type_ids": 0 * ids}

model = ortlane.Model(path := hf_hub_download(name, "onnx/model.onnx"))
sums = (model.run(feed)["last_hidden_state"] * (ids > 0)[..., None]).sum(axis=1)
units = sums / np.linalg.norm(sums, axis=1, keepdims=True)
a, b = divmod((units @ units.T - 3 * np.eye(len(lines))).argmax(), len(lines))
print(f"Closest pair, at a cosine of {units[a] @ units[b]:.2f}:\n  {lines[a]}\n  {lines[b]}")

# The same call with plain ONNX Runtime, in turns.
provider = "CPUExecutionProvider" if model.device == "cpu" else "CUDAExecutionProvider"
plain = onnxruntime.InferenceSession(path, providers=[provider])
calls = (lambda: model.run(feed), lambda: plain.run(None, feed))
times = [[repeat(call, number=1, repeat=4) for call in calls] for _ in range(3)]
ours, theirs = 1e3 * np.min(times, axis=(0, 2))
print(f"On {model.device}: {ours:.2f} ms a call, and {theirs:.2f} ms with plain ONNX Runtime.")
