"""Writes the files that fuzzing starts from, in a folder for each target. Usage: seeds.py FOLDER"""

import io
import json
import shutil
import sys
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from PIL import Image

sys.path.insert(0, str(Path(__file__).parents[1] / "rows"))

import cases
from generate import build

X = np.arange(6).reshape(2, 3)
NUMBERS = [X.astype(code) for code in "?bBhHiIqQefdFD"]
STRINGS = np.array(["é", "", "a\U0001f600"])
ARRAYS = [
    *NUMBERS,
    *(X.astype(">f4").T, STRINGS, STRINGS.astype(">U2"), np.array([b"\xff", b"ab"])),
    *(np.float32(1), np.zeros((0, 2)), np.zeros(2, "V2")),
]

HEADS = "".join(
    f"{n}0 = MatMul(x, W{{4,4}}) {n}1 = Add({n}0, W{{4}}) {n}2 = Reshape({n}1, {{0,0,2,2}})"
    f" {n} = Transpose<perm=[0,2,{'3,1' if n == 'k' else '1,3'}]>({n}2) "
    for n in "qkv"
)
PACKED_HEADS = """a0 = MatMul(x, W{4,12}) a1 = Add(a0, W{12}) a2 = Reshape(a1, {0,-1,3,2,2})
    a = Transpose<perm=[2,0,3,1,4]>(a2) t0, t1, t2 = Split(a) q = Squeeze(t0, {0})
    key = Gather(a, {1}s) t = Slice(a, {2}, {3}, {0}) v = Squeeze(t, {0})
    k = Transpose<perm=[0,1,3,2]>(key) """
ATTENTION = """m0 = Unsqueeze(mask, {1,2}) m1 = Cast<to=1>(m0) m = Mul(m1, {-9}fs)
    s0 = MatMul(q, k) s1 = Div(s0, {2}fs) s2 = Add(s1, m) p = Softmax<axis=3>(s2)
    c0 = MatMul(p, v) c = Transpose<perm=[0,2,1,3]>(c0) y = Reshape(c, {0,0,4})"""
# What each pass of src/passes looks for.
PATTERNS = [
    HEADS + ATTENTION,
    PACKED_HEADS + ATTENTION,
    """m = ReduceMean<axes=[-1]>(x) d = Sub(x, m) s = Pow(d, {2}fs) v = ReduceMean<axes=[2]>(s)
    e = Add(v, {0.01}fs) r = Sqrt(e) n = Div(d, r) g = Mul(n, W{4}) y = Add(g, W{4})""",
    "p = MatMul(x, W{4,4}) b = Add(p, W{4}) s = Add(b, x) y = LayerNormalization(s, W{4}, W{4})",
    """a = Add(x, W{4}) d = Div(a, {1.4142135}fs) e = Erf(d) g = Add(e, {1}fs) h = Mul(a, g)
    y = Mul(h, {0.5}fs)""",
    "a = Add(x, {3}fs) c = Clip(a, {0}fs, {6}fs) p = Mul(x, c) y = Div(p, {6}fs)",
    "i = Reshape(x, {0,0,2,2}) y = ReduceMean<axes=[2,3]>(i)",
    """i = Reshape(x, {0,2,2,-1}) c = Conv<pads=[1,1,1,1], group=1>(i, W{2,2,3,3}, W{2})
    r = Relu(c) y = Mul(r, i)""",
]


def saved(save, *arrays, **options):
    file = io.BytesIO()
    save(file, *arrays, **options)
    return file.getvalue()


def stored_weights():
    """A model for each place where a weight can be."""
    text = cases.graph(
        "m = MatMul(x, W{4,64}) " + cases.branches("c", "Neg(m)", "Abs(m)"), "float[N,4] x, bool c"
    )
    plain, external, constant, nested, sparse = models = [build(text) for _ in range(5)]
    weight = plain.graph.initializer[0]
    onnx.external_data_helper.set_external_data(external.graph.initializer[0], "data", 64, 1024)
    external.graph.initializer[0].ClearField("raw_data")
    constant.graph.node.insert(0, helper.make_node("Constant", [], [weight.name], value=weight))
    nested.graph.node[1].attribute[0].g.initializer.append(weight)
    values = helper.make_tensor(weight.name, TensorProto.FLOAT, [1], [2])
    places = helper.make_tensor("", TensorProto.INT64, [1], [3])
    sparse.graph.sparse_initializer.append(helper.make_sparse_tensor(values, places, [4, 64]))
    for model in (constant, sparse):
        model.graph.ClearField("initializer")
    return [model.SerializeToString() for model in models]


