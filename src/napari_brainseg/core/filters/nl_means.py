"""Non-local means (Buades, Coll and Morel 2005)."""

from functools import partial
from typing import Annotated

import numpy as np

from napari_brainseg.core.arrays import Image, Mask, Spacing
from napari_brainseg.core.filters.noise import noise_level
from napari_brainseg.core.filters.windows import Padded, confined, window_radii, window_sum
from napari_brainseg.core.options import Option

# Smaller weights count for nothing, and arithmetic on subnormal numbers is slow.
_LEAST_LOG_WEIGHT = -30.0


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
    """Non-local means: averages voxels whose surroundings look alike. It keeps fine detail."""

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
