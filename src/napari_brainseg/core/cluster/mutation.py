"""The mutations that the symmetry-based methods share."""

import numpy as np

from napari_brainseg.core.cluster.problem import Problem
from napari_brainseg.core.evaluate.validity import Points

NOISE = 0.03  # the Laplace scale, as a share of each channel's range; not tuned
DELETE_RATE = ADD_RATE = 0.2  # not tuned


def mutate(solution: Points, problem: Problem) -> Points:
    """Delete, add or shift one cluster of a solution that has one entry per cluster."""
    rng, k = problem.rng, len(solution)
    draw, cluster = rng.random(), rng.integers(k)
    noise = rng.laplace(scale=NOISE, size=solution.shape[1:])
    if draw < DELETE_RATE and k - 1 in problem.choices:
        return np.delete(solution, cluster, axis=0)
    if draw > 1 - ADD_RATE and k + 1 in problem.choices:
        added = problem.points[rng.integers(len(problem.points))] + noise
        return np.concatenate([solution, added[None]])
    shifted = solution.copy()
    shifted[cluster] += noise
    return shifted
