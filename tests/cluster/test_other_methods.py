"""Clusterers and functions from elsewhere, given in a call or registered by a package."""

import json
import pickle
from functools import partial
from typing import Annotated

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from clustering_data import revealed, slabs
from cohorts import InProcess, load, patients, save
from numpy.testing import assert_allclose, assert_array_equal
from other_package import install
from scipy.cluster.vq import kmeans2
from sklearn import cluster as sk
from sklearn.decomposition import PCA
from sklearn.linear_model import Ridge
from sklearn.mixture import GaussianMixture
from sklearn.pipeline import make_pipeline

import napari_brainseg as bs
from napari_brainseg.cli import brainseg
from napari_brainseg.core.cluster import METHODS
from napari_brainseg.core.cluster.fitting import fit
from napari_brainseg.core.options import Option

IMAGE, TRUTH = slabs((30, 20), noise=4)


def bands(points, n_clusters, *, power: Annotated[float, Option("Bends them.", 0, most=4)] = 1.0):
    """Bands of equal width."""
    return (points[:, 0].clip(0, 0.999) ** power * n_clusters).astype(int)


@pytest.mark.parametrize(
    "method",
    [
        sk.BisectingKMeans(3),
        sk.MiniBatchKMeans,
        sk.AgglomerativeClustering(3),
        sk.AgglomerativeClustering(None, distance_threshold=0.2, linkage="single"),
        sk.DBSCAN(eps=0.05),
        sk.MeanShift(bandwidth=0.2, bin_seeding=True),
        sk.Birch(threshold=0.05),
        GaussianMixture(3),
        make_pipeline(PCA(1), sk.KMeans(3)),
        sk.k_means,
        partial(sk.dbscan, eps=0.05),
        partial(kmeans2, minit="++"),
        bands,
        lambda points: 10 - 3 * np.digitize(points[:, 0], [0.25, 0.75]),
    ],
    ids=lambda method: METHODS.name_of(method)[:30],
)
def test_any_clusterer_or_function_recovers_the_slabs(method):
    result = bs.cluster(IMAGE, method)
    assert_array_equal(result.labels, TRUTH)
    assert_allclose(result.details["centres"].ravel(), [100, 200, 300], atol=2)
    assert json.loads(json.dumps(result.history))[0]["options"]["method"] == METHODS.name_of(method)
    assert not hasattr(method, "n_features_in_")


@pytest.mark.parametrize("method", [sk.AgglomerativeClustering(3), sk.BisectingKMeans(3)], ids=str)
@pytest.mark.parametrize("channels", [1, 2])
def test_voxels_beyond_the_summary_are_labelled(method, channels):
    image, truth = slabs((30, 40, 40), noise=5)
    scan = np.stack([image, 1000 - np.roll(image, 1, axis=1)][:channels])
    assert_array_equal(bs.cluster(scan, method, channel_axis=0).labels, truth)


def test_the_call_then_the_strokes_then_the_object_give_the_count():
    def count(method, *args, **options):
        return len(bs.cluster(IMAGE, method, *args, **options).names)

    assert count(sk.KMeans(5)) == count(partial(bands, n_clusters=5)) + 2 == 5
    assert count(sk.KMeans(5), 2) == 2
    assert count(sk.KMeans(5), "auto") == 3
    painted = bs.cluster(IMAGE, sk.KMeans(5), strokes=revealed(TRUTH))
    assert len(painted.names) == 3
    assert "cannot start from strokes" in painted.notes[0]


def test_a_clusterer_that_counts_for_itself_is_merged_or_refused():
    points = np.repeat([0.0, 1, 9, 10], 20)
    model = fit(points, METHODS.name_of(sk.DBSCAN(eps=0.05)), 2)
    assert model.centres.ravel().tolist() == pytest.approx([0.5, 9.5])
    assert "found 4 clusters, which were merged into 2" in model.notes[0]
    with pytest.raises(bs.InputError, match="found 3 clusters, fewer than 4"):
        bs.cluster(IMAGE, sk.DBSCAN(eps=0.05), 4)
    with pytest.raises(bs.InputError, match=r"only one cluster.*about 0 to 1"):
        bs.cluster(np.pad(IMAGE, 3), sk.DBSCAN(eps=5))


def test_noise_joins_its_nearest_cluster():
    image = IMAGE.copy()
    image[0, 0] = 135
    result = bs.cluster(image, sk.DBSCAN(eps=0.04))
    assert_array_equal(result.labels, TRUTH)
    assert "0.2% for noise" in result.notes[0]


def test_a_mixture_gives_its_own_memberships():
    image, _ = slabs((30, 20), noise=25)
    result = bs.cluster(image, GaussianMixture(3, reg_covar=1e-9, random_state=0))
    values = image.reshape(-1, 1).astype(float)
    direct = GaussianMixture(3, reg_covar=1e-9, random_state=0).fit(values)
    expected = direct.predict_proba(values).T[np.argsort(direct.means_.ravel())]
    assert_allclose(result.probabilities.reshape(3, -1), expected, atol=0.05)
    assert_array_equal(pickle.loads(pickle.dumps(result)).probabilities, result.probabilities)


