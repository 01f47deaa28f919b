"""Which contrast a brain looks like, by a small network that sees a few of its slices.

The network never sees the skull, the shading, or the scale and zero of intensity.
``training/contrast.py`` fits it.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from napari_brainseg.core.arrays import Image, Mask, Spacing
from napari_brainseg.core.head import CONTRASTS
from napari_brainseg.core.ndimage.morphology import bounding_box
from napari_brainseg.core.ndimage.smoothing import (
    along_axes,
    gaussian,
    mean_within,
    resampling_matrix,
)

PIXEL_MM = 1.6
_SPACING = (1e3, PIXEL_MM, PIXEL_MM)  # so that no blur reaches the next slice
SLICES = 6
_LARGEST_SIDE = 160
_FEWEST_PIXELS = 1500  # of brain, in all slices together
# Slices across another axis are used if they are this much thicker than axial ones.
_THICK = 1.3
_RIM_MM, _BIAS_MM = 2.5, 15  # the sigmas of the brain's edge and of the bias field
_INSIDE, _BLANK = 0.9, 0.3  # the blurred shares of brain, and of pixels equal to their neighbours
# The last class is for drawn phantoms and whatever else has no brain's texture.
CLASSES = (*CONTRASTS, "no brain")
WEIGHTS = Path(__file__).with_name("appearance.npz")
STRIDES = (2, 2, 2, 1, 1)


@dataclass(frozen=True, eq=False)
class SliceSample:
    """The slices that the network sees: across `axis`, within `box`, resized to `shape`."""

    axis: int
    indices: NDArray[np.intp]
    box: tuple[slice, ...]
    shape: tuple[int, ...]

    @classmethod
    def through(
        cls, brain: Mask, spacing: Spacing, count: int = SLICES, axis: int | None = None
    ) -> "SliceSample":
        """Slices at even steps of the brain's volume, by default in the plane of acquisition."""
        brain, spacing = np.atleast_3d(brain), (*spacing, np.inf)[:3]
        if axis is None:
            axis = int(np.argmax(spacing)) if max(spacing) > _THICK * spacing[2] else 2
        areas = np.cumsum(np.moveaxis(brain, axis, 0)[:, ::4, ::4].sum(axis=(1, 2)))
        shares = np.linspace(0.2, 0.85, count) if count > 2 else np.array([0.45, 0.7])
        indices = np.unique(np.searchsorted(areas, shares * areas[-1]))
        steps = np.delete(spacing, axis)
        box = bounding_box(np.moveaxis(brain, axis, 0)[indices].any(axis=0), 5, tuple(steps))
        sides = np.multiply([side.stop - side.start for side in box], steps) / PIXEL_MM
        return cls(axis, indices, box, tuple(np.clip(sides.round(), 3, _LARGEST_SIDE).astype(int)))

    def of(self, image: NDArray[np.generic]) -> Image:
        """The (slice, row, column) stack of an image on the brain's grid."""
        planes = np.moveaxis(np.atleast_3d(image), self.axis, 0)
        stack = np.stack([planes[index][self.box] for index in self.indices])
        sides = zip(stack.shape[1:], self.shape, strict=True)
        return along_axes(stack, [None, *(resampling_matrix(old, new) for old, new in sides)])


def _percentiles(values: Image, ranks: Iterable[float]) -> Image:
    """As `np.percentile` without interpolation, whose partitioning is slower than one sort."""
    return np.sort(values)[(np.array(ranks) / 100 * (len(values) - 1)).astype(int)]


def interior(stack: Image, brain: Mask) -> Mask | None:
    """The brain without its rim and what the image does not cover. None if little is left."""
    flat = np.zeros_like(brain)
    flat[:, 1:, 1:] = (stack[:, 1:, 1:] == stack[:, :-1, 1:]) & (
        stack[:, 1:, 1:] == stack[:, 1:, :-1]
    )
    covered, blank = (gaussian(each, _RIM_MM, _SPACING) for each in (brain, flat))
    inside = (covered > _INSIDE) & (blank < _BLANK)
    return inside if inside.sum() >= _FEWEST_PIXELS else None


def standardised(stack: Image, inside: Mask) -> Image:
    """The stack without shading, in units of the brain's interquartile range."""
    low, middle, high = _percentiles(stack[inside], (5, 50, 95))
    stack = stack - middle
    stack -= mean_within(np.clip(stack, low - middle, high - middle), inside, _BIAS_MM, _SPACING)
    low, middle, high = _percentiles(stack[inside], (25, 50, 75))
    return (stack - middle) / (high - low or np.float32(1))


def network_input(stack: Image, brain: Mask) -> Image | None:
    """(slice, row, column, 2): brightness, and its mask. None if the mask is too small."""
    inside = interior(stack, brain)
    if inside is None:
        return None
    return np.stack(
        [np.arcsinh(standardised(stack, inside)) * inside, inside], -1, dtype=np.float32
    )


@cache
def _layers() -> list[Image]:
    with np.load(WEIGHTS) as stored:
        return [stored[name].astype(np.float32) for name in stored.files]


def logits_of(inputs: Image, layers: Sequence[Image] | None = None) -> Image:
    """The network's score for each of `CLASSES`. `layers` alternate kernels and biases."""
    *hidden, last, bias = layers or _layers()
    maps = inputs
    for kernel, offset, stride in zip(hidden[::2], hidden[1::2], STRIDES, strict=True):
        side = len(kernel)
        padded = np.pad(maps, [(0, 0), (side // 2,) * 2, (side // 2,) * 2, (0, 0)])
        windows = sliding_window_view(padded, (side, side), (1, 2))[:, ::stride, ::stride]
        columns = windows.transpose(0, 1, 2, 4, 5, 3).reshape(-1, kernel[..., 0].size)
        maps = columns @ kernel.reshape(-1, len(offset)) + offset
        maps = np.maximum(maps, 0, out=maps).reshape(*windows.shape[:3], -1)
    step = int(np.prod(STRIDES))
    weights = inputs[:, ::step, ::step, 1]
    return np.tensordot(weights, maps, 3) / max(weights.sum(), 1) @ last + bias
