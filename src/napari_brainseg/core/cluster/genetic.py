"""Fuzzy-VGAPS: a genetic search over lists of centres, for the most symmetric clusters."""

from functools import partial
from typing import Annotated, NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from napari_brainseg.core.cluster.fuzzy import fcm_memberships, weighted_centres
from napari_brainseg.core.cluster.lloyd import lloyd, nearest, spread_centres
from napari_brainseg.core.cluster.problem import Clusters, Problem, Traits, mutate
from napari_brainseg.core.cluster.summary import SYMMETRY_SIZE
from napari_brainseg.core.evaluate.validity import Points, Symmetry, fuzzy_sym
from napari_brainseg.core.options import Option
from napari_brainseg.core.progress import announce

# These values were set by hand.
STARTING_ROUNDS = 5
# FSym grows with the distance between the outer centres. After a single update, a centre that a
# mutation threw into a thin tail can outscore the real clusters.
FCM_ROUNDS = 10
EQUAL_FITNESS = 1e-4  # a smaller relative difference is rounding, and is ignored


class Individual(NamedTuple):
    centres: Points
    fitness: float


@Traits(finds_k=True, most_points=SYMMETRY_SIZE)
def fuzzy_vgaps(
    problem: Problem,
    *,
    population: Annotated[int, Option("Individuals in each generation.", 2, most=200)] = 14,
    generations: Annotated[int, Option("How many generations to breed.", 1, most=500)] = 15,
) -> Clusters:
    """Fuzzy-VGAPS: a genetic search for point-symmetric clusters (Saha and Bandyopadhyay 2007)."""
    symmetry = Symmetry(problem.points)
    # Between grey levels d_sym can equal the gap exactly, which must not be left to rounding.
    score = partial(_scored, symmetry=symmetry, limit=0.999 * symmetry.widest_gap())
    individuals = [score(centres) for centres in _initial_population(problem, population)]
    best = [_fittest(individuals)]
    for _ in range(generations):
        announce("Breeding")
        individuals = [best[-1], *map(score, _offspring(individuals, problem)[: population - 1])]
        best.append(_fittest(individuals))
    # A neighbour search for every voxel would cost minutes, and on one channel it is mostly noise.
    centres = best[-1].centres
    return Clusters(
        centres,
        memberships=partial(fcm_memberships, centres=centres),
        details={"fitness": [individual.fitness for individual in best]},
    )


def _initial_population(problem: Problem, population: int) -> list[Points]:
    """Short k-means fits, spread over the numbers of clusters."""
    points = problem.points
    counts = np.linspace(problem.k, problem.choices[-1], population).round().astype(int)
    starts = [spread_centres(points, k, problem.rng, tries=1)[0] for k in counts]
    if problem.start is not None:
        starts[0] = problem.start
    return [lloyd(points, start, rounds=STARTING_ROUNDS) for start in starts]


def _scored(centres: Points, symmetry: Symmetry, limit: float) -> Individual:
    """Move the centres by fuzzy c-means, then score them by FSym."""
    points = symmetry.points
    for _ in range(FCM_ROUNDS):
        centres = weighted_centres(points, fcm_memberships(points, centres) ** 2)
    # In order, the head of one parent and the tail of another cover the range between them.
    centres = centres[np.lexsort(centres.T[::-1])]
    if len(np.unique(nearest(points, centres)[0])) < len(centres):
        return Individual(centres, 0.0)
    asymmetry = symmetry.asymmetry(centres)
    distances = asymmetry * cdist(centres, points)
    best = distances.argmin(axis=0)
    symmetric = asymmetry[best, np.arange(len(points))] < limit
    crisp = best == np.arange(len(centres))[:, None]
    memberships = np.where(symmetric, crisp, fcm_memberships(points, centres))
    return Individual(centres, fuzzy_sym(distances, memberships, centres))


def _fittest(individuals: list[Individual]) -> Individual:
    return max(individuals, key=lambda individual: individual.fitness)


def _offspring(individuals: list[Individual], problem: Problem) -> list[Points]:
    """Select in proportion to fitness, and change the least fit the most."""
    rng, fitness = problem.rng, np.array([individual.fitness for individual in individuals])
    advantage = fitness.max() - fitness.mean()
    equal = advantage <= EQUAL_FITNESS * fitness.max()
    rates = (
        np.ones(len(individuals)) if equal else np.minimum(1, (fitness.max() - fitness) / advantage)
    )
    shares = None if equal else fitness / fitness.sum()
    children = []
    for pair in rng.choice(len(individuals), (len(individuals) // 2, 2), p=shares):
        first, second = (individuals[parent].centres for parent in pair)
        if rng.random() < rates[pair].min():
            first, second = _crossover(first, second, problem)
        for child, parent in zip((first, second), pair, strict=True):
            children.append(mutate(child, problem) if rng.random() < rates[parent] / 2 else child)
    return children


def _crossover(first: Points, second: Points, problem: Problem) -> tuple[Points, Points]:
    """Swap the parents' tails, unless that takes a child's number of clusters out of range."""
    one = problem.rng.integers(1, len(first))
    other = one if len(problem.choices) == 1 else problem.rng.integers(1, len(second))
    children = np.vstack([first[:one], second[other:]]), np.vstack([second[:other], first[one:]])
    allowed = all(len(child) in problem.choices for child in children)
    return children if allowed else (first, second)
