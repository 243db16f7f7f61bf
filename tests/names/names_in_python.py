"""The Python package, with a line for each parameter; and the options and statistics by name."""

import dataclasses
import importlib
import inspect
import re
import typing

import onnx


def package(_root):
    for name in ("ortlane", "ortlane.dropin", "ortlane.prometheus", "ortlane.ray"):
        module = importlib.import_module(name)
        lazy = ["InferenceSession", "patch_onnxruntime"] if name == "ortlane" else []
        for member in [*module.__all__, *lazy]:
            yield from described(f"{name}.{member}", getattr(module, member))
    serve = importlib.import_module("ortlane.ray.serve")
    yield from described("ortlane.ray.serve.Deployment", serve.Deployment)


def options_and_statistics(_root):
    ortlane = importlib.import_module("ortlane")
    yield from (f"option {name}" for name in ortlane._core.option_names())
    yield from (f"error {code}" for code in typing.get_args(ortlane.ErrorCode))
    text = '<ir_version: 9, opset_import: ["": 18]> g (float[1] x) => (float[1] y) { y = Neg(x) }'
    with ortlane.Model(onnx.parser.parse_model(text).SerializeToString(), device="cpu") as model:
        stats = model.stats()
    yield from (f"histogram {name}" for name in stats.pop("histograms"))
    yield from (f"statistic {name}" for name in stats)


def described(name, value):
    yield name
    if inspect.isclass(value):
        yield from members(name, value)
    elif inspect.isfunction(value):
        yield from parameters(name, value)
    # The extension's functions have no signature that `inspect` can read.
    for signature, *_ in getattr(value, "__nb_signature__", ()):
        yield f"{name}({', '.join(re.findall(r'[(,] ?([a-z_]+):', signature))})"


def members(name, cls):
    """Only ortlane's own: what a class inherits from ONNX Runtime varies with its version."""
    if dataclasses.is_dataclass(cls):
        yield from (f"{name}.{field.name}" for field in dataclasses.fields(cls))
    found = {}
    for base in reversed(cls.__mro__):
        if base.__module__.startswith("ortlane"):
            found |= vars(base)
        elif base is not object and base in cls.__bases__:
            yield f"{name} is a {base.__name__}"
    for key, value in found.items():
        function = getattr(value, "__func__", value)
        if not key.startswith("_") or (key.endswith("__") and is_written(key, function)):
            yield from described(f"{name}.{key}", function)


def is_written(key, function):
    """The special methods that Python adds to a class vary with its version."""
    if inspect.isfunction(function):
        return key == "__init__" or "ortlane" in inspect.unwrap(function).__code__.co_filename
    return hasattr(function, "__nb_signature__")


def parameters(name, function):
    for index, each in enumerate(inspect.signature(function).parameters.values()):
        if each.name in ("self", "cls"):
            continue
        place = f" at {index}" if each.kind <= each.POSITIONAL_OR_KEYWORD else ""
        yield f"{name}({each.replace(annotation=each.empty)}){place}"
