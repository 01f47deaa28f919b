"""Self-organising maps, fixed and adaptive, and clustering their prototypes (Kumar 2025).

Both learn in batches. In each epoch the adaptive map also joins each point's two nearest units,
moves units towards busy and similar ones, and prunes old edges and the units that they leave alone.
Every few epochs it adds a unit beside the one with the largest error. The constants are ours.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated

import numpy as np
from numpy.typing import NDArray

from napari_brainseg.core.arrays import Labels, Mask
from napari_brainseg.core.cluster.fuzzy import Softness, fuzzy_kmeans
from napari_brainseg.core.cluster.lloyd import best_kmeans, lloyd, nearest
from napari_brainseg.core.cluster.problem import Clusters, Problem
from napari_brainseg.core.evaluate.validity import TINY, Points, cluster_sums, squared_distances
from napari_brainseg.core.options import Option
from napari_brainseg.core.progress import announce

# These values were set by hand. Weights are in the points' scaled units, and ages in epochs.
LAST_SIGMA = 0.3  # the neighbourhood's final width, in grid steps; it starts at half the side
JITTER = 0.001
NO_EDGE = -1
OLDEST_EDGE = 10
MOVING_RATE = 0.01
GROWING_INTERVAL = 5
MOST_UNITS = 100
SETTLED_SIGMA, SETTLED_CHANGE = 0.5, 1e-6
SMOOTHING_EPOCHS = 10
Side = Annotated[int, Option("Units along each side of the starting grid.", 2, most=20)]
Epochs = Annotated[int, Option("Passes over the points.", 2, most=500)]
Spread = Annotated[float, Option("The higher, the more readily the map grows.", above=0, most=1)]


@dataclass(eq=False)
class Map:
    """The units of a map.

    Attributes
    ----------
    weights : (M, D) ndarray
        Each unit's prototype.
    positions : (M, 2) ndarray
        Where each unit lies on the map.
    ages : (M, M) ndarray of int
        The age of the edge between two units, or `NO_EDGE`.
    """

    weights: Points
    positions: Points
    ages: NDArray[np.int_]

    @classmethod
    def grid(cls, points: Points, side: int, rng: np.random.Generator) -> "Map":
        """A square grid of units, started at random points."""
        positions = np.indices((side, side), dtype=np.float64).reshape(2, -1).T
        ages = np.where(squared_distances(positions, positions) == 1, 0, NO_EDGE)
        weights = points[rng.integers(len(points), size=side**2)]
        # A grey level often lies midway between two others, and rounding must not pick its unit.
        return cls(weights + rng.normal(0, JITTER, weights.shape), positions, ages)

    @property
    def edges(self) -> Mask:
        """Which units are joined, as (M, M)."""
        return self.ages != NO_EDGE

    def learn(self, points: Points, winners: Labels, sigma: float, *, local: bool = False) -> None:
        """One batch update. If `local`, only joined units are neighbours."""
        kernel = np.exp(-squared_distances(self.positions, self.positions) / (2 * sigma**2))
        if local:
            kernel *= self.edges | np.eye(len(kernel), dtype=bool)
        sums, hits = cluster_sums(points, winners, len(self.weights))
        self.weights = _averaged(kernel @ sums, kernel @ hits, self.weights)

    def connect(self, winners: Labels, runners_up: Labels) -> None:
        """Age the winners' edges, and renew those between each point's two best units."""
        won = np.bincount(winners, minlength=len(self.weights)) > 0
        self.ages += self.edges & (won | won[:, None])
        self.ages[winners, runners_up] = self.ages[runners_up, winners] = 0

    def move(self, winners: Labels, sigma: float) -> None:
        """Move each unit on the map towards the often-hit units with similar weights."""
        kernel = np.exp(-squared_distances(self.weights, self.weights) / (4 * sigma**2))
        kernel *= np.bincount(winners, minlength=len(kernel))
        np.fill_diagonal(kernel, 0)
        targets = _averaged(kernel @ self.positions, kernel.sum(axis=1), self.positions)
        self.positions = self.positions + MOVING_RATE * (targets - self.positions)

    def prune(self, least: int) -> int:
        """Delete old edges and the units left without any, if `least` remain. Return how many."""
        ages = np.where(self.ages > OLDEST_EDGE, NO_EDGE, self.ages)
        kept = (ages != NO_EDGE).any(axis=1)
        if kept.sum() < least:
            return 0
        self.weights, self.positions = self.weights[kept], self.positions[kept]
        self.ages = ages[np.ix_(kept, kept)]
        return int(np.count_nonzero(~kept))

    def grow(self, points: Points, threshold: float) -> int:
        """Add a unit beside the worst, if its error exceeds `threshold`. Return how many."""
        errors = np.bincount(*nearest(points, self.weights), minlength=len(self.weights))
        worst = errors.argmax()
        if errors[worst] <= threshold:
            return 0
        pair = [worst, np.where(self.edges[worst], errors, -1).argmax()]
        self.weights = np.vstack([self.weights, self.weights[pair].mean(axis=0)])
        self.positions = np.vstack([self.positions, self.positions[pair].mean(axis=0)])
        self.ages = np.pad(self.ages, (0, 1), constant_values=NO_EDGE)
        self.ages[pair, pair[::-1]] = NO_EDGE
        self.ages[-1, pair] = self.ages[pair, -1] = 0
        return 1


def train_fixed(points: Points, side: int, epochs: int, rng: np.random.Generator) -> Map:
    """Kohonen's batch map."""
    units = Map.grid(points, side, rng)
    for sigma in _widths(side, epochs):
        units.learn(points, nearest(points, units.weights)[0], sigma)
    return units


