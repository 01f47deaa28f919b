"""Copies and checksums that follow an array's order in memory.

Rounding depends on that order. Keeping it lets a file give exactly the same result whether it is
read directly or through the layer that shows it turned.
"""

import hashlib
import zlib
from collections.abc import Hashable
from typing import Any

import numpy as np
from numpy.typing import NDArray

# Enough to tell any two scans apart, and few enough to take well under a millisecond.
_SAMPLES_ALONG = 32


def _backwards(array: NDArray[Any]) -> tuple[int, ...]:
    return tuple(axis for axis, stride in enumerate(array.strides) if stride < 0)


def copy_of(data: Any) -> NDArray[Any]:
    """A writable copy with the same order and direction of axes in memory."""
    if not isinstance(data, np.ndarray):
        return np.array(data)
    return np.flip(np.array(np.flip(data, _backwards(data))), _backwards(data))


def same_voxels(first: NDArray[Any], second: NDArray[Any]) -> bool:
    """`np.array_equal` for labels, eight bytes at a time where their memory allows."""
    layouts = {(each.shape, each.dtype, each.flags.c_contiguous) for each in (first, second)}
    if len(layouts) == 1 and first.flags.c_contiguous and first.nbytes % 8 == 0:
        first, second = (each.reshape(-1).view(np.uint64) for each in (first, second))
    return np.array_equal(first, second)


def digest_of_image(data: Any) -> str:
    """A hash of a sample of the voxels, which is the same in every process. Empty for lazy data."""
    if not isinstance(data, np.ndarray):
        return ""
    some = data[tuple(slice(None, None, -(-size // _SAMPLES_ALONG)) for size in data.shape)]
    return hashlib.sha256(some.astype("<f4").tobytes()).hexdigest()


def checksum(data: Any) -> Hashable:
    """A value that changes when the voxels do. Lazy data is not read, but known by identity."""
    if hasattr(data, "shapes"):  # Of multiscale data, only the finest level is ever read.
        data = data[0]
    if not isinstance(data, np.ndarray):
        return id(data)
    voxels = np.flip(np.asarray(data), _backwards(data)).ravel("K")
    return data.shape, data.strides, data.dtype.str, zlib.crc32(voxels.data)
