"""Filters of a small window."""

from functools import cache, partial
from typing import Annotated

import numpy as np

from napari_brainseg.core.arrays import Image, Mask, Spacing
from napari_brainseg.core.filters.windows import Padded, confined, window_radii, window_sum
from napari_brainseg.core.ndimage import smoothing
from napari_brainseg.core.options import Option

Radius = Annotated[float, Option("The window's radius, in mm.", above=0, most=10)]

_CACHED_VALUES = 200_000  # that stay in the processor's cache
_LARGEST_NETWORK = 27  # values; for more, partitioning is quicker than a sorting network


def mean(
    image: Image, *, spacing: Spacing, mask: Mask | None = None, radius: Radius = 1.0
) -> Image:
    """The mean of a square or cubic window. It blurs edges."""

    def apply(image: Image, spacing: Spacing) -> Image:
        radii = window_radii(radius, spacing)
        padded = Padded.of(image, radii)
        strides, size = padded.strides, len(padded.shifts(radii))

        def average(start: int, stop: int) -> Image:
            return window_sum(lambda a, b: padded.flat[a:b], start, stop, radii, strides) / size

        return padded.mapped("Taking the mean", average)

    return confined(image, spacing, mask, apply)


def gaussian_filter(
    image: Image,
    *,
    spacing: Spacing,
    mask: Mask | None = None,
    sigma: Annotated[float, Option("The Gaussian's width in mm.", above=0, most=20)] = 1.0,
) -> Image:
    """Gaussian smoothing. It blurs edges."""
    return confined(image, spacing, mask, lambda part, step: smoothing.gaussian(part, sigma, step))


def median(
    image: Image, *, spacing: Spacing, mask: Mask | None = None, radius: Radius = 1.0
) -> Image:
    """The median of a square or cubic window. It removes specks and keeps edges."""

    def apply(image: Image, spacing: Spacing) -> Image:
        radii = window_radii(radius, spacing)
        padded = Padded.of(image, radii)
        shifts = padded.shifts(radii)

        def middle(start: int, stop: int) -> Image:
            return _median_of([padded.flat[start + shift : stop + shift] for shift in shifts])

        return padded.mapped("Taking the median", middle, max(_CACHED_VALUES // len(shifts), 1024))

    return confined(image, spacing, mask, apply)


def _median_of(values: list[Image]) -> Image:
    middle = len(values) // 2
    if len(values) > _LARGEST_NETWORK:
        return np.partition(np.stack(values, axis=-1), middle)[:, middle]
    for low, high, keep_low, keep_high in _median_network(len(values)):
        pair = values[low], values[high]
        if keep_low:
            values[low] = np.minimum(*pair)
        if keep_high:
            values[high] = np.maximum(*pair)
    return values[middle]


@cache
def _median_network(size: int) -> list[tuple[int, int, bool, bool]]:
    """The comparisons of Batcher's odd-even merge sort on which the middle value depends."""
    powers = [2**exponent for exponent in range((size - 1).bit_length())]
    comparisons = [
        (low, low + gap)
        for merged in powers
        for gap in reversed(powers[: merged.bit_length()])
        for first in range(gap % merged, size - gap, 2 * gap)
        for low in range(first, min(first + gap, size - gap))
        if low // (2 * merged) == (low + gap) // (2 * merged)
    ]
    needed, network = {size // 2}, []
    for low, high in reversed(comparisons):
        if needed & {low, high}:
            network.append((low, high, low in needed, high in needed))
            needed |= {low, high}
    return network[::-1]


def snn(
    image: Image,
    *,
    spacing: Spacing,
    mask: Mask | None = None,
    radius: Radius = 1.0,
    passes: Annotated[int, Option("How many times to filter.", least=1, most=20)] = 2,
) -> Image:
    """Symmetric nearest neighbours: smooths within regions and keeps their edges sharp.

    Of each pair of opposite neighbours the one nearer in value to the centre is kept, and the
    result is their mean. A tie contributes the centre itself.
    """

    def apply(image: Image, spacing: Spacing) -> Image:
        radii = window_radii(radius, spacing)
        for _ in range(passes):
            padded = Padded.of(image, radii)
            shifts = [shift for shift in padded.shifts(radii) if shift > 0]
            image = padded.mapped("Filtering by SNN", partial(_nearer_mean, padded.flat, shifts))
        return image

    return confined(image, spacing, mask, apply)


def _nearer_mean(flat: Image, shifts: list[int], start: int, stop: int) -> Image:
    centre = flat[start:stop]
    total = np.zeros_like(centre)
    for shift in shifts:
        ahead = flat[start + shift : stop + shift] - centre
        behind = flat[start - shift : stop - shift] - centre
        excess = np.abs(ahead) - np.abs(behind)
        total += ahead * (excess < 0)
        total += behind * (excess > 0)
    return centre + total / len(shifts)
