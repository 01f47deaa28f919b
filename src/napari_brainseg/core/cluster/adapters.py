"""Other people's clusterers and functions, in the form of our methods."""

import inspect
import sys
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import scipy

from napari_brainseg.core.arrays import Labels
from napari_brainseg.core.cluster.lloyd import best_kmeans, nearest
from napari_brainseg.core.cluster.problem import (
    MOST_CLUSTERS,
    Clusters,
    Problem,
    TooFewClustersError,
    Traits,
    traits_of,
)
from napari_brainseg.core.errors import InputError
from napari_brainseg.core.evaluate.validity import TINY, Points, cluster_means
from napari_brainseg.core.options import Option, options_of

# Agglomerative, spectral and density methods compare every pair of points. Set by hand.
PAIRWISE_SIZE = 2000
_K_NAMES, _SEED_NAMES = ("n_clusters", "k", "n_components"), ("random_state", "rng", "seed")
_SCALE_ADVICE = "It sees intensities scaled to about 0 to 1, so give it any distance on that scale."


@dataclass(frozen=True, eq=False)
class Adapter:
    """``method(problem, **options) -> Clusters``, with what a built-in method declares."""

    name: str
    summary: str
    solve: Callable[..., Clusters]
    traits: Traits
    options: Mapping[str, Option] = field(default_factory=dict)

    def __call__(self, problem: Problem, **options: Any) -> Clusters:
        return self.solve(problem, **options)


def adapt(source: Any, known: Collection[str] = ()) -> Adapter:
    """The method for a scikit-learn clusterer, its class, or a function.

    `known` names the other methods, for the message if it is none of those.
    """
    if hasattr(source, "fit_predict") and hasattr(source, "get_params"):
        if not isinstance(source, type):
            return _of_estimator(source)
        # A class's default number of clusters was not chosen by the user.
        adapter = _of_estimator(source())
        return replace(adapter, traits=replace(adapter.traits, default_k=None))
    if callable(source) and not isinstance(source, type):
        return _of_function(source)
    names = f"one of {', '.join(known)}, " if known else ""
    raise InputError(
        f"{source!r} is not a method: method must be {names}a scikit-learn "
        "clusterer, or a function from points to labels."
    )


def _summary_of(source: Any) -> str:
    return (inspect.getdoc(source) or "").partition("\n")[0]


def _of_estimator(source: Any) -> Adapter:
    from sklearn import clone
    from sklearn.pipeline import Pipeline

    estimator = clone(source)
    name, summary = " ".join(repr(estimator).split()), _summary_of(type(estimator))
    last, prefix = estimator, ""
    while isinstance(last, Pipeline):
        step, last = last.steps[-1]
        prefix += f"{step}__"
    given = last.get_params(deep=False)
    count = next((key for key in _K_NAMES if key in given), None)
    own = given[count] if count else None
    default_k = int(own) if isinstance(own, int | np.integer) and own > 1 else None
    if hasattr(estimator, "solve_problem"):  # One of ours, which needs no second summary.
        traits = replace(estimator.traits, default_k="auto" if own == "auto" else default_k)
        return Adapter(name, summary, estimator.solve_problem, traits)
    # With None for its count, a clusterer stops by some rule of its own.
    count = None if own is None else f"{prefix}{count}"
    size = None if count and hasattr(estimator, "predict") else PAIRWISE_SIZE
    traits = Traits(finds_k=count is None, most_points=size, default_k=default_k)
    return Adapter(name, summary, partial(_by_estimator, estimator, name, count), traits)


def _by_estimator(estimator: Any, name: str, count: str | None, problem: Problem) -> Clusters:
    from sklearn import clone
    from threadpoolctl import threadpool_limits

    chosen = {
        key: _seed(problem)
        for key, value in estimator.get_params().items()
        if key.rpartition("__")[2] == "random_state" and value is None
    }
    fitted = clone(estimator).set_params(**chosen, **({count: problem.k} if count else {}))
    with threadpool_limits(1, "openmp"):  # Its sums would depend on the number of threads.
        labels = fitted.fit_predict(problem.points.copy())
    return _clusters(name, problem, labels, fitted)


def _of_function(function: Callable[..., Any]) -> Adapter:
    plain = function.func if isinstance(function, partial) else function
    name = getattr(plain, "__name__", type(plain).__name__)
    bound = function.keywords if isinstance(function, partial) else {}
    if bound:
        name += f"({', '.join(f'{key}={value!r}' for key, value in bound.items())})"
    parameters = list(inspect.signature(function).parameters.values())
    if not parameters:
        raise InputError(f"{name} takes no points. Write it as {name}(points, n_clusters).")
    try:
        declared = options_of(plain)
    except (NameError, TypeError):  # Its annotations are not meant to be evaluated.
        declared = {}
    options = {key: option for key, option in declared.items() if key not in bound}
    first, *rest = parameters
    if first.name == "problem" or first.annotation in (Problem, "Problem"):
        return Adapter(name, _summary_of(plain), function, traits_of(plain), options)

    names = [each.name for each in rest if each.name not in options]
    seed = next((key for key in _SEED_NAMES if key in names and key not in bound), None)
    needed = [
        each.name
        for each in rest
        if each.default is each.empty and each.kind is each.POSITIONAL_OR_KEYWORD
    ]
    count = next((key for key in (*_K_NAMES, *needed[:1]) if key in names and key != seed), None)
    default_k = bound.get(count) if count else None
    traits = Traits(finds_k=count is None, most_points=PAIRWISE_SIZE, default_k=default_k)
    solve = partial(_by_function, function, name, count, seed)
    return Adapter(name, _summary_of(plain), solve, traits, options)


