"""What the filters share: confinement to a mask, and sliding windows.

In a padded, flattened image each neighbour lies at a fixed shift. A filter is then arithmetic on
contiguous runs of voxels, short enough to stay in the processor's cache.
"""

import itertools
import math
import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy
from numpy.typing import NDArray

from napari_brainseg.core.arrays import Image, Labels, Mask, Spacing
from napari_brainseg.core.errors import InputError
from napari_brainseg.core.ndimage.memory_order import MemoryOrder
from napari_brainseg.core.ndimage.morphology import bounding_box, voxel_radii
from napari_brainseg.core.progress import announce

_RUN = 49_152  # voxels
_FURTHEST = 64  # the longest reach of a window, in voxels


def confined(
    image: Image, spacing: Spacing, mask: Mask | None, apply: Callable[[Image, Spacing], Image]
) -> Image:
    """Filter the mask's box, in memory order, with the outside filled from the nearest inside."""
    if len(spacing) != image.ndim or (mask is not None and mask.shape != image.shape):
        raise InputError(
            f"The image has the shape {image.shape}. Give one spacing for each of its axes, "
            "and a mask of the same shape."
        )
    if mask is None:
        order = MemoryOrder(image)
        turned = np.asarray(order.view(image), dtype=np.float32)
        return order.restore(apply(turned, tuple(spacing[axis] for axis in order.axes)))
    out, mask = image.astype(np.float32), np.asarray(mask, dtype=bool)
    if mask.any():
        box = bounding_box(mask)
        filtered = confined(out[box][nearest_inside(mask[box], spacing)], spacing, None, apply)
        np.copyto(out[box], filtered, where=mask[box])
    return out


def nearest_inside(mask: Mask, spacing: Spacing) -> tuple[Labels, ...]:
    """The index that gives each voxel the value of the nearest one inside the mask."""
    nearest = scipy.ndimage.distance_transform_edt(
        ~mask, spacing, return_distances=False, return_indices=True
    )
    return tuple(nearest)


def window_radii(radius: float, spacing: Spacing) -> tuple[int, ...]:
    """A window's reach in voxels: at least one along the finest axis, or it would do nothing."""
    radii = voxel_radii(max(radius, min(spacing)), spacing)
    if max(radii) > _FURTHEST:
        raise InputError(
            f"A window of {radius:g} mm reaches {max(radii)} voxels of {min(spacing):g} mm, and "
            f"the most is {_FURTHEST}. Check that the voxel size is in mm, or use a smaller window."
        )
    return radii


@dataclass(frozen=True, eq=False)
class Padded:
    """An image with reflected margins, as one flat array."""

    flat: Image
    shape: tuple[int, ...]
    margins: tuple[int, ...]

    @classmethod
    def of(cls, image: NDArray[Any], margins: Sequence[int]) -> "Padded":
        padded = np.pad(image, [(margin, margin) for margin in margins], "symmetric")
        return cls(padded.ravel(), padded.shape, tuple(margins))

    @property
    def strides(self) -> list[int]:
        """The shift to the next voxel along each axis."""
        return [math.prod(self.shape[axis + 1 :]) for axis in range(len(self.shape))]

    def shifts(self, radii: Sequence[int]) -> list[int]:
        """The shift to every voxel of a window, rising, so opposite voxels are at opposite ends."""
        steps = [
            range(-reach * stride, reach * stride + 1, stride)
            for reach, stride in zip(radii, self.strides, strict=True)
        ]
        return [sum(offset) for offset in itertools.product(*steps)]

    def runs(self, stage: str, *, length: int = _RUN, before: int = 0) -> Iterator[tuple[int, int]]:
        """The start and stop of runs that cover the image, and `before` voxels ahead of it."""
        edge = sum(map(operator.mul, self.margins, self.strides))
        for start in range(edge - before, self.flat.size - edge, length):
            announce(stage)
            yield start, min(start + length, self.flat.size - edge)

    def cropped(self, flat: Image) -> Image:
        """An array laid out like `flat`, without the margins."""
        sides = zip(self.shape, self.margins, strict=True)
        return flat.reshape(self.shape)[tuple(slice(cut, size - cut) for size, cut in sides)]

    def mapped(self, stage: str, compute: Callable[[int, int], Image], length: int = _RUN) -> Image:
        """The image of ``compute(start, stop)`` over all runs."""
        out = np.empty_like(self.flat)
        for start, stop in self.runs(stage, length=length):
            out[start:stop] = compute(start, stop)
        return self.cropped(out)


def window_sum(
    values: Callable[[int, int], Image],
    start: int,
    stop: int,
    radii: Sequence[int],
    strides: Sequence[int],
) -> Image:
    """Sum ``values(start, stop)`` over a window, one axis at a time."""
    if not radii:
        return values(start, stop)
    reach, stride, length = radii[-1] * strides[-1], strides[-1], stop - start

    def rest(first: int, last: int) -> Image:
        return window_sum(values, first, last, radii[:-1], strides[:-1])

    if not reach:
        return rest(start, stop)
    if stride > length:  # far apart, as planes are: what lies between is not needed
        parts = [rest(start + shift, stop + shift) for shift in range(-reach, reach + 1, stride)]
    else:
        wide = rest(start - reach, stop + reach)
        parts = [wide[shift : shift + length] for shift in range(0, 2 * reach + 1, stride)]
    total = parts[0] + parts[1]
    for part in parts[2:]:
        total += part
    return total