def test_rng_seeds_a_clusterer_that_has_no_seed():
    image = np.random.default_rng(0).random((2, 20, 20))

    def labels(seed, rng):
        method = sk.KMeans(9, init="random", n_init=1, max_iter=1, random_state=seed)
        return bs.cluster(image, method, channel_axis=0, rng=rng).labels.tolist()

    assert labels(None, 1) == labels(None, 1) != labels(None, 2)
    assert labels(5, 1) == labels(5, 2)


@pytest.mark.parametrize(
    ("method", "said"),
    [
        (Ridge(), "is not a method"),
        (3, "is not a method"),
        (lambda: 0, "takes no points"),
        (lambda points: points[:5, 0], "one whole number for each"),
        (lambda points: points[:, 0], "one whole number for each"),
        (lambda points: None, "one whole number for each"),
        (lambda points: np.arange(len(points)), "at most 255"),
    ],
)
def test_what_is_no_clusterer_is_refused(method, said):
    with pytest.raises(bs.InputError, match=said):
        bs.cluster(IMAGE, method)


def test_an_object_drives_a_pipeline(sample):
    scan = bs.read(t1=sample.scan.images["t1"][..., 45], spacing=(2, 2))
    theirs, ours = (bs.segment(scan, "tissue", method=m) for m in (sk.KMeans(), "kmeans"))
    assert np.mean((theirs.labels == ours.labels)[ours.labels > 0]) > 0.99
    assert_array_equal(bs.Recipe.from_history(theirs.history).run(scan).labels, theirs.labels)


def test_objects_are_compared_and_swept():
    entries = ["kmeans", sk.BisectingKMeans(3), (bands, {"power": 4})]
    table = bs.compare(IMAGE, TRUTH, entries).set_index("method")["dice"]
    assert table[["kmeans", "BisectingKMeans(n_clusters=3)"]].tolist() == [1, 1]
    assert table["bands (power=4)"] < 0.9
    assert bs.sweep(IMAGE, None, sk.KMeans(), [2, 4])["clusters"].tolist() == [2, 4]


def test_functions_of_one_name_are_told_apart():
    first, second = (METHODS.name_of(lambda points, at=at: points[:, 0] > at) for at in (0.3, 0.7))
    assert first == "<lambda>" == second
    assert len({first, second}) == 2


def test_no_file_pretends_to_hold_an_object(tmp_path):
    recipe = bs.Recipe.from_history(bs.cluster(IMAGE, bands).history)
    for write in (partial(recipe.save, tmp_path / "r.json"), partial(recipe.script, "a.nii")):
        with pytest.raises(bs.InputError, match=r"cannot hold bands.*entry point"):
            write()


def test_a_batch_takes_an_object_and_notices_another(tmp_path, monkeypatch):
    pool, cases = InProcess().install(monkeypatch), patients(tmp_path / "cases", 1)
    monkeypatch.setattr("napari_brainseg.cohort.batch.report._plots", lambda distributions: ())

    def above(level):
        method = lambda points: points[:, 0] > level  # noqa: E731
        bs.batch(cases, tmp_path / "out", method=method, progress=False)
        return np.count_nonzero(load(tmp_path / "out/p0/labels.nii.gz") == 2)

    assert above(0.25) == above(0.25) > above(0.75)
    assert pool.ran == ["p0", "p0"]


@pytest.fixture
def installed(tmp_path, monkeypatch):
    install(tmp_path, monkeypatch)


def test_a_registered_method_runs_by_its_name(installed, tmp_path):
    table = bs.compare(IMAGE, TRUTH, ["fcm", "ward", "cut", "broken"]).set_index("method")
    assert table.loc[["fcm", "ward"], "dice"].tolist() == [1, 1]
    assert table.loc["cut", "clusters"] == 2
    assert "could not be loaded from not_installed:method" in table.loc["broken", "error"]
    bs.Recipe.from_history(bs.cluster(IMAGE, "cut", level=0.75).history).save(tmp_path / "r.json")
    assert_array_equal(bs.Recipe.load(tmp_path / "r.json").run(IMAGE).labels, 1 + (TRUTH == 3))


def test_the_command_offers_a_registered_method(installed, tmp_path):
    said = " ".join(CliRunner().invoke(brainseg, "cluster --help").output.split())
    assert "--method cut: One cut. --level N Where to cut." in said
    assert "--method broken: The method broken could not be loaded" in said
    scan, labels = save(IMAGE, tmp_path / "t1.nii"), tmp_path / "labels.nii"
    line = ["cluster", str(scan), "--method", "cut", "--level", "0.75", "-o", str(labels)]
    assert CliRunner().invoke(brainseg, line).exit_code == 0
    assert_array_equal(load(labels), 1 + (TRUTH == 3))


@pytest.mark.parametrize("shape", [(150, 4), (40, 1), (569, 30)])
def test_a_table_is_not_silently_a_picture(shape, recwarn):
    table = np.random.default_rng(0).random(shape)
    assert bs.cluster(table, "kmeans", spacing=(1, 1)).doubts == ()
    assert bs.cluster(IMAGE, "kmeans").doubts == ()
    assert not recwarn
    with pytest.warns(UserWarning, match=r"table of samples.*estimators") as caught:
        assert "table of samples" in bs.cluster(table, "kmeans").doubts[0]
    assert caught[0].filename == __file__
    with pytest.raises(bs.InputError, match=r"is a table.*estimators"):
        bs.cluster(pd.DataFrame(table))
