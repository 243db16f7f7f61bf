from collections.abc import Callable
from typing import Any

import ml_dtypes
import numpy as np
import onnx
import onnxruntime
import pytest
from numpy.typing import NDArray
from python_support import assert_same, build, fails, identity, on_cpu, oracle

NUMPY_TYPES = ["bool", "float16", "float32", "float64"] + [
    f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)
]


def onnx_name(dtype: object) -> str:
    code = onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))  # type: ignore[call-overload]
    return str(onnx.TensorProto.DataType.Name(code)).lower()


def cast(source: object, target: object) -> bytes:
    code = onnx.TensorProto.DataType.Value(onnx_name(target).upper())
    ports = f"({onnx_name(source)}[] x) => ({onnx_name(target)}[] y)"
    return build(f"{ports} {{ y = Cast<to = {code}>(x) }}", opset=25)


def misaligned(array: NDArray[Any]) -> NDArray[Any]:
    return np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


LAYOUTS: dict[str, Callable[[NDArray[Any]], NDArray[Any]]] = {
    "transposed": lambda array: array.T,
    "stepped": lambda array: array[::2, :, ::3],
    "reversed": lambda array: array[::-1, :, ::-1],
    "broadcast": lambda array: np.broadcast_to(array[1, 2], (3, 5, 6)),
    "offset": lambda array: array[1:3],
    "swapped": lambda array: array.astype(array.dtype.newbyteorder()),
    "misaligned": misaligned,
    "read-only": lambda array: np.frombuffer(array.tobytes(), array.dtype),
    "empty": lambda array: array[:, :0],
    "0-d": lambda array: array[1, 2, 3, ...],
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_layout_arrives_in_order(layout: str) -> None:
    x = LAYOUTS[layout](np.arange(120, dtype="f").reshape(4, 5, 6))
    assert_same(
        on_cpu(identity("float")).run({"x": x})["y"], np.array(x.tolist(), "f").reshape(x.shape)
    )


@pytest.mark.parametrize("dtype", NUMPY_TYPES)
def test_numpy_types_and_their_scalars_pass(dtype: str, random: np.random.Generator) -> None:
    content, x = identity(onnx_name(dtype)), random.integers(0, 100, 7).astype(dtype)
    model = on_cpu(content)
    assert_same(model.run({"x": x}), oracle(content, {"x": x}))
    assert_same(model.run({"x": x[3]})["y"], x[3, ...])


def test_long_long_is_int64() -> None:
    assert on_cpu(identity("int64")).run({"x": np.array([3], np.longlong)})["y"].tolist() == [3]


@pytest.mark.parametrize(
    "x",
    [np.ones(2), np.float64(1), np.ones(2, "i"), np.array(["1"]), np.ones(2, np.longdouble)],
    ids=repr,
)
def test_an_array_of_another_type_is_not_cast(x: object) -> None:
    with fails("invalid_argument", "Convert it to float32"):
        on_cpu(identity("float")).run({"x": x})


def test_bool_is_an_ordinary_type(random: np.random.Generator) -> None:
    content = build("""(bool[7] mask, float[7] a, float[7] b) => (float[7] y, bool[7] other)
                       { y = Where(mask, a, b)  other = Not(mask) }""")
    inputs = {
        "mask": random.random(7) < 0.5,
        "a": random.random(7, "f"),
        "b": random.random(7, "f"),
    }
    assert_same(on_cpu(content).run(inputs), oracle(content, inputs))


def test_an_empty_cache_grows_step_by_step(random: np.random.Generator) -> None:
    content = build("""(float[b, 2, p, 4] past, float[b, 2, 1, 4] new) => (float[b, 2, q, 4] all)
                       { all = Concat<axis = 2>(past, new) }""")
    model = on_cpu(content)
    for batch in (1, 0):
        past = np.empty((batch, 2, 0, 4), "f")
        for _ in range(8):
            inputs = {"past": past, "new": random.random((batch, 2, 1, 4), "f")}
            past = model.run(inputs)["all"]
            assert_same(past, oracle(content, inputs)["all"])


def test_bfloat16_keeps_its_bits() -> None:
    bits = np.array([0x7FC0, 0x7F80, 0xFF80, 0x8000, 0x3FC0, 0x0080], np.uint16)
    wide = on_cpu(cast(ml_dtypes.bfloat16, "f")).run({"x": bits.view(ml_dtypes.bfloat16)})["y"]
    assert_same(wide.view(np.uint32), bits.astype(np.uint32) << 16)
    narrow = on_cpu(cast("f", ml_dtypes.bfloat16)).run({"x": wide})["y"]
    assert narrow.dtype == ml_dtypes.bfloat16
    assert np.isnan(narrow[0])
    assert_same(narrow.view(np.uint16)[1:], bits[1:])


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("float8_e4m3fn", [-448, -1.5, 0, 0.25, 7]),
        ("float8_e4m3fnuz", [-240, -1.5, 0, 0.25, 7]),
        ("float8_e5m2", [-512, -1.5, 0, 0.25, 7]),
        ("float8_e5m2fnuz", [-512, -1.5, 0, 0.25, 7]),
        ("float8_e8m0fnu", [0.125, 0.5, 1, 2, 1024]),
        ("int4", [-8, 7, -1, 0, 3]),
        ("uint4", [15, 7, 1, 0, 8]),
        ("int2", [-2, 1, -1, 0, 1]),
        ("uint2", [3, 1, 2, 0, 1]),
    ],
)
def test_small_types_pass_both_ways(name: str, values: list[float]) -> None:
    if name == "float8_e8m0fnu" and int(onnxruntime.__version__.split(".")[1]) < 27:
        pytest.skip("ONNX Runtime has this type from 1.27")
    wide = np.array(values, "f")
    narrow = wide.astype(getattr(ml_dtypes, name))
    widen = on_cpu(cast(narrow.dtype, "f"))
    assert_same(widen.run({"x": narrow})["y"], wide)
    assert_same(widen.run({"x": narrow[::-2]})["y"], wide[::-2])
    assert_same(widen.run({"x": values})["y"], wide)
    assert_same(on_cpu(cast("f", narrow.dtype)).run({"x": wide})["y"], narrow)


