"""Writes the test vectors that README.md describes.

Usage: generate.py all FOLDER      the small models and manifest.txt
       generate.py minilm FOLDER   minilm.txt, for the minilm.onnx in FOLDER
"""

import ctypes
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

RANDOM = np.random.default_rng(0)
INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (2, 4, 8, 16, 32, 64)]
# ONNX Runtime refuses a model with a port of complex numbers.
FLOATS = ["float16", "float32", "float64", "bfloat16", "float8_e8m0fnu"] + [
    f"float8_{kind}" for kind in ("e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz")
]
NEED_OPSET_25 = ("float8_e8m0fnu", "int2", "uint2")

MODELS = {
    "affine": """(float[N,4] x) => (float[N,4] y) <float two = {2}, float one = {1}>
        { doubled = Mul(x, two)  y = Add(doubled, one) }""",
    "encoder": """(float[N,4] x) => (float[N,64] hidden) <int64[2] times = {1, 16}>
        { squared = Mul(x, x)  hidden = Tile(squared, times) }""",
    "head": """(float[N,64] hidden) => (float[N,1] y) <int64[1] axes = {1}>
        { y = ReduceSum(hidden, axes) }""",
    "batchable": """(float[N,4] x) => (float[N,2] y) <float[4,2] w = {1, 0, 1, 0, 0, 1, 0, -1}>
        { y = MatMul(x, w) }""",
    "accumulator": """(float[N,4] x, float[N,4] total) => (float[N,4] y, float[N,4] next_total)
        { next_total = Add(total, x)  y = Add(next_total, next_total) }""",
    "scaled": "(float[N,4] x, float scale) => (float[N,4] y) { y = Mul(x, scale) }",
    "planes": "(float[N,2,8,8] planes) => (float[N,2,8,8] y) { y = Add(planes, planes) }",
    "image": "(float[N,3,H,W] x) => (float[N,3,H,W] y) { y = Add(x, x) }",
    "where": """(bool[7] mask, float[7] a, float[7] b) => (float[7] y, bool[7] other)
        { y = Where(mask, a, b)  other = Not(mask) }""",
    "strings": "(string[] x) => (string[] y) { y = Identity(x) }",
    "sequence": """(seq(float[n]) items, float[m] last) => (seq(float[k]) all)
        { all = SequenceInsert(items, last) }""",
    "maps": """(map(string, float) counts, map(int64, float) weights, float[N,2] scores)
        => (float[1,3] counted, float[1,2] weighted, seq(map(int64, float)) by_number,
            seq(map(string, float)) by_name) {
        counted = ai.onnx.ml.DictVectorizer<string_vocabulary = ["a", "b", "猫"]>(counts)
        weighted = ai.onnx.ml.DictVectorizer<int64_vocabulary = [-7, 5]>(weights)
        by_number = ai.onnx.ml.ZipMap<classlabels_int64s = [4, 9]>(scores)
        by_name = ai.onnx.ml.ZipMap<classlabels_strings = ["cat", "犬"]>(scores) }""",
    "optional": """(optional(float[2]) x) => (bool has, optional(float[2]) y)
        { has = OptionalHasElement(x)  y = Identity(x) }""",
}


def save(file, graph, opset=21):
    header = f'<ir_version: 12, opset_import: ["": {opset}, "ai.onnx.ml": 3]> g '
    onnx.save(onnx.parser.parse_model(header + graph), file)


def packed(array):
    return numpy_helper.from_array(array).raw_data


def spell(value):
    if value is None:
        return "none"
    if isinstance(value, list):
        return " ".join([f"sequence {len(value)}", *map(spell, value)])
    if isinstance(value, dict):
        keys = sorted(value)
        values = np.array([value[key] for key in keys], np.float32)
        keys = np.array(keys, object if isinstance(keys[0], str) else np.int64)
        return f"map {spell(keys)} {spell(values)}"
    is_text = value.dtype == object
    data = [text.encode() for text in value.flat] if is_text else [packed(value)]
    words = ["tensor", "string" if is_text else value.dtype.name, value.ndim, *value.shape]
    return " ".join([*map(str, words), *(f"x{part.hex()}" for part in data)])


def to_ort(array):
    code = helper.np_dtype_to_tensor_dtype(array.dtype)
    value = onnxruntime.OrtValue.ortvalue_from_shape_and_type(array.shape, code)
    if content := packed(array):
        ctypes.memmove(value.data_ptr(), content, len(content))
    return value


