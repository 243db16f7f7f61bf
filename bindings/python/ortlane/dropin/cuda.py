"""The one CUDA call that `IOBinding` promises and `ortlane.Model` has no use for."""

import ctypes
import functools
import time

from .._system import CUDA_DRIVER

# CUDA refuses the wait while any thread captures a graph, which takes moments.
_CAPTURING = 900
_PATIENCE_SECONDS = 10


def wait_for_device(index: int) -> None:
    """Returns once every stream of that GPU, the caller's own included, has done its work."""
    driver = _driver()
    device, context = ctypes.c_int(), ctypes.c_void_p()
    _check(driver.cuDeviceGet(ctypes.byref(device), index))
    _check(driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), device))
    try:
        _check(driver.cuCtxPushCurrent_v2(context))
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while (status := driver.cuCtxSynchronize()) == _CAPTURING and time.monotonic() < deadline:
            time.sleep(0.001)
        _check(driver.cuCtxPopCurrent_v2(ctypes.byref(ctypes.c_void_p())))
        _check(status)
    finally:
        driver.cuDevicePrimaryCtxRelease_v2(device)


@functools.cache
def _driver() -> ctypes.CDLL:
    return ctypes.CDLL(CUDA_DRIVER)


def _check(status: int) -> None:
    if status != 0:
        raise RuntimeError(f"Waiting for the GPU failed with CUDA error {status}.")
