"""Binary morphology in mm, for slices and volumes with any voxel size.

A radius becomes an ellipsoid of ``round(radius / spacing)`` voxels along each axis. The image's
edge is not a boundary: a region that the field of view cuts off is not eroded from there.
"""

from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import scipy
from numpy.typing import NDArray

from napari_brainseg.core.arrays import Box, Image, Mask, Spacing
from napari_brainseg.core.errors import InputError
from napari_brainseg.core.ndimage.memory_order import MemoryOrder

_WORD = np.dtype("<u8")
_BITS = 64


def voxel_radii(radius: float, spacing: Spacing) -> tuple[int, ...]:
    """A distance in mm as the nearest whole number of voxels along each axis."""
    if radius < 0:
        raise InputError(f"A radius must be at least 0 mm, not {radius:g}.")
    return tuple(int(radius / step + 0.5) for step in spacing)


def dilate(mask: Mask, radius: float, spacing: Spacing) -> Mask:
    """Add every voxel within `radius` mm of the mask.

    Examples
    --------
    >>> import numpy as np
    >>> row = np.array([[0, 0, 0, 1, 0, 0]], bool)
    >>> bs.regions.dilate(row, 2, (5, 2)).astype(int).tolist()
    [[0, 0, 1, 1, 1, 0]]
    """
    return _erode_and_dilate(mask, radius, spacing, erosions=[False])


def erode(mask: Mask, radius: float, spacing: Spacing) -> Mask:
    """Remove every voxel within `radius` mm of the background.

    Examples
    --------
    >>> import numpy as np
    >>> row = np.array([[0, 1, 1, 1, 0, 0]], bool)
    >>> bs.regions.erode(row, 2, (5, 2)).astype(int).tolist()
    [[0, 0, 1, 0, 0, 0]]
    """
    return _erode_and_dilate(mask, radius, spacing, erosions=[True])


def opening(mask: Mask, radius: float, spacing: Spacing) -> Mask:
    """Remove the parts that a ball of `radius` mm does not fit in.

    Examples
    --------
    >>> import numpy as np
    >>> row = np.array([[0, 1, 1, 1, 0, 1, 0]], bool)
    >>> bs.regions.opening(row, 2, (5, 2)).astype(int).tolist()
    [[0, 1, 1, 1, 0, 0, 0]]
    """
    return _erode_and_dilate(mask, radius, spacing, erosions=[True, False])


def closing(mask: Mask, radius: float, spacing: Spacing) -> Mask:
    """Fill the gaps that a ball of `radius` mm does not fit in.

    Examples
    --------
    >>> import numpy as np
    >>> row = np.array([[0, 0, 1, 0, 1, 0, 0]], bool)
    >>> bs.regions.closing(row, 2, (5, 2)).astype(int).tolist()
    [[0, 0, 1, 1, 1, 0, 0]]
    """
    return _erode_and_dilate(mask, radius, spacing, erosions=[False, True])


def bounding_box(mask: NDArray[Any], margin: float = 0, spacing: Spacing | None = None) -> Box:
    """The slices around what is not 0 in an (M, N[, P]) image, or all of it if it is empty.

    `margin` is in mm or, with no `spacing`, in voxels.
    """
    box = [slice(0, size) for size in mask.shape]
    reaches = voxel_radii(margin, (1.0,) * mask.ndim if spacing is None else spacing)
    # Each axis narrows the box, so only the first reads the whole mask.
    for axis in MemoryOrder(mask).axes:
        others = tuple(other for other in range(mask.ndim) if other != axis)
        used = np.asarray(mask[*box].any(axis=others))
        first, stop = int(used.argmax()), len(used) - int(used[::-1].argmax())
        box[axis] = slice(max(first - reaches[axis], 0), min(stop + reaches[axis], len(used)))
    return tuple(box)


def fill_holes(mask: Mask) -> Mask:
    """Fill an (M, N[, P]) mask's background that has no path, through faces, to the edge.

    Examples
    --------
    >>> import numpy as np
    >>> ring = np.array([[1, 1, 1], [1, 0, 1], [1, 1, 1]], bool)
    >>> bool(bs.regions.fill_holes(ring).all())
    True
    """
    order = MemoryOrder(mask := np.asarray(mask, dtype=bool))
    mask = order.view(mask)
    box = bounding_box(mask)
    gaps, _ = scipy.ndimage.label(np.pad(~mask[box], 1, constant_values=True))
    filled = np.zeros_like(mask)
    filled[box] = gaps[(slice(1, -1),) * mask.ndim] != gaps.flat[0]
    return order.restore(filled)


