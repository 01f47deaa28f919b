"""Closed outlines round a point, found by dynamic programming along rays."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy import ndimage as ndi

from napari_brainseg.core.arrays import Image, Labels


@dataclass(frozen=True, eq=False)
class Rays:
    """Evenly spread rays from a centre, each sampled at the same radii, all in pixels.

    With a multiple of four rays, a flipped or transposed picture is sampled at the same places.
    """

    centre: NDArray[np.floating[Any]]
    radii: NDArray[np.floating[Any]]
    count: int

    @property
    def angles(self) -> Image:
        return np.linspace(0, 2 * np.pi, self.count, endpoint=False)

    @property
    def directions(self) -> Image:
        """Unit vectors, as an (axis, ray) array."""
        return np.stack([np.sin(self.angles), np.cos(self.angles)])

    def sample(self, image: NDArray[Any], outside: float = 0) -> Image:
        """The image as a (ray, radius) array."""
        places = self.centre[:, None, None] + self.directions[..., None] * self.radii
        return ndi.map_coordinates(image, places, output=np.float32, order=1, cval=outside)

    def depth(self, ring: Labels, shape: tuple[int, ...]) -> Image:
        """How far each pixel lies inside the outline that has one radius index per ray."""
        rows, columns = np.indices(shape) - self.centre[:, None, None]
        reach = np.interp(
            np.arctan2(rows, columns), self.angles, self.radii[ring], period=2 * np.pi
        )
        return reach - np.hypot(rows, columns)


def best_ring(gain: Image, stiffness: float, jump: int) -> Labels:
    """The radius index on each ray of the closed outline that collects most of `gain`.

    `gain` is a (ray, radius) array. From one ray to the next the outline moves by at most
    `jump` radii, and pays `stiffness` times the square of its move.
    """
    count, size = gain.shape
    cost = (stiffness * np.arange(-jump, jump + 1) ** 2).astype(np.float32)[:, None]
    # Both ways round at once, so that a mirrored picture gives the mirrored outline.
    both = np.stack([gain, gain[::-1]])
    arriving = np.zeros(both.shape, np.float32)
    padded = np.full((2, size + 2 * jump), -np.inf, np.float32)
    moves = sliding_window_view(padded, size, axis=-1)
    best = arriving[:, 0]
    # The second lap no longer depends on the starting ray, so the outline closes.
    for ray in [*range(count)] * 2:
        arriving[:, ray] = best
        padded[:, jump:-jump] = best + both[:, ray]
        best = (moves - cost).max(axis=-2)
        best -= best.max(axis=-1, keepdims=True)
    return (gain + arriving[0] + arriving[1, ::-1]).argmax(axis=1)


def ring_marginals(gain: Image, stiffness: float) -> Image:
    """The probability that a closed outline crosses each ray at each radius, over all outlines.

    `gain` and the result are (ray, ..., radius) arrays. An outline's log odds are the sum of its
    gains, less `stiffness` times the square of each move from one ray to the next.
    """
    count, steps = len(gain), np.arange(gain.shape[-1])
    moves = _odds(-stiffness * (steps[:, None] - steps) ** 2)
    odds = _odds(gain)
    both = np.stack([odds, odds[::-1]], axis=1)
    arriving, latest = np.empty_like(both), np.ones_like(both[0])
    # After an extra half lap the result no longer depends on the start, so the outline closes.
    for ray in range(-count // 2, count):
        arriving[ray] = latest
        latest = (latest * both[ray]) @ moves
        latest /= latest.sum(axis=-1, keepdims=True)
    chances = odds * arriving[:, 0] * arriving[::-1, 1]
    return chances / chances.sum(axis=-1, keepdims=True)


def _odds(gain: Image) -> Image:
    # The floor keeps products of odds from underflowing.
    return np.exp(np.maximum(gain - gain.max(axis=-1, keepdims=True), -50), dtype=float)
