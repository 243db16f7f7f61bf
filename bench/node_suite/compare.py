"""Whether two results are the same."""

from __future__ import annotations

from typing import Any

import numpy as np

Tolerance = tuple[float, float]


def difference(
    got: Any,
    wanted: Any,
    tolerance: Tolerance | None = None,
    *,
    values: bool = True,
    noise: float = 0,
) -> str:
    """What differs, or "". Without a (relative, absolute) tolerance, that of the type applies.

    Each value may also be off by `noise` times the root mean square of its tensor.
    """
    if type(got) is not type(wanted):
        return f"a {type(got).__name__} instead of a {type(wanted).__name__}"
    if isinstance(wanted, list):
        if len(got) != len(wanted):
            return f"{len(got)} items instead of {len(wanted)}"
        for index, pair in enumerate(zip(got, wanted, strict=True)):
            if found := difference(pair[0], pair[1], tolerance, values=values, noise=noise):
                return f"item {index}: {found}"
        return ""
    if not isinstance(wanted, np.ndarray):
        return "" if got == wanted else f"{got!r} instead of {wanted!r}"
    if (got.dtype, got.shape) != (wanted.dtype, wanted.shape):
        return f"{got.dtype} {got.shape} instead of {wanted.dtype} {wanted.shape}"
    return _values_difference(got.ravel(), wanted.ravel(), tolerance, noise) if values else ""


def float8_as_bytes(results: list[Any]) -> list[Any]:
    """As plain ONNX Runtime returns the one 8-bit float type that it can return."""
    return [
        value.view(np.uint8) if str(getattr(value, "dtype", "")) == "float8_e4m3fn" else value
        for value in results
    ]


def _values_difference(got: Any, wanted: Any, tolerance: Tolerance | None, noise: float) -> str:
    if wanted.dtype.kind == "f":
        rtol, atol = tolerance or ((1e-2, 1e-3) if wanted.dtype == np.float16 else (1e-3, 1e-5))
        with np.errstate(all="ignore"):
            if noise and (finite := wanted[np.isfinite(wanted)].astype(np.float64)).size:
                atol += noise * float(np.sqrt(np.mean(finite**2)))
            same = np.isclose(got, wanted, rtol=rtol, atol=atol, equal_nan=True)
    else:
        same = got == wanted
    wrong = np.flatnonzero(~same)
    if wrong.size == 0:
        return ""
    first = wrong[0]
    return f"{wrong.size} of {got.size} values, first {got[first]} instead of {wanted[first]}"
