"""A few thousand scaled points that stand for all the voxels.

The summary depends on the voxels' values and never on their order, so no result does either.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_brainseg.core.arrays import Labels
from napari_brainseg.core.evaluate.validity import Points

# These values were set by hand.
ONE_CHANNEL_SIZE = 4096
MANY_CHANNEL_SIZE = 16_384
SYMMETRY_SIZE = 1000  # every point costs a neighbour search
SCALE_PERCENTILES = (0.5, 99.9)
# Low enough that the channels sort nearly one after another, high enough for float64 to keep it.
LAST_CHANNEL_WEIGHT = 1e-11

# Outliers are few and lie further from the rest than the rest's whole range.
OUTLIER_SHARE, OUTLIER_COUNT = 0.001, 25
# A larger share counts too, but only at many times that range.
EXTREME_SHARE, EXTREME_RANGES = 0.01, 50


def evenly_ranked(points: NDArray[Any], size: int | None = None) -> Points:
    """At most `size` of the (n, D) points, as float64, at even ranks of the first channel."""
    if points.shape[1] == 1:
        ranks = _even_ranks(len(points), size or ONE_CHANNEL_SIZE)
        # NumPy's vectorised sort does not take 8-bit integers.
        values = points[:, 0].astype(np.result_type(points.dtype, np.float32))
        values.sort()
        return values[ranks, None].astype(np.float64)
    ranks = _even_ranks(len(points), size or MANY_CHANNEL_SIZE)
    return points[_sort_key(points).argsort()[ranks]].astype(np.float64)


def _sort_key(points: NDArray[Any]) -> Points:
    """The first channel, with the others to break ties. It sorts far faster than `lexsort`."""
    key = np.zeros(len(points))
    weights = np.geomspace(1, LAST_CHANNEL_WEIGHT, points.shape[1])
    for channel, weight in zip(points.T, weights, strict=True):
        low, high = float(channel.min()), float(channel.max())
        term = np.subtract(channel, low, dtype=np.float64)
        term *= weight / (high - low or 1)
        key += term
    return key


def _even_ranks(count: int, size: int) -> Labels:
    size = min(size, count)
    return (2 * np.arange(size) + 1) * count // (2 * size)


def count_distinct(points: Points, enough: int) -> int:
    """How many of the (n, D) points differ, counting no further than `enough`."""
    if len(np.unique(points[:, 0])) >= enough:
        return enough
    return min(len(np.unique(points, axis=0)), enough)


def inlier_range(summary: Points, population: int) -> tuple[Points, Points]:
    """Each channel's limits, beyond which a value is an outlier.

    `population` is the number of points that the summary stands for.
    """
    ordered = np.sort(summary.T)
    few = np.clip(OUTLIER_COUNT / population, OUTLIER_SHARE, EXTREME_SHARE)
    lows, highs = [], []
    for share, ranges in ((few, 1), (EXTREME_SHARE, EXTREME_RANGES)):
        tail = int(np.ceil(share * len(summary))) if share * population >= 1 else 0
        low, high = ordered[:, tail], ordered[:, -1 - tail]
        reach = np.where(high > low, ranges * (high - low), np.inf)
        lows.append(low - reach)
        highs.append(high + reach)
    return np.max(lows, axis=0), np.min(highs, axis=0)


@dataclass(frozen=True, eq=False)
class Scaling:
    """The map that brings each channel to about 0 to 1, so that all weigh alike."""

    low: Points
    span: Points

    @classmethod
    def of(cls, summary: Points) -> "Scaling":
        """The scaling that suits a summary."""
        low, high = np.percentile(summary, SCALE_PERCENTILES, axis=0)
        flat = low == high
        low = np.where(flat, summary.min(axis=0), low)
        high = np.where(flat, summary.max(axis=0), high)
        return cls(low, np.where(high > low, high - low, 1))

    def apply(self, points: NDArray[Any]) -> Points:
        """From input units to scaled ones."""
        scaled = np.empty(points.shape)
        # Broadcasting over a short last axis is several times slower than this loop.
        for index, channel in enumerate(points.T):
            scaled[:, index] = (channel - self.low[index]) / self.span[index]
        return scaled

    def undo(self, scaled: Points) -> Points:
        """From scaled units to input ones."""
        return scaled * self.span + self.low
