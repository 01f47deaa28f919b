"""Fuzzy c-means and fuzzy k-means."""

from functools import partial
from typing import Annotated

import numpy as np

from napari_brainseg.core.cluster.lloyd import MOST_ROUNDS, inertia, lloyd
from napari_brainseg.core.cluster.problem import Clusters, Problem
from napari_brainseg.core.evaluate.validity import TINY, Points, squared_distances
from napari_brainseg.core.options import Option

# Limits on one round's root-mean-square change in memberships, and on a centre's move. By hand.
MEMBERSHIP_TOLERANCE, CENTRE_TOLERANCE = 5e-5, 1e-5

Softness = Annotated[
    float, Option("How soft the memberships are, against the clusters' spread.", above=0, most=100)
]


def fcm(
    problem: Problem,
    *,
    m: Annotated[
        float, Option("Fuzziness, which must exceed 1. Near 1 it is k-means.", above=1, most=10)
    ] = 2.0,
) -> Clusters:
    """Fuzzy c-means: memberships fall with a power of the distance (Bezdek 1981)."""
    from skfuzzy import cmeans

    first = fcm_memberships(problem.points, problem.first_centres(), m)
    # With `init`, cmeans leaves NumPy's global generator alone.
    centres, *_, rounds, _ = cmeans(
        problem.points.T,
        problem.k,
        m,
        error=MEMBERSHIP_TOLERANCE * np.sqrt(first.size),
        maxiter=MOST_ROUNDS,
        init=first,
    )
    memberships = partial(fcm_memberships, centres=centres, m=m)
    return Clusters(centres, memberships=memberships, details={"rounds": rounds})


def fcm_memberships(points: Points, centres: Points, m: float = 2.0) -> Points:
    """The (k, n) memberships of (n, D) points in (k, D) centres, by fuzzy c-means."""
    squares = np.maximum(squared_distances(centres, points), TINY**2)
    # Ratios of at most 1 cannot overflow, however near m is to 1.
    memberships = (squares.min(axis=0) / squares) ** (1 / (m - 1))
    return memberships / memberships.sum(axis=0)


def fkm(problem: Problem, *, softness: Softness = 1.0) -> Clusters:
    """Fuzzy k-means: memberships fall exponentially with distance (Li and Mukaidono 1995)."""
    return fuzzy_kmeans(problem.points, problem.first_centres(), softness)


def fuzzy_kmeans(
    points: Points, start: Points, softness: float, weights: Points | None = None
) -> Clusters:
    """Entropy-regularised k-means on weighted points, from the k-means fit that `start` gives."""
    weights = np.ones(len(points)) if weights is None else weights
    centres = lloyd(points, start, weights)
    variance = inertia(points, centres, weights) / (points.shape[1] * weights.sum())
    temperature = max(2 * softness * variance, TINY)
    for _ in range(MOST_ROUNDS):
        memberships = fkm_memberships(points, centres, temperature) * weights
        centres, before = weighted_centres(points, memberships), centres
        if np.abs(centres - before).max() < CENTRE_TOLERANCE:
            break
    soft = partial(fkm_memberships, centres=centres, temperature=temperature)
    return Clusters(centres, memberships=soft, details={"temperature": temperature})


def fkm_memberships(points: Points, centres: Points, temperature: float) -> Points:
    """The (k, n) memberships of fuzzy k-means, whose λ is `temperature`."""
    squares = squared_distances(centres, points)
    memberships = np.exp((squares.min(axis=0) - squares) / temperature)
    return memberships / memberships.sum(axis=0)


def weighted_centres(points: Points, memberships: Points) -> Points:
    """The (k, D) means of (n, D) points, one for each row of the (k, n) weights."""
    return memberships @ points / np.maximum(memberships.sum(axis=1, keepdims=True), TINY)
