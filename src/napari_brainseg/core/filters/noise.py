"""An image's noise, and the filters that smooth in proportion to it."""

from functools import partial
from itertools import product
from typing import Annotated, Literal

import numpy as np

from napari_brainseg.core.arrays import Image, Mask, Spacing
from napari_brainseg.core.filters.windows import Padded, confined, window_radii, window_sum
from napari_brainseg.core.ndimage.histogram import MAD_TO_SIGMA, constant_background
from napari_brainseg.core.ndimage.smoothing import along_axes, mean_within
from napari_brainseg.core.options import Option

_GUIDE_VOXELS = 0.7  # the sigma of the copy on which neighbours are compared
_TOLERANCE = 0.9  # in standard deviations of the noise
# Smaller weights count for nothing, and arithmetic on subnormal numbers is slow.
_LEAST_LOG_WEIGHT = -30.0
_NOISELESS = 1e-6  # of the brightest value, which is about float32's rounding
_THICK = 2  # An axis whose voxels are this many times the finest's runs across thick slices.


def _fine_axes(spacing: Spacing) -> list[bool]:
    """Across thick slices, neighbours differ by anatomy and not by noise."""
    return [step < _THICK * min(spacing) for step in spacing]


def noise_level(
    image: Image, spacing: Spacing, mask: Mask | None = None, *, order: Literal[1, 2] = 2
) -> float:
    """The noise's standard deviation, from the median difference between neighbours.

    Second differences along each fine axis (Immerkær 1996) see white noise alone. First
    differences, along the finest axis, also see noise that interpolation has smoothed, and some
    anatomy. Without a `mask`, a constant background is left out.
    """
    if mask is None:
        background = constant_background(image)
        mask = np.ones(image.shape, bool) if background is None else image != background
    mask, used = np.asarray(mask, dtype=bool), _fine_axes(spacing)
    if order == 1:
        finest = min(range(image.ndim), key=lambda axis: (image.shape[axis] == 1, spacing[axis]))
        used = [axis == finest for axis in range(image.ndim)]
    matrices = [
        np.diff(np.eye(size, dtype=np.float32), order, axis=0)[::order]
        if use and size > order
        else None
        for size, use in zip(image.shape, used, strict=True)
    ]
    sums = [None if each is None else np.abs(each) for each in matrices]
    detail = along_axes(np.where(mask, image, 0), matrices)[along_axes(~mask, sums) == 0]
    axes = sum(each is not None for each in matrices)
    if not axes or not detail.size:
        return 0.0
    gain = np.sqrt(2) if order == 1 else 6 ** (axes / 2)  # of the differences, on white noise
    return float(MAD_TO_SIGMA * np.median(np.abs(detail)) / gain)


def suppress_noise(image: Image, mask: Mask, spacing: Spacing) -> Image:
    """Average each voxel with those of its neighbours that differ by no more than the noise.

    This is a bilateral filter, guided by a lightly smoothed copy. A clean image comes back almost
    as it was, and voxels outside `mask` are neither used nor changed.
    """
    noise = noise_level(image, spacing, mask)
    if noise <= _NOISELESS * np.abs(image).max():
        return image
    guide = mean_within(image, mask, _GUIDE_VOXELS * min(spacing), spacing)
    margins = [int(fine) for fine in _fine_axes(spacing)]
    values, inside = Padded.of(image, margins), Padded.of(mask, margins).flat
    scaled = Padded.of(guide / np.float32(_TOLERANCE * noise), margins).flat
    neighbours = [
        (int(np.dot(offset, values.strides)), float(np.dot(offset, offset)) / 2)
        for offset in product(*(range(-margin, margin + 1) for margin in margins))
        if 0 < np.dot(offset, offset) < 3
    ]

    def smoothed(start: int, stop: int) -> Image:
        total = values.flat[start:stop].copy()
        if not inside[start:stop].any():
            return total
        weights = np.ones_like(total)
        for shift, spatial in neighbours:
            there = slice(start + shift, stop + shift)
            # The cap keeps the weights clear of denormal numbers, which are slow.
            gap = np.minimum(np.square(scaled[start:stop] - scaled[there]), 30)
            weight = np.exp(-spatial - gap) * inside[there]
            total += weight * values.flat[there]
            weights += weight
        return total / weights

    return np.where(mask, values.mapped("Reducing the noise", smoothed), image)


def nl_means(
    image: Image,
    *,
    spacing: Spacing,
    mask: Mask | None = None,
    radius: Annotated[float, Option("A patch's radius, in mm.", above=0, most=5)] = 1.0,
    search: Annotated[float, Option("How far to look for patches, in mm.", above=0, most=15)] = 3.0,
    strength: Annotated[
        float, Option("The smoothing, as a multiple of the measured noise.", above=0, most=10)
    ] = 0.8,
) -> Image:
    """Non-local means: averages voxels whose surroundings look alike. It keeps fine detail.

    The method is that of Buades, Coll and Morel (2005).
    """

    def apply(part: Image, spacing: Spacing) -> Image:
        noise = noise_level(image, spacing, mask, order=1)
        if noise == 0:
            return part.copy()
        radii, reaches = window_radii(radius, spacing), window_radii(search, spacing)
        return _weighted_mean(part / noise, radii, reaches, strength) * noise

    return confined(image, spacing, mask, apply)


def _weighted_mean(
    image: Image, radii: tuple[int, ...], reaches: tuple[int, ...], strength: float
) -> Image:
    """Filter an image whose noise is 1. A pair of voxels shares one weight, computed once."""
    padded = Padded.of(image, np.add(radii, reaches).tolist())
    flat, strides, size = padded.flat, padded.strides, len(padded.shifts(radii))
    shifts = [shift for shift in padded.shifts(reaches) if shift > 0]
    change, weights = np.zeros_like(flat), np.ones_like(flat)

    def squares(shift: int, start: int, stop: int) -> Image:
        difference = flat[start + shift : stop + shift] - flat[start:stop]
        return np.square(difference, out=difference)

    for start, stop in padded.runs("Filtering by non-local means", before=shifts[-1]):
        for shift in shifts:
            weight = window_sum(partial(squares, shift), start, stop, radii, strides)
            # Noise alone puts two like patches a mean square of 2 apart.
            weight *= -1 / (size * strength**2)
            weight += 2 / strength**2
            np.exp(weight.clip(_LEAST_LOG_WEIGHT, 0, out=weight), out=weight)
            here, there = slice(start, stop), slice(start + shift, stop + shift)
            weights[here] += weight
            weights[there] += weight
            weight *= flat[there] - flat[here]
            change[here] += weight
            change[there] -= weight
    return image + padded.cropped(change) / padded.cropped(weights)
