"""Class numbers from whatever type a mask was stored in."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_brainseg.core.arrays import Labels
from napari_brainseg.core.errors import InputError

# Storing labels in 8 bits with a slope moves them by a few hundredths.
_ROUNDING = 0.1
# With more values than this, a file is taken for an image whatever its name says.
_MOST_LABELS = 128


def whole_numbers(array: NDArray[Any], name: object) -> Labels:
    """Labels as integers. Floats are rounded if they are nearly whole, and otherwise refused."""
    if array.dtype.kind in "iu":
        return array
    if array.dtype.kind == "b":
        return array.astype(np.uint8)
    array = np.where(np.isnan(array), 0, array)  # SPM and MATLAB save the background as NaN.
    low, high = float(array.min()), float(array.max())
    if not np.isfinite([low, high]).all():
        raise InputError(f"{name} holds infinite values, not whole-number labels. Set them to 0.")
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


def could_be_labels(array: NDArray[Any], most: int = _MOST_LABELS) -> bool:
    """Whether an image holds at most `most` values beside 0 and NaN, all nearly whole."""
    some = array.ravel("K")[:: 7 if array.size > 2**16 else 1]
    values = np.unique(some[(some != 0) & ~np.isnan(some)])
    return values.size <= most and bool((np.abs(values - np.rint(values)) <= _ROUNDING).all())


def merged(segments: Mapping[int, NDArray[np.intp]], shape: Sequence[int]) -> Labels:
    """One label image from each segment's flat indices.

    Where they overlap the highest number wins, but a segment is never hidden by one around it.
    """
    labels = np.zeros(shape, np.min_scalar_type(max(segments, default=0)))
    flat = labels.reshape(-1)
    for number in sorted(segments):
        flat[segments[number]] = number
    for number in sorted(segments, key=lambda each: -len(segments[each])):
        if not (flat[segments[number]] == number).any():
            inner = [n for n in segments if len(segments[n]) < len(segments[number])]
            over = segments[number]
            flat[over[~np.isin(flat[over], inner)]] = number
    return labels
