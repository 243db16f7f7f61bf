"""Turns Python's own numbers, strings and nested lists, which have no dtype, into arrays."""

from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray


def array_from_literal(value: object, dtype: np.dtype[Any]) -> NDArray[Any]:
    """Rounds floats. Raises ValueError where an integer would change, or a float overflow."""
    if dtype.kind == "O":
        return np.array(value, dtype=object)
    found = np.asarray(value)
    if found.dtype.kind in "USMm":
        raise ValueError(f"It must hold numbers of {dtype}, not {found.dtype}.")
    if found.dtype.kind == "c" and dtype.kind != "c":
        raise ValueError(f"It holds complex numbers, which {dtype} cannot.")
    # NumPy reads large integers as floats when they are beside floats or negative numbers.
    exact = found if found.dtype.kind in "biu" else np.array(value, dtype=object)
    if found.dtype.kind == "O" and not all(isinstance(item, int | float) for item in found.flat):
        raise ValueError(f"It must be an array, a DLPack tensor, or numbers of {dtype}.")
    with np.errstate(all="ignore"):
        if _is_integral(dtype):
            converted = exact.astype(np.uint64 if dtype == np.uint64 else np.int64).astype(dtype)
            kept = converted.astype(np.uint64 if dtype == np.uint64 else np.int64) == exact
        else:
            wide = found.astype(np.complex128 if dtype.kind == "c" else np.float64)
            converted = wide.astype(dtype)
            kept = _floats_kept(found, wide, converted.astype(wide.dtype))
    if not np.all(kept):
        changed = exact[~np.asarray(kept, dtype=bool)].flat[0]
        raise ValueError(f"It holds {changed}, which {dtype} cannot. Convert it yourself.")
    return converted


def _is_integral(dtype: np.dtype[Any]) -> bool:
    small = (ml_dtypes.int4, ml_dtypes.uint4, ml_dtypes.int2, ml_dtypes.uint2)
    return dtype.kind in "biu" or dtype.type in small


def _floats_kept(found: NDArray[Any], wide: NDArray[Any], rounded: NDArray[Any]) -> Any:
    if found.dtype.kind in "iuO":
        # As Python objects, which compare an integer with a float exactly.
        return rounded.astype(object) == found.astype(object)
    return np.isfinite(rounded) | ~np.isfinite(wide)
