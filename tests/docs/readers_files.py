"""What the manual's reader is taken to have: small models and inputs, under the pages' names."""

import json
import shutil

import numpy as np
import onnx
from manual import ROOT
from PIL import Image
from tokenizers import Tokenizer, models, pre_tokenizers

RANDOM = np.random.default_rng(0)


def floats(*shape):
    return RANDOM.standard_normal(shape, np.float32)


# Each model's graph, and the shapes of its weights.
MODELS = {
    "net": (
        """(float[batch,3,224,224] x) => (float[batch,1000] y) {
            pooled = GlobalAveragePool(x)  colours = Flatten(pooled)  y = MatMul(colours, w) }""",
        {"w": (3, 1000)},
    ),
    "yolo11n": (
        """(float[batch,3,640,640] images) => (float[batch,6,100] output0)
            <int64[3] shape = {0, 6, 100}> {
            pooled = GlobalAveragePool(images)  colours = Flatten(pooled)
            flat = MatMul(colours, w)  output0 = Reshape(flat, shape) }""",
        {"w": (3, 600)},
    ),
    "models/chess": (
        """(float[batch,112,8,8] planes) => (float[batch,3] wdl) {
            flat = Flatten(planes)  wdl = MatMul(flat, w) }""",
        {"w": (112 * 64, 3)},
    ),
    "minilm": (
        """(int64[batch,sequence_length] input_ids)
            => (float[batch,sequence_length,8] last_hidden_state) {
            words = Gather(table, input_ids)  last_hidden_state = MatMul(words, w) }""",
        {"table": (100, 8), "w": (8, 8)},
    ),
    "pooling": (
        """(float[batch,sequence_length,8] last_hidden_state) => (float[batch,8] embedding) {
            embedding = ReduceMax<axes = [1], keepdims = 0>(last_hidden_state) }""",
        {},
    ),
    "silero_vad": (
        """(float[batch,576] input, float[2,batch,8] state, int64 sr)
            => (float[batch,8] output, float[2,batch,8] stateN) {
            rate = Cast<to = 1>(sr)  heard = MatMul(input, w)  scaled = Div(heard, rate)
            stateN = Add(state, scaled)  output = ReduceMax<axes = [0], keepdims = 0>(stateN) }""",
        {"w": (576, 8)},
    ),
    "distilgpt2/model": (
        """(int64[batch,new] input_ids, int64[batch,new] position_ids,
            int64[batch,total] attention_mask, float[batch,past,8] "past_key_values.0.key")
            => (float[batch,new,50] logits, float[batch,total,8] "present.0.key") {
            words = Gather(table, input_ids)  places = Gather(positions, position_ids)
            tokens = Add(words, places)
            "present.0.key" = Concat<axis = 1>("past_key_values.0.key", tokens)
            context = ReduceMean<axes = [1]>("present.0.key")
            hidden = Mul(tokens, context)  logits = MatMul(hidden, w) }""",
        {"table": (50, 8), "positions": (32, 8), "w": (8, 50)},
    ),
}

# The variables that Python blocks use without making them.
VALUES = {
    "x": floats(1, 3, 224, 224),
    "masks": RANDOM.integers(0, 2**64, (2, 112), np.uint64),
    "values": floats(2, 112),
    "inputs": {"input_ids": RANDOM.integers(0, 100, (2, 20))},
    "samples": floats(1, 576),
    "batch": floats(3, 576),
}


def write_files(folder):
    for name, (graph, weights) in MODELS.items():
        model = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": 17]> g {graph}')
        model.graph.initializer.extend(
            onnx.numpy_helper.from_array(floats(*shape), weight)
            for weight, shape in weights.items()
        )
        (folder / name).parent.mkdir(exist_ok=True)
        onnx.save(model, folder / f"{name}.onnx")
    shutil.copy(ROOT / "examples/affine.onnx", folder)
    words = ["Once", "upon", "a", *(f"word{number}" for number in range(47))]
    tokenizer = Tokenizer(models.WordLevel({word: number for number, word in enumerate(words)}))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.save(str(folder / "distilgpt2/tokenizer.json"))
    Image.fromarray(RANDOM.integers(0, 256, (90, 160, 3), np.uint8)).save(folder / "photo.jpg")
    np.save(folder / "x.npy", VALUES["x"])
    (folder / "x.json").write_text(json.dumps(VALUES["x"].astype(int).tolist()))
    np.savez(folder / "inputs.npz", x=VALUES["x"])
    np.savez(folder / "rows.npz", x=floats(3, 3, 224, 224))
    np.savez(folder / "tokens.npz", **VALUES["inputs"])
    np.save(folder / "chunks.npy", floats(5, 1, 576))
