"""Running any method on any number of points."""

from collections.abc import Callable
from functools import partial
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from napari_brainseg.core.arrays import Labels, Seed
from napari_brainseg.core.cluster import METHODS
from napari_brainseg.core.cluster.lloyd import inertia, spread_centres
from napari_brainseg.core.cluster.model import ClusterModel, as_rows
from napari_brainseg.core.cluster.problem import (
    MOST_CLUSTERS,
    Clusters,
    Examples,
    Problem,
    TooFewClustersError,
    TooFewValuesError,
    Traits,
    traits_of,
)
from napari_brainseg.core.cluster.summary import (
    Scaling,
    count_distinct,
    evenly_ranked,
    inlier_range,
)
from napari_brainseg.core.errors import InputError
from napari_brainseg.core.evaluate.validity import Points, cluster_means, xie_beni
from napari_brainseg.core.progress import announce

Count: TypeAlias = int | Literal["auto"] | None

# These values were set by hand.
DEFAULT_K = 3
AUTO_MOST = 8
MOST_EXAMPLES = 1000
LEAST_EXAMPLES = 25  # of each class, so that a small stroke is not lost beside a large one


def needs_known(method: str) -> bool:
    """Whether `method` cannot run without examples of at least two classes."""
    return traits_of(METHODS[method]).needs_known


def fit(
    points: NDArray[Any],
    method: str = "fcm",
    n_clusters: Count = None,
    *,
    known: Labels | None = None,
    start: NDArray[Any] | None = None,
    scale: bool = True,
    rng: Seed = 0,
    **options: Any,
) -> ClusterModel:
    """Scale and summarise points, and cluster the summary.

    Parameters
    ----------
    points : (n, D) or (n,) ndarray
        Finite values, in any order and any units. Not modified.
    method : str
        A name from `METHODS`, or what its `name_of` makes of a clusterer or a function.
    n_clusters : int or "auto", optional
        "auto" is the method's own choice if it has one, or else the number from 2 to 8 of lowest
        Xie-Beni index. The default is the number of `known` classes; without those it is "auto"
        for methods with a choice of their own, and 3 for the rest.
    known : (n,) ndarray of int, optional
        Each point's class, or 0 if it is unknown. The classes' means are the starting centres.
    start : (k, D) ndarray, optional
        Starting centres in input units, which take the place of those means.
    scale : bool
        False keeps the channels' relative weights, for points that are already near 0 to 1.
    rng : int or Generator
    **options
        The method's own.

    Returns
    -------
    ClusterModel

    Examples
    --------
    >>> model = fit(np.array([0, 1, 2, 7, 10, 12]), "kmeans", 2)
    >>> model.predict(np.array([3, 9])).tolist()
    [0, 1]
    """
    settings = METHODS.settings(method, options)
    run = partial(METHODS[method], **settings)
    traits = traits_of(METHODS[method])
    points = as_rows(points)
    examples = None if known is None else _examples(points, known)
    classes = 0 if examples is None else int(examples.classes.max()) + 1
    if traits.needs_known and classes < 2:
        raise InputError(
            f"{method} learns from examples of at least two classes, but has {classes}. "
            "Paint strokes inside the mask, with one value per class, or choose another method."
        )
    if start is not None:
        start = as_rows(start)
    elif examples is not None and not settings.get("as_published"):
        start = cluster_means(*examples)
    choices = _choices(n_clusters, 0 if start is None else len(start), traits)

    announce("Summarising the voxels")
    summary, notes = _summary(points, choices[0], traits.most_points, start)
    choices = range(choices[0], count_distinct(summary, choices[-1]) + 1)
    channels = points.shape[1]
    scaling = Scaling.of(summary) if scale else Scaling(np.zeros(channels), np.ones(channels))
    summary = scaling.apply(summary)
    if examples is not None:
        examples = Examples(scaling.apply(examples.points), examples.classes)
    first = None if start is None else scaling.apply(start)
    seed = int(rng.integers(2**31)) if isinstance(rng, np.random.Generator) else rng

    def solve(among: range) -> Clusters:
        announce(f"Fitting {method}")
        generator = np.random.default_rng(seed)
        centres = None if first is None else _completed(first, summary, among[0], generator)
        return run(Problem(summary, among, generator, centres, examples))

    found = solve(choices) if traits.finds_k else _lowest_xie_beni(solve, choices, summary)
    used, k = len(np.unique(found.assign(summary))), len(found.centres)
    if k < choices[0]:
        said = f"{method} found {k} clusters, fewer than {choices[0]}."
        if n_clusters is not None:
            raise TooFewClustersError(f"{said} Change its own settings, or ask for fewer.")
        notes += (said,)
    if used < k:
        notes += (f"Only {used} of the {k} clusters are distinct. Try fewer clusters.",)
    return ClusterModel(found, scaling, notes + found.notes)


