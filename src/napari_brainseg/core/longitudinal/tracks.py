"""Matching lesions from visit to visit, as they come, go, merge and split."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.cluster.hierarchy import DisjointSet

from napari_brainseg.core.arrays import Image, Labels
from napari_brainseg.core.longitudinal.pair import Pair
from napari_brainseg.core.registration.sampling import (
    in_bounds,
    sample_nearest,
    voxels_in,
)

MOST_UNSEEN = 0.05  # of a lesion may lie beyond another visit's view. Set by hand.
_NEIGHBOURS = np.vstack([np.eye(3), -np.eye(3)]).astype(np.float32)[..., None]


@dataclass(frozen=True, eq=False)
class Link:
    """How the lesions of two consecutive visits meet.

    Attributes
    ----------
    matches : set of (int, int)
        An earlier lesion and a later one that share tissue.
    changed, unseen : two ndarrays of float
        By each visit's lesion ids: the share that looks different in the other visit, and the
        share that lies beyond its field of view.
    """

    matches: set[tuple[int, int]]
    changed: Sequence[Image]
    unseen: Sequence[Image]

    def events(self, before: Sequence[int], after: Sequence[int]) -> list[str]:
        """What happened between some earlier lesions and the later ones of the same tracks."""
        matches = [(old, new) for old, new in self.matches if old in before and new in after]
        predecessors = [sum(new == each for _, new in matches) for each in after]
        successors = [sum(old == each for old, _ in matches) for each in before]
        happened = {
            "new": 0 in predecessors,
            "gone": 0 in successors,
            "merged": max(predecessors, default=0) > 1,
            "split": max(successors, default=0) > 1,
        }
        return [event for event, did in happened.items() if did]


def touched(labels: NDArray[Any], points: Image) -> NDArray[Any]:
    """The label at each point or, where there is none, in a voxel beside it."""
    found = sample_nearest(labels, points)
    for step in _NEIGHBOURS:
        found = np.where(found, found, sample_nearest(labels, points + step))
    return found


def link(lesions: Sequence[Labels], *pairs: Pair) -> Link:
    """Match two visits' lesions, each numbered from 1 on its own (M, N, P) grid.

    The `pairs` lead from the first visit to the second, through any visits between them.
    """
    matches: set[tuple[int, int]] = set()
    changed, unseen = [], []
    for side, (own, other) in enumerate((lesions, lesions[::-1])):
        inside = own > 0
        ids, places = own[inside], voxels_in(inside)
        same = np.ones(len(ids), bool)
        for pair in reversed(pairs) if side else pairs:
            places, alike = pair.across(side, places)
            same &= alike
        seen = in_bounds(places, other.shape)
        met = sample_nearest(other, places) * seen
        # A small lesion can miss its own image by a voxel.
        alone = (np.bincount(ids, met > 0, 1) == 0)[ids] & seen
        met[alone] = touched(other, places[:, alone])
        span = int(other.max()) + 1
        codes = np.unique(ids[met > 0].astype(np.int64) * span + met[met > 0]).tolist()
        found = [divmod(code, span) for code in codes]
        matches |= {(met_id, id_) if side else (id_, met_id) for id_, met_id in found}
        sizes = np.maximum(np.bincount(ids, minlength=1), 1)
        changed.append(np.bincount(ids, ~same, 1) / sizes)
        unseen.append(np.bincount(ids, ~seen, 1) / sizes)
    return Link(matches, changed, unseen)


def tracks_of(counts: Sequence[int], links: Sequence[Link]) -> list[list[list[int]]]:
    """The lesions that ever share tissue: for each track, its ids at each visit.

    Tracks come in the order of the first visit that has them, and then of its ids.
    """
    groups = DisjointSet((visit, at + 1) for visit, n in enumerate(counts) for at in range(n))
    for visit, each in enumerate(links):
        for old, new in each.matches:
            groups.merge((visit, old), (visit + 1, new))
    return [
        [sorted(id_ for at, id_ in group if at == visit) for visit in range(len(counts))]
        for group in sorted(groups.subsets(), key=min)
    ]
