"""Class numbers from whatever type a mask was stored in."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_brainseg.core.arrays import Labels
from napari_brainseg.core.errors import InputError

# Storing labels in 8 bits with a slope moves them by a few hundredths.
_ROUNDING = 0.1


def whole_numbers(array: NDArray[Any], name: object) -> Labels:
    """Labels as integers. Floats are rounded if they are nearly whole, and otherwise refused."""
    if array.dtype.kind in "iu":
        return array
    if array.dtype.kind == "b":
        return array.astype(np.uint8)
    low, high = float(array.min()), float(array.max())
    if not np.isfinite([low, high]).all():
        count = array.size - np.count_nonzero(np.isfinite(array))
        raise InputError(
            f"{name} holds {count} non-finite voxels (NaN or infinite), not whole-number labels. "
            "Set them to 0."
        )
    rounded = np.rint(array)
    error = array - rounded
    np.abs(error, out=error)
    faint = 0 < high <= _ROUNDING  # Rounding would silently empty it.
    if faint or error.max() > _ROUNDING or max(-low, high) >= 2**31:
        example = high if faint else array.flat[error.argmax()]
        raise InputError(
            f"{name} holds values such as {example:.4g}, not whole-number labels. Threshold a "
            "probability map first, and resample labels by nearest neighbour."
        )
    return rounded.astype(np.uint8 if low >= -_ROUNDING and high < 255.5 else np.int32)
