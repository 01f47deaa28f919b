"""Weighted k-means on a summary, from which most methods start.

It rests on SciPy's quantiser. scikit-learn's `KMeans` takes a hundred times longer to import than
a summary takes to fit, and its sums depend on the number of threads.
"""

import numpy as np
import scipy

from napari_brainseg.core.arrays import Labels
from napari_brainseg.core.evaluate.validity import Points, cluster_sums, squared_distances

STARTS = 10
MOST_ROUNDS = 300
# Rival starts are compared after a few rounds on a thinned summary; only the best goes on.
TRIAL_POINTS = 1024
TRIAL_ROUNDS = 8


def nearest(points: Points, centres: Points) -> tuple[Labels, Points]:
    """Each point's nearest centre, and its distance from it."""
    return scipy.cluster.vq.vq(points, centres, check_finite=False)


def inertia(points: Points, centres: Points, weights: Points | None = None) -> float:
    """The sum of squared distances to the nearest centre."""
    squares = nearest(points, centres)[1] ** 2
    return float(np.sum(squares if weights is None else weights * squares))


def lloyd(
    points: Points, centres: Points, weights: Points | None = None, rounds: int = MOST_ROUNDS
) -> Points:
    """Move `centres` to the means of their points until none moves."""
    for _ in range(rounds):
        labels, distances = nearest(points, centres)
        sums, sizes = cluster_sums(points, labels, len(centres), weights)
        if not sizes.all():
            centres = centres.copy()
            centres[sizes.argmin()] = points[distances.argmax()]
            continue
        centres, before = sums / sizes[:, None], centres
        if (centres == before).all():
            break
    return centres


def spread_centres(
    points: Points,
    k: int,
    rng: np.random.Generator,
    *,
    tries: int = STARTS,
    weights: Points | None = None,
    first: Points | None = None,
) -> Points:
    """Independent k-means++ draws, as (tries, k, D). Each begins with `first`, if given."""
    weights = np.ones(len(points)) if weights is None else weights

    def draw(chances: Points) -> Points:
        running = chances.cumsum(axis=-1)
        return points[(running < rng.random((tries, 1)) * running[..., -1:]).sum(axis=1)]

    chosen = [draw(weights)] if first is None else [np.tile(row, (tries, 1)) for row in first]
    squares = np.min([squared_distances(centres, points) for centres in chosen], axis=0)
    while len(chosen) < k:
        chosen.append(draw(squares * weights))
        squares = np.minimum(squares, squared_distances(chosen[-1], points))
    return np.stack(chosen, axis=1)


def best_kmeans(
    points: Points,
    k: int,
    rng: np.random.Generator,
    *,
    starts: int = STARTS,
    weights: Points | None = None,
) -> Points:
    """The k-means centres from the most promising of several starts."""
    step = -(-len(points) // TRIAL_POINTS)
    few = np.ascontiguousarray(points[step // 2 :: step])
    few_weights = None if weights is None else weights[step // 2 :: step]
    trials = [
        lloyd(few, start, few_weights, TRIAL_ROUNDS)
        for start in spread_centres(few, k, rng, tries=starts, weights=few_weights)
    ]
    best = min(trials, key=lambda centres: inertia(points, centres, weights))
    return lloyd(points, best, weights)
