"""Finds the closest pair among the lines of a text file. Usage: demo.py FILE"""

import numpy as np
import ortlane
from demo_support import print_times, read_sentences
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

lines, name = read_sentences(), "Xenova/all-MiniLM-L6-v2"
ids = np.array([text.ids for text in Tokenizer.from_pretrained(name).encode_batch(lines)])
feed = {"input_ids": ids, "attention_mask": np.sign(ids), "token_type_ids": 0 * ids}
path = hf_hub_download(name, "onnx/model.onnx")
model = ortlane.Model(path)
sums = (model.run(feed)["last_hidden_state"] * (ids > 0)[..., None]).sum(axis=1)
units = sums / np.linalg.norm(sums, axis=1, keepdims=True)
a, b = divmod((units @ units.T - 3 * np.eye(len(lines))).argmax(), len(lines))
print(f"Closest pair, at a cosine of {units[a] @ units[b]:.2f}:\n  {lines[a]}\n  {lines[b]}")
print_times(model, path, feed)