def largest_component(mask: Mask) -> Mask:
    """The largest face-connected part of a mask. An empty mask stays empty."""
    parts, _ = scipy.ndimage.label(mask)
    return parts == np.bincount(parts[mask], minlength=2)[1:].argmax() + 1


def touching(mask: Mask, seed: Mask) -> Mask:
    """The face-connected objects of an (M, N[, P]) `mask` that overlap `seed`."""
    objects, count = scipy.ndimage.label(mask)
    kept = np.bincount(objects[seed], minlength=count + 1) > 0
    kept[0] = False
    return kept[objects]


def depth_of(mask: Mask, spacing: Spacing) -> Image:
    """Each voxel's distance in mm from the background or edge of an (M, N[, P]) mask."""
    box, depth = bounding_box(mask), np.zeros(mask.shape, np.float32)
    inner = (slice(1, -1),) * mask.ndim
    depth[box] = scipy.ndimage.distance_transform_edt(np.pad(mask[box], 1), spacing)[inner]
    return depth


def _erode_and_dilate(
    mask: Mask, radius: float, spacing: Spacing, erosions: Sequence[bool]
) -> Mask:
    """Erode and dilate in turn, 64 voxels to a machine word."""
    order = MemoryOrder(mask := np.asarray(mask, dtype=bool))
    radii = tuple(voxel_radii(radius, spacing)[axis] for axis in order.axes)
    turned = order.view(mask)
    *rows, length = turned.shape
    # Empty padding after each axis lets a shift of the flat array stand for a shift in space.
    padded = [size + reach for size, reach in zip(turned.shape, radii, strict=True)]
    shape = (*padded[:-1], -(-padded[-1] // _BITS))
    in_rows = tuple(map(slice, rows))

    def packed(bits: Mask) -> NDArray[Any]:
        words = np.zeros(shape, _WORD)
        octets = np.packbits(bits, axis=-1, bitorder="little")
        words.view(np.uint8)[*in_rows, : octets.shape[-1]] = octets
        return words

    words, image = packed(turned), packed(np.ones(length, dtype=bool))
    for eroding in erosions:
        words = image & (
            ~_dilate_packed(words ^ image, radii) if eroding else _dilate_packed(words, radii)
        )
    bits = np.unpackbits(words.view(np.uint8)[in_rows], axis=-1, count=length, bitorder="little")
    return order.restore(bits.view(bool))


def _dilate_packed(words: NDArray[Any], radii: tuple[int, ...]) -> NDArray[Any]:
    """Dilate packed bits. Rows are added longest first, so all share each widening."""
    source, size = words.ravel(), words.size
    out, runs = np.zeros_like(source), _runs(radii, words.shape)
    for half_length in range(radii[-1], -1, -1):
        for shift in runs.get(half_length, ()):
            ahead, behind = max(shift, 0), max(-shift, 0)
            out[ahead : size - behind] |= source[behind : size - ahead]
        if half_length:
            wider = out | (out << 1) | (out >> 1)
            wider[1:] |= out[:-1] >> (_BITS - 1)
            wider[:-1] |= out[1:] << (_BITS - 1)
            out = wider
    return out.reshape(words.shape)


@lru_cache(maxsize=256)
def _runs(radii: tuple[int, ...], shape: tuple[int, ...]) -> dict[int, list[int]]:
    """The ellipsoid as runs along the last axis: for each half-length, their shifts in words."""
    offsets = np.ogrid[tuple(slice(-reach, reach + 1) for reach in radii)]
    distance = sum((step / max(reach, 1)) ** 2 for step, reach in zip(offsets, radii, strict=True))
    lengths = np.sum(distance <= 1 + 1e-9, axis=-1)
    strides = np.cumprod(shape[:0:-1])[::-1]
    runs = defaultdict(list)
    for row in np.argwhere(lengths):
        runs[int(lengths[tuple(row)]) // 2].append(int((row - radii[:-1]) @ strides))
    return dict(runs)
