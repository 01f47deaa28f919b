import numpy as np
import pytest
from clustering_data import SPLIT, X, blobs
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist
from sklearn.metrics import pair_confusion_matrix

from napari_brainseg.core.cluster.fitting import fit
from napari_brainseg.core.cluster.fuzzy import fcm_memberships
from napari_brainseg.core.cluster.model import validity_of
from napari_brainseg.core.evaluate import validity

MEANS = validity.cluster_means(X, SPLIT)


@pytest.mark.parametrize("copies", [1, 3])
def test_point_symmetry_distance_ignores_duplicates(copies):
    symmetry = validity.Symmetry(X.repeat(copies, axis=0))
    expected = np.repeat([0.5, 0, 0.5, 3.5556, 0.5, 3.5], copies)
    assert_allclose(symmetry.distances(SPLIT.repeat(copies), MEANS), expected, atol=1e-4)
    assert symmetry.widest_gap() == 3


def test_indices_by_hand():
    symmetry = validity.Symmetry(X)
    distances = symmetry.asymmetry(MEANS) * cdist(MEANS, X)
    fuzzy = validity.fuzzy_sym(distances, fcm_memberships(X, MEANS), MEANS)
    assert fuzzy == pytest.approx(0.2168, abs=1e-4)
    assert symmetry.sym(SPLIT, MEANS) == pytest.approx(0.5065, abs=1e-4)
    assert validity.i_index(X, SPLIT, MEANS) == pytest.approx(236.04, abs=0.01)
    assert validity.xie_beni(X, SPLIT, MEANS) == pytest.approx(0.03254, abs=1e-5)
    assert validity.within_squares(X, SPLIT, MEANS) == pytest.approx(14.667, abs=1e-3)


def test_xie_beni_at_the_fcm_fit():
    model = fit(X, "fcm", 2)
    index = validity.xie_beni(X, model.memberships(X), model.centres)
    assert index == pytest.approx(0.02741, abs=1e-5)


def test_one_cluster_has_no_index():
    labels, centre = np.zeros(6, int), X.mean(axis=0, keepdims=True)
    assert np.isnan(validity.Symmetry(X).sym(labels, centre))
    assert np.isnan(validity.i_index(X, labels, centre))
    assert np.isnan(validity.xie_beni(X, labels, centre))
    assert np.isnan(list(validity_of(X, labels).values())).all()


def test_minkowski_by_hand():
    found = np.array([0, 0, 1, 1, 1, 1])
    assert validity.minkowski_score(SPLIT, found) == pytest.approx(0.9129, abs=1e-4)
    assert validity.minkowski_score(SPLIT, 5 - 3 * SPLIT) == 0


@given(st.integers(0, 1000))
def test_minkowski_counts_pairs_as_scikit_learn_does(seed):
    truth, found = np.random.default_rng(seed).integers(20, size=(2, 200), dtype=np.uint8)
    (_, n01), (n10, n11) = pair_confusion_matrix(truth, found)
    assert validity.minkowski_score(truth, found) ** 2 == pytest.approx((n01 + n10) / (n11 + n10))


def test_indices_of_many_points_favour_the_true_count_in_any_units():
    points, _ = blobs()
    labels = {k: fit(points, "kmeans", k).predict(points) for k in (2, 3, 4, 5)}
    indices = {k: validity_of(points, each) for k, each in labels.items()}
    assert min(indices, key=lambda k: indices[k]["xie_beni"]) == 3
    assert max(indices, key=lambda k: indices[k]["i_index"]) == 3
    assert max(indices, key=lambda k: indices[k]["sym"]) == 3
    assert validity_of(40 * points[::-1] + 3, labels[3][::-1] + 1) == pytest.approx(indices[3])
