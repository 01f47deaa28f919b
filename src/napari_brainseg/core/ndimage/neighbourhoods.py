"""Small operations on neighbourhoods, for slices and volumes alike."""

from collections.abc import Callable
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_brainseg.core.arrays import Image, Mask
from napari_brainseg.core.ndimage.morphology import bounding_box


def maximum_filter(image: NDArray[Any]) -> NDArray[Any]:
    """The highest value in each 3 × 3 (× 3) neighbourhood."""
    return _extreme(image, np.maximum)


def minimum_filter(image: Image) -> Image:
    """The lowest value in each 3 × 3 (× 3) neighbourhood."""
    return _extreme(image, np.minimum)


def _extreme(image: Image, pick: Callable[..., Any]) -> Image:
    # Shifted views are ten times as fast as SciPy's rank filters at this size.
    for axis in range(image.ndim):
        source = image.swapaxes(0, axis)
        image = image.copy()
        out = image.swapaxes(0, axis)
        pick(out[1:], source[:-1], out=out[1:])
        pick(out[:-1], source[1:], out=out[:-1])
    return image


def enclosure(mask: Mask, reach: int | None = None) -> Image:
    """The share of the rays from each voxel, along axes and diagonals, that meet the mask.

    Unlike filling holes, this sees the inside of a broken ring. Rays run for `reach` voxels,
    a power of two, or by default to the edge.
    """
    directions = [way for way in product((-1, 0, 1), repeat=mask.ndim) if any(way)]
    hits = np.zeros(mask.shape, np.uint8)
    for way in directions:
        reached, step = mask.copy(), 1
        while step < (reach or max(mask.shape)):
            sides = (slice(None), slice(step, None), slice(None, -step))
            reached[tuple(sides[w] for w in way)] |= reached[tuple(sides[-w] for w in way)]
            step *= 2
        hits += reached
    return hits / np.float32(len(directions))


def enclosed_by(mask: Mask, reach: int | None = None) -> Image:
    """As `enclosure` within the mask's bounding box, which is far quicker, and 0 outside it."""
    box, enclosed = bounding_box(mask), np.zeros(mask.shape, np.float32)
    if mask.any():
        enclosed[box] = enclosure(mask[box], reach)
    return enclosed