def from_ort(value):
    tensor = TensorProto(data_type=value.element_type(), dims=value.shape())
    size = value.tensor_size_in_bytes()
    tensor.raw_data = ctypes.string_at(value.data_ptr(), size) if size else b""
    return numpy_helper.to_array(tensor)


def plain_answers(file, inputs):
    session = onnxruntime.InferenceSession(file, providers=["CPUExecutionProvider"])
    ports = [*session.get_inputs(), *session.get_outputs()]
    if all(port.type.startswith("tensor(") and "string" not in port.type for port in ports):
        # `run` takes only the types that NumPy has.
        feeds = {name: to_ort(value) for name, value in inputs.items()}
        answers = map(from_ort, session.run_with_ort_values(None, feeds))
    else:
        answers = session.run(None, inputs)
    return dict(zip((port.name for port in session.get_outputs()), answers, strict=True))


def case(name, file, inputs, settings=(), plain_inputs=None, tolerance=0):
    """`plain_inputs` are what the model gets, where `settings` make that differ from `inputs`."""
    answers = plain_answers(file, plain_inputs or inputs)
    yield f"case {name} {file.name} {tolerance}"
    yield from settings
    yield from (f"input {port} {spell(value)}" for port, value in inputs.items())
    yield from (f"output {port} {spell(value)}" for port, value in answers.items())
    yield "end"


def floats(*shape):
    return RANDOM.integers(-50, 50, shape).astype(np.float32)


