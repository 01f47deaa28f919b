"""Clusters of several sub-centres each, found by multi-objective annealing (Saha)."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Annotated

import numpy as np

from napari_brainseg.core.arrays import Labels
from napari_brainseg.core.cluster.amosa import Archive, Member, anneal
from napari_brainseg.core.cluster.lloyd import best_kmeans, nearest
from napari_brainseg.core.cluster.problem import Clusters, Problem, Traits, mutate
from napari_brainseg.core.cluster.summary import SYMMETRY_SIZE
from napari_brainseg.core.errors import InputError
from napari_brainseg.core.evaluate.validity import (
    Points,
    Symmetry,
    cluster_means,
    i_index,
    minkowski_score,
    xie_beni,
)
from napari_brainseg.core.options import Option

# These values were set by hand.
STARTS_PER_K = 3
SMALLEST_CLUSTER = 2
CLIMBING_STEPS = 200
FREE_STEPS, FIXED_STEPS = 50, 10
MAXIMISED = ("sym", "i_index")

Steps = Annotated[
    int | None,
    Option(
        f"Annealing steps per temperature: {FREE_STEPS} if unset, or {FIXED_STEPS} with k given.",
        1,
        most=1000,
    ),
]
SubCentres = Annotated[int, Option("Sub-centres per cluster.", 1, most=10)]
Solution = Annotated[
    int | None,
    Option("Which row of the Pareto archive to take, from 0. Unset, the method chooses.", 0),
]
# `fit` acts on this option, by giving the problem no start.
IgnoreStart = Annotated[
    bool,
    Option("As in the paper, let the examples set neither the number of clusters nor the start."),
]


@Traits(finds_k=True, needs_known=True, most_points=SYMMETRY_SIZE)
def semi_mrimoo(
    problem: Problem,
    *,
    as_published: IgnoreStart = False,
    steps: Steps = None,
    sub_centres: SubCentres = 3,
    solution: Solution = None,
) -> Clusters:
    """Semi-MriMOO: trade symmetry and compactness against painted examples (Saha 2016)."""
    supervised = () if problem.known is None else ("minkowski",)
    return _search(problem, ("sym", "i_index", *supervised), steps, sub_centres, solution)


@Traits(finds_k=True, most_points=SYMMETRY_SIZE)
def mcmoclust(
    problem: Problem,
    *,
    as_published: IgnoreStart = False,
    steps: Steps = None,
    sub_centres: SubCentres = 3,
    solution: Solution = None,
) -> Clusters:
    """MCMOClust: trade symmetry against compactness (Saha and Bandyopadhyay 2011)."""
    return _search(problem, ("sym", "xie_beni"), steps, sub_centres, solution)


def assign(solution: Points, points: Points) -> Labels:
    """The cluster of each point's nearest sub-centre, in a (K, sub-centres, D) solution."""
    return nearest(points, solution.reshape(-1, solution.shape[2]))[0] // solution.shape[1]


def _search(
    problem: Problem,
    objectives: tuple[str, ...],
    steps: int | None,
    sub_centres: int,
    row: int | None,
) -> Clusters:
    points, symmetry = problem.points, Symmetry(problem.points)
    signs = np.array([-1 if name in MAXIMISED else 1 for name in objectives])
    # Examples guide the search only where they are an objective.
    starts = list(_starts(problem, sub_centres))
    if "minkowski" in objectives and problem.start is not None:
        starts += _guided_starts(problem, starts)
    smallest = min(SMALLEST_CLUSTER, max(_sizes(start, points).min() for start in starts))

    def scored(solution: Points) -> Member | None:
        labels = assign(solution, points)
        if np.bincount(labels, minlength=len(solution)).min() < smallest:
            return None
        centres = cluster_means(points, labels)
        indices: dict[str, Callable[[], float]] = {
            "sym": partial(symmetry.sym, labels, centres),
            "i_index": partial(i_index, points, labels, centres),
            "xie_beni": partial(xie_beni, points, labels, centres),
            "minkowski": partial(_disagreement, solution, problem),
        }
        return Member(solution, signs * [indices[name]() for name in objectives])

    archive = Archive(member for start in starts if (member := scored(start)) is not None)
    steps = steps or (FIXED_STEPS if len(problem.choices) == 1 else FREE_STEPS)
    anneal(archive, lambda solution: scored(mutate(solution, problem)), steps, problem.rng)

    members = sorted(archive.members, key=lambda member: member.costs.tolist())
    if row is not None and row >= len(members):
        raise InputError(f"solution must be from 0 to {len(members) - 1} here, not {row}.")
    chosen = _choose(archive, problem) if row is None else members[row]
    rows = [
        {
            "n_clusters": len(member.solution),
            **dict(zip(objectives, (signs * member.costs).tolist(), strict=True)),
            "chosen": member is chosen,
            "centres": np.unique(_centres(member.solution, points), axis=0),
        }
        for member in members
    ]
    return Clusters(
        _centres(chosen.solution, points),
        partial(assign, chosen.solution),
        details={"objectives": objectives, "archive": rows},
    )


def _choose(archive: Archive, problem: Problem) -> Member:
    """The member that best fits the examples, ties by Sym; without any, by the last objective."""
    if problem.known is None or not problem.known.classes.any():
        return min(archive.members, key=lambda member: member.costs[-1])
    return min(
        archive.members,
        key=lambda member: (_disagreement(member.solution, problem), member.costs[0]),
    )


def _disagreement(solution: Points, problem: Problem) -> float:
    assert problem.known is not None
    return minkowski_score(problem.known.classes, assign(solution, problem.known.points))


def _starts(problem: Problem, sub_centres: int) -> Iterator[Points]:
    """Solutions from k-means fits at every k."""
    points, rng = problem.points, problem.rng
    for k in np.repeat(problem.choices, STARTS_PER_K):
        centres = best_kmeans(points, k, rng, starts=1)
        labels = nearest(points, centres)[0]
        solution = np.repeat(centres[:, None], sub_centres, axis=1)
        for label, cluster in enumerate(solution):
            cluster[1:] = (cluster[1:] + rng.choice(points[labels == label], sub_centres - 1)) / 2
        yield solution


def _guided_starts(problem: Problem, others: list[Points]) -> list[Points]:
    """A solution spread over each class's examples, and the best start after a hill climb."""
    assert problem.known is not None
    assert problem.start is not None
    (points, classes), sub_centres = problem.known, others[0].shape[1]
    spread = np.repeat(problem.start[:, None], sub_centres, axis=1)
    for label in np.unique(classes):
        spread[label] = best_kmeans(points[classes == label], sub_centres, problem.rng)
    best = min([*others, spread], key=partial(_disagreement, problem=problem))
    score = _disagreement(best, problem)
    for _ in range(CLIMBING_STEPS):
        tried = mutate(best, problem)
        if (new := _disagreement(tried, problem)) < score and _sizes(tried, problem.points).all():
            best, score = tried, new
    return [spread, best]


def _sizes(solution: Points, points: Points) -> Labels:
    return np.bincount(assign(solution, points), minlength=len(solution))


def _centres(solution: Points, points: Points) -> Points:
    return cluster_means(points, assign(solution, points))
