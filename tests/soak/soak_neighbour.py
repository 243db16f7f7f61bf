"""The rest of a program that uses the GPU."""

from typing import Any

from numpy.typing import NDArray


class Neighbour:
    """PyTorch's kernels, and waits for the whole device, without a pause."""

    def __init__(self) -> None:
        import torch

        self._torch = torch
        self._ones = torch.ones(512, 512, device="cuda")
        self.steps = 0
        self.step()

    def step(self) -> None:
        self.steps += 1
        value = self.steps % 100
        product = self._ones * value
        for _ in range(4):
            product = product @ self._ones / 512
        self._torch.cuda.synchronize()
        assert (product == value).all().item(), "PyTorch's own answer is wrong."

    def upload(self, array: NDArray[Any]) -> Any:
        return self._torch.from_numpy(array).cuda()

    def gpu_bytes(self) -> int:
        """Of every process: a container's driver does not say which are whose."""
        self._torch.cuda.empty_cache()
        free, total = self._torch.cuda.mem_get_info()
        return int(total - free)
