"""What the GPU tests share."""

import importlib
import os
from typing import Any, NoReturn

import numpy as np
import pytest
from numpy.typing import NDArray

# Or JAX takes most of the GPU's memory.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

# Tens of milliseconds, in which a reader that does not wait would overtake the producer.
SLOW_CYCLES = 50_000_000


def unavailable(reason: str) -> NoReturn:
    if os.environ.get("ORTLANE_REQUIRE_GPU") == "1":
        pytest.fail(f"A GPU run was asked for. {reason}")
    pytest.skip(reason)


def library(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except ImportError as error:
        unavailable(f"{name} cannot be imported: {error}")


def whole_rows(random: np.random.Generator, count: int = 3) -> NDArray[np.float32]:
    """Whole numbers, on which the GPU and the CPU agree exactly."""
    return random.integers(1, 10_000, (count, 4)).astype(np.float32)


def downloaded(results: dict[str, Any]) -> dict[str, NDArray[Any]]:
    return {name: tensor.numpy() for name, tensor in results.items()}


def late_copy(torch: Any, x: Any) -> Any:
    """A tensor of zeros that the current stream will fill with `x` after a delay."""
    source = torch.from_numpy(x).cuda()
    late = torch.zeros_like(source)
    torch.cuda._sleep(SLOW_CYCLES)
    return late.copy_(source)