def models():
    texts = [text for _, text in (*cases.ACCEPTED.values(), *cases.REFUSED.values())]
    texts += ["17" + cases.graph(body, "float[N,T,4] x, int64[N,T] mask") for body in PATTERNS]
    return [build(text).SerializeToString() for text in texts] + stored_weights()


def tensor_protos():
    tensors = [numpy_helper.from_array(array, "x") for array in (*NUMBERS, STRINGS.astype(object))]
    for dtype in set(TensorProto.DataType.values()) - {TensorProto.UNDEFINED, TensorProto.STRING}:
        if dtype <= TensorProto.INT2:
            tensors.append(helper.make_tensor("x", dtype, [3], [1, 1, 1]))
    return [tensor.SerializeToString() for tensor in tensors]


def json_texts():
    values = [
        X.tolist(),
        2**63,
        [],
        [[1.5e30, np.nan, -np.inf]],
        {"a": [True], "é": ['"\U0001f600']},
    ]
    texts = [json.dumps(value, ensure_ascii=False) for value in values]
    return [text.encode(code) for text in texts for code in ("utf-8", "utf-8-sig", "utf-16")]


def safetensors_files():
    header = {
        "__metadata__": {"format": "np"},
        "x": {"dtype": "F32", "shape": [2, 1], "data_offsets": [0, 8]},
        "flags": {"dtype": "BOOL", "shape": [120], "data_offsets": [8, 128]},
    }
    text = json.dumps(header).encode()
    return [len(text).to_bytes(8, "little") + text + bytes(range(128))]


def images():
    exif = Image.Exif()
    exif[0x112] = 6
    picture = Image.radial_gradient("L").resize((12, 8))
    kinds = [("PNG", "P"), ("PNG", "LA"), ("JPEG", "RGB"), ("JPEG", "CMYK")]
    return [
        saved(picture.convert(mode).save, kind, exif=exif, progressive=mode == "RGB")
        for kind, mode in kinds
    ]


def cbor(value):
    """Only for short texts, lists and maps, and for small integers."""
    if isinstance(value, int):
        return bytes([value])
    if isinstance(value, str):
        return bytes([0x78, len(value)]) + value.encode()
    if isinstance(value, dict):
        return bytes([0xA0 + len(value)]) + b"".join(cbor(k) + cbor(v) for k, v in value.items())
    return bytes([0x80 + len(value)]) + b"".join(map(cbor, value))


def tuning_record(*settings):
    """A StoredTuning, as src/tune/serialization.cpp writes one."""
    report = {
        "inputs": "x [1,4]",
        "settings": [[name.decode(), text.decode()] for name, text in settings],
        "speedup": 2,
        "trials": [{"settings": "defaults", "seconds": 1, "failure": ""}],
    }
    stored = {"files": [{"stamp": "1 2 3 4 5", "hash": "hash"}], "report": report}
    return cbor({"version": 3, "value": stored})


def cache_entries():
    """By the kinds of cache_target.cpp."""
    kinds = [
        [bytes(len(f"ortlane-cache 1 key {0:032}\ncontent"))],
        [b"files 1\n3 a.engine\nabc0 b c\n"],
        stored_weights(),
        [
            tuning_record((b"threads", b"2"), (b"dimensions", b"batch=1"), (b"max_delay", b"1ms")),
            tuning_record((b"provider_options", b"prefer_nhwc=1"), (b"rewrites", b"all=true")),
            tuning_record((b"constants", b"c=1"), (b"memory_limit", b"1GiB"), (b"buckets", b"1,2")),
        ],
    ]
    return [bytes([kind]) + entry for kind, entries in enumerate(kinds) for entry in entries]


def main(folder):
    write = np.lib.format.write_array
    targets = {
        "model": models(),
        "npy": [saved(np.save, array) for array in ARRAYS]
        + [saved(write, X, version=version) for version in ((2, 0), (3, 0))],
        "npz": [
            saved(save, *arrays)
            for save in (np.savez, np.savez_compressed)
            for arrays in ([], [X], [X.T, STRINGS], [np.zeros((30, 10))])
        ],
        "pb": tensor_protos(),
        "json": json_texts(),
        "safetensors": safetensors_files(),
        "image": images(),
        "cache": cache_entries(),
    }
    shutil.rmtree(folder, ignore_errors=True)
    for target, seeds in targets.items():
        (folder / target).mkdir(parents=True)
        for index, seed in enumerate(seeds):
            (folder / target / str(index)).write_bytes(seed)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
