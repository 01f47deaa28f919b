"""The k-means family."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Annotated

import numpy as np

from napari_brainseg.core.arrays import Labels
from napari_brainseg.core.cluster.lloyd import (
    STARTS,
    best_kmeans,
    inertia,
    lloyd,
    nearest,
    spread_centres,
)
from napari_brainseg.core.cluster.problem import Clusters, Problem, Traits
from napari_brainseg.core.evaluate.validity import TINY, Points
from napari_brainseg.core.options import Option
from napari_brainseg.core.progress import announce

MOST_BANDS, PEELING_ROUNDS = 10, 10  # of adaptive k-means; not tuned


def kmeans(
    problem: Problem,
    *,
    starts: Annotated[int, Option("How many random starts to compare.", 1, most=100)] = STARTS,
) -> Clusters:
    """K-means: hard clusters with the least sum of squared distances to their centres."""
    if problem.start is None:
        return Clusters(best_kmeans(problem.points, problem.k, problem.rng, starts=starts))
    return Clusters(lloyd(problem.points, problem.start))


def online_kmeans(
    problem: Problem,
    *,
    passes: Annotated[int, Option("Shuffled passes over the points.", 1, most=100)] = 3,
) -> Clusters:
    """Online k-means: each point in turn moves its nearest centre (MacQueen 1967)."""
    points, start = problem.points, problem.start
    if start is None:
        draws = spread_centres(points, problem.k, problem.rng)
        start = min(draws, key=lambda centres: inertia(points, centres))
    order = np.concatenate([problem.rng.permutation(len(points)) for _ in range(passes)])
    return Clusters(macqueen(points[order], start))


def macqueen(samples: Points, start: Points) -> Points:
    """The centres after each sample has moved the nearest one to its running mean."""
    # For one point at a time, plain floats are several times faster than arrays.
    centres, counts = start.tolist(), [1] * len(start)
    for part in np.array_split(samples, len(samples) // 2**14 + 1):
        announce("Fitting online-kmeans")
        for sample in part.tolist():
            distances = [math.dist(sample, centre) for centre in centres]
            winner = distances.index(min(distances))
            counts[winner] += 1
            centre = centres[winner]
            for channel, value in enumerate(sample):
                centre[channel] += (value - centre[channel]) / counts[winner]
    return np.array(centres)


@dataclass(frozen=True, eq=False)
class _Split:
    """Of the points in cluster `parent`, those nearer the second centre become a new cluster."""

    parent: int
    centres: Points

    def apply(self, points: Points, labels: Labels, child: int) -> None:
        labels[(labels == self.parent) & (nearest(points, self.centres)[0] == 1)] = child


def _descend(splits: list[_Split], points: Points) -> Labels:
    labels = np.zeros(len(points), np.intp)
    for child, split in enumerate(splits, start=1):
        split.apply(points, labels, child)
    return labels


def hierarchical_kmeans(problem: Problem) -> Clusters:
    """Hierarchical k-means: split the most scattered cluster in two until there are enough."""
    points, splits = problem.points, list[_Split]()
    descend = partial(_descend, splits)
    starts = points[:0] if problem.start is None else problem.start
    for count in range(1, problem.k):
        groups, marks = _groups(points, descend(points), count), descend(starts)
        scatter = np.array([_scatter(group) for group in groups])
        # A cluster that holds several starting centres is split first, and from them.
        crowded = (np.bincount(marks, minlength=count) > 1) & (scatter > 0)
        parent = int(np.argmax(scatter * crowded if crowded.any() else scatter))
        guide = starts[marks == parent] if crowded.any() else groups[parent]
        splits.append(_Split(parent, lloyd(groups[parent], best_kmeans(guide, 2, problem.rng))))
    groups = _groups(points, descend(points), problem.k)
    return Clusters(np.array([group.mean(axis=0) for group in groups]), descend)


@Traits(finds_k=True)
def adaptive_kmeans(
    problem: Problem,
    *,
    bandwidth: Annotated[
        float,
        Option("With no k given, merge centres nearer than this share of the range.", 0, most=1),
    ] = 0.1,
) -> Clusters:
    """Adaptive k-means: peel off intensity bands, which finds the number of clusters (Rao 2016)."""
    points, least = problem.points, problem.k
    fixed = len(problem.choices) == 1
    limit = bandwidth * np.linalg.norm(np.ptp(points, axis=0))
    centres = problem.start if fixed and problem.start is not None else _peel(points)
    while True:
        centres = lloyd(points, centres[np.unique(nearest(points, centres)[0])])
        if len(centres) <= least or not (fixed or _gaps(centres).min() < limit):
            break
        centres = _merge_closest(points, centres)
    while len(centres) < least:
        centres = lloyd(points, _split_widest(points, centres))
    return Clusters(centres)


def _peel(points: Points) -> Points:
    """The centres of successive bands, each around the middle of the points that are left."""
    centres: list[Points] = []
    while len(points) and len(centres) < MOST_BANDS:
        centre = points[nearest(points, points.mean(axis=0, keepdims=True))[1].argmin()]
        for _ in range(PEELING_ROUNDS):
            distances = nearest(points, centre[None])[1]
            band = distances <= np.sqrt(np.mean(distances**2)) + TINY
            centre, before = points[band].mean(axis=0), centre
            if (centre == before).all():
                break
        centres.append(centre)
        points = points[~band]
    return np.array(centres)


def _gaps(centres: Points) -> Points:
    """The distance from each centre to each other one, and infinity to itself."""
    gaps = np.linalg.norm(centres[:, None] - centres, axis=-1)
    np.fill_diagonal(gaps, np.inf)
    return gaps


def _merge_closest(points: Points, centres: Points) -> Points:
    gaps = _gaps(centres)
    pair = np.array(np.unravel_index(gaps.argmin(), gaps.shape))
    merged = points[np.isin(nearest(points, centres)[0], pair)].mean(axis=0)
    return np.vstack([np.delete(centres, pair, axis=0), merged])


def _split_widest(points: Points, centres: Points) -> Points:
    """Halve the most scattered cluster, from the ends of its widest channel."""
    groups = _groups(points, nearest(points, centres)[0], len(centres))
    widest = int(np.argmax([_scatter(group) for group in groups]))
    channel = groups[widest][:, groups[widest].var(axis=0).argmax()]
    halves = lloyd(groups[widest], groups[widest][[channel.argmin(), channel.argmax()]])
    return np.vstack([np.delete(centres, widest, axis=0), halves])


def _groups(points: Points, labels: Labels, k: int) -> list[Points]:
    return [points[labels == label] for label in range(k)]


def _scatter(group: Points) -> float:
    """The sum of squares about the mean, and exactly 0 for equal points."""
    return float(len(group) * (group - group[0]).var(axis=0).sum())
