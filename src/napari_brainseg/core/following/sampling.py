"""Reading several volumes at the same points. Points are (3, n) voxel indices."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_brainseg.core.arrays import Image, Mask
from napari_brainseg.core.ndimage.morphology import bounding_box

# So many points' corners and weights stay in the processor's cache.
_POINTS_AT_ONCE = 16384


def moved(matrix: NDArray[Any], points: NDArray[Any]) -> Image:
    """Points under a (4, 4) matrix."""
    matrix = matrix.astype(np.float32)
    return matrix[:3, :3] @ points.astype(np.float32, copy=False) + matrix[:3, 3:]


def voxels_in(mask: Mask) -> Image:
    """The points of a mask, in the order of ``array[mask]``."""
    box = bounding_box(mask, 0, (1.0, 1.0, 1.0))
    cut, corner = mask[box], np.array([[side.start] for side in box], np.float32)
    return np.array(np.unravel_index(np.flatnonzero(cut), cut.shape), np.float32) + corner


def in_view(points: Image, shape: tuple[int, ...]) -> Mask:
    """Which points lie within a volume's voxels."""
    half = np.array(shape, np.float32)[:, None] / 2
    return np.logical_and.reduce(np.abs(points + 0.5 - half) <= half)


def nearest_index(points: Image, shape: tuple[int, ...]) -> tuple[NDArray[np.intp], ...]:
    """The index of the voxel that is nearest to each point."""
    axes = zip(points, shape, strict=True)
    return tuple(np.rint(along).clip(0, size - 1).astype(np.intp) for along, size in axes)


def nearest(volume: NDArray[Any], points: Image) -> NDArray[Any]:
    """The values of the voxels that are nearest to some points. Leading axes are kept."""
    index: Any = nearest_index(points, volume.shape[-3:])
    if not volume.flags.c_contiguous:
        return volume[..., *index]
    flat = np.ravel_multi_index(index, volume.shape[-3:])
    return volume.reshape(*volume.shape[:-3], -1).take(flat, axis=-1)


def linear(volumes: Image, points: Image) -> Image:
    """The (C, n) values of (C, M, N, P) volumes, which go on unchanged beyond their edges.

    It equals `scipy.ndimage.map_coordinates` of order 1, but finds each point's corners once.
    """
    shape = np.array(volumes.shape[1:])
    flat = volumes.reshape(len(volumes), -1)
    strides = np.array([shape[1] * shape[2], shape[2], 1]) * (shape > 1)
    last = (shape[:, None] - 1).astype(np.float32)
    values = np.empty((len(volumes), points.shape[1]), np.float32)
    for start in range(0, points.shape[1], _POINTS_AT_ONCE):
        some = slice(start, start + _POINTS_AT_ONCE)
        inside = points[:, some].clip(0, last)
        lower = np.minimum(np.floor(inside), np.maximum(last - 1, 0))
        shares, (x, y, z) = inside - lower, lower.astype(np.intp)
        corners = [x * strides[0] + y * strides[1] + z * strides[2]]
        for stride in strides:
            corners = [each for corner in corners for each in (corner, corner + stride)]
        for row, volume in zip(values, flat, strict=True):
            found = [volume.take(corner) for corner in corners]
            for share in shares[::-1]:
                sides = zip(found[::2], found[1::2], strict=True)
                found = [low + share * (high - low) for low, high in sides]
            row[some] = found[0]
    return values
