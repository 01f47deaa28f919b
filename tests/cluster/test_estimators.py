"""The methods as scikit-learn estimators."""

import doctest

import numpy as np
import pandas as pd
import pytest
from clustering_data import blobs, examples_for, slabs
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score
from sklearn.model_selection import GridSearchCV
from sklearn.utils.estimator_checks import check_estimator

import napari_brainseg as bs
from napari_brainseg import estimators
from napari_brainseg.core.cluster import METHODS

CLASSES = [getattr(estimators, name) for name in estimators.__all__]
QUICK = {"steps": 1, "generations": 1, "population": 3, "epochs": 4, "starts": 2}


def quick(cls):
    return {name: value for name, value in QUICK.items() if name in METHODS.options(cls.method)}


def test_each_method_has_one_estimator_with_its_options():
    assert sorted(cls.method for cls in CLASSES) == sorted(METHODS)
    for cls in CLASSES:
        options = {name: option.default for name, option in METHODS.options(cls.method).items()}
        assert cls().get_params() == {"n_clusters": None, "random_state": None, **options}


@pytest.mark.filterwarnings("ignore:SemiMriMOO was given no known")
@pytest.mark.parametrize("cls", CLASSES)
def test_scikit_learns_own_checks(cls):
    results = check_estimator(cls(2, **quick(cls)), on_skip=None, on_fail=None)
    assert [(r["check_name"], r["exception"]) for r in results if r["status"] == "failed"] == []
    assert "check_clustering" in {each["check_name"] for each in results}


@pytest.mark.parametrize("cls", CLASSES)
def test_an_estimator_gives_what_its_method_gives(cls):
    image, truth = slabs((20, 20), noise=40)
    strokes = examples_for(cls.method, truth)
    named = bs.cluster(image, cls.method, 3, strokes=strokes, rng=7, **quick(cls))
    known = None if strokes is None else strokes.ravel().astype(int) - 1
    fitted = cls(3, random_state=7, **quick(cls)).fit(image.reshape(-1, 1), known=known)
    assert_array_equal(fitted.labels_ + 1, named.labels.ravel())
    assert_allclose(fitted.cluster_centers_, named.details["centres"])
    assert hasattr(fitted, "predict_proba") == (named.probabilities is not None)
    if named.probabilities is not None:
        shares = fitted.predict_proba(image.reshape(-1, 1))
        assert_allclose(shares.T, named.probabilities.reshape(3, -1), atol=1e-6)
    given = bs.cluster(image, cls(3, **quick(cls)), strokes=strokes, rng=7)
    assert_array_equal(given.details["centres"], named.details["centres"])


def test_kmeans_agrees_with_scikit_learns():
    points, _ = blobs(3, 600)
    ours, theirs = estimators.KMeans(3).fit(points), KMeans(3, random_state=0).fit(points)
    assert adjusted_rand_score(ours.labels_, theirs.labels_) == 1


def test_a_grid_search_on_a_data_frame_finds_the_number_of_blobs():
    points, truth = blobs(3, 300)
    order = np.random.default_rng(0).permutation(len(points))
    table = pd.DataFrame(points[order], columns=["t1", "t2", "pd"])
    grid = {"n_clusters": [2, 3, 5]}
    search = GridSearchCV(estimators.FCM(random_state=0), grid, scoring="adjusted_rand_score", cv=2)
    best = search.fit(table, truth[order]).best_estimator_
    assert best.n_clusters_ == 3
    assert list(best.feature_names_in_) == ["t1", "t2", "pd"]


def test_faults_are_named():
    points, _ = blobs(1, 60)
    with pytest.raises(ValueError, match="m must be a number above 1"):
        estimators.FCM(m=1).fit(points)
    with pytest.raises(ValueError, match="known must hold a whole number for each"):
        estimators.FCM().fit(points, known=[0, 1])
    with pytest.raises(ValueError, match="n_samples=2 is too few for 3"):
        estimators.FCM(3).fit(points[:2])
    with pytest.warns(UserWarning, match="fits without examples"):
        fitted = estimators.SemiMriMOO(3, steps=1).fit(points)
    assert fitted.details_["objectives"] == ("sym", "i_index")


@pytest.mark.parametrize("cls", CLASSES)
def test_a_docstring_has_every_parameter_and_a_true_example(cls):
    assert all(f"\n{name} : " in cls.__doc__ for name in cls().get_params())
    example = doctest.DocTestParser().get_doctest(cls.__doc__, {cls.__name__: cls}, "", None, 0)
    assert doctest.DocTestRunner().run(example) == (0, 2)


def test_clusters_that_fall_together_are_noted():
    points, _ = blobs(1, 60)
    assert estimators.FKM(3, random_state=0).fit(points).notes_ == ()
    (note,) = estimators.FKM(3, softness=100, random_state=0).fit(points).notes_
    assert "of the 3 clusters are distinct" in note
