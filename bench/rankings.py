"""Sentences for the models that rank text, and whether two sets of scores rank them alike."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer

Array = NDArray[Any]
Feed = dict[str, Array]

QUESTIONS = [
    "Why does bread dough rise?",
    "How often should I oil a bicycle chain?",
    "What causes the tides?",
    "When is the best time to prune apple trees?",
]
# Some answer a question, some only share its words, and some are nearly the same.
PASSAGES = [
    "Yeast feeds on sugar and gives off the gas that swells the dough.",
    "The dough swells because its yeast gives off gas.",
    "Stale bread makes a good pudding.",
    "The price of flour rose again in March.",
    "Lubricate the chain every two hundred kilometres, and after each ride in the rain.",
    "A worn chain skips on the smallest sprocket.",
    "She locked her bicycle outside the library.",
    "Olive oil keeps longest in a dark bottle.",
    "The moon's gravity pulls the oceans into two bulges, and the earth turns beneath them.",
    "At low tide you can walk out to the island.",
    "At high tide you cannot walk out to the island.",
    "The tide of opinion turned against the mayor.",
    "Cut apple trees back in late winter, before the buds open.",
    "Prune fruit trees while they are dormant.",
    "Prunes are dried plums.",
    "The last train leaves at 11:40.",
]


def _encode(folder: Path, texts: Sequence[object], length: int) -> Feed:
    """The reranker has minilm's vocabulary."""
    tokenizer = Tokenizer.from_file(str(folder / "minilm_tokenizer.json"))
    tokenizer.enable_padding(length=length)
    rows = tokenizer.encode_batch(texts)
    return {
        "input_ids": np.array([row.ids for row in rows]),
        "attention_mask": np.array([row.attention_mask for row in rows]),
        "token_type_ids": np.array([row.type_ids for row in rows]),
    }


def _all_sentences(folder: Path) -> list[Feed]:
    return [_encode(folder, QUESTIONS + PASSAGES, 24)]


def _pairs(folder: Path) -> list[Feed]:
    return [_encode(folder, [(question, each) for each in PASSAGES], 36) for question in QUESTIONS]


def _similarities(feed: Feed, outputs: list[Array]) -> Any:
    sums = (outputs[0].astype(np.float64) * feed["attention_mask"][:, :, None]).sum(axis=1)
    embeddings = sums / np.linalg.norm(sums, axis=1, keepdims=True)
    return embeddings @ embeddings.T


def _relevances(feed: Feed, outputs: list[Array]) -> Array:
    return outputs[0].astype(np.float64).T


class Ranker(NamedTuple):
    make_feeds: Callable[[Path], list[Feed]]
    # From one call's inputs and outputs: a row of scores for each ranking.
    score: Callable[[Feed, list[Array]], Array]


_EMBEDDER = Ranker(_all_sentences, _similarities)
RANKERS = {
    "minilm": _EMBEDDER,
    "minilm_fp16": _EMBEDDER,
    "minilm_int8": _EMBEDDER,
    "msmarco": Ranker(_pairs, _relevances),
}


def swapped_pairs(scores: Array, exact: Array, tie: float = 0) -> int:
    """How many pairs, more than `tie` apart in a row of `exact`, are not so ordered in `scores`."""
    is_ahead = exact[:, :, None] - exact[:, None, :] > tie
    return int((is_ahead & ~(scores[:, :, None] > scores[:, None, :])).sum())