def samples(name):
    """Twelve values, among them the ends of the type's range."""
    dtype = np.dtype(getattr(ml_dtypes, name, name))
    if name == "bool":
        return RANDOM.random(12) < 0.5
    if name in INTEGERS:
        low, high = int(ml_dtypes.iinfo(dtype).min), int(ml_dtypes.iinfo(dtype).max)
        rest = [low + (high - low) * int(step) // 97 for step in RANDOM.permutation(97)[:10]]
        return np.array([high, low, *rest], dtype)
    limits = ml_dtypes.finfo("float32" if name == "float64" else dtype)
    rest = RANDOM.standard_normal(10) * 9
    if name == "float8_e8m0fnu":
        return np.array([2.0**100, 2.0**-100, *abs(rest)]).astype(dtype)
    return np.array([float(limits.max), float(limits.smallest_normal), *rest]).astype(dtype)


def type_cases(folder):
    """A cast to float32 shows that the elements were understood, and not just carried."""
    for name in ["bool", *INTEGERS, *FLOATS]:
        if name == "float8_e8m0fnu" and int(onnxruntime.__version__.split(".")[1]) < 27:
            continue  # That release brought it.
        x = samples(name)
        code = helper.np_dtype_to_tensor_dtype(x.dtype)
        port = f"{TensorProto.DataType.Name(code).lower()}[]"
        opset = 25 if name in NEED_OPSET_25 else 21
        turn = "y = Transpose(x)"
        if name == "float8_e8m0fnu":  # Casts are all that it has.
            turn = f"turned = Transpose(wide)  y = Cast<to = {code}>(turned)"
        both, widen = folder / f"{name}.onnx", folder / f"{name}_to_float.onnx"
        cast = "wide = Cast<to = 1>(x)"
        save(both, f"({port} x) => ({port} y, float[] wide) {{ {cast}  {turn} }}", opset)
        yield from case(name, both, {"x": x.reshape(3, 4)})
        if len(packed(x)) < x.size:
            # The spare bits of a packed result have no fixed value, so these are inputs only.
            save(widen, f"({port} x) => (float[] wide) {{ {cast} }}", opset)
            yield from case(f"{name}_odd", widen, {"x": x[:5]})
        else:
            yield from case(f"{name}_scalar", both, {"x": x[2, ...]})
        yield from case(f"{name}_empty", both, {"x": x[:0].reshape(0, 3)})
    # The CPU provider has no operator for float4, so this model's input is its output.
    through = folder / "float4_e2m1fn.onnx"
    save(through, "(float4e2m1[] x) => (float4e2m1[] x) {}", 23)
    x = np.arange(16, dtype=np.uint8).view(ml_dtypes.float4_e2m1fn)
    yield from case("float4_e2m1fn", through, {"x": x.reshape(4, 4)})


def kind_cases(folder):
    mask = np.array([1, 0, 0, 1, 1, 0, 1], bool)
    yield from case("where", folder / "where.onnx", {"mask": mask, "a": floats(7), "b": floats(7)})
    words = np.array([["", "naïve", "two words"], ["猫 🙂", "a\nb", "long " * 20]], object)
    for suffix, x in {"": words, "_scalar": words[1, 0, ...], "_empty": words[:0]}.items():
        yield from case(f"string{suffix}", folder / "strings.onnx", {"x": x})
    for suffix, items in {"": [floats(1), floats(0), floats(3)], "_empty": []}.items():
        inputs = {"items": items, "last": floats(2)}
        yield from case(f"sequence{suffix}", folder / "sequence.onnx", inputs)
    inputs = {
        "counts": {"a": 2.5, "猫": -1.0},
        "weights": {-7: 0.5, 5: 3.25},
        "scores": floats(3, 2),
    }
    yield from case("maps", folder / "maps.onnx", inputs)
    yield from case("optional", folder / "optional.onnx", {"x": floats(2)})
    yield from case("optional_absent", folder / "optional.onnx", {"x": None})


def model_cases(folder):
    yield from case("affine", folder / "affine.onnx", {"x": floats(3, 4)})
    yield from case("encoder", folder / "encoder.onnx", {"x": floats(3, 4)})
    yield from case("head", folder / "head.onnx", {"hidden": floats(3, 64)})
    inputs = {"x": floats(3, 4), "total": floats(3, 4)}
    yield from case("accumulator", folder / "accumulator.onnx", inputs)
    batching = ["option max_batch 8", "option buckets 4,8"]
    yield from case("batching", folder / "batchable.onnx", {"x": floats(3, 4)}, batching)

    x, constant = floats(3, 4), ["entry constants scale 3"]
    plain = {"x": x, "scale": np.array(3, np.float32)}
    yield from case("constants", folder / "scaled.onnx", {"x": x}, constant, plain)

    masks, values = RANDOM.integers(0, 2**64, (3, 2), np.uint64), floats(3, 2)
    bits = masks[..., None] >> np.arange(64, dtype=np.uint64) & np.uint64(1)
    planes = np.where(bits, values[..., None], np.float32(0)).reshape(3, 2, 8, 8)
    inputs, setting = {"planes.masks": masks, "planes.values": values}, "planes bit_planes"
    settings = [f"entry preprocess {setting}"]
    yield from case("bit_planes", folder / "planes.onnx", inputs, settings, {"planes": planes})

    pixels = RANDOM.integers(0, 256, (2, 3, 5, 3), np.uint8)
    scaled = (pixels[..., ::-1] / 255 - [0.5, 0.4, 0.3]) / [0.2, 0.25, 0.5]
    plain = {"x": scaled.transpose(0, 3, 1, 2).astype(np.float32, order="C")}
    settings = ["entry preprocess x image:mean=0.5,0.4,0.3:std=0.2,0.25,0.5:bgr=1"]
    yield from case("image", folder / "image.onnx", {"x": pixels}, settings, plain, 1e-5)


def minilm_cases(folder):
    for rows, tokens in [(1, 32), (2, 12)]:
        mask = np.ones((rows, tokens), np.int64)
        mask[1:, 8:] = 0
        inputs = {
            "input_ids": RANDOM.integers(1000, 30000, mask.shape) * mask,
            "attention_mask": mask,
            "token_type_ids": np.zeros_like(mask),
        }
        name, settings = f"minilm_{rows}x{tokens}", ["option precision fp32"]
        yield from case(name, folder / "minilm.onnx", inputs, settings, tolerance=1e-3)


def write(manifest, lines):
    manifest.write_text("\n".join(["ortlane-vectors 1", *lines, ""]))


def main(what, folder):
    if what == "minilm":
        return write(folder / "minilm.txt", minilm_cases(folder))
    folder.mkdir(parents=True, exist_ok=True)
    for name, graph in MODELS.items():
        save(folder / f"{name}.onnx", graph)
    write(folder / "manifest.txt", [*type_cases(folder), *kind_cases(folder), *model_cases(folder)])


if __name__ == "__main__":
    if len(sys.argv) != 3 or sys.argv[1] not in ("all", "minilm"):
        sys.exit(__doc__)
    main(sys.argv[1], Path(sys.argv[2]))
