"""Serves sentence embeddings from FastAPI. Requests that arrive together share a batch.

Usage: embed_server.py minilm.onnx pooling.onnx

    curl localhost:8000/embed --json '{"text": "The cat sleeps."}'
"""

import sys
from collections.abc import Callable, Sequence
from typing import Annotated

import numpy as np
import ortlane
import uvicorn
from fastapi import Body, FastAPI, HTTPException

LENGTHS = [16, 32, 64, 128]


def load(encoder: str, pooling: str, max_delay: float = 0) -> ortlane.Pipeline:
    return ortlane.Pipeline(
        [ortlane.Model(encoder), ortlane.Model(pooling)],
        max_batch=16,
        max_delay=max_delay,
        pad={"sequence_length": LENGTHS},
        max_queue=256,
        when_full="fail",  # A client that hears 503 can try elsewhere.
    )


def make_app(model: ortlane.Model, tokenize: Callable[[str], Sequence[int]]) -> FastAPI:
    app = FastAPI()

    @app.post("/embed")
    async def embed(text: Annotated[str, Body(embed=True, max_length=10_000)]) -> list[float]:
        ids = np.array([tokenize(text)], np.int64)
        if ids.size > LENGTHS[-1]:
            raise HTTPException(413, f"The text has {ids.size} tokens. Send {LENGTHS[-1]} at most.")
        feed = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": 0 * ids}
        try:
            # The event loop takes further requests meanwhile, so it needs no threads.
            results = await model.run_async(feed)
        except ortlane.Error as error:
            if error.code != "queue_full":
                raise
            raise HTTPException(503, "The server is busy. Try again later.") from error
        return list(results["embedding"][0].tolist())

    return app


def main(encoder: str, pooling: str) -> None:
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_pretrained("Xenova/all-MiniLM-L6-v2")
    tokenizer.no_padding()
    tokenizer.no_truncation()
    with load(encoder, pooling) as model:
        uvicorn.run(make_app(model, lambda text: tokenizer.encode(text).ids), host="127.0.0.1")


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])
