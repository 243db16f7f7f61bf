import signal
from collections.abc import Iterator

import numpy as np
import ortlane
import pytest
from python_support import AFFINE, Blocker, build


@pytest.fixture(autouse=True, scope="session")
def heed_ctrl_c() -> None:
    """A shell's background job starts with SIGINT ignored."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def random() -> np.random.Generator:
    return np.random.default_rng(7)


@pytest.fixture
def affine() -> Iterator[ortlane.Model]:
    with ortlane.Model(build(AFFINE), device="cpu") as model:
        yield model


@pytest.fixture
def blocker() -> Iterator[Blocker]:
    """Its model has room for two more requests, which cannot start."""
    with Blocker(max_queue=3) as running:
        yield running
