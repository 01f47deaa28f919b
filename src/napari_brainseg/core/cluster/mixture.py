"""The Gaussian mixture."""

from collections.abc import Callable
from functools import partial
from typing import Annotated, Any

import numpy as np

from napari_brainseg.core.cluster.lloyd import nearest
from napari_brainseg.core.cluster.problem import Clusters, Problem
from napari_brainseg.core.evaluate.validity import Points
from napari_brainseg.core.options import Option
from napari_brainseg.core.quiet import ignoring

# One per cent of the range, squared. Without it a class can collapse onto one grey level.
LEAST_VARIANCE = 1e-4


def em(
    problem: Problem,
    *,
    tolerance: Annotated[
        float, Option("Stop when the mean log-likelihood gains less than this.", above=0, most=1)
    ] = 1e-3,
    rounds: Annotated[int, Option("The maximum number of iterations.", 1, most=1000)] = 200,
) -> Clusters:
    """Gaussian mixture: each class has its own spread and prior, found by EM."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.mixture import GaussianMixture

    points, centres = problem.points, problem.first_centres()
    labels = nearest(points, centres)[0]
    offsets = [points[labels == label] - centre for label, centre in enumerate(centres)]
    sizes = np.array([max(len(offset), 1) for offset in offsets])
    covariances = np.array([offset.T @ offset for offset in offsets]) / sizes[:, None, None]
    mixture = GaussianMixture(
        problem.k,
        tol=tolerance,
        max_iter=rounds,
        reg_covar=LEAST_VARIANCE,
        weights_init=sizes / sizes.sum(),
        means_init=centres,
        precisions_init=np.linalg.inv(covariances + LEAST_VARIANCE * np.eye(points.shape[1])),
        random_state=0,
    )
    # The details say whether it converged.
    with ignoring(ConvergenceWarning):
        mixture.fit(points)
    limits = points.min(axis=0), points.max(axis=0)
    return Clusters(
        mixture.means_,
        partial(_bounded, mixture.predict, *limits),
        partial(_bounded, mixture.predict_proba, *limits),
        {"rounds": mixture.n_iter_, "converged": bool(mixture.converged_)},
    )


def _bounded(predict: Callable[[Points], Any], low: Points, high: Points, points: Points) -> Any:
    # Far out the widest class always wins, so a very bright voxel could be labelled dark.
    return predict(np.clip(points, low, high)).T