def test_strings_come_back_as_objects() -> None:
    content, words = identity("string"), [["", "naïve"], ["猫 🙂", "a b"]]
    model, wanted = on_cpu(content), oracle(content, {"x": np.array(words, object)})
    for x in (np.array(words, object), np.array(words), np.char.encode(words, "utf-8"), words):
        assert_same(model.run({"x": x}), wanted)
        assert_same(model.submit({"x": x}).result(), wanted)
    assert_same(model.run({"x": np.array(words, object).T})["y"], wanted["y"].T)


def test_strings_keep_every_byte() -> None:
    model = on_cpu(identity("string"))
    once = model.run({"x": [b"\xff\0a", "b\0"]})["y"]
    assert [text.encode(errors="surrogateescape") for text in once] == [b"\xff\0a", b"b\0"]
    assert_same(model.run({"x": once})["y"], once)
    with fails("invalid_argument", 'Input "x".*must be a str, not int'):
        model.run({"x": ["a", 1]})


@pytest.mark.parametrize(
    ("dtype", "value"),
    [
        ("float32", [[0.1, 2], [3, float("inf")]]),
        ("float32", 3),
        ("float32", []),
        ("float16", (0.5, True)),
        ("int64", [2**53 + 1, 2.0]),
        ("int64", -(2**63)),
        ("uint64", [2**64 - 1, 0]),
        ("int8", [[-128], [127]]),
        ("bool", [True, 0, 1]),
    ],
    ids=str,
)
def test_python_values_take_the_ports_type(dtype: str, value: object) -> None:
    result = on_cpu(identity(onnx_name(dtype))).run({"x": value})["y"]
    assert_same(result, np.array(value, dtype))


@pytest.mark.parametrize(
    ("dtype", "value"),
    [
        ("int64", [1, 1.5]),
        ("int64", [2**63]),
        ("int64", [2**70]),
        ("int64", float("nan")),
        ("int64", float("inf")),
        ("int8", [128]),
        ("uint8", -1),
        ("uint64", [-1]),
        ("bool", [2]),
        ("float32", [2**24 + 1]),
        ("float16", [1e6]),
        ("float32", [1j]),
        ("float32", ["1"]),
        ("float32", [1, None]),
        ("float32", [[1], [2, 3]]),
        ("float32", {"a": 1}),
    ],
    ids=str,
)
def test_python_values_that_would_change_are_refused(dtype: str, value: object) -> None:
    with fails("invalid_argument", 'Input "x"'):
        on_cpu(identity(onnx_name(dtype))).run({"x": value})


@pytest.mark.parametrize("length", [0, 2])
def test_sequences_are_lists(length: int, random: np.random.Generator) -> None:
    content = build("""(seq(float[n]) items, float[m] last) => (seq(float[k]) all)
                       { all = SequenceInsert(items, last) }""")
    items = [random.random(index + 1, "f") for index in range(length)]
    inputs = {"items": items, "last": random.random(4, "f")}
    model = on_cpu(content)
    assert_same(model.run(inputs), oracle(content, inputs))
    assert_same(model.submit(inputs).result(), oracle(content, inputs))
    with fails("invalid_argument", "must be a list"):
        model.run({"items": 1.0, "last": [1]})


def test_maps_are_dicts(random: np.random.Generator) -> None:
    content = build("""(map(string, float) counts, float[2, 2] scores)
            => (float[1, 3] vector, seq(map(int64, float)) labelled) {
        vector = ai.onnx.ml.DictVectorizer<string_vocabulary = ["a", "b", "c"]>(counts)
        labelled = ai.onnx.ml.ZipMap<classlabels_int64s = [4, 9]>(scores)
    }""")
    inputs = {"counts": {"c": 0.1, "a": 2.0}, "scores": random.random((2, 2), "f")}
    assert_same(on_cpu(content).run(inputs), oracle(content, inputs))


def test_optionals_are_none() -> None:
    model = on_cpu(
        build("""(optional(float[2]) x) => (bool has, optional(float[2]) y)
                 { has = OptionalHasElement(x)  y = Identity(x) }""")
    )
    assert model.inputs[0].optional
    for absent in ({}, {"x": None}):
        assert_same(model.run(absent), {"has": np.array(False), "y": None})
    assert_same(model.run({"x": [1, 2]}), {"has": np.array(True), "y": np.array([1, 2], "f")})


@pytest.mark.parametrize("options", [{}, {"max_batch": 4}])
def test_a_size_of_minus_one_and_a_name_that_is_a_question_mark_are_open(options):
    made = onnx.load_from_string(
        build("(float[n, 3, h, w] x) => (float[n, 3, h, w] y) { y = Neg(x) }")
    )
    for port in made.graph.input[0], made.graph.output[0]:
        rows, _, height, width = port.type.tensor_type.shape.dim
        rows.dim_value, height.dim_param, width.dim_param = -1, "?", "?"
    model = on_cpu(made.SerializeToString(), **options)
    for shape in (2, 3, 48, 192), (7, 3, 5, 4):
        x = np.arange(np.prod(shape), dtype=np.float32).reshape(shape)
        assert_same(model.run({"x": x}), {"y": -x})
