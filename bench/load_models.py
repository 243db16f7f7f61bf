"""Writes the models of the loading benchmark. Usage: load_models.py FOLDER [NAME...]"""

import sys
from pathlib import Path

import numpy as np
from onnx import ModelProto, TensorProto, helper

#: Layers, the side of each square float16 weight, and where the weights go.
CHAINS = {
    "external_4gb": (128, 4096, "external"),
    "small_tensors": (8192, 512, "external"),
    "embedded_1600mb": (48, 4096, "embedded"),
    "sparse_40gb": (1200, 4096, "sparse"),
}


def chain(nodes: list[tuple[str, list[str]]], ports: tuple[int, list[int]]) -> ModelProto:
    """Each node takes the one before it and its own further inputs."""
    names = ["x", *(f"t{index}" for index in range(len(nodes) - 1)), "y"]
    graph = helper.make_graph(
        [
            helper.make_node(op, [names[i], *more], [names[i + 1]])
            for i, (op, more) in enumerate(nodes)
        ],
        "chain",
        [helper.make_tensor_value_info("x", *ports)],
        [helper.make_tensor_value_info("y", *ports)],
    )
    return helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 17)])


def products(path: Path, layers: int, side: int, where: str) -> None:
    """Matrix products by signed permutations, so that thousands of layers keep the input's size."""
    model = chain([("MatMul", [f"w{i}"]) for i in range(layers)], (TensorProto.FLOAT16, [1, side]))
    random = np.random.default_rng(0)
    # Random fill, too small to matter, stops a disk from compressing the file.
    fill = (random.standard_normal((side, side), dtype=np.float32) * 1e-4).astype(np.float16)
    data_path = path.with_suffix(".data")
    with data_path.open("wb") as data:
        for layer in range(layers):
            weight = model.graph.initializer.add(name=f"w{layer}", dims=[side, side])
            weight.data_type = TensorProto.FLOAT16
            if where != "sparse":
                values = fill.copy()
                values[np.arange(side), random.permutation(side)] = random.choice([-1, 1], side)
            if where == "embedded":
                weight.raw_data = values.tobytes()
                continue
            weight.data_location = TensorProto.EXTERNAL
            weight.external_data.add(key="location", value=data_path.name)
            weight.external_data.add(key="offset", value=str(layer * fill.nbytes))
            weight.external_data.add(key="length", value=str(fill.nbytes))
            if where == "external":
                data.write(values.tobytes())
        if where == "sparse":
            data.truncate(layers * fill.nbytes)
    if where == "embedded":
        data_path.unlink()
    path.write_bytes(model.SerializeToString())


def sums(path: Path) -> None:
    """1 GB for the CPU, in operators whose weights are neither folded nor packed."""
    layers, length = 64, 1 << 22
    model = chain([("Add", [f"w{i}"]) for i in range(layers)], (TensorProto.FLOAT, [length]))
    values = np.random.default_rng(0).standard_normal(length, dtype=np.float32)
    for layer in range(layers):
        weight = model.graph.initializer.add(name=f"w{layer}", dims=[length])
        weight.data_type, weight.raw_data = TensorProto.FLOAT, np.roll(values, layer).tobytes()
    path.write_bytes(model.SerializeToString())


if __name__ == "__main__":
    folder, *names = sys.argv[1:] or sys.exit(__doc__)
    Path(folder).mkdir(parents=True, exist_ok=True)
    for name in names or [*CHAINS, "cpu_1gb"]:
        target = Path(folder) / f"{name}.onnx"
        if name == "cpu_1gb":
            sums(target)
        else:
            products(target, *CHAINS[name])
