"""Separable linear operators as matrix products.

At a head's size, one BLAS product per axis is many times faster than a sliding window, and its
cost hardly depends on the kernel's width.
"""

import math
import weakref
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import scipy
from numpy.typing import NDArray

from napari_brainseg.core.arrays import Image, Mask, Spacing
from napari_brainseg.core.ndimage.memory_order import MemoryOrder

_BAND = 16  # rows of a matrix that are multiplied at once
_CACHED_LINES = 1024  # lines of an image that stay in the processor's cache

_known_bands: dict[int, list[tuple[slice, slice, Image]]] = {}


def along_axes(image: NDArray[Any], matrices: Sequence[Image | None]) -> Image:
    """Multiply each axis of a finite image by its (new size, old size) matrix, if it has one."""
    # Working in memory order, with flips moved into the matrices, saves copying a turned view.
    order = MemoryOrder(image).axes
    out, steps = image.transpose(order), []
    for axis, matrix in enumerate(matrices[index] for index in order):
        if matrix is not None and out.strides[axis] < 0:
            out, matrix = np.flip(out, axis), np.ascontiguousarray(matrix[:, ::-1])
        if matrix is not None:
            steps.append((axis, matrix))
    out = np.asarray(out, dtype=np.float32)
    # Shrinking first and enlarging last keeps the intermediate arrays small.
    for axis, matrix in sorted(steps, key=lambda step: step[1].shape[0] / step[1].shape[1]):
        out = _product(out, matrix, axis)
    return out.transpose(np.argsort(order))


def _product(image: Image, matrix: Image, axis: int) -> Image:
    """Multiply one axis, a band of rows at a time so that the matrix's zeros cost nothing."""
    before, after = image.shape[:axis], image.shape[axis + 1 :]
    source = image.reshape(math.prod(before), image.shape[axis], -1)
    out = np.empty((len(source), len(matrix), source.shape[2]), np.float32)
    bands = _bands(matrix)
    if after:
        for rows, columns, weights in bands:
            np.matmul(weights, source[:, columns], out=out[:, rows])
    else:
        for start in range(0, len(source), _CACHED_LINES):
            lines = slice(start, start + _CACHED_LINES)
            for rows, columns, weights in bands:
                np.matmul(source[lines, columns, 0], weights.T, out=out[lines, rows, 0])
    return out.reshape(*before, len(matrix), *after)


def _bands(matrix: Image) -> list[tuple[slice, slice, Image]]:
    """The rows, columns and weights of each band, kept for as long as the matrix lives."""
    key = id(matrix)
    if key not in _known_bands:
        bands = []
        for start in range(0, len(matrix), _BAND):
            rows = slice(start, start + _BAND)
            used = np.flatnonzero(matrix[rows].any(axis=0))
            columns = slice(int(used[0]), int(used[-1]) + 1) if used.size else slice(None)
            bands.append((rows, columns, matrix[rows, columns].copy(order="F")))
        _known_bands[key] = bands
        weakref.finalize(matrix, _known_bands.pop, key, None)
    return _known_bands[key]


@lru_cache(maxsize=128)
def _gaussian_matrix(size: int, sigma: float, mode: str) -> Image:
    return scipy.ndimage.gaussian_filter1d(np.eye(size, dtype=np.float32), sigma, axis=0, mode=mode)


def gaussian(image: NDArray[Any], sigma: float, spacing: Spacing, mode: str = "reflect") -> Image:
    """Smooth an (M, N[, P]) image. `sigma` is in the units of `spacing`; `mode` is SciPy's."""
    sides = zip(image.shape, spacing, strict=True)
    return along_axes(image, [_gaussian_matrix(size, sigma / step, mode) for size, step in sides])


def mean_within(
    image: NDArray[Any], mask: Mask | Image, sigma: float, spacing: Spacing, *, eps: float = 1e-6
) -> Image:
    """A Gaussian mean of the mask's voxels. It falls to 0 where they weigh less than `eps`."""
    return gaussian(image * mask, sigma, spacing) / (gaussian(mask, sigma, spacing) + eps)


@lru_cache(maxsize=128)
def resampling_matrix(old: int, new: int) -> Image:
    """(new, old) weights that average when shrinking, and interpolate when enlarging."""
    width = old / new
    centres = np.clip((np.arange(new) + 0.5) * width - 0.5, 0, old - 1)
    reach = (max(width, 1) + 1) / 2
    weights = np.clip(reach - np.abs(centres[:, None] - np.arange(old)), 0, 1)
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)


def resample(image: NDArray[Any], shape: Sequence[int]) -> Image:
    """The same field of view in `shape`, as float32: averaged or linearly interpolated."""
    sides = zip(image.shape, shape, strict=True)
    return along_axes(image, [None if a == b else resampling_matrix(a, b) for a, b in sides])