def _choices(n_clusters: Count, classes: int, traits: Traits) -> range:
    """The numbers of clusters that may be tried."""
    if n_clusters is None and classes == 1:
        raise InputError(
            "The strokes mark only one class. Paint each class with its own value, "
            "or give the number of clusters."
        )
    if n_clusters is None:
        n_clusters = classes or traits.default_k or ("auto" if traits.finds_k else DEFAULT_K)
    if isinstance(n_clusters, str) and n_clusters == "auto":
        least = max(classes, 2)
        return range(least, max(least, AUTO_MOST) + 1)
    if not isinstance(n_clusters, int | np.integer) or not 2 <= n_clusters <= MOST_CLUSTERS:
        raise InputError(
            f'n_clusters must be a whole number from 2 to {MOST_CLUSTERS}, or "auto", '
            f"not {n_clusters!r}."
        )
    if n_clusters < classes:
        raise InputError(
            f"The strokes mark {classes} classes, but {n_clusters} clusters were requested. "
            "Leave the number of clusters unset, or paint fewer classes."
        )
    return range(n_clusters, n_clusters + 1)


def _examples(points: NDArray[Any], known: Labels) -> Examples | None:
    """A summary of the points whose class is known, with each class in proportion."""
    rows = np.flatnonzero(known)
    if not len(rows):
        return None
    marks, marked = known[rows], points[rows]
    values, sizes = np.unique(marks, return_counts=True)
    if len(values) > MOST_CLUSTERS:
        raise InputError(
            f"The strokes hold {len(values)} different values, but there can be at most "
            f"{MOST_CLUSTERS} classes. Check that they are labels and not an image."
        )
    shares = np.maximum(sizes * MOST_EXAMPLES // len(rows), LEAST_EXAMPLES)
    groups = [
        evenly_ranked(marked[marks == value], share)
        for value, share in zip(values, shares, strict=True)
    ]
    # The Minkowski score counts pairs, so a single click counts twice.
    groups = [group if len(group) > 1 else group.repeat(2, axis=0) for group in groups]
    # The values that were painted with are arbitrary, so they must not set the order.
    groups.sort(key=lambda group: group.mean(axis=0).tolist())
    classes = np.repeat(np.arange(len(groups)), [len(group) for group in groups])
    return Examples(np.concatenate(groups), classes)


def _summary(
    points: NDArray[Any], k: int, size: int | None, start: NDArray[Any] | None
) -> tuple[Points, tuple[str, ...]]:
    """A summary with at least `k` distinct points and, if possible, no outliers; and notes."""
    if not len(points):
        raise TooFewValuesError("There are no voxels to cluster. Choose a mask that holds some.")
    summary = evenly_ranked(points, size)
    if count_distinct(summary, k) < k:
        # Even ranks can step over rare values.
        distinct = np.unique(points, axis=0) if points.shape[1] > 1 else np.unique(points)[:, None]
        _require_distinct(len(distinct), k)
        summary = np.concatenate([summary, evenly_ranked(distinct, k)])
    low, high = inlier_range(summary, len(points))
    if start is not None and ((start < low) | (start > high)).any():
        return summary, ()  # The rare values are a class that was asked for.
    inliers = ((summary >= low) & (summary <= high)).all(axis=1)
    if inliers.all() or count_distinct(summary[inliers], k) < k:
        return summary, ()
    return summary[inliers], ("A few outlying voxels were labelled, but were left out of the fit.",)


def _require_distinct(count: int, k: int) -> None:
    if count == 1:
        raise TooFewValuesError(
            f"The voxels to cluster are constant, so there are fewer distinct intensities than "
            f"the {k} classes requested. Check that the image and the mask are the right ones."
        )
    if count < k:
        raise TooFewValuesError(
            f"There are only {count} distinct intensities, fewer than the {k} classes requested. "
            f"Ask for at most {count} clusters."
        )


def _completed(first: Points, summary: Points, k: int, rng: np.random.Generator) -> Points:
    """`first`, and further centres where they are most needed, to make `k`."""
    draws = spread_centres(summary, k, rng, first=first)
    return min(draws, key=partial(inertia, summary))


def _lowest_xie_beni(
    solve: Callable[[range], Clusters], choices: range, summary: Points
) -> Clusters:
    if len(choices) == 1:
        return solve(choices)

    def index(found: Clusters) -> float:
        return xie_beni(summary, (found.memberships or found.assign)(summary), found.centres)

    return min((solve(range(k, k + 1)) for k in choices), key=index)