def train_adaptive(
    points: Points, side: int, epochs: int, spread: float, least: int, rng: np.random.Generator
) -> tuple[Map, dict[str, int]]:
    """The adaptive moving map of Spanakis and Weiss, and how many units were grown and pruned."""
    units, changes, error = Map.grid(points, side, rng), {"grown": 0, "pruned": 0}, np.inf
    threshold = growing_threshold(points.shape[1], spread)
    for epoch, sigma in enumerate(_widths(side, epochs), start=1):
        winners, runners_up, distances = _best_two(points, units.weights)
        units.connect(winners, runners_up)
        units.learn(points, winners, sigma)
        units.move(winners, sigma)
        changes["pruned"] += units.prune(least)
        if epoch % GROWING_INTERVAL == 0 and len(units.weights) < max(MOST_UNITS, 2 * least):
            changes["grown"] += units.grow(points, threshold)
        error, before = distances.mean(), error
        if sigma < SETTLED_SIGMA and abs(error - before) < SETTLED_CHANGE:
            break
    for _ in range(SMOOTHING_EPOCHS):
        units.learn(points, nearest(points, units.weights)[0], LAST_SIGMA, local=True)
    return units, changes


def growing_threshold(channels: int, spread: float) -> float:
    """The summed error above which a unit gets a new neighbour. One channel counts as two."""
    return float(-np.log(max(channels, 2)) * np.log(spread))


def _widths(side: int, epochs: int) -> Iterator[float]:
    for sigma in np.geomspace(side / 2, LAST_SIGMA, epochs):
        announce("Training the map")
        yield sigma


def _best_two(points: Points, weights: Points) -> tuple[Labels, Labels, Points]:
    """Each point's best and second-best unit, and its distance from the best."""
    squares, rows = squared_distances(points, weights), np.arange(len(points))
    best = squares.argmin(axis=1)
    distances = np.sqrt(squares[rows, best])
    squares[rows, best] = np.inf
    return best, squares.argmin(axis=1), distances


def _averaged(sums: Points, totals: Points, otherwise: Points) -> Points:
    """Weighted means, or `otherwise` where the total weight vanishes."""
    return np.divide(sums, totals[:, None], out=otherwise.copy(), where=totals[:, None] > TINY)


def som(problem: Problem, *, side: Side = 6, epochs: Epochs = 30) -> Clusters:
    """Self-organising map: a fixed grid of prototypes, grouped by k-means."""
    return _group(problem, *_fixed(problem, side, epochs))


def amsom(
    problem: Problem, *, side: Side = 6, epochs: Epochs = 60, spread: Spread = 0.5
) -> Clusters:
    """Adaptive moving map: prototypes that move, grow and are pruned, grouped by k-means."""
    return _group(problem, *_adaptive(problem, side, epochs, spread))


def som_fkm(
    problem: Problem, *, side: Side = 6, epochs: Epochs = 30, softness: Softness = 1.0
) -> Clusters:
    """Self-organising map whose prototypes are grouped by fuzzy k-means."""
    return _group(problem, *_fixed(problem, side, epochs), softness)


def amsom_fkm(
    problem: Problem,
    *,
    side: Side = 6,
    epochs: Epochs = 60,
    spread: Spread = 0.5,
    softness: Softness = 1.0,
) -> Clusters:
    """Adaptive moving map whose prototypes are grouped by fuzzy k-means."""
    return _group(problem, *_adaptive(problem, side, epochs, spread), softness)


def _fixed(problem: Problem, side: int, epochs: int) -> tuple[Map, Mapping[str, int]]:
    return train_fixed(problem.points, _wide_enough(side, problem.k), epochs, problem.rng), {}


def _adaptive(
    problem: Problem, side: int, epochs: int, spread: float
) -> tuple[Map, Mapping[str, int]]:
    side = _wide_enough(side, problem.k)
    return train_adaptive(problem.points, side, epochs, spread, problem.k, problem.rng)


def _wide_enough(side: int, k: int) -> int:
    """A map needs at least one unit per cluster."""
    return max(side, math.ceil(math.sqrt(k)))


def _group(
    problem: Problem, units: Map, changes: Mapping[str, int], softness: float | None = None
) -> Clusters:
    """Cluster the prototypes, each weighted by its hits: fuzzily if there is a `softness`."""
    prototypes = units.weights.copy()
    while True:
        winners, distances = nearest(problem.points, prototypes)
        hits = np.bincount(winners, minlength=len(prototypes))
        if np.count_nonzero(hits) >= problem.k:
            break
        # On an image with few grey levels, fewer units than clusters may have been hit.
        prototypes[hits.argmin()] = problem.points[distances.argmax()]
    details = {"prototypes": prototypes, "positions": units.positions, "hits": hits, **changes}
    details["edges"] = np.argwhere(np.triu(units.edges))
    used, weights = prototypes[hits > 0], hits[hits > 0].astype(np.float64)
    start = problem.start
    if start is None:
        start = best_kmeans(used, problem.k, problem.rng, weights=weights)
    if softness is not None:
        found = fuzzy_kmeans(used, start, softness, weights)
        return replace(found, details={**details, **found.details})
    centres = lloyd(used, start, weights)
    cluster_of = nearest(prototypes, centres)[0]
    return Clusters(
        centres, partial(_cluster_of_prototype, prototypes, cluster_of), details=details
    )


def _cluster_of_prototype(prototypes: Points, cluster_of: Labels, points: Points) -> Labels:
    return cluster_of[nearest(points, prototypes)[0]]
