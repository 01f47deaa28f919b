import numpy as np
import pytest
from clustering_data import X, blobs
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.feature_extraction.image import grid_to_graph

import napari_brainseg as bs
from napari_brainseg.core.cluster.fitting import fit
from napari_brainseg.core.cluster.lloyd import nearest
from napari_brainseg.core.cluster.som import (
    NO_EDGE,
    OLDEST_EDGE,
    Map,
    growing_threshold,
    train_adaptive,
)

GRID = np.indices((6, 6)).reshape(2, -1).T


@pytest.fixture
def chain():
    ages = np.where(np.eye(3, k=1) + np.eye(3, k=-1), 0, NO_EDGE)
    return Map(np.array([[0.0], [5], [10]]), np.array([[0.0, 0], [1, 0], [2, 0]]), ages)


def test_a_new_map_joins_each_unit_to_its_four_neighbours():
    units = Map.grid(X, 6, np.random.default_rng(0))
    assert_array_equal(units.positions, GRID)
    assert_array_equal(units.edges, grid_to_graph(6, 6).toarray() - np.eye(36))
    assert not units.ages[units.edges].any()


def test_one_epoch_by_hand(chain):
    chain.learn(X, nearest(X, chain.weights)[0], sigma=1)
    assert_allclose(chain.weights.ravel(), [2.6367, 5.4960, 8.8469], atol=1e-4)


def test_a_unit_that_nothing_pulls_stays_put(chain):
    chain.learn(X[:3], np.zeros(3, int), sigma=1, local=True)
    assert_allclose(chain.weights.ravel(), [1, 1, 10])


def test_units_move_towards_busy_ones(chain):
    chain.move(np.array([2, 2]), sigma=10)
    assert_allclose(chain.positions[:, 0], [0.02, 1.01, 2])


def test_a_new_unit_takes_over_the_edge(chain):
    assert chain.grow(X, threshold=3.5) == 0
    assert chain.grow(X, threshold=2.5) == 1
    assert chain.weights[-1] == 2.5
    assert_array_equal(chain.positions[-1], [0.5, 0])
    assert np.argwhere(np.triu(chain.edges)).tolist() == [[0, 3], [1, 2], [1, 3]]


def test_an_unused_unit_is_pruned_unless_too_few_remain(chain):
    for _ in range(OLDEST_EDGE + 1):
        assert chain.prune(least=2) == 0
        chain.connect(np.array([1]), np.array([0]))
    assert chain.prune(least=3) == 0
    assert chain.prune(least=2) == 1
    assert_array_equal(chain.weights.ravel(), [0, 5])


def test_growing_threshold():
    assert growing_threshold(1, 0.5) == pytest.approx(0.4805, abs=1e-4)
    assert growing_threshold(22, 0.5) == pytest.approx(2.1425, abs=1e-4)


def test_the_adaptive_map_moves_grows_and_prunes():
    units, changes = train_adaptive(blobs(3, 3000)[0], 6, 60, 0.5, 3, np.random.default_rng(0))
    assert changes["grown"] > changes["pruned"] > 0
    assert len(units.weights) == 36 + changes["grown"] - changes["pruned"]
    assert np.abs(units.positions - units.positions.round()).mean() > 0.1
    assert_array_equal(units.ages, units.ages.T)
    assert units.edges.any(axis=1).all()


def test_the_fixed_map_keeps_its_grid():
    assert_array_equal(fit(blobs(3, 3000)[0], "som").details["positions"], GRID)


def test_voxels_follow_their_unit_unless_the_method_is_fuzzy():
    points = np.random.default_rng(0).random((3000, 2))
    hard, soft = (fit(points, method, scale=False) for method in ("som", "som-fkm"))
    prototypes = hard.details["prototypes"]
    assert_array_equal(prototypes, soft.details["prototypes"])
    units = nearest(points, prototypes)[0]
    assert_array_equal(hard.predict(points), hard.predict(prototypes)[units])
    assert (soft.predict(points) != soft.predict(prototypes)[units]).any()


def test_more_clusters_than_units():
    values = np.arange(200)
    assert len(np.unique(fit(values, "som", 7, side=2).predict(values))) == 7


@pytest.mark.parametrize("method", ["som", "amsom"])
@pytest.mark.parametrize("option", ["side", "epochs"])
def test_the_smallest_map_and_the_shortest_training_part_two_groups(method, option):
    values = np.r_[np.linspace(0, 1, 50), np.linspace(9, 10, 50)]
    assert_array_equal(fit(values, method, 2, **{option: 2}).predict(values), values > 5)
    with pytest.raises(bs.InputError, match=option):
        fit(values, method, 2, **{option: 1})
