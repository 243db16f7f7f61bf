"""A fastembed program, which prints its embeddings. Usage: embed_texts.py stock|patched FOLDER"""

import gc
import json
import sys

import onnxruntime
import ortlane
from fastembed import TextEmbedding
from fastembed.common.model_description import ModelSource, PoolingType

MODEL = "Xenova/all-MiniLM-L6-v2"
TEXTS = ["A cat sleeps.", "The train to the coast is late again.", "", "Ça va? 你好", "word " * 200]


def main(side: str, folder: str) -> None:
    if side == "patched":
        ortlane.patch_onnxruntime(lanes=0)  # Any option puts a session on the CPU on ortlane.
    TextEmbedding.add_custom_model(MODEL, PoolingType.MEAN, True, ModelSource(hf=MODEL), dim=384)
    embedder = TextEmbedding(MODEL, specific_model_path=folder)
    vectors = [vector.tolist() for size in (1, 3) for vector in embedder.embed(TEXTS, size)]
    kinds = onnxruntime.InferenceSession
    (session,) = (item for item in gc.get_objects() if issubclass(type(item), kinds))
    served = session.stats()["requests"] if isinstance(session, ortlane.InferenceSession) else 0
    json.dump({"vectors": vectors, "served": served}, sys.stdout)


if __name__ == "__main__":
    main(*sys.argv[1:])