def _by_function(
    function: Callable[..., Any],
    name: str,
    count: str | None,
    seed: str | None,
    problem: Problem,
    /,
    **options: Any,
) -> Clusters:
    options |= ({count: problem.k} if count else {}) | ({seed: _seed(problem)} if seed else {})
    output = function(problem.points.copy(), **options)
    if isinstance(output, tuple):
        # scikit-learn's and SciPy's functions give the labels after centres or core points.
        shape = (len(problem.points),)
        output = next((each for each in output[::-1] if getattr(each, "shape", 0) == shape), output)
    return _clusters(name, problem, output)


def _seed(problem: Problem) -> int:
    return int(problem.rng.integers(2**31))


def _checked(name: str, output: Any, count: int) -> Labels:
    """One whole number for each point."""
    try:
        labels = np.asarray(output, dtype=float).squeeze()
    except (TypeError, ValueError):
        labels = np.zeros(0)
    if labels.shape != (count,) or not (np.abs(labels) < sys.maxsize).all() or (labels % 1).any():
        raise InputError(
            f"{name} did not give one whole number for each of the {count} points. "
            "Return each point's cluster, or -1 for noise."
        )
    return labels.astype(np.intp)


def _clusters(name: str, problem: Problem, output: Any, fitted: Any = None) -> Clusters:
    """The clusters that some labels of the summary stand for."""
    labels = _checked(name, output, len(problem.points))
    points, notes = problem.points[labels >= 0], []
    values, found = np.unique(labels[labels >= 0], return_inverse=True)
    if len(values) < 2:
        said = "only one cluster" if len(values) else "nothing but noise"
        raise TooFewClustersError(f"{name} found {said}. {_SCALE_ADVICE}")
    if noise := np.mean(labels < 0):
        notes.append(f"{name} took {noise:.1%} for noise, which joined the nearest cluster.")
    if problem.known is not None:
        notes.append(f"{name} cannot start from strokes, so they set only the number of clusters.")

    cluster_of = np.arange(len(values))
    if len(problem.choices) == 1 and len(values) > problem.k:
        centres, sizes = cluster_means(points, found), np.bincount(found).astype(float)
        merged = nearest(centres, best_kmeans(centres, problem.k, problem.rng, weights=sizes))[0]
        cluster_of = np.unique(merged, return_inverse=True)[1]
        notes.append(f"{name} found {len(values)} clusters, which were merged into {problem.k}.")
    elif len(values) > MOST_CLUSTERS:
        raise InputError(
            f"{name} found {len(values)} clusters, and labels hold at most {MOST_CLUSTERS}. "
            f"Give n_clusters to merge them. {_SCALE_ADVICE}"
        )
    rule = _Predictor(scipy.spatial.KDTree(points), found, values, cluster_of, fitted)
    soft = rule.memberships if hasattr(fitted, "predict_proba") else None
    return Clusters(cluster_means(points, cluster_of[found]), rule.assign, soft, notes=tuple(notes))


@dataclass(frozen=True, eq=False)
class _Predictor:
    """Labels new points by the clusterer's own rule, or else as their nearest in the summary.

    Attributes
    ----------
    found : (n,) ndarray of int
        For each point of the `tree`, its label's place in `values`.
    values, cluster_of : (m,) ndarray of int
        The clusterer's own labels, rising, and the cluster that each became.
    """

    tree: Any
    found: Labels
    values: Labels
    cluster_of: Labels
    fitted: Any

    def assign(self, points: Points) -> Labels:
        places, lost = np.zeros(len(points), np.intp), np.ones(len(points), bool)
        if hasattr(self.fitted, "predict") and len(points):
            labels = self.fitted.predict(self._bounded(points))
            places = np.searchsorted(self.values, labels).clip(max=len(self.values) - 1)
            lost = self.values[places] != labels
        places[lost] = self.found[self.tree.query(points[lost])[1]]
        return self.cluster_of[places]

    def memberships(self, points: Points) -> Points:
        own = self.fitted.predict_proba(self._bounded(points)).T[self.values] + TINY
        summed = (self.cluster_of == np.arange(self.cluster_of.max() + 1)[:, None]) @ own
        return summed / summed.sum(axis=0)

    def _bounded(self, points: Points) -> Points:
        # Far out a mixture's widest class always wins, which can label a bright voxel as dark.
        return np.clip(points, self.tree.mins, self.tree.maxes)
