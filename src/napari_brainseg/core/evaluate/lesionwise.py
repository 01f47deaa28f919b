"""BraTS's scores of each lesion by itself, as its package BraTS-evaluation gives them."""

from dataclasses import dataclass
from itertools import product
from math import nan
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_brainseg.core.arrays import Mask
from napari_brainseg.core.evaluate.distance import Surfaces
from napari_brainseg.core.progress import announce

PENALTY_MM = 373.0  # the diagonal of BraTS's grid
LEAST_MM3 = 20.0
_LEAST_DICE = 1e-6
_SCORES = ("dice", "hd95", "surface_dice")


def runs_of(mask: Mask) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The flat index at which each run starts, and that after its end. The border must be empty."""
    flat = mask.ravel()
    changes = np.flatnonzero(flat[1:] != flat[:-1]) + 1
    return changes[::2], changes[1::2]


@dataclass(frozen=True, eq=False)
class RunComponents:
    """The pieces of a mask, from 0. Touching corners are enough, as in `pieces_of`.

    They are found from the runs of voxels along the last axis. A tumour has a few thousand, so this
    is many times faster than labelling every voxel.

    Attributes
    ----------
    starts, components : (runs,) ndarray of int
        Each run's first flat index, and its piece.
    sizes : (pieces,) ndarray of int
    """

    starts: NDArray[np.intp]
    components: NDArray[Any]
    sizes: NDArray[np.intp]

    @classmethod
    def of(cls, mask: Mask) -> "RunComponents":
        """The pieces of a C-ordered mask with an empty border."""
        from scipy.sparse import csr_array
        from scipy.sparse.csgraph import connected_components

        starts, stops = runs_of(mask)
        count = len(starts)
        rows = np.array(list(product((-1, 0, 1), repeat=mask.ndim - 1))) @ mask.strides[:-1]
        shifts = rows[rows > 0, None]
        # In each neighbouring row, the runs that a run touches follow one another.
        first = np.searchsorted(stops, starts + shifts).T.ravel()
        touched = np.searchsorted(starts, stops + shifts, "right").T.ravel() - first
        ends = np.concatenate([[0], touched.cumsum()])
        others = np.arange(ends[-1]) + np.repeat(first - ends[:-1], touched)
        indices = others.astype(np.int32), ends[:: len(shifts)].astype(np.int32)
        links = csr_array((np.ones(len(others)), *indices), shape=(count, count))
        components = connected_components(links, directed=False)[1]
        return cls(starts, components, np.bincount(components, stops - starts).astype(np.intp))

    def at(self, voxels: NDArray[np.intp]) -> NDArray[Any]:
        """The piece of each of these flat indices, which lie in the mask."""
        return self.components[np.searchsorted(self.starts, voxels, "right") - 1]

    def split(self, voxels: NDArray[np.intp], wanted: NDArray[Any]) -> list[NDArray[np.intp]]:
        """Those of the flat indices that lie in each `wanted` piece."""
        if len(self.sizes) == 1:
            return [voxels] * len(wanted)
        components = self.at(voxels)
        order = np.argsort(components, kind="stable")
        ends = np.searchsorted(components[order], np.stack([wanted, wanted + 1], axis=1))
        return [voxels[order[begin:end]] for begin, end in ends]


def lesionwise_scores(surfaces: Surfaces, tolerance: float | None = None) -> dict[str, float]:
    """Match the lesions one to one, and average their Dice, HD95 and surface Dice.

    Parameters
    ----------
    surfaces : Surfaces
    tolerance : float, optional
        That of the surface Dice. By default the voxel's shortest side.

    Returns
    -------
    dict
        ``lesionwise_…`` counts a missed or false lesion as 0 and `PENALTY_MM`, and leaves out true
        lesions under `LEAST_MM3`. ``matched_…`` averages the matched pairs alone, of any size.
    """
    steps = surfaces.steps
    tolerance = surfaces.shortest_side if tolerance is None else tolerance
    ours, theirs = (RunComponents.of(mask) for mask in surfaces.masks)
    found, true, dice = _matches(ours, theirs, surfaces.masks[0] & surfaces.masks[1])
    outlines = ours.split(surfaces.voxels[0], found), theirs.split(surfaces.voxels[1], true)
    matched = np.empty((len(dice), len(_SCORES)))
    for row, overlap, *voxels in zip(matched, dice, *outlines, strict=True):
        announce("Measuring lesions")
        with surfaces.only(voxels) as pair:
            row[:] = overlap, pair.hd95, pair.dice(tolerance)

    voxel = np.sqrt(np.linalg.det(steps @ steps.T))
    large = theirs.sizes * voxel >= LEAST_MM3 * (1 - 1e-9)
    false, missed = len(ours.sizes) - len(dice), len(theirs.sizes) - len(dice)
    counted = matched[large[true]]
    failures = np.tile([0, PENALTY_MM, 0], (false + large.sum() - len(counted), 1))
    means = np.vstack([counted, failures]).mean(axis=0) if large.any() else np.full(3, nan)
    unmatched = np.array([0, nan, 0] if false or missed else [nan] * 3)
    of_pairs = matched.mean(axis=0) if len(matched) else unmatched
    return {
        **{f"lesionwise_{name}": mean for name, mean in zip(_SCORES, means.tolist(), strict=True)},
        "lesionwise_tp": len(dice),
        "lesionwise_fp": false,
        "lesionwise_fn": missed,
        **{f"matched_{name}": mean for name, mean in zip(_SCORES, of_pairs.tolist(), strict=True)},
    }


def _matches(
    ours: RunComponents, theirs: RunComponents, both: NDArray[Any]
) -> tuple[NDArray[Any], ...]:
    """The pairs of the highest total Dice: our piece, the truth's, and their Dice."""
    from scipy.optimize import linear_sum_assignment

    starts, stops = runs_of(both)
    # Only pieces that overlap some other can be matched, which keeps the table small.
    found, rows = np.unique(ours.at(starts), return_inverse=True)
    true, columns = np.unique(theirs.at(starts), return_inverse=True)
    dice = np.zeros((len(found), len(true)))
    np.add.at(dice, (rows, columns), 2 * (stops - starts))
    dice /= ours.sizes[found, None] + theirs.sizes[true]
    rows, columns = linear_sum_assignment(dice, maximize=True)
    kept = dice[rows, columns] >= _LEAST_DICE
    return found[rows[kept]], true[columns[kept]], dice[rows, columns][kept]
