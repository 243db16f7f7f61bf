"""The rest of a program that uses the GPU."""

import threading
import time
from typing import Any

from numpy.typing import NDArray


class Neighbour:
    """PyTorch's kernels without a pause, and waits for the whole device, which CUDA fails during a
    capture."""

    def __init__(self, may_meet_captures: bool) -> None:
        import torch

        self._torch = torch
        self._may_meet_captures = may_meet_captures
        self._ones = torch.ones(512, 512, device="cuda")
        # While another thread holds it, the neighbour waits only for its own stream.
        self.no_device_waits = threading.Lock()
        self.steps = 0
        self.device_waits = 0
        self.refused_waits = 0
        self.step()

    def step(self) -> None:
        self.steps += 1
        value = self.steps % 100
        product = self._ones * value
        for _ in range(4):
            product = product @ self._ones / 512
        # Without lulls, a graph might never get through.
        in_lull = self._may_meet_captures and time.monotonic() % 1 < 0.5
        if not in_lull and self.no_device_waits.acquire(blocking=False):
            try:
                self._wait_for_device()
            finally:
                self.no_device_waits.release()
        assert (product == value).all().item(), "PyTorch's own answer is wrong."

    def _wait_for_device(self) -> None:
        self.device_waits += 1
        try:
            self._torch.cuda.synchronize()
        except RuntimeError as error:
            if not (self._may_meet_captures and "captur" in str(error)):
                raise
            self.refused_waits += 1

    def upload(self, array: NDArray[Any]) -> Any:
        return self._torch.from_numpy(array).cuda()

    def gpu_bytes(self) -> int:
        """Of every process: a container's driver does not say which are whose."""
        self._torch.cuda.empty_cache()
        free, total = self._torch.cuda.mem_get_info()
        return int(total - free)
