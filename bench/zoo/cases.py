"""The zoo's models, the call that is timed on each, and the targets."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
from numpy.typing import NDArray
from PIL import Image, ImageDraw

# Inputs that have one meaningful value in every model that takes them.
FIXED_VALUES = {"attention_mask": 1, "encoder_attention_mask": 1, "token_type_ids": 0}


@dataclass(frozen=True)
class Case:
    """One call with a batch of 1."""

    # For open dimensions: a size by the dimension's name, or a whole shape by the input's.
    sizes: Mapping[str, int] = field(default_factory=dict)
    shapes: Mapping[str, tuple[int, ...]] = field(default_factory=dict)
    # The values of inputs that are not random, by name.
    values: Mapping[str, object] = field(default_factory=dict)
    integer_range: tuple[int, int] = (1000, 9000)
    float_range: tuple[float, float] = (-2, 2)
    # Its image shows text. In noise a detector finds nothing, so that its output would be near
    # zero but for a few pixels, and an error would be that of one value.
    reads_text: bool = False
    # It draws noise or amplifies rounding, so only speech_bench.py can check its answers.
    is_unchecked: bool = False
    target_to_plain: float = 0


class Group(NamedTuple):
    """Models with targets for their ratios to the expert. A target of 0 is none."""

    models: list[str]
    mean_target: float = 0
    least_target: float = 0


_SENTENCE = Case({"sequence_length": 32})
_PICTURE = Case(float_range=(0, 1))
_DECODER_STEP = Case(
    {"sequence_length": 1, "past_sequence_length": 64},
    {"attention_mask": (1, 65)},
    {"position_ids": 64},
)
_T5 = Case(
    {
        "encoder_sequence_length": 32,
        "decoder_sequence_length": 1,
        "past_decoder_sequence_length": 16,
    }
)
_WHISPER_STEP = Case(
    {"past_decoder_sequence_length": 16, "encoder_sequence_length": 1500},
    {"input_ids": (1, 1)},
    {"use_cache_branch": True, "cache_position": 16},
)

_CONVOLUTIONAL = {
    "mobilenet_v3": Case(),
    "resnet18": Case(),
    "resnet18_fp16": Case(),
    "yolov8n": _PICTURE,
    "yolov8n_fp16": _PICTURE,
    "unet": Case(),
    "ocr_det": Case(shapes={"x": (1, 3, 640, 640)}, reads_text=True),
    "ocr_rec": Case(shapes={"x": (1, 3, 48, 320)}),
}
_ENCODERS = {
    "minilm": _SENTENCE,
    "minilm_fp16": _SENTENCE,
    "vit_small": Case(),
    "vit_small_fp16": Case(),
    "t5_encoder": _T5,
    "whisper_encoder": Case(shapes={"input_features": (1, 80, 3000)}),
    "dlrm": Case(),
}
# The compiler was not written or tuned with these at hand.
_UNTUNED = {
    "swin": Case(),
    "deberta": Case({"sequence_length": 128}),
    "modernbert": Case({"sequence_length": 256}),
}
CASES = {
    **_CONVOLUTIONAL,
    **_ENCODERS,
    **_UNTUNED,
    "minilm_int8": Case({"sequence_length": 32}, target_to_plain=10),
    "minilm_qdq": _SENTENCE,
    "minilm_bf16": _SENTENCE,
    "msmarco": Case({"sequence_length": 128}),
    "distilgpt2_step": _DECODER_STEP,
    "smollm2_step": _DECODER_STEP,
    "t5_decoder_past": _T5,
    "whisper_decoder_past": _WHISPER_STEP,
    "whisper_decoder_merged": _WHISPER_STEP,
    "silero_vad": Case(
        shapes={"input": (1, 576), "state": (2, 1, 128)},
        values={"sr": 16000},
        float_range=(-0.2, 0.2),
    ),
    "piper": Case(
        {"phonemes": 64},
        values={"input_lengths": 64, "scales": (0.667, 1, 0.8)},
        integer_range=(3, 120),
        is_unchecked=True,
    ),
    "kokoro": Case(
        {"sequence_length": 32},
        values={"speed": 1},
        integer_range=(3, 120),
        float_range=(-0.2, 0.2),
        is_unchecked=True,
    ),
}
GROUPS = {
    "convolutional": Group(list(_CONVOLUTIONAL), mean_target=2.3, least_target=1.6),
    "encoders": Group(list(_ENCODERS), mean_target=2.5, least_target=1.7),
    "untuned": Group(list(_UNTUNED)),
}
# The models that each word of a command line stands for.
CHOICES = {
    "all": list(CASES),
    **{title: group.models for title, group in GROUPS.items()},
    **{name: [name] for name in CASES},
}


def chosen_models(words: list[str]) -> list[str]:
    """The models that some of `CHOICES` name, each once."""
    return list(dict.fromkeys(name for word in words for name in CHOICES[word]))


def _draw_text(height: int, width: int, random: np.random.Generator) -> NDArray[Any]:
    """Lines of random words, black on white, with values from -1 to 1."""
    page = Image.new("L", (width, height), 255)
    for top in range(8, height - 32, 40):
        letters = "".join(random.choice(list("abcdefghijklmnopqrstuvwxyz     "), width // 12))
        ImageDraw.Draw(page).text((8, top), letters, font_size=20)
    return np.asarray(page) / 127.5 - 1


def _make_input(case: Case, port: onnx.ValueInfoProto, random: np.random.Generator) -> NDArray[Any]:
    tensor = port.type.tensor_type
    dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)
    shape = case.shapes.get(port.name) or [
        size.dim_value or (case.sizes[size.dim_param] if axis else 1)
        for axis, size in enumerate(tensor.shape.dim)
    ]
    values = {**FIXED_VALUES, **case.values}
    if port.name in values:
        return np.full(shape, values[port.name], dtype)
    if case.reads_text:
        return np.full(shape, _draw_text(shape[2], shape[3], random), dtype)
    if dtype.kind == "i":
        return random.integers(*case.integer_range, shape).astype(dtype)
    return random.uniform(*case.float_range, shape).astype(dtype)


def make_calls(case: Case, path: Path, count: int) -> list[dict[str, NDArray[Any]]]:
    """The inputs of `count` calls, each with values of its own."""
    graph = onnx.load(path, load_external_data=False).graph
    weights = {weight.name for weight in graph.initializer}
    ports = [port for port in graph.input if port.name not in weights]
    random = np.random.default_rng(0)
    return [{port.name: _make_input(case, port, random) for port in ports} for _ in range(count)]
