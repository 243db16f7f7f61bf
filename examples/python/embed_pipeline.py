"""Embeds sentences with two models in a row. Only the embeddings leave the device.

Usage: embed_pipeline.py minilm.onnx pooling.onnx SENTENCE...
"""

import sys
from collections.abc import Iterable, Sequence

import numpy as np
import ortlane
from numpy.typing import NDArray


def load(encoder: str, pooling: str) -> ortlane.Pipeline:
    # Both models take attention_mask, whose padding is zeros. So padding changes no answer.
    return ortlane.Pipeline(
        [ortlane.Model(encoder), ortlane.Model(pooling)],
        max_batch=16,
        pad={"sequence_length": [16, 32, 64, 128]},
    )


def feed(tokens: Sequence[int]) -> dict[str, NDArray[np.int64]]:
    ids = np.array([tokens], np.int64)
    return {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": 0 * ids}


def embed(pipeline: ortlane.Pipeline, texts: Iterable[Sequence[int]]) -> NDArray[np.float32]:
    """Each text is a call of its own. Those of similar length share a batch."""
    futures = [pipeline.submit(feed(tokens)) for tokens in texts]
    return np.concatenate([future.result()["embedding"] for future in futures])


def main(encoder: str, pooling: str, *sentences: str) -> None:
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_pretrained("Xenova/all-MiniLM-L6-v2")
    tokenizer.no_padding()
    with load(encoder, pooling) as pipeline:
        embeddings = embed(pipeline, (tokenizer.encode(text).ids for text in sentences))
    print("Each sentence's cosine with the first:")
    for text, cosine in zip(sentences, embeddings @ embeddings[0], strict=True):
        print(f"{cosine:5.2f} {text}")


if __name__ == "__main__":
    if len(sys.argv) < 4:
        sys.exit(__doc__)
    main(*sys.argv[1:])
