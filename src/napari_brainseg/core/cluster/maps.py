"""The methods that cluster a self-organising map's prototypes (Kumar 2025)."""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Annotated

import numpy as np

from napari_brainseg.core.arrays import Labels
from napari_brainseg.core.cluster.fuzzy import Softness, fuzzy_kmeans
from napari_brainseg.core.cluster.lloyd import best_kmeans, lloyd, nearest
from napari_brainseg.core.cluster.problem import Clusters, Problem
from napari_brainseg.core.cluster.som import Map, train_adaptive, train_fixed
from napari_brainseg.core.evaluate.validity import Points
from napari_brainseg.core.options import Option

Side = Annotated[int, Option("Units along each side of the starting grid.", 2, most=20)]
Epochs = Annotated[int, Option("Passes over the points.", 2, most=500)]
Spread = Annotated[float, Option("The higher, the more readily the map grows.", above=0, most=1)]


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
