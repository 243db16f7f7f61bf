"""The usual ways from PyTorch to an ONNX file."""

import shutil
import tempfile
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import onnx
import torch
from torch import Tensor, nn

# The names of the leading dimensions that an export leaves open.
Axes = tuple[str, ...]
BATCH = ("batch",)
BATCH_AND_LENGTH = ("batch", "sequence_length")


def as_if_trained(network: nn.Module, *example: Tensor) -> nn.Module:
    """Exporters merge equal tensors and drop zero biases, which trained networks do not have.

    So every vector gets noise, and every batch norm the statistics of `example`.
    """
    network.eval()
    for vector in (each for each in network.parameters() if each.dim() == 1):
        vector += torch.randn_like(vector) / 50
    if norms := [each for each in network.modules() if isinstance(each, nn.BatchNorm2d)]:
        for norm in norms:
            norm.momentum = 1.0
            norm.train()
        network(*example)
    return network.eval()


def export_traced(
    path: Path, network: nn.Module, inputs: dict[str, Tensor], open_axes: Axes = BATCH
) -> None:
    """With the TorchScript exporter, which made most of the files in use."""
    torch.onnx.export(
        network,
        tuple(inputs.values()),
        path,
        input_names=list(inputs),
        output_names=["output"],
        dynamo=False,
        opset_version=17,
        dynamic_axes={name: dict(enumerate(open_axes)) for name in [*inputs, "output"]},
    )


def export_with_dynamo(
    path: Path, network: nn.Module, inputs: dict[str, Tensor], open_axes: Axes = BATCH
) -> None:
    """The examples need a batch of at least 2, or the exporter fixes its size."""
    torch.onnx.export(
        network,
        tuple(inputs.values()),
        path,
        input_names=list(inputs),
        output_names=["output"],
        dynamo=True,
        dynamic_shapes=[dict(enumerate(open_axes)) for _ in inputs],
        external_data=False,
        verbose=False,
    )


def export_with_optimum(folder: Path, network: nn.Module, task: str, files: dict[str, str]) -> None:
    """`files` has our name for each of optimum's files that is kept."""
    from optimum.exporters.onnx import onnx_export_from_model

    merges = "decoder_model_merged" in files.values()
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        onnx_export_from_model(
            network.eval(), scratch, task=task, do_validation=False, no_post_process=not merges
        )
        for name, theirs in files.items():
            shutil.move(Path(scratch, f"{theirs}.onnx"), folder / f"{name}.onnx")


def add_float16_copy(path: Path, float32_ports: bool = True) -> None:
    """Writes NAME_fp16.onnx beside NAME.onnx, with ONNX Runtime's converter."""
    from onnxruntime.transformers import float16, onnx_model

    converted = float16.convert_float_to_float16(onnx.load(path), keep_io_types=float32_ports)
    # The converter appends its casts after the nodes that read them.
    model = onnx_model.OnnxModel(converted)
    model.topological_sort()
    onnx.save(model.model, path.with_stem(f"{path.stem}_fp16"))


def add_qdq_copy(path: Path, calibration: list[dict[str, Any]]) -> None:
    """Writes NAME_qdq.onnx beside NAME.onnx, with its matrix products statically quantised."""
    from onnxruntime import quantization

    feeds = iter(calibration)
    quantization.quantize_static(
        path,
        path.with_stem(f"{path.stem}_qdq"),
        SimpleNamespace(get_next=lambda: next(feeds, None)),
        op_types_to_quantize=["MatMul"],
        extra_options={"OpTypesToExcludeOutputQuantization": ["MatMul"]},
    )
