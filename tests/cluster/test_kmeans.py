import numpy as np
import pytest
from clustering_data import X, blobs, problem
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.cluster import KMeans

from napari_brainseg.core.cluster.fitting import fit
from napari_brainseg.core.cluster.kmeans import hierarchical_kmeans, kmeans, macqueen
from napari_brainseg.core.cluster.lloyd import inertia, lloyd
from napari_brainseg.core.evaluate.validity import within_squares


def test_kmeans_by_hand():
    assert_allclose(fit(X, "kmeans", 2).centres.ravel(), [1, 9.6667], atol=1e-4)


def test_weighted_rounds_equal_scikit_learn():
    rng = np.random.default_rng(0)
    points, weights = rng.random((500, 2)), rng.random(500)
    peer = KMeans(5, init=points[:5], n_init=1, tol=0).fit(points, sample_weight=weights)
    assert_allclose(lloyd(points, points[:5], weights), peer.cluster_centers_)


@pytest.mark.parametrize("k", [3, 6])
def test_a_summary_loses_little_to_all_the_points(k):
    points = np.random.default_rng(0).gamma(2, size=(30_000, 1))
    peer = KMeans(k, n_init=3, random_state=0).fit(points)
    assert inertia(points, fit(points, "kmeans", k).centres) < 1.005 * peer.inertia_


def test_an_empty_cluster_is_restarted():
    assert_allclose(lloyd(X, np.array([[5.0], [99.0]])).ravel(), [1, 29 / 3])


def test_the_start_decides_between_local_optima():
    points = np.repeat([0.0, 4, 10], 5)
    assert_allclose(fit(points, "kmeans", 2).centres.ravel(), [2, 10])
    assert_allclose(fit(points, "kmeans", start=np.array([0, 5])).centres.ravel(), [0, 7])


@pytest.mark.parametrize(
    ("order", "expected"), [([7, 1, 5, 2, 10], [2, 9.6667]), ([5, 7, 1, 2, 10], [3, 11])]
)
def test_online_depends_on_order(order, expected):
    centres = macqueen(np.array(order, float)[:, None], np.array([[0.0], [12.0]]))
    assert_allclose(centres.ravel(), expected, atol=1e-4)


def test_hierarchical_never_revises_a_split():
    task = problem([0, 1, 2, 9, 13, 20, 21, 23], 3)
    nested, flat = hierarchical_kmeans(task), kmeans(task)
    labels = nested.assign(task.points)
    assert_allclose(nested.centres[labels].ravel(), [3] * 4 + [13] + [64 / 3] * 3)
    assert within_squares(task.points, labels, nested.centres) == pytest.approx(54.667, abs=1e-3)
    assert inertia(task.points, flat.centres) == pytest.approx(14.667, abs=1e-3)


@pytest.mark.parametrize(
    ("values", "options", "expected"),
    [
        ([0, 0.5, 1], {}, [0, 0.5, 1]),
        ([0, 0.05, 1], {}, [0.025, 1]),
        ([0, 0.48, 1], {"bandwidth": 0.4}, [0, 0.48, 1]),
        ([0, 0.48, 1], {"bandwidth": 0.5}, [0.24, 1]),
        ([0, 0.05, 1], {"n_clusters": 3}, [0, 0.05, 1]),
    ],
)
def test_adaptive_merges_within_the_bandwidth(values, options, expected):
    model = fit(np.repeat(values, 10), "adaptive-kmeans", **options)
    assert_allclose(model.centres.ravel(), expected, atol=1e-12)


@pytest.mark.parametrize("k", [2, 12])
def test_adaptive_reaches_a_given_k_without_chance(k):
    points, _ = blobs(1, 2000)
    first, second = (fit(points, "adaptive-kmeans", k, rng=seed) for seed in (0, 1))
    assert len(np.unique(first.predict(points))) == k
    assert_array_equal(first.centres, second.centres)
