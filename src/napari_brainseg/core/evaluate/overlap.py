"""Scores that count voxels, or images, on which two labellings agree."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from math import nan, sqrt
from typing import Any, NamedTuple

import numpy as np
import scipy
from numpy.typing import ArrayLike, NDArray

from napari_brainseg.core.arrays import Labels, Mask
from napari_brainseg.core.ndimage.morphology import bounding_box

_CHUNK = 2**18
_FEW_VALUES = 8  # Up to here, one comparison for each value is quicker than `np.isin`.


def ratio(part: float, whole: float) -> float:
    """A quotient that is NaN where it is undefined."""
    return part / whole if whole else nan


class Confusion(NamedTuple):
    """True and false positives and negatives."""

    tp: int
    fp: int
    fn: int
    tn: int

    def scores(self) -> dict[str, float]:
        """Dice (also called F1), Jaccard (Tanimoto) and the rest. Two empty masks agree."""
        tp, fp, fn, tn = self
        union = tp + fp + fn
        return {
            "dice": 2 * tp / (tp + union) if union else 1.0,
            "jaccard": tp / union if union else 1.0,
            "sensitivity": ratio(tp, tp + fn),
            "precision": ratio(tp, tp + fp),
            "specificity": ratio(tn, tn + fp),
            "accuracy": ratio(tp + tn, union + tn),
        }

    @property
    def outcome(self) -> str:
        """``found``, ``missed``, ``false alarm``, or ``absent`` from both labels and truth."""
        if self.tp:
            return "found"
        return "missed" if self.fn else "false alarm" if self.fp else "absent"


def image_level(reported: ArrayLike, present: ArrayLike) -> dict[str, float]:
    """Confusion counts and scores over images, as the papers report them.

    Parameters
    ----------
    reported, present : (n,) array_like of bool
        Whether each image's outline is not empty, and whether the image has a tumour.
    """
    said, true = np.asarray(reported, dtype=bool), np.asarray(present, dtype=bool)
    cells = (said & true, said & ~true, ~said & true, ~said & ~true)
    counts = Confusion(*(int(cell.sum()) for cell in cells))
    scores = counts.scores()
    row = {**counts._asdict(), **scores, "f1": scores["dice"]}
    del row["dice"], row["jaccard"]
    return row


def minkowski(counts: NDArray[Any]) -> float:
    """The Minkowski score of a (found, true) table of counts: 0 for the same partition."""
    both, found, true = (
        sum(size * (size - 1) for size in sizes[sizes > 1].tolist())
        for sizes in (counts, counts.sum(axis=1), counts.sum(axis=0))
    )
    return sqrt(ratio(found + true - 2 * both, true))


def values_in(labels: Labels) -> list[int]:
    """The non-zero values in labels of any shape, rising."""
    box = bounding_box(labels) if labels.size else ()
    flat = labels[box].ravel(order="K")
    # Labels lie in long runs, so looking only where they change skips nearly every voxel.
    starts = np.concatenate([flat[:1], flat[1:][flat[1:] != flat[:-1]]])
    return [int(value) for value in np.unique(starts) if value]


def pieces_of(mask: Mask) -> tuple[Labels, int]:
    """A mask's components numbered from 1, in its shape, and their count. Corners connect."""
    return scipy.ndimage.label(mask, np.ones((3,) * mask.ndim))


def select(labels: Labels, values: Collection[int]) -> Mask:
    """`np.isin` for labels of any shape, several times as fast for a few values."""
    if len(values) > _FEW_VALUES:
        return np.isin(labels, list(values))
    chosen = np.zeros_like(labels, dtype=bool)
    for value in values:
        chosen |= labels == value
    return chosen


@dataclass(frozen=True, eq=False)
class Contingency:
    """How many voxels hold each pair of a found value (rows) and a true one. 0 comes first."""

    counts: NDArray[np.int64]
    found: list[int]
    true: list[int]

    @classmethod
    def of(cls, labels: Labels, truth: Labels, total: int | None = None) -> "Contingency":
        """Count two images, which may be cut from `total` voxels that are otherwise 0."""
        found, true = [0, *values_in(labels)], [0, *values_in(truth)]
        counts = np.zeros((len(found), len(true)), dtype=np.int64)
        flags: Any = ["external_loop", "buffered", "zerosize_ok"]
        for ours, theirs in np.nditer([labels, truth], flags, buffersize=_CHUNK):
            changes = (ours[1:] != ours[:-1]) | (theirs[1:] != theirs[:-1])
            starts = np.flatnonzero(np.concatenate([[True], changes]))
            cells = _positions(ours[starts], found), _positions(theirs[starts], true)
            lengths = np.diff(starts, append=len(ours))
            np.add.at(counts.ravel(), cells[0] * len(true) + cells[1], lengths)
        counts[0, 0] += 0 if total is None else total - labels.size
        return cls(counts, found, true)

    def without_background(self) -> "Contingency":
        """Leave out the voxels that are 0 in both."""
        counts = self.counts.copy()
        counts[0, 0] = 0
        return replace(self, counts=counts)

    def confusion(self, found: Sequence[int], true: Sequence[int]) -> Confusion:
        """The counts for one region, given by its values on each side."""
        rows, columns = np.isin(self.found, found), np.isin(self.true, true)
        inside = self.counts[rows]
        tp = int(inside[:, columns].sum())
        fp, fn = int(inside.sum()) - tp, int(self.counts[:, columns].sum()) - tp
        return Confusion(tp, fp, fn, int(self.counts.sum()) - tp - fp - fn)

    def agreement(self, regions: Collection[tuple[Sequence[int], Sequence[int]]]) -> float:
        """The share of voxels that labels and truth put in just the same regions."""
        same = np.ones(self.counts.shape, dtype=bool)
        for found, true in regions:
            same &= np.isin(self.found, found)[:, None] == np.isin(self.true, true)
        return ratio(int(self.counts[same].sum()), int(self.counts.sum()))

    def match(
        self, regions: Mapping[str, Sequence[int]], *, nested: bool = False
    ) -> dict[str, tuple[int, ...]]:
        """The cluster for each true region, by the highest total Dice.

        Each cluster serves one region, unless the regions are `nested` as a tumour's are.
        A region that no free cluster overlaps gets none.
        """
        from scipy.optimize import linear_sum_assignment

        members = np.array([np.isin(self.true, values) for values in regions.values()])
        shared = members.reshape(-1, len(self.true)) @ self.counts.T
        sizes = shared.sum(axis=1, keepdims=True) + self.counts.sum(axis=1)
        dice = 2 * shared / np.maximum(sizes, 1)
        dice[:, 0] = 0
        best = range(len(dice)), dice.argmax(axis=1)
        pairs = zip(*(best if nested else linear_sum_assignment(dice, maximize=True)), strict=True)
        matched = {row: (self.found[column],) for row, column in pairs if dice[row, column] > 0}
        return {name: matched.get(row, ()) for row, name in enumerate(regions)}


def _positions(values: Labels, known: list[int]) -> NDArray[np.intp]:
    order = np.argsort(known)
    return order[np.searchsorted(np.array(known)[order], values)]
