"""What a clustering method takes and gives, and the mutation that the searches share."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, TypeVar

import numpy as np

from napari_brainseg.core.arrays import Labels
from napari_brainseg.core.cluster.lloyd import best_kmeans, nearest
from napari_brainseg.core.errors import InputError
from napari_brainseg.core.evaluate.validity import Points

F = TypeVar("F", bound=Callable[..., Any])

MOST_CLUSTERS = 255  # labels are 8-bit
NOISE = 0.03  # the Laplace scale, as a share of each channel's range; not tuned
DELETE_RATE = ADD_RATE = 0.2  # not tuned


class TooFewValuesError(InputError):
    """There are fewer distinct points than clusters."""


class TooFewClustersError(TooFewValuesError):
    """A method that counts the clusters for itself found fewer than are needed."""


class Examples(NamedTuple):
    """Points whose class is known. Classes count from 0."""

    points: Points
    classes: Labels


@dataclass(frozen=True, eq=False)
class Problem:
    """A clustering task on few enough points to fit directly.

    Attributes
    ----------
    points : (n, D) ndarray of float64
    choices : range
        The numbers of clusters to choose from. It holds just one, unless the method `finds_k`.
    rng : Generator
    start : (k, D) ndarray, optional
        Starting centres, for the least of the `choices`.
    known : Examples, optional
    """

    points: Points
    choices: range
    rng: np.random.Generator = field(default_factory=lambda: np.random.default_rng(0))
    start: Points | None = None
    known: Examples | None = None

    @property
    def k(self) -> int:
        """The least of the `choices`."""
        return self.choices[0]

    def first_centres(self) -> Points:
        """The starting centres if there are any, or else those of k-means."""
        return best_kmeans(self.points, self.k, self.rng) if self.start is None else self.start


@dataclass(frozen=True, eq=False)
class Clusters:
    """A method's result, in the units of its problem and in any order.

    Attributes
    ----------
    centres : (k, D) ndarray
    rule : callable, optional
        From (n, D) points to each one's cluster. By default, that of the nearest centre.
    memberships : callable, optional
        From (n, D) points to a (k, n) array whose columns sum to 1. Hard methods have none.
    details : mapping
        Diagnostics. At any depth, "centres" and "prototypes" are put back into input units.
    notes : tuple of str
        What the user should know of this fit.
    """

    centres: Points
    rule: Callable[[Points], Labels] | None = None
    memberships: Callable[[Points], Points] | None = None
    details: Mapping[str, Any] = field(default_factory=dict)
    notes: tuple[str, ...] = ()

    def assign(self, points: Points) -> Labels:
        """Each point's cluster, as a row of `centres`."""
        return self.rule(points) if self.rule else nearest(points, self.centres)[0]


@dataclass(frozen=True)
class Traits:
    """How a method differs from most, declared by using an instance as its decorator.

    Attributes
    ----------
    finds_k : bool
        It chooses the number of clusters itself, and does so by default.
    needs_known : bool
        It cannot run without examples of at least two classes.
    most_points : int, optional
        It needs a smaller summary than usual.
    default_k : int or "auto", optional
        The number of clusters if neither the caller nor the strokes give one.
    """

    finds_k: bool = False
    needs_known: bool = False
    most_points: int | None = None
    default_k: int | Literal["auto"] | None = None

    def __call__(self, method: F) -> F:
        vars(method)["traits"] = self
        return method


def traits_of(method: Callable[..., Any]) -> Traits:
    """What `method` declared."""
    return getattr(method, "traits", Traits())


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
